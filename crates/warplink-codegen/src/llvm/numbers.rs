//! The numbers that the loaded LLVM gives to the members of its C enums.
//!
//! They change between releases: LLVM 23 moved `LLVMValueKind` by one, and made two opcodes of `br`.
//! So none is written down. When the library is loaded it parses a sample with one of everything,
//! and is asked for the number of each.

use std::ffi::c_uint;
use std::fmt::Write;
use std::iter::successors;
use std::ptr::NonNull;

use warplink_formats::ir::{ORDERINGS, Opcode as Ir};
use warplink_formats::types::Float;

use super::api::Ref;
use super::value::{ComdatKind, Linkage, Opcode, TypeKind, ValueKind};
use super::{Context, api};

/// The members of one enum that Warplink tells apart, by their numbers.
pub struct Table<T>(Vec<Option<T>>);

impl<T: Copy + PartialEq + std::fmt::Debug> Table<T> {
    fn new(pairs: impl IntoIterator<Item = (c_uint, T)>) -> Result<Self, String> {
        let mut members = Vec::new();
        for (number, member) in pairs {
            let index = usize::from(u16::try_from(number).map_err(|error| error.to_string())?);
            members.resize(members.len().max(index + 1), None);
            if let Some(other) = members[index].replace(member).filter(|other| *other != member) {
                return Err(format!("it does not tell {member:?} from {other:?}"));
            }
        }
        Ok(Table(members))
    }

    pub fn get(&self, number: c_uint) -> Option<T> {
        self.0.get(number as usize).copied().flatten()
    }

    pub fn number(&self, member: T) -> c_uint {
        let index = self.0.iter().position(|known| *known == Some(member));
        index.expect("the sample has every member") as c_uint
    }
}

pub struct Numbers {
    pub values: Table<ValueKind>,
    pub types: Table<TypeKind>,
    pub opcodes: Table<Opcode>,
    pub linkages: Table<Linkage>,
    pub comdats: Table<ComdatKind>,
    pub predicates: Table<&'static str>,
    pub orderings: Table<&'static str>,
    pub default_visibility: c_uint,
    pub hidden_visibility: c_uint,
    pub unnamed_address: c_uint,
    pub significant_address: c_uint,
    pub kernel_convention: c_uint,
    pub plain_convention: c_uint,
}

const PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult",
    "ule", "une", "true",
];

const LINKAGES: [(&str, Linkage); 11] = [
    ("global i8 0", Linkage::External),
    ("available_externally global i8 0", Linkage::AvailableExternally),
    ("linkonce global i8 0", Linkage::LinkOnce),
    ("linkonce_odr global i8 0", Linkage::LinkOnceOdr),
    ("weak global i8 0", Linkage::Weak),
    ("weak_odr global i8 0", Linkage::WeakOdr),
    ("appending global [1 x i8] zeroinitializer", Linkage::Appending),
    ("internal global i8 0", Linkage::Internal),
    ("private global i8 0", Linkage::Private),
    ("extern_weak global i8", Linkage::ExternalWeak),
    ("common global i8 0", Linkage::Common),
];

const COMDATS: [(&str, ComdatKind); 3] = [
    ("any", ComdatKind::Any),
    ("largest", ComdatKind::Largest),
    ("nodeduplicate", ComdatKind::NoDeduplication),
];

const TYPES: [(&str, TypeKind); 12] = [
    ("half", TypeKind::Float(Float::Half)),
    ("bfloat", TypeKind::Float(Float::BFloat)),
    ("float", TypeKind::Float(Float::Single)),
    ("double", TypeKind::Float(Float::Double)),
    ("fp128", TypeKind::Float(Float::Quad)),
    ("x86_fp80", TypeKind::Float(Float::X87)),
    ("ppc_fp128", TypeKind::Float(Float::DoubleDouble)),
    ("i8", TypeKind::Integer),
    ("{ i8 }", TypeKind::Struct),
    ("[1 x i8]", TypeKind::Array),
    ("ptr", TypeKind::Pointer),
    ("<2 x i8>", TypeKind::Vector),
];

const CONSTANTS: [(&str, ValueKind); 5] = [
    ("i8 1", ValueKind::Integer),
    ("i64 ptrtoint (ptr @plain to i64)", ValueKind::Composite),
    ("[1 x ptr] [ptr @plain]", ValueKind::Composite),
    ("{ ptr } { ptr @plain }", ValueKind::Composite),
    ("<2 x ptr> <ptr @plain, ptr null>", ValueKind::Composite),
];

/// The body of a function, which has only to parse. Each terminator starts another block.
const INSTRUCTIONS: &[(&str, Opcode)] = &[
    ("br label %end", Opcode::Branch),
    ("br i1 true, label %end, label %end", Opcode::Branch),
    ("switch i8 %i, label %end []", Opcode::Branch),
    ("unreachable", Opcode::Unreachable),
    ("indirectbr ptr %p, [label %end]", Opcode::Effect(Ir::IndirectBr)),
    ("invoke void @plain() to label %end unwind label %end", Opcode::Effect(Ir::Invoke)),
    ("resume i8 %i", Opcode::Effect(Ir::Resume)),
    ("callbr void asm \"\", \"\"() to label %end []", Opcode::Effect(Ir::CallBr)),
    ("phi i8 [ %i, %end ]", Opcode::Choice),
    ("select i1 true, i8 %i, i8 %i", Opcode::Choice),
    ("call void @plain()", Opcode::Call),
    ("alloca i8", Opcode::Alloca),
    ("load i8, ptr %p", Opcode::Load),
    ("store i8 %i, ptr %p", Opcode::Store),
    ("getelementptr i8, ptr %p, i8 %i", Opcode::Offset),
    ("addrspacecast ptr %p to ptr addrspace(1)", Opcode::Offset),
    ("cmpxchg ptr %p, i8 %i, i8 %i monotonic monotonic", Opcode::Effect(Ir::CmpXchg)),
    ("atomicrmw add ptr %p, i8 %i monotonic", Opcode::Effect(Ir::AtomicRmw)),
    ("fence acquire", Opcode::Effect(Ir::Fence)),
    ("va_arg ptr %p, i8", Opcode::Effect(Ir::VaArg)),
    ("fadd float %f, %f", Opcode::Float(Ir::FAdd)),
    ("fsub float %f, %f", Opcode::Float(Ir::FSub)),
    ("fmul float %f, %f", Opcode::Float(Ir::FMul)),
    ("fdiv float %f, %f", Opcode::Float(Ir::FDiv)),
    ("frem float %f, %f", Opcode::Float(Ir::FRem)),
    ("fcmp oeq float %f, %f", Opcode::Float(Ir::FCmp)),
    ("fptoui float %f to i8", Opcode::Float(Ir::FpToUi)),
    ("fptosi float %f to i8", Opcode::Float(Ir::FpToSi)),
    ("uitofp i8 %i to float", Opcode::Float(Ir::UiToFp)),
    ("sitofp i8 %i to float", Opcode::Float(Ir::SiToFp)),
    ("fptrunc float %f to half", Opcode::Float(Ir::FpTrunc)),
    ("fpext float %f to double", Opcode::Float(Ir::FpExt)),
    ("icmp eq i8 %i, %i", Opcode::Compare),
    ("fneg float %f", Opcode::Pure),
    ("add i8 %i, %i", Opcode::Pure),
    ("sub i8 %i, %i", Opcode::Pure),
    ("mul i8 %i, %i", Opcode::Pure),
    ("udiv i8 %i, %i", Opcode::Pure),
    ("sdiv i8 %i, %i", Opcode::Pure),
    ("urem i8 %i, %i", Opcode::Pure),
    ("srem i8 %i, %i", Opcode::Pure),
    ("shl i8 %i, %i", Opcode::ShiftLeft),
    ("lshr i8 %i, %i", Opcode::ShiftRight),
    ("ashr i8 %i, %i", Opcode::Pure),
    ("and i8 %i, %i", Opcode::Pure),
    ("or i8 %i, %i", Opcode::Pure),
    ("xor i8 %i, %i", Opcode::Pure),
    ("trunc i8 %i to i1", Opcode::Pure),
    ("zext i8 %i to i16", Opcode::Pure),
    ("sext i8 %i to i16", Opcode::Pure),
    ("ptrtoint ptr %p to i64", Opcode::Pure),
    ("inttoptr i8 %i to ptr", Opcode::Pure),
    ("bitcast float %f to i32", Opcode::Pure),
    ("freeze i8 %i", Opcode::Pure),
    ("extractelement <2 x i8> undef, i8 %i", Opcode::Pure),
    ("insertelement <2 x i8> undef, i8 %i, i8 %i", Opcode::Pure),
    ("shufflevector <2 x i8> undef, <2 x i8> undef, <2 x i32> undef", Opcode::Pure),
    ("extractvalue { i8 } undef, 0", Opcode::Pure),
    ("insertvalue { i8 } undef, i8 %i, 0", Opcode::Pure),
    ("br label %end\nend:", Opcode::Branch),
    ("ret void", Opcode::Return),
];

fn sample() -> String {
    let mut text = String::new();
    for (index, (kind, _)) in COMDATS.iter().enumerate() {
        let _ = writeln!(text, "$c{index} = comdat {kind}");
    }
    let variables = (LINKAGES.iter().map(|(text, _)| (*text).to_owned()))
        .chain((0..COMDATS.len()).map(|index| format!("global i8 0, comdat($c{index})")))
        .chain(TYPES.iter().map(|(ty, _)| format!("external global {ty}")))
        .chain(CONSTANTS.iter().map(|(constant, _)| format!("global {constant}")))
        .chain(["hidden unnamed_addr global i8 0".to_owned()]);
    for (index, variable) in variables.enumerate() {
        let _ = writeln!(text, "@v{index} = {variable}");
    }
    text += "@alias = alias i8, ptr @v0\ndeclare void @plain()\n";
    text += "define ptx_kernel void @kernel(ptr %p, i8 %i, float %f) {\n";
    text += "call void asm \"\", \"\"()\n";
    for predicate in PREDICATES {
        let _ = writeln!(text, "fcmp {predicate} float %f, %f");
    }
    let _ = writeln!(text, "load atomic i8, ptr %p {}, align 1", ORDERINGS[0]);
    for ordering in &ORDERINGS[1..] {
        let _ = writeln!(text, "atomicrmw add ptr %p, i8 %i {ordering}");
    }
    for (instruction, _) in INSTRUCTIONS {
        let _ = writeln!(text, "{instruction}");
    }
    text + "}\n"
}

/// Asks for the number of each of `members` in turn, of the next of `values`.
fn table<T: Copy + PartialEq + std::fmt::Debug>(
    members: impl ExactSizeIterator<Item = T>,
    values: &mut impl Iterator<Item = Ref>,
    ask: impl Fn(Ref) -> c_uint,
) -> Result<Vec<(c_uint, T)>, String> {
    let count = members.len();
    let pairs: Vec<_> = members.zip(values).map(|(member, value)| (ask(value), member)).collect();
    if pairs.len() == count { Ok(pairs) } else { Err(INCOMPLETE.into()) }
}

const INCOMPLETE: &str = "it does not list all that a module holds";

fn second<A, B: Copy>(pairs: &[(A, B)]) -> impl ExactSizeIterator<Item = B> {
    pairs.iter().map(|pair| pair.1)
}

pub fn probe(context: &Context) -> Result<Numbers, String> {
    let module = context.parse(&sample()).map_err(|log| format!("it cannot read IR: {log}"))?;
    let api = api();
    let present = |raw: Ref| NonNull::new(raw).map(NonNull::as_ptr);
    // SAFETY: each function is called on the kind of value that the sample has at that position, and
    // the module outlives all of them.
    unsafe {
        let list = |first: Ref, next: unsafe extern "C" fn(Ref) -> Ref| {
            successors(present(first), move |value| present(next(*value)))
        };
        let plain = present((api.LLVMGetFirstFunction)(module.raw)).ok_or(INCOMPLETE)?;
        let kernel = present((api.LLVMGetNextFunction)(plain)).ok_or(INCOMPLETE)?;
        let alias = present((api.LLVMGetFirstGlobalAlias)(module.raw)).ok_or(INCOMPLETE)?;
        let first = present((api.LLVMGetFirstGlobal)(module.raw)).ok_or(INCOMPLETE)?;
        let block = present((api.LLVMGetFirstBasicBlock)(kernel)).ok_or(INCOMPLETE)?;
        let variables = &mut list(first, api.LLVMGetNextGlobal);
        let instructions = &mut list(block, api.LLVMGetNextBasicBlock).flat_map(|block| {
            list((api.LLVMGetFirstInstruction)(block), api.LLVMGetNextInstruction)
        });
        let kind = |value| (api.LLVMGetValueKind)(value);
        let type_kind = |symbol| (api.LLVMGetTypeKind)((api.LLVMGlobalGetValueType)(symbol));

        let linkages = table(second(&LINKAGES), variables, |v| (api.LLVMGetLinkage)(v))?;
        let selection = |v| (api.LLVMGetComdatSelectionKind)((api.LLVMGetComdat)(v));
        let comdats = table(second(&COMDATS), variables, selection)?;
        let mut types = table(second(&TYPES), variables, type_kind)?;
        let mut values =
            table(second(&CONSTANTS), variables, |v| kind((api.LLVMGetOperand)(v, 0)))?;
        let hidden = variables.next().ok_or(INCOMPLETE)?;
        let call = instructions.next().ok_or(INCOMPLETE)?;
        let predicates =
            table(PREDICATES.into_iter(), instructions, |i| (api.LLVMGetFCmpPredicate)(i))?;
        let orderings = table(ORDERINGS.into_iter(), instructions, |i| (api.LLVMGetOrdering)(i))?;
        let opcodes =
            table(second(INSTRUCTIONS), instructions, |i| (api.LLVMGetInstructionOpcode)(i))?;
        types.push((type_kind(plain), TypeKind::Function));
        types.push(((api.LLVMGetTypeKind)((api.LLVMTypeOf)(call)), TypeKind::Void));
        values.extend([
            (kind((api.LLVMGetParam)(kernel, 0)), ValueKind::Argument),
            (kind((api.LLVMBasicBlockAsValue)(block)), ValueKind::Block),
            (kind(plain), ValueKind::Function),
            (kind(alias), ValueKind::Alias),
            (kind(first), ValueKind::Variable),
            (kind((api.LLVMGetCalledValue)(call)), ValueKind::Assembly),
            (kind(call), ValueKind::Instruction),
        ]);
        Ok(Numbers {
            values: Table::new(values)?,
            types: Table::new(types)?,
            opcodes: Table::new(opcodes)?,
            linkages: Table::new(linkages)?,
            comdats: Table::new(comdats)?,
            predicates: Table::new(predicates)?,
            orderings: Table::new(orderings)?,
            default_visibility: (api.LLVMGetVisibility)(first),
            hidden_visibility: (api.LLVMGetVisibility)(hidden),
            unnamed_address: (api.LLVMGetUnnamedAddress)(hidden),
            significant_address: (api.LLVMGetUnnamedAddress)(first),
            kernel_convention: (api.LLVMGetFunctionCallConv)(kernel),
            plain_convention: (api.LLVMGetFunctionCallConv)(plain),
        })
    }
}
