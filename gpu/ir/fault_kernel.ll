; No debug info. With the other two fault_*.ll: a store out of bounds, at leaf.py line 42.
target triple = "nvptx64-nvidia-cuda"

declare void @middle(i32*)

define void @fault(i32* %p) {
  call void @middle(i32* %p)
  ret void
}

!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @fault, !"kernel", i32 1}
