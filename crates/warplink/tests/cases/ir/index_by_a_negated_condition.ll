;@ run: k/1 (9) = 0 7 0 0 0 0 8
;@ run: k/1 (0) = 0 0 7 0 0 8 0
; LLVM 22's straight-line strength reduction takes the second address for the first plus a constant.
define void @k(i64* %out, i64 %x) {
  %p = getelementptr i64, i64* %out, i64 2
  %c = icmp ult i64 %x, 5
  %not = xor i1 %c, true
  %i = sext i1 %not to i64
  %q = getelementptr i64, i64* %p, i64 %i
  store i64 7, i64* %q, align 8
  %j = sext i1 %c to i64
  %r = getelementptr i64, i64* %p, i64 %j
  %s = getelementptr i64, i64* %r, i64 4
  store i64 8, i64* %s, align 8
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
