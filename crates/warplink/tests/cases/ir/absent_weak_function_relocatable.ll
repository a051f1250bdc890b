;@ backend: llvm
;@ flags: --relocatable
;@ error: unsupported-operation
;@ says: `hook`
;@ says: absent_weak_function_relocatable.ll
declare extern_weak void @hook()
define ptx_kernel void @k(ptr %out, i64 %x) {
  %absent = icmp eq ptr @hook, null
  %code = select i1 %absent, i64 700, i64 900
  store i64 %code, ptr %out
  ret void
}
