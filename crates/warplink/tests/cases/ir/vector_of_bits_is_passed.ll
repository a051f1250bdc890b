;@ backend: llvm
;@ error: unsupported-operation
;@ says: `<8 x i1>` to or from `spread`
;@ says: vector_of_bits_is_passed.ll
; LLVM would write eight bytes to a parameter of one.
define void @spread(ptr %out, <8 x i1> %mask) noinline {
  %bytes = zext <8 x i1> %mask to <8 x i8>
  store <8 x i8> %bytes, ptr %out
  ret void
}

define ptx_kernel void @k(ptr %out, <8 x i8> %bytes) {
  %mask = icmp eq <8 x i8> %bytes, zeroinitializer
  call void @spread(ptr %out, <8 x i1> %mask)
  ret void
}
