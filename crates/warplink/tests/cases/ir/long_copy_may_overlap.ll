;@ backend: llvm
;@ has: , -1;
; A copy too long for registers counts down if its target is above its source.
define ptx_kernel void @k(ptr %to, ptr %from) {
  %all = load [5000 x i32], ptr %from
  store [5000 x i32] %all, ptr %to
  ret void
}
