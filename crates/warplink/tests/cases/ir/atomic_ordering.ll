;@ except-llvm: 18 19 (they get `membar` for the fences)
;@ backend: llvm
;@ has: fence.sc.sys
;@ has: fence.acq_rel.sys
define void @k(i32* %p) {
  %old = atomicrmw add i32* %p, i32 1 seq_cst
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
