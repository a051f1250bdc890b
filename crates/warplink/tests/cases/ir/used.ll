;@ has: kept(
;@ lacks: .visible .func
;@ lacks: dropped
@llvm.used = appending global [1 x i8*] [i8* bitcast (i32 ()* @kept to i8*)], section "llvm.metadata"
define internal i32 @kept() {
  ret i32 1
}
define i32 @dropped() {
  ret i32 2
}
define void @k(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
