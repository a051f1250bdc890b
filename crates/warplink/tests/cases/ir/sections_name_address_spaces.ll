;@ has: .shared .align 4 .b8
;@ has: .const .align 4
;@ has: ld.shared
;@ has: ld.const
@tile = internal global [4 x i32] undef, section ".shared", align 4
@weights = global [2 x i32] [i32 1, i32 2], section ".const", align 4

define void @k(i32* %p, i64 %i, i64 %j) {
  %weight = getelementptr [2 x i32], [2 x i32]* @weights, i64 0, i64 %i
  %to = getelementptr [4 x i32], [4 x i32]* @tile, i64 0, i64 %i
  %from = getelementptr [4 x i32], [4 x i32]* @tile, i64 0, i64 %j
  %first = load i32, i32* %weight
  store i32 %first, i32* %to
  %second = load i32, i32* %from
  store i32 %second, i32* %p
  ret void
}

!nvvm.annotations = !{!0}
!0 = !{void (i32*, i64, i64)* @k, !"kernel", i32 1}
