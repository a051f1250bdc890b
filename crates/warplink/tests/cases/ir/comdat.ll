;@ has: 1111
;@ lacks: 2222
;--- a.ll
$f = comdat any
define i32 @f() comdat {
  ret i32 1111
}
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
$f = comdat any
define i32 @f() comdat {
  ret i32 2222
}
