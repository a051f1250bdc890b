;@ backend: llvm
;@ has: ld.global.v4
;@ has: st.global.v4
;@ once: st.volatile.
;@ run: k/1 (7) = 7 8 9 0 7 8 9 0 7 8 8
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define void @k(ptr %out, i64 %x) {
  %y = add i64 %x, 1
  %z = add i64 %x, 2
  %second = getelementptr inbounds i64, ptr %out, i64 1
  %third = getelementptr inbounds i64, ptr %out, i64 2
  store i64 %x, ptr %out
  store i64 %y, ptr %second
  store i64 %z, ptr %third
  call void asm sideeffect "", "~{memory}"()
  %odd = getelementptr inbounds i64, ptr %out, i64 4
  call void @llvm.memcpy.p0.p0.i64(ptr align 16 %odd, ptr align 16 %out, i64 20, i1 false)
  call void asm sideeffect "", "~{memory}"()
  %pair = getelementptr inbounds i64, ptr %out, i64 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 16 %pair, ptr align 16 %out, i64 16, i1 false)
  %last = getelementptr inbounds i64, ptr %out, i64 10
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %last, ptr align 8 %second, i64 8, i1 true)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{ptr @k, !"kernel", i32 1}
