;@ error: signature-mismatch
;@ says: defined as (float, ptr, ptr) -> void
declare i8* @__nv_sincosf(float, float*, float*)
define void @k(float %x, float* %s, i8** %out) {
  %unused = call i8* @__nv_sincosf(float %x, float* %s, float* %s)
  %used = call i8* @__nv_sincosf(float %x, float* %s, float* %s)
  store i8* %used, i8** %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (float, float*, i8**)* @k, !"kernel", i32 1}
