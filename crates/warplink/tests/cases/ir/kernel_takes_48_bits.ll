;@ backend: llvm
;@ error: unsupported-operation
;@ says: `i48` to or from `k`
; LLVM would write `.param .u48`, which no driver loads.
define ptx_kernel void @k(ptr %out, i48 %x) {
  store i48 %x, ptr %out
  ret void
}
