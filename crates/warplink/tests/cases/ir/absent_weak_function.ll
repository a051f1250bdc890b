;@ backend: llvm
;@ has: 700
;@ lacks: 900
;@ run: k/1 (0) = 700
declare extern_weak void @hook()
define ptx_kernel void @k(ptr %out, i64 %x) {
  %absent = icmp eq ptr @hook, null
  %code = select i1 %absent, i64 700, i64 900
  store i64 %code, ptr %out
  ret void
}
