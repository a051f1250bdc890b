;@ has: atom.
;@ lacks: .sys
;@ lacks: fence
;@ lacks: membar
;@ run: k/64 (3) = 192 1115684864
declare float @llvm.nvvm.atomic.load.add.f32.p0f32(float*, float)
define void @k(i64* %out, i64 %x) {
  %old = atomicrmw add i64* %out, i64 %x monotonic
  %second = getelementptr i64, i64* %out, i64 1
  %single = bitcast i64* %second to float*
  %sum = call float @llvm.nvvm.atomic.load.add.f32.p0f32(float* %single, float 1.0)
  ret void
}
!nvvmir.version = !{!1}
!1 = !{i32 2, i32 0, i32 3, i32 1}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
