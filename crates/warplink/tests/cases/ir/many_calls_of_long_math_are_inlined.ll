;@ backend: llvm
;@ lacks: call
;@ lacks: .func
;@ run: k/1 (3) = 15 27 39 51 63 75 87
; The calls of `climb` wait until the kernel is simplified. Those in the loop must be inlined too.
define internal float @step(float %x, float %one) {
  %a = fmul float %x, %one
  %b = fadd float %a, %one
  %c = fmul float %b, %one
  %d = fsub float %c, %one
  %e = fmul float %d, %one
  %f = fadd float %e, %one
  %g = fmul float %f, %one
  ret float %g
}
define internal float @climb(float %x0, float %one) {
  %x1 = call float @step(float %x0, float %one)
  %x2 = call float @step(float %x1, float %one)
  %x3 = call float @step(float %x2, float %one)
  %x4 = call float @step(float %x3, float %one)
  %x5 = call float @step(float %x4, float %one)
  %x6 = call float @step(float %x5, float %one)
  %x7 = call float @step(float %x6, float %one)
  %x8 = call float @step(float %x7, float %one)
  %x9 = call float @step(float %x8, float %one)
  %x10 = call float @step(float %x9, float %one)
  %x11 = call float @step(float %x10, float %one)
  %x12 = call float @step(float %x11, float %one)
  ret float %x12
}
define void @k(ptr %out, i64 %three) {
entry:
  %start = uitofp i64 %three to float
  %one = fdiv float %start, 3.0
  %first = call float @climb(float %start, float %one)
  %word = fptoui float %first to i64
  store i64 %word, ptr %out
  br label %loop
loop:
  %round = phi i64 [ 0, %entry ], [ %next, %loop ]
  %x = phi float [ %first, %entry ], [ %z, %loop ]
  %y = call float @climb(float %x, float %one)
  %z = call float @climb(float %y, float %one)
  %y.word = fptoui float %y to i64
  %z.word = fptoui float %z to i64
  %y.at = getelementptr [2 x i64], ptr %out, i64 %round, i64 1
  %z.at = getelementptr i64, ptr %y.at, i64 1
  store i64 %y.word, ptr %y.at
  store i64 %z.word, ptr %z.at
  %next = add i64 %round, 1
  %is.done = icmp eq i64 %next, 3
  br i1 %is.done, label %end, label %loop
end:
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{ptr @k, !"kernel", i32 1}
