;@ backend: nvvm
;@ warning: backend-warning
;@ says: overriding noinline
define void @k(i32* %p) noinline {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
