;@ error: variable-mismatch
;@ says: used as 4 bytes
;@ says: defined as 8 bytes
;--- a.ll
@x = external addrspace(1) global i32
define void @k(i32* %p) {
  store i32 1, i32 addrspace(1)* @x
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
@x = addrspace(1) global i64 0
