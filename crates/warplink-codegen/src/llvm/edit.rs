//! Edits to one instruction or parameter that keep what the program means.

use std::ffi::c_uint;
use std::ptr::null_mut;

use warplink_formats::types::Type;

use super::api::Ref;
use super::value::ask;
use super::{Module, Opcode, Value, ValueKind, api, attribute_kind};

impl<'m> Module<'_> {
    /// Puts what `build` makes with a builder before `instruction`, at its source line.
    ///
    /// # Safety
    ///
    /// `build` must give a value of this module.
    pub(super) unsafe fn insert(
        &'m self,
        instruction: Value<'m>,
        build: impl FnOnce(Ref) -> Ref,
    ) -> Value<'m> {
        assert!(instruction.is(ValueKind::Instruction));
        let api = api();
        // SAFETY: the builder is made and freed here.
        unsafe {
            let builder = (api.LLVMCreateBuilderInContext)(self.context.raw);
            (api.LLVMPositionBuilderBefore)(builder, instruction.raw());
            let made = self.made(build(builder));
            (api.LLVMDisposeBuilder)(builder);
            if made.is(ValueKind::Instruction) {
                let line = (api.LLVMInstructionGetDebugLoc)(instruction.raw());
                (api.LLVMInstructionSetDebugLoc)(made.raw(), line);
            }
            made
        }
    }

    /// Clears the bits of a shift's amount that only an undefined shift has set.
    pub fn mask_amount(&'m self, shift: Value<'m>) {
        assert!(matches!(shift.opcode(), Some(Opcode::ShiftLeft | Opcode::ShiftRight)));
        let (api, ty) = (api(), shift.ty());
        let (Some(amount), Type::Int(bits)) = (shift.operands().nth(1), ty.scalar()) else {
            return;
        };
        let (raw_type, mask) = (ask!(LLVMTypeOf(amount)), u64::from(bits.next_power_of_two() - 1));
        // SAFETY: the mask has the type of the amount, which is an integer or a vector of them.
        let masked = unsafe {
            let mask = if let Type::Vector(lanes, _) = ty {
                let lane = (api.LLVMConstInt)((api.LLVMGetElementType)(raw_type), mask, 0);
                (api.LLVMConstVector)(vec![lane; lanes as usize].as_mut_ptr(), lanes)
            } else {
                (api.LLVMConstInt)(raw_type, mask, 0)
            };
            self.insert(shift, |at| (api.LLVMBuildAnd)(at, amount.raw(), mask, c"".as_ptr()))
        };
        shift.set_operand(1, masked);
    }

    /// Puts a `freeze` between a load and the store of its value.
    pub fn freeze_stored(&'m self, load: Value<'m>, store: Value<'m>) {
        assert!(load.opcode() == Some(Opcode::Load) && store.operands().next() == Some(load));
        let (api, promise) = (api(), "noundef");
        // SAFETY: both are instructions of this module.
        let frozen = unsafe {
            // With this promise, LLVM would remove the `freeze` again.
            let length = promise.len() as c_uint;
            let kind = (api.LLVMGetMDKindIDInContext)(self.context.raw, promise.as_ptr(), length);
            (api.LLVMSetMetadata)(load.raw(), kind, null_mut());
            self.insert(store, |at| (api.LLVMBuildFreeze)(at, load.raw(), c"".as_ptr()))
        };
        store.set_operand(0, frozen);
    }

    /// Replaces a load and the store that is its only use with a `memmove` where the store stands,
    /// and dooms both.
    pub fn move_bytes(&'m self, load: Value<'m>, store: Value<'m>) {
        assert!(load.opcode() == Some(Opcode::Load) && store.operands().next() == Some(load));
        let [to, from] =
            [(store, 1), (load, 0)].map(|(access, at)| ask!(LLVMGetOperand(access, at)));
        let [to_align, from_align] = [store, load].map(|access| ask!(LLVMGetAlignment(access)));
        let (api, ty, size) = (api(), ask!(LLVMTypeOf(load)), self.size_of_load(load));
        // SAFETY: two pointers of this module, and types of its context.
        unsafe {
            let size = (api.LLVMConstInt)((api.LLVMInt64TypeInContext)(self.context.raw), size, 0);
            self.insert(store, |at| {
                (api.LLVMBuildMemMove)(at, to, to_align, from, from_align, size)
            });
            store.set_operand(0, self.made((api.LLVMGetUndef)(ty)));
        }
        self.doom(store);
        self.doom(load);
    }

    /// Makes every call of an intrinsic one of the intrinsic `name`, which has the same type.
    pub fn redirect(&'m self, intrinsic: Value<'m>, name: &str) {
        match self.functions().find(|function| function.name() == name) {
            Some(declared) => intrinsic.replace_uses_with(declared),
            None => intrinsic.set_name(name),
        }
    }

    /// The number of bytes that a load reads.
    pub fn size_of_load(&'m self, load: Value<'m>) -> u64 {
        assert_eq!(load.opcode(), Some(Opcode::Load));
        let (api, ty) = (api(), ask!(LLVMTypeOf(load)));
        // SAFETY: the module's own layout, and a type that has a size, as all that can be loaded do.
        unsafe { (api.LLVMStoreSizeOfType)((api.LLVMGetModuleDataLayout)(self.raw), ty) }
    }

    /// Turns a pointer into an integer, which nothing uses, before `instruction`.
    pub fn expose_before(&'m self, instruction: Value<'m>, pointer: Value<'m>) {
        assert!(matches!(pointer.ty(), Type::Pointer(_)));
        let api = api();
        // SAFETY: a pointer of this module, and a type of its context.
        unsafe {
            let word = (api.LLVMInt64TypeInContext)(self.context.raw);
            self.insert(instruction, |at| {
                (api.LLVMBuildPtrToInt)(at, pointer.raw(), word, c"".as_ptr())
            });
        }
    }

    /// Takes an attribute such as `readonly` from one of a function's parameters.
    pub fn remove_parameter_attribute(&self, function: Value<'_>, index: usize, name: &str) {
        assert!(index < function.parameters().count());
        let kind = attribute_kind(name);
        ask!(LLVMRemoveEnumAttributeAtIndex(function, index as c_uint + 1, kind));
    }
}
