;@ has: 111
;@ lacks: 122
;--- a.ll
declare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)
define void @k(i32* %p) {
  %q = bitcast i32* %p to i8*
  %n = ptrtoint i32* %p to i64
  %r = inttoptr i64 4096 to i8*
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* %q, i8* %r, i64 %n, i1 false)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- lib.a/b.ll
define i8* @memcpy(i8* %to, i8* %from, i64 %n) noinline {
  store volatile i8 111, i8* %to
  ret i8* %to
}
;--- libcompiler_builtins.a/c.ll
define i8* @memcpy(i8* %to, i8* %from, i64 %n) noinline {
  store volatile i8 122, i8* %to
  ret i8* %to
}
