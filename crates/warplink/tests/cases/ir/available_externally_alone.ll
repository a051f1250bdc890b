;@ has: 1111
;@ lacks: .extern
define available_externally i32 @f() noinline {
  ret i32 1111
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
