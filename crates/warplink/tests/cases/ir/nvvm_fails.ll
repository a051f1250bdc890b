;@ backend: nvvm
;@ error: backend-failed
;@ says: libNVVM failed on `inner()`
;@ says: --backend llvm
declare i32 @llvm.nvvm.made.up()
define i32 @_Z5innerv() {
  %v = call i32 @llvm.nvvm.made.up()
  ret i32 %v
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
