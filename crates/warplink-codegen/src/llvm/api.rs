//! The part of LLVM's C API that is used, as in `llvm-c/*.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
pub type Text = *const c_char;

c_api! {
    fn LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    fn LLVMInitializeNVPTXTargetInfo();
    fn LLVMInitializeNVPTXTarget();
    fn LLVMInitializeNVPTXTargetMC();
    fn LLVMInitializeNVPTXAsmPrinter();
    fn LLVMInstallFatalErrorHandler(extern "C" fn(Text));
    fn LLVMParseCommandLineOptions(c_int, *const Text, Text);
    fn LLVMDisposeMessage(Text);
    fn LLVMGetErrorMessage(Ref) -> Text;
    fn LLVMDisposeErrorMessage(Text);

    fn LLVMContextCreate() -> Ref;
    fn LLVMContextDispose(Ref);
    fn LLVMContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, Ref), Ref);
    fn LLVMContextSetDiscardValueNames(Ref, c_int);
    fn LLVMGetDiagInfoDescription(Ref) -> Text;
    fn LLVMGetDiagInfoSeverity(Ref) -> c_int;

    fn LLVMCreateMemoryBufferWithMemoryRange(*const u8, usize, Text, c_int) -> Ref;
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    fn LLVMGetBufferStart(Ref) -> *const u8;
    fn LLVMGetBufferSize(Ref) -> usize;
    fn LLVMDisposeMemoryBuffer(Ref);

    fn LLVMModuleCreateWithNameInContext(Text, Ref) -> Ref;
    fn LLVMGetBitcodeModuleInContext2(Ref, Ref, *mut Ref) -> c_int;
    fn LLVMParseIRInContext(Ref, Ref, *mut Ref, *mut Text) -> c_int;
    fn LLVMDisposeModule(Ref);
    fn LLVMVerifyModule(Ref, c_int, *mut Text) -> c_int;
    fn LLVMPrintModuleToString(Ref) -> Text;
    fn LLVMWriteBitcodeToMemoryBuffer(Ref) -> Ref;
    fn LLVMLinkModules2(Ref, Ref) -> c_int;
    fn LLVMStripModuleDebugInfo(Ref) -> c_int;
    fn LLVMGetTarget(Ref) -> Text;
    fn LLVMSetTarget(Ref, Text);
    fn LLVMSetDataLayout(Ref, Text);
    fn LLVMGetModuleInlineAsm(Ref, *mut usize) -> *const u8;
    fn LLVMGetNamedMetadataNumOperands(Ref, Text) -> c_uint;
    fn LLVMGetNamedMetadataOperands(Ref, Text, *mut Ref);
    fn LLVMCreateFunctionPassManagerForModule(Ref) -> Ref;
    fn LLVMRunFunctionPassManager(Ref, Ref) -> c_int;
    fn LLVMDisposePassManager(Ref);

    fn LLVMGetFirstFunction(Ref) -> Ref;
    fn LLVMGetNextFunction(Ref) -> Ref;
    fn LLVMGetFirstGlobal(Ref) -> Ref;
    fn LLVMGetNextGlobal(Ref) -> Ref;
    fn LLVMGetFirstGlobalAlias(Ref) -> Ref;
    fn LLVMGetNextGlobalAlias(Ref) -> Ref;
    fn LLVMAddFunction(Ref, Text, Ref) -> Ref;
    fn LLVMAddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;
    fn LLVMDeleteGlobal(Ref);

    fn LLVMGetValueKind(Ref) -> c_uint;
    fn LLVMTypeOf(Ref) -> Ref;
    fn LLVMGetValueName2(Ref, *mut usize) -> *const u8;
    fn LLVMSetValueName2(Ref, *const u8, usize);
    fn LLVMPrintValueToString(Ref) -> Text;
    fn LLVMGetNumOperands(Ref) -> c_int;
    fn LLVMGetOperand(Ref, c_uint) -> Ref;
    fn LLVMSetOperand(Ref, c_uint, Ref);
    fn LLVMGetFirstUse(Ref) -> Ref;
    fn LLVMGetNextUse(Ref) -> Ref;
    fn LLVMGetUser(Ref) -> Ref;
    fn LLVMReplaceAllUsesWith(Ref, Ref);
    fn LLVMConstNull(Ref) -> Ref;
    fn LLVMConstInt(Ref, u64, c_int) -> Ref;
    fn LLVMConstIntGetZExtValue(Ref) -> u64;
    fn LLVMConstStringInContext(Ref, *const u8, c_uint, c_int) -> Ref;
    fn LLVMConstStructInContext(Ref, *mut Ref, c_uint, c_int) -> Ref;
    fn LLVMGetUndef(Ref) -> Ref;
    fn LLVMIsAConstantDataArray(Ref) -> Ref;
    fn LLVMGetAsString(Ref, *mut usize) -> *const u8;
    fn LLVMConstPointerCast(Ref, Ref) -> Ref;
    fn LLVMGetInlineAsmAsmString(Ref, *mut usize) -> *const u8;
    fn LLVMGetMDNodeNumOperands(Ref) -> c_uint;
    fn LLVMGetMDNodeOperands(Ref, *mut Ref);
    fn LLVMGetMDString(Ref, *mut c_uint) -> *const u8;
    fn LLVMIsNull(Ref) -> c_int;
    fn LLVMGetDebugLocFilename(Ref, *mut c_uint) -> *const u8;
    fn LLVMGetDebugLocLine(Ref) -> c_uint;

    fn LLVMIsDeclaration(Ref) -> c_int;
    fn LLVMGetLinkage(Ref) -> c_uint;
    fn LLVMSetLinkage(Ref, c_uint);
    fn LLVMGetVisibility(Ref) -> c_uint;
    fn LLVMSetVisibility(Ref, c_uint);
    fn LLVMGetUnnamedAddress(Ref) -> c_uint;
    fn LLVMSetUnnamedAddress(Ref, c_uint);
    fn LLVMGetSection(Ref) -> Text;
    fn LLVMGetComdat(Ref) -> Ref;
    fn LLVMSetComdat(Ref, Ref);
    fn LLVMGetComdatSelectionKind(Ref) -> c_uint;
    fn LLVMGlobalGetValueType(Ref) -> Ref;
    fn LLVMGetAlignment(Ref) -> c_uint;
    fn LLVMSetAlignment(Ref, c_uint);
    fn LLVMIsGlobalConstant(Ref) -> c_int;
    fn LLVMSetGlobalConstant(Ref, c_int);
    fn LLVMIsThreadLocal(Ref) -> c_int;
    fn LLVMSetInitializer(Ref, Ref);

    fn LLVMGetIntrinsicID(Ref) -> c_uint;
    fn LLVMGetFunctionCallConv(Ref) -> c_uint;
    fn LLVMSetFunctionCallConv(Ref, c_uint);
    fn LLVMCountParams(Ref) -> c_uint;
    fn LLVMGetParam(Ref, c_uint) -> Ref;
    fn LLVMGetFirstBasicBlock(Ref) -> Ref;
    fn LLVMGetNextBasicBlock(Ref) -> Ref;
    fn LLVMGetFirstInstruction(Ref) -> Ref;
    fn LLVMGetNextInstruction(Ref) -> Ref;
    fn LLVMGetPreviousInstruction(Ref) -> Ref;
    fn LLVMBasicBlockAsValue(Ref) -> Ref;
    fn LLVMValueAsBasicBlock(Ref) -> Ref;

    fn LLVMGetEnumAttributeKindForName(*const u8, usize) -> c_uint;
    fn LLVMCreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    fn LLVMGetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    fn LLVMGetCallSiteEnumAttribute(Ref, c_uint, c_uint) -> Ref;
    fn LLVMAddAttributeAtIndex(Ref, c_uint, Ref);
    fn LLVMRemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    fn LLVMRemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);
    fn LLVMAddCallSiteAttribute(Ref, c_uint, Ref);
    fn LLVMGetStringAttributeAtIndex(Ref, c_uint, *const u8, c_uint) -> Ref;
    fn LLVMGetStringAttributeValue(Ref, *mut c_uint) -> *const u8;
    fn LLVMGetTypeAttributeValue(Ref) -> Ref;

    fn LLVMGetInstructionOpcode(Ref) -> c_uint;
    fn LLVMSetNSW(Ref, c_int);
    fn LLVMGetNumArgOperands(Ref) -> c_uint;
    fn LLVMGetCalledValue(Ref) -> Ref;
    fn LLVMGetCalledFunctionType(Ref) -> Ref;
    fn LLVMSetInstructionCallConv(Ref, c_uint);
    fn LLVMGetFCmpPredicate(Ref) -> c_uint;
    fn LLVMGetOrdering(Ref) -> c_uint;
    fn LLVMGetCmpXchgSuccessOrdering(Ref) -> c_uint;
    fn LLVMGetCmpXchgFailureOrdering(Ref) -> c_uint;
    fn LLVMGetVolatile(Ref) -> c_int;
    fn LLVMInstructionEraseFromParent(Ref);
    fn LLVMInstructionGetDebugLoc(Ref) -> Ref;
    fn LLVMInstructionSetDebugLoc(Ref, Ref);
    fn LLVMLookupIntrinsicID(*const u8, usize) -> c_uint;
    fn LLVMGetIntrinsicDeclaration(Ref, c_uint, *mut Ref, usize) -> Ref;
    fn LLVMCreateBuilderInContext(Ref) -> Ref;
    fn LLVMPositionBuilderBefore(Ref, Ref);
    fn LLVMBuildCall2(Ref, Ref, Ref, *mut Ref, c_uint, Text) -> Ref;
    fn LLVMDisposeBuilder(Ref);

    fn LLVMInt8TypeInContext(Ref) -> Ref;
    fn LLVMArrayType2(Ref, u64) -> Ref;
    fn LLVMGetTypeKind(Ref) -> c_uint;
    fn LLVMGetIntTypeWidth(Ref) -> c_uint;
    fn LLVMGetPointerAddressSpace(Ref) -> c_uint;
    fn LLVMGetElementType(Ref) -> Ref;
    fn LLVMGetVectorSize(Ref) -> c_uint;
    fn LLVMGetArrayLength2(Ref) -> u64;
    fn LLVMIsOpaqueStruct(Ref) -> c_int;
    fn LLVMIsPackedStruct(Ref) -> c_int;
    fn LLVMCountStructElementTypes(Ref) -> c_uint;
    fn LLVMStructGetTypeAtIndex(Ref, c_uint) -> Ref;
    fn LLVMGetReturnType(Ref) -> Ref;
    fn LLVMCountParamTypes(Ref) -> c_uint;
    fn LLVMGetParamTypes(Ref, *mut Ref);
    fn LLVMIsFunctionVarArg(Ref) -> c_int;

    fn LLVMGetTargetFromTriple(Text, *mut Ref, *mut Text) -> c_int;
    fn LLVMCreateTargetMachine(Ref, Text, Text, Text, c_uint, c_uint, c_uint) -> Ref;
    fn LLVMDisposeTargetMachine(Ref);
    fn LLVMCreateTargetDataLayout(Ref) -> Ref;
    fn LLVMCopyStringRepOfTargetData(Ref) -> Text;
    fn LLVMDisposeTargetData(Ref);
    fn LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut Text, *mut Ref) -> c_int;
    fn LLVMCreatePassBuilderOptions() -> Ref;
    fn LLVMPassBuilderOptionsSetLoopUnrolling(Ref, c_int);
    fn LLVMPassBuilderOptionsSetLoopVectorization(Ref, c_int);
    fn LLVMPassBuilderOptionsSetLoopInterleaving(Ref, c_int);
    fn LLVMPassBuilderOptionsSetSLPVectorization(Ref, c_int);
    fn LLVMDisposePassBuilderOptions(Ref);
    fn LLVMRunPasses(Ref, Text, Ref, Ref) -> Ref;
}
