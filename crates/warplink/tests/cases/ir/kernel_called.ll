;@ error: kernel-called
;--- a.ll
declare void @other(i32*)
define void @k(i32* %p) {
  call void @other(i32* %p)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
define void @other(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @other, !"kernel", i32 1}
