;@ backend: llvm
;@ lacks: bra
;@ run: k/1 (2) = 0 0 0
; LLVM would copy the 128 bytes in a loop where the store stands, and so copy the 7 too.
define ptx_kernel void @k(ptr %out, i64 %index) {
  %from = getelementptr i64, ptr %out, i64 %index
  %zeros = load <16 x i64>, ptr %from, align 8, !noundef !{}
  store volatile i64 7, ptr %from
  store <16 x i64> %zeros, ptr %out, align 8
  ret void
}
