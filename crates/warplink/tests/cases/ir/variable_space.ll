;@ error: variable-mismatch
;@ says: global memory
;@ says: shared memory
;--- a.ll
@x = external addrspace(1) global i32
define void @k(i32* %p) {
  store i32 1, i32 addrspace(1)* @x
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
@x = addrspace(3) global i32 undef
