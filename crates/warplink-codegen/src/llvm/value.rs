//! Values. Each method checks the kind of value that its C function assumes.

use std::ffi::{CStr, c_uint};
use std::iter::successors;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use warplink_formats::summary::{Line, name_from_bytes};
use warplink_formats::types::{Float, Type};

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

/// Calls a C function on a value whose kind the surrounding code has checked.
macro_rules! ask {
    ($function:ident($value:expr $(, $argument:expr)*)) => {{
        let value: Value<'_> = $value;
        // SAFETY: the value is alive for its lifetime, and of the kind that the function takes.
        unsafe { (api().$function)(value.raw() $(, $argument)*) }
    }};
}
pub(super) use ask;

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

    pub(super) fn is(self, kind: ValueKind) -> bool {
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
        if text.is_null() {
            return String::new();
        }
        // SAFETY: a C string of the context's.
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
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

/// # Safety
///
/// `ty` must be a live type.
pub(super) unsafe fn neutral(ty: Ref) -> Type {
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
