;@ error: assembler-failed
;@ says: assembly_is_invalid.ll:6
;@ says: frobnicate
;@ says: the assembly in `k`
define void @k(i64* %out, i64 %x) {
  call void asm sideeffect "frobnicate.b32 1;", ""()
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
