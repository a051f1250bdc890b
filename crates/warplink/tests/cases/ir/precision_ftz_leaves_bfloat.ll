;@ backend: llvm
;@ flags: --ftz --arch sm_90
;@ lacks: ftz.bf16
define ptx_kernel void @k(ptr %out, bfloat %x, bfloat %y) {
  %minus = fneg bfloat %x
  store volatile bfloat %minus, ptr %out
  %is.less = fcmp olt bfloat %x, %y
  %word = zext i1 %is.less to i32
  store volatile i32 %word, ptr %out
  ret void
}
