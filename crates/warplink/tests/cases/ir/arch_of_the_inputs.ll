;@ backend: llvm
;@ arch: none
;@ has: .target sm_86
;@ has: .version 7.4
define void @k(i32* %p) "target-cpu"="sm_86" "target-features"="+ptx74" {
  store i32 1, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
