;@ error: assembler-failed
;@ says: nowhere
define void @k(i64* %out, i64 %x) {
  call void asm sideeffect "call.uni nowhere, ();", ""()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
