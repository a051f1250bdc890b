;@ backend: llvm
;@ has: .u64 	%p
;@ run: k/1 (4294967297) = 0 0
;@ run: k/1 (3) = 40 5
; The GPU's shift reads 32 bits of its amount, so it cannot stand for a comparison of 64.
define ptx_kernel void @k(ptr %out, i64 %n) {
  %fits = icmp ult i64 %n, 64
  %left = shl i64 5, %n
  %first = select i1 %fits, i64 %left, i64 0
  store i64 %first, ptr %out
  %low = trunc i64 %n to i32
  %is.beyond = icmp ugt i64 %n, 31
  %right = lshr i32 40, %low
  %second = select i1 %is.beyond, i32 0, i32 %right
  %at = getelementptr i64, ptr %out, i64 1
  store i32 %second, ptr %at
  ret void
}
