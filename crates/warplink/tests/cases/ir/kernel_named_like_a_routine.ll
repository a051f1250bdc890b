;@ has: .entry memcpy(
;@ has: memcpy$1
;@ has: 111
;--- a.ll
declare i8* @memcpy(i8*, i8*, i64)
define void @k(i32* %p) {
  %q = bitcast i32* %p to i8*
  call i8* @memcpy(i8* %q, i8* %q, i64 4)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- whole.a/b.ll
define void @memcpy(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @memcpy, !"kernel", i32 1}
;--- libc.a/c.ll
define i8* @memcpy(i8* %to, i8* %from, i64 %n) noinline {
  store volatile i8 111, i8* %to
  ret i8* %to
}
