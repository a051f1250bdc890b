;@ error: not-a-kernel
;--- a.ll
declare void @k(i32*)
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
define void @k(i32* %p) {
  ret void
}
