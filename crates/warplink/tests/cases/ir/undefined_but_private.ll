;@ error: undefined-symbol
;@ says: keeps it private
;--- a.ll
declare i32 @f()
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
define internal i32 @f() {
  ret i32 1
}
