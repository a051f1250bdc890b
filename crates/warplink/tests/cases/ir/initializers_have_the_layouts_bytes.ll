;@ run: k/1 (0) = 4 6 133 9 515 1 65535 15360 1
;@ has: 133, 9
@triples = addrspace(1) global [2 x <3 x i32>] [<3 x i32> <i32 1, i32 2, i32 3>, <3 x i32> <i32 4, i32 5, i32 6>]
@bits = addrspace(1) global { <8 x i1>, i8 } { <8 x i1> <i1 1, i1 0, i1 1, i1 0, i1 0, i1 0, i1 0, i1 1>, i8 9 }
@odd = addrspace(1) global [2 x i24] [i24 66051, i24 -1]
@small = addrspace(1) global half 0xH3C00
@flag = addrspace(1) global i1 true
define internal void @read_i8(i8 addrspace(1)* %base, i64 %zero, i64 %offset, i64* %out, i64 %at) {
  %sum = add i64 %zero, %offset
  %byte = getelementptr i8, i8 addrspace(1)* %base, i64 %sum
  %from = bitcast i8 addrspace(1)* %byte to i8 addrspace(1)*
  %value = load volatile i8, i8 addrspace(1)* %from
  %word = zext i8 %value to i64
  %slot = getelementptr i64, i64* %out, i64 %at
  store i64 %word, i64* %slot
  ret void
}
define internal void @read_i16(i8 addrspace(1)* %base, i64 %zero, i64 %offset, i64* %out, i64 %at) {
  %sum = add i64 %zero, %offset
  %byte = getelementptr i8, i8 addrspace(1)* %base, i64 %sum
  %from = bitcast i8 addrspace(1)* %byte to i16 addrspace(1)*
  %value = load volatile i16, i16 addrspace(1)* %from
  %word = zext i16 %value to i64
  %slot = getelementptr i64, i64* %out, i64 %at
  store i64 %word, i64* %slot
  ret void
}
define internal void @read_i32(i8 addrspace(1)* %base, i64 %zero, i64 %offset, i64* %out, i64 %at) {
  %sum = add i64 %zero, %offset
  %byte = getelementptr i8, i8 addrspace(1)* %base, i64 %sum
  %from = bitcast i8 addrspace(1)* %byte to i32 addrspace(1)*
  %value = load volatile i32, i32 addrspace(1)* %from
  %word = zext i32 %value to i64
  %slot = getelementptr i64, i64* %out, i64 %at
  store i64 %word, i64* %slot
  ret void
}
define void @k(i64* %out, i64 %zero) {
  call void @read_i32(i8 addrspace(1)* bitcast ([2 x <3 x i32>] addrspace(1)* @triples to i8 addrspace(1)*), i64 %zero, i64 16, i64* %out, i64 0)
  call void @read_i32(i8 addrspace(1)* bitcast ([2 x <3 x i32>] addrspace(1)* @triples to i8 addrspace(1)*), i64 %zero, i64 24, i64* %out, i64 1)
  call void @read_i8(i8 addrspace(1)* bitcast ({ <8 x i1>, i8 } addrspace(1)* @bits to i8 addrspace(1)*), i64 %zero, i64 0, i64* %out, i64 2)
  call void @read_i8(i8 addrspace(1)* bitcast ({ <8 x i1>, i8 } addrspace(1)* @bits to i8 addrspace(1)*), i64 %zero, i64 1, i64* %out, i64 3)
  call void @read_i16(i8 addrspace(1)* bitcast ([2 x i24] addrspace(1)* @odd to i8 addrspace(1)*), i64 %zero, i64 0, i64* %out, i64 4)
  call void @read_i8(i8 addrspace(1)* bitcast ([2 x i24] addrspace(1)* @odd to i8 addrspace(1)*), i64 %zero, i64 2, i64* %out, i64 5)
  call void @read_i16(i8 addrspace(1)* bitcast ([2 x i24] addrspace(1)* @odd to i8 addrspace(1)*), i64 %zero, i64 4, i64* %out, i64 6)
  call void @read_i16(i8 addrspace(1)* bitcast (half addrspace(1)* @small to i8 addrspace(1)*), i64 %zero, i64 0, i64* %out, i64 7)
  call void @read_i8(i8 addrspace(1)* bitcast (i1 addrspace(1)* @flag to i8 addrspace(1)*), i64 %zero, i64 0, i64* %out, i64 8)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
