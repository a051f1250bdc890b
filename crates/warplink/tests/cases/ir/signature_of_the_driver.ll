;@ error: signature-mismatch
;@ says: `malloc`
declare i32 @malloc()
define void @k(i32* %p) {
  %v = call i32 @malloc()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
