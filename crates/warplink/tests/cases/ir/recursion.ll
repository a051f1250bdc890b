;@ warning: unbounded-stack
;@ says: kernel `k` -> `descend`
;@ says: cuCtxSetLimit(CU_LIMIT_STACK_SIZE,
;@ run: k/32 (20) = 210
; Twenty of these frames are far more than the default stack.
define internal i64 @descend(i64 %n) noinline {
  %frame = alloca [40 x i64]
  %slot = getelementptr [40 x i64], [40 x i64]* %frame, i64 0, i64 %n
  store volatile i64 %n, i64* %slot
  %last = icmp eq i64 %n, 0
  br i1 %last, label %done, label %more
more:
  %less = sub i64 %n, 1
  %below = call i64 @descend(i64 %less)
  %own = load volatile i64, i64* %slot
  %sum = add i64 %below, %own
  ret i64 %sum
done:
  ret i64 0
}
define void @k(i64* %out, i64 %n) {
  %v = call i64 @descend(i64 %n)
  store i64 %v, i64* %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
