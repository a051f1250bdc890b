;@ error: memory-overflow
;@ says: `tile`
@tile = internal addrspace(3) global [8000 x i64] undef
define void @k(i64* %out, i64 %x) {
  %slot = getelementptr [8000 x i64], [8000 x i64] addrspace(3)* @tile, i64 0, i64 %x
  %v = load volatile i64, i64 addrspace(3)* %slot
  store i64 %v, i64* %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
