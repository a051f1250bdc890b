//! Values. Each method checks the kind of value that its C function assumes.

use std::ffi::{CStr, c_uint};
use std::iter::successors;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use warplink_formats::summary::{Line, name_from_bytes};
use warplink_formats::types::{Float, Signature, Type};

use super::api::Ref;
use super::{api, bytes, take_message};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'m>(NonNull<std::ffi::c_void>, PhantomData<&'m ()>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Argument,
    Block,
    Function,
    Alias,
    Variable,
    /// A constant that is made of other constants.
    Composite,
    Integer,
    Metadata,
    Assembly,
    Instruction,
    Other,
}

/// The numbers of `LLVMLinkage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    External = 0,
    AvailableExternally = 1,
    LinkOnce = 2,
    LinkOnceOdr = 3,
    Weak = 5,
    WeakOdr = 6,
    Appending = 7,
    Internal = 8,
    Private = 9,
    ExternalWeak = 12,
    Common = 14,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Return,
    /// `br` or `switch`
    Branch,
    Unreachable,
    Call,
    Alloca,
    Load,
    Store,
    /// `getelementptr`, or a cast from pointer to pointer.
    Offset,
    /// Floating-point arithmetic or a conversion, by its name in IR.
    Float(&'static str),
    /// Anything else that only computes a value.
    Pure,
    /// Anything else, by its name in IR where that matters.
    Effect(&'static str),
}

const KERNEL_CONVENTION: c_uint = 71;

/// Calls a C function on a value whose kind the surrounding code has checked.
macro_rules! ask {
    ($function:ident($value:expr $(, $argument:expr)*)) => {{
        let value: Value<'_> = $value;
        // SAFETY: the value is alive for its lifetime, and of the kind that the function takes.
        unsafe { (api().$function)(value.raw() $(, $argument)*) }
    }};
}

impl<'m> Value<'m> {
    /// # Safety
    ///
    /// `raw` must be null, or a value that lives for `'m`.
    pub(super) unsafe fn new(raw: Ref) -> Option<Self> {
        NonNull::new(raw).map(|raw| Value(raw, PhantomData))
    }

    /// A value that LLVM reached from this one, and that so lives as long.
    fn reached(self, raw: Ref) -> Option<Self> {
        NonNull::new(raw).map(|raw| Value(raw, PhantomData))
    }

    pub(super) fn raw(self) -> Ref {
        self.0.as_ptr()
    }

    pub fn kind(self) -> ValueKind {
        match ask!(LLVMGetValueKind(self)) {
            0 => ValueKind::Argument,
            1 => ValueKind::Block,
            5 => ValueKind::Function,
            6 => ValueKind::Alias,
            8 => ValueKind::Variable,
            10..=13 => ValueKind::Composite,
            18 => ValueKind::Integer,
            22 => ValueKind::Metadata,
            23 => ValueKind::Assembly,
            24 => ValueKind::Instruction,
            _ => ValueKind::Other,
        }
    }

    fn is(self, kind: ValueKind) -> bool {
        self.kind() == kind
    }

    pub fn is_symbol(self) -> bool {
        matches!(self.kind(), ValueKind::Function | ValueKind::Alias | ValueKind::Variable)
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let start = ask!(LLVMGetValueName2(self, &mut length));
        // SAFETY: the value's own name, copied at once.
        name_from_bytes(unsafe { bytes(start, length) })
    }

    pub fn set_name(self, name: &str) {
        ask!(LLVMSetValueName2(self, name.as_ptr(), name.len()));
    }

    pub fn print(self) -> String {
        let text = ask!(LLVMPrintValueToString(self));
        // SAFETY: the text is the caller's to free.
        unsafe { take_message(text) }
    }

    pub fn ty(self) -> Type {
        let ty = ask!(LLVMTypeOf(self));
        // SAFETY: a value's type.
        unsafe { neutral(ty) }
    }

    fn operand_count(self) -> c_uint {
        let has_operands = self.is_symbol()
            || matches!(self.kind(), ValueKind::Composite | ValueKind::Instruction);
        if has_operands { ask!(LLVMGetNumOperands(self)).unsigned_abs() } else { 0 }
    }

    /// For a variable its initializer, and for an alias what it names.
    pub fn operands(self) -> impl Iterator<Item = Value<'m>> {
        (0..self.operand_count())
            .filter_map(move |index| self.reached(ask!(LLVMGetOperand(self, index))))
    }

    pub fn set_operand(self, index: usize, value: Value<'m>) {
        assert!(self.is(ValueKind::Instruction) && index < self.operand_count() as usize);
        let raw = value.raw();
        ask!(LLVMSetOperand(self, index as c_uint, raw));
    }

    /// One for each use.
    pub fn users(self) -> impl Iterator<Item = Value<'m>> {
        let first = NonNull::new(ask!(LLVMGetFirstUse(self)));
        // SAFETY: each is a use of this value.
        unsafe {
            successors(first, |usage| NonNull::new((api().LLVMGetNextUse)(usage.as_ptr())))
                .filter_map(move |usage| self.reached((api().LLVMGetUser)(usage.as_ptr())))
        }
    }

    pub fn replace_uses_with(self, other: Value<'m>) {
        assert!(self != other && ask!(LLVMTypeOf(self)) == ask!(LLVMTypeOf(other)));
        let raw = other.raw();
        ask!(LLVMReplaceAllUsesWith(self, raw));
    }

    pub fn replace_uses_with_null(self) {
        let ty = ask!(LLVMTypeOf(self));
        // SAFETY: a value's type.
        let null = unsafe { (api().LLVMConstNull)(ty) };
        ask!(LLVMReplaceAllUsesWith(self, null));
    }

    pub fn source_line(self) -> Option<Line> {
        let has_line = matches!(
            self.kind(),
            ValueKind::Instruction | ValueKind::Function | ValueKind::Variable
        );
        let line = has_line.then(|| ask!(LLVMGetDebugLocLine(self))).filter(|line| *line > 0)?;
        let mut length = 0;
        let start = ask!(LLVMGetDebugLocFilename(self, &mut length));
        // SAFETY: a string of the debug info's, copied at once.
        let file = String::from_utf8_lossy(unsafe { bytes(start, length as usize) }).into_owned();
        Some(Line { file, line })
    }

    pub fn assembly_text(self) -> Option<String> {
        let mut length = 0;
        let start = self
            .is(ValueKind::Assembly)
            .then(|| ask!(LLVMGetInlineAsmAsmString(self, &mut length)))?;
        // SAFETY: the value's own text, copied at once.
        Some(String::from_utf8_lossy(unsafe { bytes(start, length) }).into_owned())
    }

    /// The subject of an `nvvm.annotations` node that says "kernel".
    pub(super) fn annotated_kernel(self) -> Option<Value<'m>> {
        let mut elements = vec![null_mut(); ask!(LLVMGetMDNodeNumOperands(self)) as usize];
        ask!(LLVMGetMDNodeOperands(self, elements.as_mut_ptr()));
        let elements: Vec<_> = elements.into_iter().map(|raw| self.reached(raw)).collect();
        let says_kernel = |pair: &[Option<Value<'m>>]| {
            let [Some(key), Some(value)] = *pair else { return false };
            let mut length = 0;
            let start = ask!(LLVMGetMDString(key, &mut length));
            // SAFETY: a metadata string, or null for anything else.
            (unsafe { bytes(start, length as usize) }) == b"kernel" && ask!(LLVMIsNull(value)) == 0
        };
        elements.windows(2).any(says_kernel).then(|| elements[0]).flatten()
    }
}

/// Symbols.
impl<'m> Value<'m> {
    fn symbol(self) -> Self {
        assert!(self.is_symbol());
        self
    }

    pub fn is_declaration(self) -> bool {
        ask!(LLVMIsDeclaration(self.symbol())) != 0
    }

    pub fn linkage(self) -> Linkage {
        use Linkage::*;
        let all = [
            AvailableExternally,
            LinkOnce,
            LinkOnceOdr,
            Weak,
            WeakOdr,
            Appending,
            Internal,
            Private,
            ExternalWeak,
            Common,
        ];
        let number = ask!(LLVMGetLinkage(self.symbol()));
        all.into_iter().find(|linkage| *linkage as c_uint == number).unwrap_or(External)
    }

    /// Sets the linkage, with default visibility and no comdat.
    pub fn relink(self, linkage: Linkage) {
        ask!(LLVMSetVisibility(self.symbol(), 0));
        ask!(LLVMSetLinkage(self, linkage as c_uint));
        if !self.is(ValueKind::Alias) {
            ask!(LLVMSetComdat(self, null_mut()));
        }
    }

    pub(super) fn is_hidden(self) -> bool {
        ask!(LLVMGetVisibility(self.symbol())) == 1
    }

    /// `unnamed_addr`
    pub fn has_any_address(self) -> bool {
        ask!(LLVMGetUnnamedAddress(self.symbol())) == 2
    }

    pub fn is_constant_variable(self) -> bool {
        self.is(ValueKind::Variable) && ask!(LLVMIsGlobalConstant(self)) != 0
    }

    pub(super) fn is_thread_local(self) -> bool {
        self.is(ValueKind::Variable) && ask!(LLVMIsThreadLocal(self)) != 0
    }

    pub(super) fn section(self) -> String {
        let text = ask!(LLVMGetSection(self.symbol()));
        // SAFETY: null, or a C string of the context's.
        if text.is_null() {
            String::new()
        } else {
            unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
        }
    }

    /// The `LLVMComdatSelectionKind` of the symbol's group.
    pub(super) fn comdat_selection(self) -> Option<c_uint> {
        let comdat = (!self.is(ValueKind::Alias)).then(|| ask!(LLVMGetComdat(self.symbol())))?;
        // SAFETY: a comdat of the module's.
        (!comdat.is_null()).then(|| unsafe { (api().LLVMGetComdatSelectionKind)(comdat) })
    }

    /// The type of what a variable holds.
    pub fn content_type(self) -> Type {
        let ty = ask!(LLVMGlobalGetValueType(self.symbol()));
        // SAFETY: a symbol's type.
        unsafe { neutral(ty) }
    }

    /// A variable's stated alignment; zero for any other value.
    pub fn alignment(self) -> u32 {
        if self.is(ValueKind::Variable) { ask!(LLVMGetAlignment(self)) } else { 0 }
    }

    pub fn raise_alignment(self, alignment: u32) {
        if self.is(ValueKind::Variable) && alignment > self.alignment() {
            ask!(LLVMSetAlignment(self, alignment));
        }
    }
}

/// Functions and calls.
impl<'m> Value<'m> {
    pub fn is_kernel(self) -> bool {
        self.is(ValueKind::Function) && ask!(LLVMGetFunctionCallConv(self)) == KERNEL_CONVENTION
    }

    /// Gives a function the kernel convention, or a function or call the ordinary one.
    pub fn set_kernel(self, is_kernel: bool) {
        if self.is(ValueKind::Function) {
            ask!(LLVMSetFunctionCallConv(self, if is_kernel { KERNEL_CONVENTION } else { 0 }));
        } else if self.callee().is_some() {
            ask!(LLVMSetInstructionCallConv(self, 0));
        }
    }

    /// Whether this LLVM knows the function as an intrinsic.
    pub fn is_intrinsic(self) -> bool {
        self.is(ValueKind::Function) && ask!(LLVMGetIntrinsicID(self)) != 0
    }

    pub fn parameters(self) -> impl Iterator<Item = Value<'m>> {
        let count = if self.is(ValueKind::Function) { ask!(LLVMCountParams(self)) } else { 0 };
        (0..count).filter_map(move |index| self.reached(ask!(LLVMGetParam(self, index))))
    }

    pub fn blocks(self) -> impl Iterator<Item = Value<'m>> {
        let first =
            self.is(ValueKind::Function).then(|| NonNull::new(ask!(LLVMGetFirstBasicBlock(self))));
        // SAFETY: each is a block of this function.
        unsafe {
            successors(first.flatten(), |block| {
                NonNull::new((api().LLVMGetNextBasicBlock)(block.as_ptr()))
            })
            .filter_map(move |block| self.reached((api().LLVMBasicBlockAsValue)(block.as_ptr())))
        }
    }

    /// The instructions of a block.
    pub fn block_instructions(self) -> impl Iterator<Item = Value<'m>> {
        assert!(self.is(ValueKind::Block));
        let block = ask!(LLVMValueAsBasicBlock(self));
        // SAFETY: a live block.
        let first = self.reached(unsafe { (api().LLVMGetFirstInstruction)(block) });
        successors(first, |instruction| {
            instruction.reached(ask!(LLVMGetNextInstruction(*instruction)))
        })
    }

    /// The instructions of a function.
    pub fn instructions(self) -> impl Iterator<Item = Value<'m>> {
        self.blocks().flat_map(Value::block_instructions)
    }

    /// The instructions before this one in its block, nearest first.
    pub fn preceding(self) -> impl Iterator<Item = Value<'m>> {
        let start = self.is(ValueKind::Instruction).then_some(self);
        successors(start, |next| next.reached(ask!(LLVMGetPreviousInstruction(*next)))).skip(1)
    }

    pub fn opcode(self) -> Option<Opcode> {
        // Zero for anything but an instruction.
        Some(match ask!(LLVMGetInstructionOpcode(self)) {
            0 => return None,
            1 => Opcode::Return,
            2 | 3 => Opcode::Branch,
            4 => Opcode::Effect("indirectbr"),
            5 => Opcode::Effect("invoke"),
            7 => Opcode::Unreachable,
            9 => Opcode::Float("fadd"),
            11 => Opcode::Float("fsub"),
            13 => Opcode::Float("fmul"),
            16 => Opcode::Float("fdiv"),
            19 => Opcode::Float("frem"),
            26 => Opcode::Alloca,
            27 => Opcode::Load,
            28 => Opcode::Store,
            29 | 60 => Opcode::Offset,
            33 => Opcode::Float("fptoui"),
            34 => Opcode::Float("fptosi"),
            35 => Opcode::Float("uitofp"),
            36 => Opcode::Float("sitofp"),
            37 => Opcode::Float("fptrunc"),
            38 => Opcode::Float("fpext"),
            43 => Opcode::Float("fcmp"),
            45 => Opcode::Call,
            56 => Opcode::Effect("cmpxchg"),
            57 => Opcode::Effect("atomicrmw"),
            58 => Opcode::Effect("resume"),
            67 => Opcode::Effect("callbr"),
            8..=44 | 46 | 50..=54 | 66 | 68 => Opcode::Pure,
            _ => Opcode::Effect(""),
        })
    }

    pub fn callee(self) -> Option<Value<'m>> {
        let is_call = matches!(self.opcode()?, Opcode::Call | Opcode::Effect("invoke"));
        self.reached(is_call.then(|| ask!(LLVMGetCalledValue(self)))?)
    }

    pub fn arguments(self) -> impl Iterator<Item = Value<'m>> {
        self.operands()
            .take(self.callee().map_or(0, |_| ask!(LLVMGetNumArgOperands(self))) as usize)
    }

    fn attribute(self, index: c_uint, name: &str) -> Option<NonNull<std::ffi::c_void>> {
        // SAFETY: LLVM reads `name` alone.
        let kind = unsafe { (api().LLVMGetEnumAttributeKindForName)(name.as_ptr(), name.len()) };
        NonNull::new(match self.is(ValueKind::Function) {
            true => ask!(LLVMGetEnumAttributeAtIndex(self, index, kind)),
            false => {
                self.callee().map(|_| ask!(LLVMGetCallSiteEnumAttribute(self, index, kind)))?
            }
        })
    }

    /// Whether a function or call has an attribute such as `convergent`.
    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(c_uint::MAX, name).is_some()
    }

    pub(super) fn string_attribute(self, key: &str) -> String {
        let find = || {
            ask!(LLVMGetStringAttributeAtIndex(
                self,
                c_uint::MAX,
                key.as_ptr(),
                key.len() as c_uint
            ))
        };
        let Some(attribute) = self.is(ValueKind::Function).then(find).and_then(NonNull::new) else {
            return String::new();
        };
        let mut length = 0;
        // SAFETY: a string attribute, whose value is copied at once.
        let text = unsafe {
            bytes(
                (api().LLVMGetStringAttributeValue)(attribute.as_ptr(), &mut length),
                length as usize,
            )
        };
        String::from_utf8_lossy(text).into_owned()
    }

    /// What a function takes, or what a call passes.
    pub fn signature(self) -> Option<Signature> {
        let ty = match self.is(ValueKind::Function) {
            true => ask!(LLVMGlobalGetValueType(self)),
            false => self.callee().map(|_| ask!(LLVMGetCalledFunctionType(self)))?,
        };
        let api = api();
        // SAFETY: a function type, with as many parameters as LLVM says; `byval` carries a type.
        unsafe {
            let mut types = vec![null_mut(); (api.LLVMCountParamTypes)(ty) as usize];
            (api.LLVMGetParamTypes)(ty, types.as_mut_ptr());
            let parameters =
                (1..).zip(types).map(|(index, ty)| match self.attribute(index, "byval") {
                    Some(byval) => Type::ByValue(
                        neutral((api.LLVMGetTypeAttributeValue)(byval.as_ptr()))
                            .size()
                            .unwrap_or(0),
                    ),
                    None => neutral(ty),
                });
            Some(Signature {
                result: neutral((api.LLVMGetReturnType)(ty)),
                parameters: parameters.collect(),
                variadic: (api.LLVMIsFunctionVarArg)(ty) != 0,
            })
        }
    }

    pub(super) fn float_predicate(self) -> &'static str {
        const NAMES: &str = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true";
        assert_eq!(self.opcode(), Some(Opcode::Float("fcmp")));
        NAMES.split(' ').nth(ask!(LLVMGetFCmpPredicate(self)) as usize).unwrap_or_default()
    }

    /// The strongest ordering of an atomic instruction.
    pub(super) fn ordering(self) -> Option<&'static str> {
        let number = match self.opcode()? {
            Opcode::Load | Opcode::Store | Opcode::Effect("atomicrmw") => {
                ask!(LLVMGetOrdering(self))
            }
            Opcode::Effect("cmpxchg") => ask!(LLVMGetCmpXchgSuccessOrdering(self))
                .max(ask!(LLVMGetCmpXchgFailureOrdering(self))),
            _ => 0,
        };
        let names = ["", "unordered", "monotonic", "", "acquire", "release", "acq_rel", "seq_cst"];
        names.get(number as usize).copied().filter(|name| !name.is_empty())
    }

    /// Whether this is a load or store that is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        matches!(self.opcode(), Some(Opcode::Load | Opcode::Store))
            && ask!(LLVMGetVolatile(self)) == 0
            && self.ordering().is_none()
    }
}

/// # Safety
///
/// `ty` must be a live type.
unsafe fn neutral(ty: Ref) -> Type {
    let api = api();
    // SAFETY: each function is called on the `LLVMTypeKind` that it takes.
    unsafe {
        let element = || Box::new(neutral((api.LLVMGetElementType)(ty)));
        match (api.LLVMGetTypeKind)(ty) {
            0 => Type::Void,
            1 => Type::Float(Float::Half),
            2 => Type::Float(Float::Single),
            3 => Type::Float(Float::Double),
            4 => Type::Float(Float::X87),
            5 => Type::Float(Float::Quad),
            6 => Type::Float(Float::DoubleDouble),
            8 => Type::Int((api.LLVMGetIntTypeWidth)(ty)),
            10 if (api.LLVMIsOpaqueStruct)(ty) == 0 => Type::Struct {
                fields: (0..(api.LLVMCountStructElementTypes)(ty))
                    .map(|index| neutral((api.LLVMStructGetTypeAtIndex)(ty, index)))
                    .collect(),
                packed: (api.LLVMIsPackedStruct)(ty) != 0,
            },
            11 => Type::Array((api.LLVMGetArrayLength2)(ty), element()),
            12 => Type::Pointer((api.LLVMGetPointerAddressSpace)(ty)),
            13 => Type::Vector((api.LLVMGetVectorSize)(ty), element()),
            18 => Type::Float(Float::BFloat),
            _ => Type::Opaque,
        }
    }
}
