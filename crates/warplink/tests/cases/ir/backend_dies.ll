;@ except-llvm: 18 19 (refused: they lack the intrinsic)
;@ backend: llvm
;@ error: backend-failed
;@ says: LLVM failed on `inner()`
;@ says: `k` -> `outer` -> `inner()`
;@ says: --repro
declare void @llvm.nvvm.griddepcontrol.wait()
define i32 @_Z5innerv() {
  call void @llvm.nvvm.griddepcontrol.wait()
  ret i32 1
}
define i32 @outer() {
  %v = call i32 @_Z5innerv()
  ret i32 %v
}
define void @k(i32* %p) {
  %v = call i32 @outer()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
