;@ has: .entry k
;@ has: .entry extracted
;@ has: .entry whole
;@ lacks: unextracted
;--- a.ll
declare i32 @f()
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- lib.a/b.ll
define i32 @f() {
  ret i32 1
}
define void @extracted(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @extracted, !"kernel", i32 1}
;--- lib.a/c.ll
define void @unextracted(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @unextracted, !"kernel", i32 1}
;--- whole.a/d.ll
define void @whole(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @whole, !"kernel", i32 1}
