//! Modules: reading, linking, printing, and the edits that add or remove values.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::CStr;
use std::iter::successors;
use std::ptr::{null, null_mut};

use warplink_formats::types::Space;

use super::api::Ref;
use super::value::TypeKind;
use super::{
    Context, Linkage, TRIPLE, Value, ValueKind, api, attribute_kind, bytes, numbers, take_message,
};
use crate::c_string;

pub struct Module<'c> {
    pub(super) raw: Ref,
    pub(super) context: &'c Context,
    /// An empty pass manager, which reads a function's body before running nothing on it.
    reader: OnceCell<Ref>,
    /// Instructions to erase once no [`Value`] can refer to them.
    doomed: std::cell::RefCell<HashSet<Ref>>,
}

impl Context {
    fn wrap(&self, raw: Ref) -> Module<'_> {
        Module { raw, context: self, reader: OnceCell::new(), doomed: Default::default() }
    }

    pub fn empty_module(&self) -> Module<'_> {
        // SAFETY: a live context and a C string.
        self.wrap(unsafe {
            (api().LLVMModuleCreateWithNameInContext)(c"warplink".as_ptr(), self.raw)
        })
    }

    /// Reads all of `bitcode` but the function bodies; see [`Module::materialize`].
    pub fn lazy_module<'c>(&'c self, bitcode: &'c [u8]) -> Result<Module<'c>, String> {
        let mut raw = null_mut();
        // SAFETY: the module takes the buffer, whose bytes are borrowed for as long as it lives.
        let failed = unsafe {
            let view = api().LLVMCreateMemoryBufferWithMemoryRange;
            let buffer = view(bitcode.as_ptr(), bitcode.len(), c"".as_ptr(), 0);
            (api().LLVMGetBitcodeModuleInContext2)(self.raw, buffer, &mut raw)
        };
        self.check(failed != 0).map(|()| self.wrap(raw))
    }

    /// Parses textual IR. An error starts `ir:LINE:COLUMN: error: `.
    pub fn parse(&self, text: &str) -> Result<Module<'_>, String> {
        let (mut raw, mut message) = (null_mut(), null());
        // SAFETY: the parser takes the buffer, which is a copy.
        unsafe {
            let copy = api().LLVMCreateMemoryBufferWithMemoryRangeCopy;
            let buffer = copy(text.as_ptr(), text.len(), c"ir".as_ptr());
            if (api().LLVMParseIRInContext)(self.raw, buffer, &mut raw, &mut message) != 0 {
                return Err(take_message(message));
            }
        }
        Ok(self.wrap(raw))
    }
}

impl<'c> Module<'c> {
    fn list(
        &self,
        first: unsafe extern "C" fn(Ref) -> Ref,
        next: unsafe extern "C" fn(Ref) -> Ref,
    ) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: `first` and `next` walk one of this module's lists.
        unsafe {
            successors(Value::new(first(self.raw)), move |value| Value::new(next(value.raw())))
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = Value<'_>> {
        self.list(api().LLVMGetFirstFunction, api().LLVMGetNextFunction)
    }

    /// Variables, functions and aliases.
    pub fn symbols(&self) -> impl Iterator<Item = Value<'_>> {
        let variables = self.list(api().LLVMGetFirstGlobal, api().LLVMGetNextGlobal);
        let aliases = self.list(api().LLVMGetFirstGlobalAlias, api().LLVMGetNextGlobalAlias);
        variables.chain(self.functions()).chain(aliases)
    }

    /// The nodes of a named list such as `nvvm.annotations`.
    pub fn named_metadata(&self, name: &CStr) -> Vec<Value<'_>> {
        // SAFETY: the list has the length that LLVM gave, and its nodes belong to the context.
        unsafe {
            let count = (api().LLVMGetNamedMetadataNumOperands)(self.raw, name.as_ptr());
            let mut nodes = vec![null_mut(); count as usize];
            (api().LLVMGetNamedMetadataOperands)(self.raw, name.as_ptr(), nodes.as_mut_ptr());
            nodes.into_iter().filter_map(|node| Value::new(node)).collect()
        }
    }

    pub fn triple(&self) -> String {
        // SAFETY: a C string of the module's, copied at once.
        unsafe { CStr::from_ptr((api().LLVMGetTarget)(self.raw)) }.to_string_lossy().into_owned()
    }

    pub fn assembly(&self) -> String {
        let mut length = 0;
        // SAFETY: a string of the module's, copied at once.
        let text = unsafe { bytes((api().LLVMGetModuleInlineAsm)(self.raw, &mut length), length) };
        String::from_utf8_lossy(text).into_owned()
    }

    /// Gives the module the CUDA triple and this data layout.
    pub fn retarget(&self, layout: &str) {
        // SAFETY: LLVM copies both strings.
        unsafe {
            (api().LLVMSetTarget)(self.raw, c_string(TRIPLE).as_ptr());
            (api().LLVMSetDataLayout)(self.raw, c_string(layout).as_ptr());
        }
    }

    /// Reads the body of one of this module's functions, if it has not been read yet.
    pub fn materialize(&self, function: Value<'_>) {
        assert_eq!(function.kind(), ValueKind::Function);
        // SAFETY: the manager is this module's and has no passes, so nothing is freed.
        unsafe {
            let create = || (api().LLVMCreateFunctionPassManagerForModule)(self.raw);
            let reader = self.reader.get_or_init(create);
            (api().LLVMRunFunctionPassManager)(*reader, function.raw());
        }
    }

    /// Adds a nameless declaration with the type and address space of the symbol `like`.
    pub fn declare_like(&self, like: Value<'_>) -> Value<'_> {
        assert!(like.is_symbol());
        // SAFETY: a global value is a pointer.
        let space = unsafe { (api().LLVMGetPointerAddressSpace)((api().LLVMTypeOf)(like.raw())) };
        self.declare_in(like, Space::from_number(space))
    }

    /// The same, but a variable is declared in the address space `space`.
    pub fn declare_in(&self, like: Value<'_>, space: Space) -> Value<'_> {
        assert!(like.is_symbol());
        // SAFETY: `like` is a global value, and the new one belongs to this module.
        let added = unsafe {
            let ty = (api().LLVMGlobalGetValueType)(like.raw());
            Value::new(match numbers().types.get((api().LLVMGetTypeKind)(ty)) {
                Some(TypeKind::Function) => (api().LLVMAddFunction)(self.raw, c"".as_ptr(), ty),
                _ => {
                    (api().LLVMAddGlobalInAddressSpace)(self.raw, ty, c"".as_ptr(), space.number())
                }
            })
        };
        added.expect("LLVM returns what it added")
    }

    /// Adds a constant of zeros with the type and alignment of the variable `like`.
    pub fn zeros_like(&self, like: Value<'_>, name: &str) -> Value<'_> {
        assert_eq!(like.kind(), ValueKind::Variable);
        let zeros = self.declare_like(like);
        // SAFETY: both are variables of one type.
        unsafe {
            let ty = (api().LLVMGlobalGetValueType)(like.raw());
            (api().LLVMSetInitializer)(zeros.raw(), (api().LLVMConstNull)(ty));
            (api().LLVMSetAlignment)(zeros.raw(), (api().LLVMGetAlignment)(like.raw()));
            (api().LLVMSetGlobalConstant)(zeros.raw(), 1);
        }
        zeros.set_any_address(true);
        zeros.set_name(name);
        zeros
    }

    /// Puts `llvm.trap()` before `instruction`, at its source line.
    pub fn trap_before(&self, instruction: Value<'_>) {
        let (api, name) = (api(), "llvm.trap");
        // SAFETY: the declaration belongs to this module.
        let trap = unsafe {
            let id = (api.LLVMLookupIntrinsicID)(name.as_ptr(), name.len());
            Value::new((api.LLVMGetIntrinsicDeclaration)(self.raw, id, null_mut(), 0))
        };
        self.call_before(instruction, trap.expect("every LLVM has this intrinsic"), &[]);
    }

    /// Gives a function or a call an attribute such as `convergent`.
    pub fn add_attribute(&self, to: Value<'_>, name: &str) {
        let api = api();
        let add = match to.kind() {
            ValueKind::Function => api.LLVMAddAttributeAtIndex,
            _ if to.callee().is_some() => api.LLVMAddCallSiteAttribute,
            _ => return,
        };
        // SAFETY: `add` suits the kind of value.
        unsafe {
            let kind = attribute_kind(name);
            add(to.raw(), u32::MAX, (api.LLVMCreateEnumAttribute)(self.context.raw, kind, 0));
        }
    }

    pub fn remove_attribute(&self, from: Value<'_>, name: &str) {
        let remove = match from.kind() {
            ValueKind::Function => api().LLVMRemoveEnumAttributeAtIndex,
            _ if from.callee().is_some() => api().LLVMRemoveCallSiteEnumAttribute,
            _ => return,
        };
        // SAFETY: `remove` suits the kind of value.
        unsafe { remove(from.raw(), u32::MAX, attribute_kind(name)) }
    }

    /// Marks an unused instruction for [`Module::sweep`].
    pub fn doom(&self, instruction: Value<'_>) {
        assert!(
            instruction.kind() == ValueKind::Instruction && instruction.users().next().is_none()
        );
        self.doomed.borrow_mut().insert(instruction.raw());
    }

    /// Erases the doomed instructions.
    pub fn sweep(&mut self) {
        for instruction in self.doomed.take() {
            // SAFETY: nothing uses it, and the exclusive borrow leaves no value that refers to it.
            unsafe { (api().LLVMInstructionEraseFromParent)(instruction) }
        }
    }

    /// Removes `llvm.used` and its kin, which would bring all that they list into a link.
    pub fn drop_lists(&mut self) {
        let is_list = |value: &Value<'_>| {
            value.linkage() == Linkage::Appending && value.users().next().is_none()
        };
        for list in self.symbols().filter(is_list).map(Value::raw).collect::<Vec<_>>() {
            // SAFETY: an unused variable, and the exclusive borrow leaves no value that refers to it.
            unsafe { (api().LLVMDeleteGlobal)(list) }
        }
    }

    /// Takes in the external definitions of `other` and what they refer to.
    pub fn link(&mut self, mut other: Module<'c>) -> Result<(), String> {
        other.close_reader();
        let raw = std::mem::take(&mut other.raw);
        // SAFETY: LLVM destroys the source, whose wrapper no longer has it.
        self.context.check(unsafe { (api().LLVMLinkModules2)(self.raw, raw) } != 0)
    }

    pub fn strip_debug_info(&mut self) {
        // SAFETY: the exclusive borrow leaves no value that this could free.
        unsafe { (api().LLVMStripModuleDebugInfo)(self.raw) };
    }

    pub fn verify(&self) -> Result<(), String> {
        const RETURN_STATUS: i32 = 2;
        let mut message = null();
        // SAFETY: LLVM sets the message.
        unsafe {
            let failed = (api().LLVMVerifyModule)(self.raw, RETURN_STATUS, &mut message);
            let message = take_message(message);
            if failed == 0 { Ok(()) } else { Err(message) }
        }
    }

    pub fn print(&self) -> String {
        // SAFETY: the text is the caller's to free.
        unsafe { take_message((api().LLVMPrintModuleToString)(self.raw)) }
    }

    pub fn bitcode(&self) -> Vec<u8> {
        // SAFETY: the buffer is made here, and copied before it is freed.
        unsafe {
            let buffer = (api().LLVMWriteBitcodeToMemoryBuffer)(self.raw);
            let size = (api().LLVMGetBufferSize)(buffer);
            let copy = bytes((api().LLVMGetBufferStart)(buffer), size).to_vec();
            (api().LLVMDisposeMemoryBuffer)(buffer);
            copy
        }
    }

    fn close_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            // SAFETY: the manager is this wrapper's own.
            unsafe { (api().LLVMDisposePassManager)(reader) }
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        self.close_reader();
        // SAFETY: the module is this wrapper's own, or null after a link, which LLVM accepts.
        unsafe { (api().LLVMDisposeModule)(self.raw) }
    }
}
