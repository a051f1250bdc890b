;@ flags: --arch sm_90
;@ error: assembler-failed
;@ says: --arch sm_90a
define void @k(i64* %out, i64 %x) {
  call void asm sideeffect "wgmma.fence.sync.aligned;", ""()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
