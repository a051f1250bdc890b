;@ backend: llvm
;@ run: k/1 (1) = 22
;@ run: k/1 (0) = 11
@first = private unnamed_addr constant i64 11
@second = private unnamed_addr constant [2 x i64] [i64 0, i64 22]
@table = private unnamed_addr constant [2 x i32] [i32 trunc (i64 sub (i64 ptrtoint (ptr @first to i64), i64 ptrtoint (ptr @table to i64)) to i32), i32 trunc (i64 sub (i64 ptrtoint (ptr getelementptr (i8, ptr @second, i64 8) to i64), i64 ptrtoint (ptr @table to i64)) to i32)], align 4
declare ptr @llvm.load.relative.i64(ptr, i64)
define ptx_kernel void @k(ptr %out, i64 %index) {
  %offset = shl i64 %index, 2
  %target = call ptr @llvm.load.relative.i64(ptr @table, i64 %offset)
  %value = load i64, ptr %target
  store i64 %value, ptr %out
  ret void
}
