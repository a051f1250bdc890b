;@ flags: --relocatable
;@ has: .weak .func
;@ has: unused(
;@ has: plain(
;@ has: .extern .func
declare i32 @elsewhere()
define linkonce_odr i32 @unused() {
  ret i32 1
}
define hidden i32 @plain() {
  ret i32 2
}
define void @k(i32* %p) {
  %v = call i32 @elsewhere()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
