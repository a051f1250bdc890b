;@ backend: llvm
;@ except-llvm: 18 19 20 (they lack the address space)
;@ flags: --arch sm_90
;@ lacks: bra
; The two spaces may overlap, so every load comes before the first store.
define ptx_kernel void @k(i64 %target, i64 %source) {
  %to = inttoptr i64 %target to ptr addrspace(7)
  %from = inttoptr i64 %source to ptr addrspace(3)
  %all = load <512 x i32>, ptr addrspace(3) %from, align 16
  store <512 x i32> %all, ptr addrspace(7) %to, align 16
  ret void
}
