;@ backend: llvm
;@ has: __floatuntidf
;--- a.ll
define internal double @convert(i128 %x) {
  %y = uitofp i128 %x to double
  ret double %y
}
define void @k(i32* %p) {
  %q = bitcast i32* %p to i128*
  %x = load i128, i128* %q
  %y = call double @convert(i128 %x)
  %r = bitcast i32* %p to double*
  store double %y, double* %r
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- libcompiler_builtins.a/b.ll
define weak double @__floatuntidf(i128 %x) noinline {
  call void asm sideeffect "", ""()
  ret double 1.0
}
