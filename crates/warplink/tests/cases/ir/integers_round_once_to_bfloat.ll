;@ backend: llvm
;@ lacks: cvt.rn.f32
;@ has: 0xBF80
;@ run: k/1 (16842753) = 19329 19329 49024
; 2^24 + 2^16 + 1 is just above the middle of two `bfloat`s, and the nearest `f32` is that middle.
define ptx_kernel void @k(ptr %out, i64 %argument) {
  %first = uitofp i64 %argument to bfloat
  store bfloat %first, ptr %out
  %low = trunc i64 %argument to i32
  %second = sitofp i32 %low to bfloat
  %at1 = getelementptr i64, ptr %out, i64 1
  store bfloat %second, ptr %at1
  %bit = trunc i64 %argument to i1
  %minus.one = sitofp i1 %bit to bfloat
  %at2 = getelementptr i64, ptr %out, i64 2
  store bfloat %minus.one, ptr %at2
  ret void
}
