;@ has: 2222
;@ lacks: maybe
declare extern_weak i32 @maybe()
define void @k(i32* %p) {
  %is = icmp eq i32 ()* @maybe, null
  %v = select i1 %is, i32 2222, i32 1111
  store i32 %v, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
