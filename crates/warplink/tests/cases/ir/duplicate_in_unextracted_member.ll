;@ error: duplicate-symbol
;@ says: `f` is defined 3 times
;@ says: lib.a, member b.ll
;@ says: lib.a, member c.ll
;@ says: --> a.ll
;--- a.ll
define i32 @f() {
  ret i32 1
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- lib.a/b.ll
define i32 @f() {
  ret i32 2
}
;--- lib.a/c.ll
define i32 @f() {
  ret i32 3
}
