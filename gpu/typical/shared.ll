target triple = "nvptx64-nvidia-cuda"

@floats = internal addrspace(3) global [512 x float] undef, align 16

define ptr @shared_floats() {
  ret ptr addrspacecast (ptr addrspace(3) @floats to ptr)
}
