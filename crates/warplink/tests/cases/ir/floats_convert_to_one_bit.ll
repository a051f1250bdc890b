;@ backend: llvm
;@ has: setp.ge.f32
;@ has: setp.le.f32
;@ lacks: setp.eq
;@ run: k/1 (1065353216) = 1 1 1
;@ run: k/1 (0) = 0 0 0
; Before LLVM 23, each of these was true for zero alone. The first argument is the bits of 1.0.
declare i1 @llvm.fptosi.sat.i1.f32(float)

define void @note(ptr %out, i64 %index, i1 %bit) alwaysinline {
  %wide = zext i1 %bit to i64
  %at = getelementptr i64, ptr %out, i64 %index
  store i64 %wide, ptr %at
  ret void
}

define ptx_kernel void @k(ptr %out, i64 %argument) {
  %bits = trunc i64 %argument to i32
  %x = bitcast i32 %bits to float
  %minus = fsub float 0.0, %x
  %unsigned = fptoui float %x to i1
  call void @note(ptr %out, i64 0, i1 %unsigned)
  %pair = insertelement <2 x float> zeroinitializer, float %minus, i32 1
  %lanes = fptosi <2 x float> %pair to <2 x i1>
  %signed = extractelement <2 x i1> %lanes, i32 1
  call void @note(ptr %out, i64 1, i1 %signed)
  %far = fmul float %x, -8.0
  %saturated = call i1 @llvm.fptosi.sat.i1.f32(float %far)
  call void @note(ptr %out, i64 2, i1 %saturated)
  ret void
}
