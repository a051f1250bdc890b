;@ backend: llvm
;@ flags: --arch sm_130
;@ error: unsupported-arch
;@ says: sm_130
define void @k(i64* %out, i64 %x) {
  call void asm sideeffect "", ""()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
