;@ has: .extern .func
;@ has: vprintf
;@ has: dynamic[]
@dynamic = external addrspace(3) global [0 x i32], align 4
declare i8* @malloc(i64)
declare void @free(i8*)
declare i32 @vprintf(i8*, i8*)
define void @k(i32* %p) {
  %b = call i8* @malloc(i64 8)
  %n = call i32 @vprintf(i8* %b, i8* null)
  call void @free(i8* %b)
  %s = getelementptr [0 x i32], [0 x i32] addrspace(3)* @dynamic, i32 0, i32 %n
  store i32 1, i32 addrspace(3)* %s
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
