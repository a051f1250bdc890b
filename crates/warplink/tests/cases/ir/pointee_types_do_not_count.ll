;@ has: 2222
;--- a.ll
%s = type { i32, i32 }
declare void @f(%s*)
define void @k(i32* %p) {
  %q = bitcast i32* %p to %s*
  call void @f(%s* %q)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- b.ll
%s = type { i32 }
define fastcc void @f(%s* %p) {
  %q = getelementptr %s, %s* %p, i32 0, i32 0
  store i32 2222, i32* %q
  ret void
}
