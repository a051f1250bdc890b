;@ has: table[64]
;--- a.ll
@table = common addrspace(1) global i32 0
define void @k(i32* %p) {
  store i32 1, i32 addrspace(1)* @table
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
@table = common addrspace(1) global [16 x i32] zeroinitializer
