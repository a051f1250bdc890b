;@ has: .loc
;@ lacks: , debug
; Every name here is legal PTX. libNVVM (LLVM 7 path, -opt=3) says "Symbol name with unsupported characters".
; Deleting the llvm.dbg.value call makes it compile.
define void @k(i64* %in, i8* %out, i1 %c, i1 %d) !dbg !5 {
  br i1 %c, label %b1, label %s1, !dbg !7
s1:
  %g1 = getelementptr i8, i8* %out, i64 1816, !dbg !7
  %p1 = bitcast i8* %g1 to double*, !dbg !7
  store double 7.0, double* %p1, !dbg !7
  br label %b1, !dbg !7
b1:
  %g2 = getelementptr i8, i8* %out, i64 1816, !dbg !7
  %p2 = bitcast i8* %g2 to double*, !dbg !7
  store double 0.0, double* %p2, !dbg !7
  %v = load i64, i64* %in, !dbg !7
  call void @llvm.dbg.value(metadata i64 %v, metadata !6, metadata !DIExpression()), !dbg !7
  br i1 %c, label %z, label %b2, !dbg !7
b2:
  br i1 %d, label %b3, label %s2, !dbg !7
s2:
  %g3 = getelementptr i8, i8* %out, i64 1560, !dbg !7
  %p3 = bitcast i8* %g3 to double*, !dbg !7
  store double 7.0, double* %p3, !dbg !7
  br label %b3, !dbg !7
b3:
  %m = and i64 %v, 1, !dbg !7
  %e = icmp eq i64 %m, 0, !dbg !7
  br i1 %e, label %b4, label %s3, !dbg !7
s3:
  %g4 = getelementptr i8, i8* %out, i64 1816, !dbg !7
  %p4 = bitcast i8* %g4 to double*, !dbg !7
  store double 2.0, double* %p4, !dbg !7
  br label %b4, !dbg !7
b4:
  %g5 = getelementptr i8, i8* %out, i64 1816, !dbg !7
  %p5 = bitcast i8* %g5 to double*, !dbg !7
  store double 1.0, double* %p5, !dbg !7
  ret void, !dbg !7
z:
  ret void, !dbg !7
}
declare void @llvm.dbg.value(metadata, metadata, metadata)
!nvvmir.version = !{!0}
!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!3}
!nvvm.annotations = !{!4}
!0 = !{i32 2, i32 0, i32 3, i32 1}
!1 = !DIFile(filename: "k.py", directory: "/")
!2 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, isOptimized: true, emissionKind: DebugDirectivesOnly)
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !{void (i64*, i8*, i1, i1)* @k, !"kernel", i32 1}
!5 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 1, type: !DISubroutineType(types: !{}), isDefinition: true, unit: !2)
!6 = !DILocalVariable(name: "v", scope: !5, file: !1, line: 2, type: !DIBasicType(name: "u64", size: 64, encoding: DW_ATE_unsigned))
!7 = !DILocation(line: 2, scope: !5)
