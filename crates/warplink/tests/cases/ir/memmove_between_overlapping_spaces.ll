;@ backend: llvm
;@ error: unsupported-operation
;@ says: generic address space
declare void @llvm.memmove.p7.p3.i64(ptr addrspace(7), ptr addrspace(3), i64, i1 immarg)

define ptx_kernel void @k(ptr addrspace(7) %to, ptr addrspace(3) %from, i64 %length) {
  call void @llvm.memmove.p7.p3.i64(ptr addrspace(7) %to, ptr addrspace(3) %from, i64 %length, i1 false)
  ret void
}
