;@ except-llvm: 18 19 20 21 (refused: they lack the intrinsic)
;@ backend: llvm
;@ flags: --arch sm_90
;@ has: .version 8.1
declare i32 @llvm.nvvm.read.ptx.sreg.aggr_smem_size()
define void @k(i32* %p) {
  %v = call i32 @llvm.nvvm.read.ptx.sreg.aggr_smem_size()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
