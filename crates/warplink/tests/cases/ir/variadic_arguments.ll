;@ except-llvm: 18 (refused: it misplaces the arguments)
;@ backend: llvm
;@ run: k/1 (20) = 321
declare void @llvm.va_start(ptr)
declare void @llvm.va_end(ptr)
define internal i64 @sum(i32 %count, ...) noinline {
  %list = alloca ptr
  call void @llvm.va_start(ptr %list)
  %small = va_arg ptr %list, i32
  %large = va_arg ptr %list, i64
  %real = va_arg ptr %list, double
  call void @llvm.va_end(ptr %list)
  %a = zext i32 %small to i64
  %b = fptoui double %real to i64
  %ab = add i64 %a, %b
  %all = add i64 %ab, %large
  ret i64 %all
}
define ptx_kernel void @k(ptr %out, i64 %x) {
  %v = call i64 (i32, ...) @sum(i32 3, i32 1, i64 %x, double 300.0)
  store i64 %v, ptr %out
  ret void
}
