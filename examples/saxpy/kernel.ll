; y[i] = a * x[i] + y[i], with the index and the arithmetic left to helpers.ll.
target triple = "nvptx64-nvidia-cuda"

declare i64 @thread_index()
declare float @scale_and_add(float, float, float)

define ptx_kernel void @saxpy(float %a, ptr %x, ptr %y, i64 %n) {
entry:
  %i = call i64 @thread_index()
  %in.range = icmp ult i64 %i, %n
  br i1 %in.range, label %work, label %done
work:
  %x.at = getelementptr float, ptr %x, i64 %i
  %y.at = getelementptr float, ptr %y, i64 %i
  %x.i = load float, ptr %x.at
  %y.i = load float, ptr %y.at
  %result = call float @scale_and_add(float %a, float %x.i, float %y.i)
  store float %result, ptr %y.at
  br label %done
done:
  ret void
}
