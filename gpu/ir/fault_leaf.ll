; Line info alone.
target triple = "nvptx64-nvidia-cuda"

define void @leaf(i32* %p) !dbg !3 {
  store i32 1, i32* %p, !dbg !4
  ret void, !dbg !4
}

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2}
!0 = !DIFile(filename: "leaf.py", directory: "/source")
!1 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !0, emissionKind: DebugDirectivesOnly)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "leaf", linkageName: "leaf", scope: !0, file: !0, line: 1, type: !DISubroutineType(types: !{}), isDefinition: true, unit: !1)
!4 = !DILocation(line: 42, scope: !3)
