;@ flags: --relocatable
;@ warning: unbounded-stack
;@ has: $recursive$[1] = {descend}
; `ptxas -c` miscompiles a recursive function unless its address is taken.
define internal void @descend(i64* %p, i64 %n) noinline {
  %last = icmp eq i64 %n, 0
  br i1 %last, label %done, label %more
more:
  %less = sub i64 %n, 1
  call void @descend(i64* %p, i64 %less)
  store volatile i64 %n, i64* %p
  br label %done
done:
  ret void
}
define void @k(i64* %out, i64 %n) {
  call void @descend(i64* %out, i64 %n)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
