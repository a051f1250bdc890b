target triple = "nvptx64-nvidia-cuda"
@TILE = addrspace(3) global [64 x i64] undef, align 8
@WEIGHTS = addrspace(4) global [4 x i64] zeroinitializer, align 8
