;@ except-llvm: 18 (its optimizer does not bring the operation in)
;@ backend: llvm
;@ flags: --why-live __warplink_compare
;@ says: `__warplink_compare` is live
; LLVM turns this test of the bits into an `fcmp` on fp128, which needs a library routine.
define ptx_kernel void @k(ptr %p) {
  %x = load fp128, ptr %p
  %y = fneg fp128 %x
  store volatile fp128 %y, ptr %p
  %bits = bitcast fp128 %x to i128
  %magnitude = and i128 %bits, 170141183460469231731687303715884105727
  %is.infinite = icmp eq i128 %magnitude, 170135991163610696904058773219554885632
  %flag = zext i1 %is.infinite to i32
  store volatile i32 %flag, ptr %p
  ret void
}
