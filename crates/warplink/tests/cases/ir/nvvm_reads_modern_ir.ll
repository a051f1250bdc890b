;@ backend: nvvm
;@ flags: --arch sm_100
;@ has: .entry k
define ptx_kernel void @k(ptr %p) {
  store i32 1, ptr %p
  ret void
}
