;@ backend: llvm
;@ has: 2222
;@ lacks: .extern
module asm ".func (.param .b32 r) f() { st.param.b32 [r], 2222; ret; }"
declare i32 @f()
define void @k(i32* %p) {
  %v = call i32 @f()
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
