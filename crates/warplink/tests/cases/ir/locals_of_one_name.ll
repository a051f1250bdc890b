;@ has: 1111
;@ has: 2222
;--- a.ll
declare i32 @g()
define internal i32 @f() noinline {
  ret i32 1111
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store volatile i32 %v, i32* %p
  %w = call i32 @g()
  store volatile i32 %w, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
define internal i32 @f() noinline {
  ret i32 2222
}
define i32 @g() {
  %v = call i32 @f()
  ret i32 %v
}
