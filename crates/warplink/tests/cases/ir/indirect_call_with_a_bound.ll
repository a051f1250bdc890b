;@ run: k/32 (998) = 999
;@ run: k/32 (1) = 3
; ptxas counts the frames of a pointer's targets, so the driver reserves them and nothing is to be said.
@table = internal addrspace(1) global [2 x i64 (i64)*] [i64 (i64)* @even, i64 (i64)* @odd]
define internal i64 @even(i64 %n) noinline {
  %frame = alloca [1000 x i64]
  %slot = getelementptr [1000 x i64], [1000 x i64]* %frame, i64 0, i64 %n
  store volatile i64 %n, i64* %slot
  %own = load volatile i64, i64* %slot
  %sum = add i64 %own, 1
  ret i64 %sum
}
define internal i64 @odd(i64 %n) noinline {
  %frame = alloca [1000 x i64]
  %slot = getelementptr [1000 x i64], [1000 x i64]* %frame, i64 0, i64 %n
  store volatile i64 %n, i64* %slot
  %own = load volatile i64, i64* %slot
  %sum = add i64 %own, 2
  ret i64 %sum
}
define void @k(i64* %out, i64 %n) {
  %which = and i64 %n, 1
  %entry = getelementptr [2 x i64 (i64)*], [2 x i64 (i64)*] addrspace(1)* @table, i64 0, i64 %which
  %callee = load volatile i64 (i64)*, i64 (i64)* addrspace(1)* %entry
  %v = call i64 %callee(i64 %n)
  store i64 %v, i64* %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
