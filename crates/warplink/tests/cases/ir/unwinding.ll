;@ error: unsupported-operation
;@ says: a GPU cannot unwind
;@ says: kernel `k` -> `f`
declare i32 @personality(...)
define i32 @g() {
  ret i32 1
}
define i32 @f() personality i32 (...)* @personality {
  %v = invoke i32 @g() to label %fine unwind label %caught
fine:
  ret i32 %v
caught:
  %e = landingpad { i8*, i32 } cleanup
  resume { i8*, i32 } %e
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
