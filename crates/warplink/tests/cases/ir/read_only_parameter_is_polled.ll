;@ backend: llvm
;@ has: ld.volatile
;@ once: ld.global.nc
; A volatile or atomic load must see other threads' stores, which `ld.global.nc` need not. The plain load keeps it.
define ptx_kernel void @k(ptr noalias %out, ptr noalias readonly %flag, ptr noalias readonly %count, ptr noalias readonly %data) {
entry:
  %second = getelementptr i32, ptr %flag, i64 1
  br label %wait
wait:
  %seen = load volatile i32, ptr %second
  %is.clear = icmp eq i32 %seen, 0
  br i1 %is.clear, label %wait, label %done
done:
  %a = load atomic i32, ptr %count monotonic, align 4
  %b = load i32, ptr %data
  %sum = add i32 %a, %b
  store i32 %sum, ptr %out
  ret void
}
