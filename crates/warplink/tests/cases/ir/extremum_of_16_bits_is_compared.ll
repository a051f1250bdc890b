;@ backend: llvm
;@ has: max.s32
;@ lacks: max.s16
;@ lacks: min.u16
;@ run: k/1 (4294901765) = 22 5 11 5
; The argument's low half is 5, and its high half is all ones. ptxas would compare the high half.
declare i16 @llvm.smax.i16(i16, i16)
declare i16 @llvm.umin.i16(i16, i16)

define void @note(ptr %out, i16 %value, i16 %other) alwaysinline {
  %same = call i32 asm "{ .reg .pred p; setp.eq.b16 p, $1, $2; selp.b32 $0, 11, 22, p; }", "=r,h,h"(i16 %value, i16 %other)
  %code = zext i32 %same to i64
  %wide = zext i16 %value to i64
  %next = getelementptr i64, ptr %out, i64 1
  store i64 %code, ptr %out
  store i64 %wide, ptr %next
  ret void
}

define ptx_kernel void @k(ptr %out, i64 %argument) {
  %x = trunc i64 %argument to i16
  %greater = call i16 @llvm.smax.i16(i16 %x, i16 0)
  %less = call i16 @llvm.umin.i16(i16 %x, i16 9)
  %second = getelementptr i64, ptr %out, i64 2
  call void @note(ptr %out, i16 %greater, i16 0)
  call void @note(ptr %second, i16 %less, i16 %x)
  ret void
}
