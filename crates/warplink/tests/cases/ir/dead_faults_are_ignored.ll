;@ lacks: unused
;--- a.ll
declare i32 @missing()
define i32 @unused() {
  %v = call i32 @missing()
  ret i32 %v
}
define void @k(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
define i32 @unused() {
  ret i32 2
}
