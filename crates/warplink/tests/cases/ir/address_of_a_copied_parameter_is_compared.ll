;@ backend: llvm
;@ has: setp
; LLVM would crash.
define ptx_kernel void @k(ptr %out, ptr byval([4 x i32]) align 4 %copy, ptr %other) {
  %is.same = icmp eq ptr %copy, %other
  %first = load i32, ptr %copy
  %result = select i1 %is.same, i32 %first, i32 3
  store i32 %result, ptr %out
  ret void
}
