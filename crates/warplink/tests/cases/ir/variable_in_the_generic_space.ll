;@ has: x = 7
;--- a.ll
@x = external global i32
define void @k(i32* %p) {
  store i32 1, i32* @x
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
@x = addrspace(1) global i32 7
