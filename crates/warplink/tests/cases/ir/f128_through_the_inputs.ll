;@ backend: llvm
;@ has: __multf3
;@ lacks: __warplink_fma
;--- a.ll
define void @k(i32* %p) {
  %q = bitcast i32* %p to fp128*
  %x = load fp128, fp128* %q
  %y = fmul fp128 %x, %x
  store fp128 %y, fp128* %q
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- libcompiler_builtins.a/b.ll
define weak fp128 @__multf3(fp128 %x, fp128 %y) noinline {
  call void asm sideeffect "", ""()
  ret fp128 %x
}
