;@ flags: --prec-sqrt false --fma
;@ has: div.rn.f32
;@ has: fma.rn.f32
;@ lacks: sqrt.rn
declare float @llvm.sqrt.f32(float)
declare float @__nv_sqrtf(float)
define void @k(i32* %p) {
  %q = bitcast i32* %p to float*
  %x = load volatile float, float* %q
  %y = load volatile float, float* %q
  %d = fdiv float %x, %y
  %r = call float @llvm.sqrt.f32(float %d)
  %s = call float @__nv_sqrtf(float %y)
  %m = fmul float %r, %x
  %a = fadd float %m, %s
  store float %a, float* %q
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
