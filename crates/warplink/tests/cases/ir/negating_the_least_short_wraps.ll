;@ lacks: neg.s16
;@ lacks: abs.s16
;@ lacks: sub.s16
;@ run: k/1 (32768) = 18446744073709518848 18446744073709518848 18446744073709535232
;@ run: k/1 (5) = 18446744073709551611 5 18446744073709551613
; ptxas would leave -(-32768) as 32768, in a register of 32 bits.
define void @note(i64* %out, i64 %index, i16 %value) alwaysinline {
  %wide = sext i16 %value to i64
  %at = getelementptr i64, i64* %out, i64 %index
  store i64 %wide, i64* %at
  ret void
}

define void @k(i64* %out, i64 %argument) {
  %x = trunc i64 %argument to i16
  %negated = sub i16 0, %x
  call void @note(i64* %out, i64 0, i16 %negated)
  %is.negative = icmp slt i16 %x, 0
  %absolute = select i1 %is.negative, i16 %negated, i16 %x
  call void @note(i64* %out, i64 1, i16 %absolute)
  %halved = ashr i16 %negated, 1
  call void @note(i64* %out, i64 2, i16 %halved)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
