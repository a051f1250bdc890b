;@ backend: llvm
;@ has: isspacep.local
;@ run: k/1 (5) = 1 12 5
define internal i64 @bump(ptr %p, i64 %n) noinline {
  %old = atomicrmw add ptr %p, i64 %n seq_cst
  ret i64 %old
}
define internal void @swap(ptr %p, i64 %from, i64 %to) noinline {
  %old = cmpxchg ptr %p, i64 %from, i64 %to acq_rel acquire
  ret void
}
define ptx_kernel void @k(ptr %out, i64 %n) {
  %slot = alloca i64
  store i64 1, ptr %slot
  %old = call i64 @bump(ptr %slot, i64 %n)
  call void @swap(ptr %slot, i64 6, i64 12)
  %now = load i64, ptr %slot
  store i64 %old, ptr %out
  %second = getelementptr i64, ptr %out, i64 1
  store i64 %now, ptr %second
  %third = getelementptr i64, ptr %out, i64 2
  %zero = call i64 @bump(ptr %third, i64 %n)
  call void @swap(ptr %third, i64 6, i64 12)
  ret void
}
