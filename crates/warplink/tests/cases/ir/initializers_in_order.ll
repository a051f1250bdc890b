;@ has: generic(c)
@a = global i8* bitcast (i8** @b to i8*)
@b = global i8* bitcast (i32* @c to i8*)
@c = global i32 5
@d = global i32 ()* @f
define internal i32 @f() {
  ret i32 1
}
define void @k(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
