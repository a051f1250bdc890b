target triple = "nvptx64-nvidia-cuda"

declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()

define i64 @thread_index() {
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, %size
  %index = add i32 %first, %thread
  %wide = zext i32 %index to i64
  ret i64 %wide
}

define float @scale_and_add(float %a, float %x, float %y) {
  %scaled = fmul float %a, %x
  %sum = fadd float %scaled, %y
  ret float %sum
}

; No kernel reaches this, so it is never optimized.
define float @unused(float %x) {
  ret float %x
}
