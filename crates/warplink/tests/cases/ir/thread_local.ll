;@ error: unsupported-operation
;@ says: `x` is thread-local
@x = internal thread_local global i32 0
define void @k(i32* %p) {
  store i32 1, i32* @x
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
