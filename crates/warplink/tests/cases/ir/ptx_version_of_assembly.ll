;@ backend: llvm
;@ flags: --arch sm_90
;@ has: .version 8.0
define void @k(i32* %p) {
  call void asm sideeffect "fence.proxy.async;", ""()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
