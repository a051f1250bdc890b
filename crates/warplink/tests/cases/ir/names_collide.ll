;@ warning: renamed-symbol
;@ says: `a.b` is called `a$2eb$1`
;@ has: a$2eb = 1
;@ has: a$2eb$1 = 2
;@ has: $$k_param_0
@"a$2eb" = addrspace(1) global i32 1
@a.b = addrspace(1) global i32 2
@k_param_0 = addrspace(1) global i32 3
@"1 st" = addrspace(1) global i32 4
@function_name = addrspace(1) global i32 5
define void @k(i32* %p) {
  store i32 1, i32 addrspace(1)* @k_param_0
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
