;@ error: undefined-symbol
;@ says: `scale(float)` is called but never defined
;@ says: kernel `k` -> `weight(int)` -> `scale(float)`
;@ says: `math.ll` defines `scale(double)`; do the declarations differ?
;@ says: `tabel` is used but never defined
;@ says: defines `table`
;--- a.ll
@tabel = external addrspace(1) global i32
declare void @_Z5scalef(float)
define void @_Z6weighti(i32 %x) {
  call void @_Z5scalef(float 1.0)
  ret void
}
define void @k(i32* %p) {
  call void @_Z6weighti(i32 1)
  store i32 1, i32 addrspace(1)* @tabel
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- math.ll
@table = addrspace(1) global i32 0
define void @_Z5scaled(double %x) {
  ret void
}
