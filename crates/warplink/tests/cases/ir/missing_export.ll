;@ flags: --export helpr
;@ error: missing-export
;@ says: defines `helper`
@seen = addrspace(1) global i32 1
@named = addrspace(1) global i32 2
define i32 @helper() {
  ret i32 3
}
define void @k(i32* %p) {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
