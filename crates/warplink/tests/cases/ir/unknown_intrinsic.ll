;@ backend: llvm
;@ error: unsupported-operation
;@ says: llvm.nvvm.made.up
declare i32 @llvm.nvvm.made.up()
define void @k(i32* %p) {
  %v = call i32 @llvm.nvvm.made.up()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
