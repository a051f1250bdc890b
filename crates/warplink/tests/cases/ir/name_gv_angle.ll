;@ warning: renamed-symbol
;@ has: a$3cb$3e
@"a<b>" = addrspace(1) global i32 0
define void @k(i32* %p) {
  store i32 1, i32 addrspace(1)* @"a<b>"
  ret void
}
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0, i32 3, i32 1}
!nvvm.annotations = !{!4}
!4 = !{void (i32*)* @k, !"kernel", i32 1}
