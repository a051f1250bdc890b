;@ error: shared-initializer
;@ says: `tile` is in the section `.shared`, which cannot be initialized
@tile = internal global [2 x i32] [i32 0, i32 7], section ".shared", align 4

define void @k([2 x i32]** %p) {
  store [2 x i32]* @tile, [2 x i32]** %p
  ret void
}

!nvvm.annotations = !{!0}
!0 = !{void ([2 x i32]**)* @k, !"kernel", i32 1}
