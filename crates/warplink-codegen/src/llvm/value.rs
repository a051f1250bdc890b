//! Values. Each method checks the kind of value that its C function assumes.

use std::ffi::{CStr, c_uint};
use std::iter::successors;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use warplink_formats::ir::Opcode as Ir;
use warplink_formats::summary::{Line, name_from_bytes};
use warplink_formats::types::{Float, Space, Type};

use super::api::Ref;
use super::{api, numbers, take_message};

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
    Assembly,
    Instruction,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    External,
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
}

/// How a linker chooses among the COMDAT groups of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComdatKind {
    Any,
    Largest,
    NoDeduplication,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Void,
    Float(Float),
    Integer,
    Function,
    Struct,
    Array,
    Pointer,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    ShiftLeft,
    /// `lshr`
    ShiftRight,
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
    /// `phi` or `select`
    Choice,
    /// `icmp`
    Compare,
    /// Floating-point arithmetic or a conversion.
    Float(Ir),
    /// Anything else that only computes a value.
    Pure,
    /// Anything else.
    Effect(Ir),
}

/// Calls a C function on a value whose kind the surrounding code has checked.
macro_rules! ask {
    ($function:ident($value:expr $(, $argument:expr)*)) => {{
        let value: Value<'_> = $value;
        // SAFETY: the value is alive for its lifetime, and of the kind that the function takes.
        unsafe { (api().$function)(value.raw() $(, $argument)*) }
    }};
}
/// As `ask!`, for a function that gives the start of some bytes and sets their length.
macro_rules! ask_bytes {
    ($function:ident($value:expr)) => {{
        let mut length = 0;
        let start = ask!($function($value, &mut length));
        // SAFETY: LLVM gave null or that many bytes, which each caller copies at once.
        unsafe { $crate::llvm::bytes(start, length as usize) }
    }};
}
pub(super) use {ask, ask_bytes};

impl<'m> Value<'m> {
    /// # Safety
    ///
    /// `raw` must be null, or a value that lives for `'m`.
    pub(super) unsafe fn new(raw: Ref) -> Option<Self> {
        NonNull::new(raw).map(|raw| Value(raw, PhantomData))
    }

    /// A value that LLVM reached from this one, and that so lives as long.
    pub(super) fn reached(self, raw: Ref) -> Option<Self> {
        NonNull::new(raw).map(|raw| Value(raw, PhantomData))
    }

    pub(super) fn raw(self) -> Ref {
        self.0.as_ptr()
    }

    pub fn kind(self) -> ValueKind {
        numbers().values.get(ask!(LLVMGetValueKind(self))).unwrap_or(ValueKind::Other)
    }

    pub(super) fn is(self, kind: ValueKind) -> bool {
        self.kind() == kind
    }

    pub fn is_symbol(self) -> bool {
        matches!(self.kind(), ValueKind::Function | ValueKind::Alias | ValueKind::Variable)
    }

    pub fn name(self) -> String {
        name_from_bytes(ask_bytes!(LLVMGetValueName2(self)))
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

    /// Makes every use of this symbol one of `other`, through a cast if their address spaces differ.
    pub fn replace_uses_with(self, other: Value<'m>) {
        assert!(self != other && self.is_symbol() && other.is_symbol());
        let ty = ask!(LLVMTypeOf(self));
        let cast = ask!(LLVMConstPointerCast(other, ty));
        ask!(LLVMReplaceAllUsesWith(self, cast));
    }

    pub fn replace_uses_with_null(self) {
        let ty = ask!(LLVMTypeOf(self));
        // SAFETY: a value's type.
        let null = unsafe { (api().LLVMConstNull)(ty) };
        ask!(LLVMReplaceAllUsesWith(self, null));
    }

    pub fn source_line(self) -> Option<Line> {
        use ValueKind::{Function, Instruction, Variable};
        let has_line = matches!(self.kind(), Instruction | Function | Variable);
        let line = has_line.then(|| ask!(LLVMGetDebugLocLine(self))).filter(|line| *line > 0)?;
        let file = String::from_utf8_lossy(ask_bytes!(LLVMGetDebugLocFilename(self))).into_owned();
        Some(Line { file, line })
    }

    pub fn assembly_text(self) -> Option<String> {
        let text =
            self.is(ValueKind::Assembly).then(|| ask_bytes!(LLVMGetInlineAsmAsmString(self)));
        Some(String::from_utf8_lossy(text?).into_owned())
    }

    /// The first element of a metadata node, if that is a string.
    pub(super) fn first_string(self) -> Option<String> {
        let first = self.elements().into_iter().next()??;
        Some(String::from_utf8_lossy(ask_bytes!(LLVMGetMDString(first))).into_owned())
    }

    fn elements(self) -> Vec<Option<Value<'m>>> {
        let mut elements = vec![null_mut(); ask!(LLVMGetMDNodeNumOperands(self)) as usize];
        ask!(LLVMGetMDNodeOperands(self, elements.as_mut_ptr()));
        elements.into_iter().map(|raw| self.reached(raw)).collect()
    }

    /// The subject of an `nvvm.annotations` node that says "kernel".
    pub(super) fn annotated_kernel(self) -> Option<Value<'m>> {
        let elements = self.elements();
        let says_kernel = |pair: &[Option<Value<'m>>]| {
            let [Some(key), Some(value)] = *pair else { return false };
            ask_bytes!(LLVMGetMDString(key)) == b"kernel" && ask!(LLVMIsNull(value)) == 0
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
        numbers().linkages.get(ask!(LLVMGetLinkage(self.symbol()))).unwrap_or(Linkage::External)
    }

    /// Sets the linkage, with default visibility and no comdat.
    pub fn relink(self, linkage: Linkage) {
        ask!(LLVMSetVisibility(self.symbol(), numbers().default_visibility));
        ask!(LLVMSetLinkage(self, numbers().linkages.number(linkage)));
        if !self.is(ValueKind::Alias) {
            ask!(LLVMSetComdat(self, null_mut()));
        }
    }

    pub(super) fn is_hidden(self) -> bool {
        ask!(LLVMGetVisibility(self.symbol())) == numbers().hidden_visibility
    }

    /// `unnamed_addr`
    pub fn has_any_address(self) -> bool {
        ask!(LLVMGetUnnamedAddress(self.symbol())) == numbers().unnamed_address
    }

    /// Gives a symbol `unnamed_addr`, or takes it away.
    pub fn set_any_address(self, is_any: bool) {
        let number = if is_any { numbers().unnamed_address } else { numbers().significant_address };
        ask!(LLVMSetUnnamedAddress(self.symbol(), number));
    }

    pub fn is_constant_variable(self) -> bool {
        self.is(ValueKind::Variable) && ask!(LLVMIsGlobalConstant(self)) != 0
    }

    pub(super) fn is_thread_local(self) -> bool {
        self.is(ValueKind::Variable) && ask!(LLVMIsThreadLocal(self)) != 0
    }

    pub fn section(self) -> String {
        let text = ask!(LLVMGetSection(self.symbol()));
        if text.is_null() {
            return String::new();
        }
        // SAFETY: a C string of the context's.
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
    }

    /// The kind of the symbol's COMDAT group, if it is in one.
    pub(super) fn comdat_kind(self) -> Option<ComdatKind> {
        let comdat = (!self.is(ValueKind::Alias)).then(|| ask!(LLVMGetComdat(self.symbol())))?;
        // SAFETY: a comdat of the module's.
        let number =
            (!comdat.is_null()).then(|| unsafe { (api().LLVMGetComdatSelectionKind)(comdat) })?;
        Some(numbers().comdats.get(number).unwrap_or(ComdatKind::Any))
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

/// # Safety
///
/// `ty` must be a live type.
pub(super) unsafe fn neutral(ty: Ref) -> Type {
    let api = api();
    // SAFETY: each function is called on the `LLVMTypeKind` that it takes.
    unsafe {
        let element = || Box::new(neutral((api.LLVMGetElementType)(ty)));
        match numbers().types.get((api.LLVMGetTypeKind)(ty)) {
            Some(TypeKind::Void) => Type::Void,
            Some(TypeKind::Float(float)) => Type::Float(float),
            Some(TypeKind::Integer) => Type::Int((api.LLVMGetIntTypeWidth)(ty)),
            Some(TypeKind::Struct) if (api.LLVMIsOpaqueStruct)(ty) == 0 => Type::Struct {
                fields: (0..(api.LLVMCountStructElementTypes)(ty))
                    .map(|index| neutral((api.LLVMStructGetTypeAtIndex)(ty, index)))
                    .collect(),
                packed: (api.LLVMIsPackedStruct)(ty) != 0,
            },
            Some(TypeKind::Array) => Type::Array((api.LLVMGetArrayLength2)(ty), element()),
            Some(TypeKind::Pointer) => {
                Type::Pointer(Space::from_number((api.LLVMGetPointerAddressSpace)(ty)))
            }
            Some(TypeKind::Vector) => Type::Vector((api.LLVMGetVectorSize)(ty), element()),
            _ => Type::Opaque,
        }
    }
}
