;@ has: 2222
;@ lacks: 1111
;--- a.ll
define weak i32 @f() {
  ret i32 1111
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- lib.a/b.ll
define i32 @f() {
  ret i32 2222
}
