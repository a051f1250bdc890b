;@ backend: llvm
;@ flags: --emit llvm-ir
;@ has: convergent noinline
declare void @llvm.nvvm.barrier0()
define void @wait() noinline {
  call void @llvm.nvvm.barrier0()
  ret void
}
define void @k(i32* %p) {
  call void @wait()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
