; Numba's shuffles and votes, and shared memory that two kernels use. Each thread writes 12 words.
target triple = "nvptx64-nvidia-cuda"

@tile = internal addrspace(3) global [64 x i32] undef, align 4

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier0()
declare { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32, i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.vote.sync(i32, i32, i1)
declare { i32, i1 } @llvm.nvvm.match.all.sync.i32(i32, i32)

define internal void @put(i32* %row, i32 %column, i32 %value) {
  %place = getelementptr i32, i32* %row, i32 %column
  store i32 %value, i32* %place
  ret void
}

define internal void @put_word(i32* %row, i32 %column, { i32, i1 } %pair) {
  %value = extractvalue { i32, i1 } %pair, 0
  call void @put(i32* %row, i32 %column, i32 %value)
  ret void
}

define internal void @put_flag(i32* %row, i32 %column, { i32, i1 } %pair) {
  %flag = extractvalue { i32, i1 } %pair, 1
  %value = zext i1 %flag to i32
  call void @put(i32* %row, i32 %column, i32 %value)
  ret void
}

define internal void @share(i32 %thread, i32 %value) noinline {
  %place = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %thread
  store i32 %value, i32 addrspace(3)* %place
  call void @llvm.nvvm.barrier0()
  ret void
}

; For blocks of 64 threads.
define void @warp(i32* %in, i32* %out) {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %source = getelementptr i32, i32* %in, i32 %thread
  %value = load i32, i32* %source
  %start = mul i32 %thread, 12
  %row = getelementptr i32, i32* %out, i32 %start
  %indexed = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 0, i32 %value, i32 5, i32 31)
  %up = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 1, i32 %value, i32 3, i32 0)
  %down = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 2, i32 %value, i32 3, i32 31)
  %crossed = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 3, i32 %value, i32 9, i32 31)
  %odd = trunc i32 %value to i1
  %all = call { i32, i1 } @llvm.nvvm.vote.sync(i32 -1, i32 0, i1 %odd)
  %any = call { i32, i1 } @llvm.nvvm.vote.sync(i32 -1, i32 1, i1 %odd)
  %equal = call { i32, i1 } @llvm.nvvm.vote.sync(i32 -1, i32 2, i1 %odd)
  %ballot = call { i32, i1 } @llvm.nvvm.vote.sync(i32 -1, i32 3, i1 %odd)
  %same = call { i32, i1 } @llvm.nvvm.match.all.sync.i32(i32 -1, i32 %value)
  call void @share(i32 %thread, i32 %value)
  %mirror = sub i32 63, %thread
  %place = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %mirror
  %mirrored = load i32, i32 addrspace(3)* %place
  call void @put_word(i32* %row, i32 0, { i32, i1 } %indexed)
  call void @put_word(i32* %row, i32 1, { i32, i1 } %up)
  call void @put_flag(i32* %row, i32 2, { i32, i1 } %up)
  call void @put_word(i32* %row, i32 3, { i32, i1 } %down)
  call void @put_flag(i32* %row, i32 4, { i32, i1 } %down)
  call void @put_word(i32* %row, i32 5, { i32, i1 } %crossed)
  call void @put_flag(i32* %row, i32 6, { i32, i1 } %all)
  call void @put_flag(i32* %row, i32 7, { i32, i1 } %any)
  call void @put_flag(i32* %row, i32 8, { i32, i1 } %equal)
  call void @put_word(i32* %row, i32 9, { i32, i1 } %ballot)
  call void @put_flag(i32* %row, i32 10, { i32, i1 } %same)
  call void @put(i32* %row, i32 11, i32 %mirrored)
  ret void
}

; Makes `tile` belong to more than one unit.
define void @also_shares(i32 %value) {
  call void @share(i32 0, i32 %value)
  ret void
}

!nvvm.annotations = !{!0, !1}
!0 = !{void (i32*, i32*)* @warp, !"kernel", i32 1}
!1 = !{void (i32)* @also_shares, !"kernel", i32 1}
