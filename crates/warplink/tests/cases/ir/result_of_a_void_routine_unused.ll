;@ lacks: .extern
; As Numba calls it.
declare i8* @__nv_sincosf(float, float*, float*)
define void @k(float %x, float* %s, float* %c) {
  %".5" = call i8* @__nv_sincosf(float %x, float* %s, float* %c)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (float, float*, float*)* @k, !"kernel", i32 1}
