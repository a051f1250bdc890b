;@ has: a$3cb$3e
define internal void @"a<b>"(i32* %p) noinline {
  store volatile i32 1, i32* %p
  ret void
}
define void @k(i32* %p) {
  call void @"a<b>"(i32* %p)
  ret void
}
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0, i32 3, i32 1}
!nvvm.annotations = !{!4}
!4 = !{void (i32*)* @k, !"kernel", i32 1}
