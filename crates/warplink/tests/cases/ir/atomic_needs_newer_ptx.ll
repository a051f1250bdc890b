;@ except-llvm: 18 19 20 21 (refused: they have no atomics of 128 bits)
;@ backend: llvm
;@ flags: --arch sm_90
;@ has: .version 8.4
define void @k(i32* %p) {
  %q = bitcast i32* %p to i128*
  %old = atomicrmw xchg i128* %q, i128 1 monotonic
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
