;@ has: .entry k(
;@ has: .entry second(
;@ has: 2222
;@ warning: renamed-symbol
;@ says: the host must look up `x`
@x = addrspace(1) global i32 0
@y = alias i32, i32 addrspace(1)* @x
@g = alias i32 (), i32 ()* @h
@h = alias i32 (), i32 ()* @f
@second = alias void (i32*), void (i32*)* @k
define internal i32 @f() {
  ret i32 2222
}
define void @k(i32* %p) {
  %v = call i32 @g()
  store i32 %v, i32 addrspace(1)* @y
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
