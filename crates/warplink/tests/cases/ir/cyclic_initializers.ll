;@ error: cyclic-initializer
;@ says: `a` -> `b` -> `a`
@a = global i8* bitcast (i8** @b to i8*)
@b = global i8* bitcast (i8** @a to i8*)
define void @k(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
