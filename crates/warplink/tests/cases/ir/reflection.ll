;@ flags: --ftz
;@ has: 800801
@arch = private constant [12 x i8] c"__CUDA_ARCH\00"
@ftz = private constant [11 x i8] c"__CUDA_FTZ\00"
declare i32 @__nvvm_reflect(i8*)
declare i32 @llvm.nvvm.reflect(i8*)
define void @k(i32* %p) {
  %a = call i32 @__nvvm_reflect(i8* getelementptr ([12 x i8], [12 x i8]* @arch, i32 0, i32 0))
  %b = call i32 @llvm.nvvm.reflect(i8* getelementptr ([12 x i8], [12 x i8]* @arch, i32 0, i32 0))
  %c = call i32 @llvm.nvvm.reflect(i8* getelementptr ([11 x i8], [11 x i8]* @ftz, i32 0, i32 0))
  %thousands = mul i32 %a, 1000
  %both = add i32 %thousands, %b
  %all = add i32 %both, %c
  store i32 %all, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
