; Full debug info.
target triple = "nvptx64-nvidia-cuda"

declare void @leaf(i32*)

define void @middle(i32* %p) !dbg !3 {
  %beyond = getelementptr i32, i32* %p, i32 100, !dbg !4
  call void @leaf(i32* %beyond), !dbg !4
  ret void, !dbg !4
}

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2}
!0 = !DIFile(filename: "middle.py", directory: "/source")
!1 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !0, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "middle", linkageName: "middle", scope: !0, file: !0, line: 1, type: !DISubroutineType(types: !{}), isDefinition: true, unit: !1)
!4 = !DILocation(line: 7, scope: !3)
