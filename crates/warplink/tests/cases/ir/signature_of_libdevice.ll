;@ error: signature-mismatch
;@ says: defined as (float) -> float
declare i32 @__nv_sinf()
define void @k(i32* %p) {
  %v = call i32 @__nv_sinf()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
