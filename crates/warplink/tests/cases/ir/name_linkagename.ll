;@ has: .debug_info
define void @k(i32* %p) !dbg !5 {
  store i32 1, i32* %p, !dbg !7
  ret void, !dbg !7
}
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0, i32 3, i32 1}
!nvvm.annotations = !{!4}
!4 = !{void (i32*)* @k, !"kernel", i32 1}
!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!3}
!1 = !DIFile(filename: "k.py", directory: "/")
!2 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, emissionKind: FullDebug)
!3 = !{i32 2, !"Debug Info Version", i32 3}
!5 = distinct !DISubprogram(name: "k", linkageName: "a<b> [x]", scope: !1, file: !1, line: 1, type: !DISubroutineType(types: !{}), isDefinition: true, unit: !2)
!7 = !DILocation(line: 2, scope: !5)
