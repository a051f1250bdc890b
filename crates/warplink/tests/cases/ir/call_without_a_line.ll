;@ backend: nvvm
;@ has: call.uni
;@ lacks: .loc	1 0 0
;@ lacks: .loc	2 0 0
; libNVVM writes `.loc` inside a call at line 0. In LTO-IR nothing could take it out again.
;--- kernel.ll
declare i32 @middle(i32)
define void @k(i32* %p) {
  %v = load i32, i32* %p
  %r = call i32 @middle(i32 %v)
  store i32 %r, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
;--- middle.ll
define i32 @middle(i32 %x) noinline !dbg !3 {
  %r = call i32 @leaf(i32 %x), !dbg !4
  ret i32 %r, !dbg !5
}
define i32 @leaf(i32 %x) noinline {
  %r = mul i32 %x, %x
  ret i32 %r
}
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2}
!0 = !DIFile(filename: "middle.py", directory: "/")
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !0, emissionKind: DebugDirectivesOnly)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "middle", scope: !0, file: !0, line: 7, scopeLine: 7, type: !DISubroutineType(types: !{}), isDefinition: true, unit: !1)
!4 = !DILocation(line: 0, scope: !3)
!5 = !DILocation(line: 8, scope: !3)
