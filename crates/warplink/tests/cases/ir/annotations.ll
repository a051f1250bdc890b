;@ has: .maxntid 64
;@ has: .attribute(.managed)
;@ has: .param .align 8 .b8 by_value_param_0[16]
%pair = type { i64, i64 }
@managed = addrspace(1) global i32 0
define void @bounded(i32* %p) {
  store i32 1, i32 addrspace(1)* @managed
  ret void
}
define void @by_value(%pair* byval align 8 %pair, i64* %p) {
  %at = getelementptr %pair, %pair* %pair, i32 0, i32 1
  %x = load i64, i64* %at
  store i64 %x, i64* %p
  store i32 2, i32 addrspace(1)* @managed
  ret void
}
!nvvm.annotations = !{!0, !1, !2}
!0 = !{void (i32*)* @bounded, !"kernel", i32 1, !"maxntidx", i32 64}
!1 = !{void (%pair*, i64*)* @by_value, !"kernel", i32 1}
!2 = !{i32 addrspace(1)* @managed, !"managed", i32 1}
