;@ backend: llvm
;@ flags: -O0
;@ has: ld.shared
;@ has: st.global
; With no optimizer to make a `memcpy` of it, LLVM would drop the call.
declare void @llvm.memmove.p1.p3.i64(ptr addrspace(1), ptr addrspace(3), i64, i1 immarg)

define ptx_kernel void @k(ptr addrspace(1) %out, ptr addrspace(3) %from, i64 %length) {
  call void @llvm.memmove.p1.p3.i64(ptr addrspace(1) %out, ptr addrspace(3) %from, i64 %length, i1 false)
  ret void
}
