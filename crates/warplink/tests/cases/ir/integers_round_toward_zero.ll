;@ has: cvt.rz.f32.s32
;@ has: cvt.rz.f32.u64
;@ has: cvt.rz.f64.s64
;@ lacks: cvt.rn
;@ run: k/1 (16777219) = 1266679809 1266679809 4715268810662215680
; 2^24 + 3 lies between two `f32`s. LLVM 18 and 19 would round it up, to the even one.
declare float @__nv_int2float_rz(i32)
declare float @__nv_ull2float_rz(i64)
declare double @__nv_ll2double_rz(i64)

define void @k(i64* %out, i64 %argument) {
  %low = trunc i64 %argument to i32
  %first = call float @__nv_int2float_rz(i32 %low)
  %at0 = bitcast i64* %out to float*
  store float %first, float* %at0
  %second = call float @__nv_ull2float_rz(i64 %argument)
  %at1 = getelementptr float, float* %at0, i64 2
  store float %second, float* %at1
  %third = call double @__nv_ll2double_rz(i64 %argument)
  %doubles = bitcast i64* %out to double*
  %at2 = getelementptr double, double* %doubles, i64 2
  store double %third, double* %at2
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
