;@ backend: llvm
;@ run: k/1 (0) = 42
define i64 @zhelper() {
  ret i64 42
}
define ptx_kernel void @k(ptr %out, i64 %x) {
  %v = call i64 asm sideeffect "{ .param .b64 r; call.uni (r), zhelper, (); ld.param.b64 $0, [r]; }", "=l"()
  store i64 %v, ptr %out
  ret void
}
