//! Making constants, variables and calls.

use std::ffi::c_uint;

use warplink_formats::types::{Space, Type};

use super::api::Ref;
use super::value::{ask, ask_bytes};
use super::{Module, Value, ValueKind, api};

impl Module<'_> {
    /// # Safety
    ///
    /// `raw` must be a value that LLVM has just made for this module or its context.
    pub(super) unsafe fn made(&self, raw: Ref) -> Value<'_> {
        // SAFETY: only an exclusive borrow of the module deletes a value.
        unsafe { Value::new(raw) }.expect("LLVM returns what it made")
    }

    /// A constant array of these bytes.
    pub fn constant_bytes(&self, content: &[u8]) -> Value<'_> {
        let length = c_uint::try_from(content.len()).expect("the link's own constants are small");
        let make = api().LLVMConstStringInContext;
        // SAFETY: LLVM copies that many bytes.
        unsafe { self.made(make(self.context.raw, content.as_ptr(), length, 1)) }
    }

    /// A packed structure of a symbol's address and these bytes.
    pub fn address_and_bytes(&self, symbol: Value<'_>, content: &[u8]) -> Value<'_> {
        assert!(symbol.is_symbol());
        let mut fields = [symbol.raw(), self.constant_bytes(content).raw()];
        let make = api().LLVMConstStructInContext;
        // SAFETY: both fields are constants of this context.
        unsafe { self.made(make(self.context.raw, fields.as_mut_ptr(), 2, 1)) }
    }

    /// The integer `number` in the type of `like`, or null if that is a pointer.
    pub fn number_like(&self, like: Value<'_>, number: u64) -> Value<'_> {
        let ty = ask!(LLVMTypeOf(like));
        // SAFETY: each function is given the kind of type that it takes.
        unsafe {
            self.made(match like.ty() {
                Type::Int(_) => (api().LLVMConstInt)(ty, number, 0),
                Type::Pointer(_) if number == 0 => (api().LLVMConstNull)(ty),
                other => panic!("{other} cannot hold {number}"),
            })
        }
    }

    /// Adds a read-only variable that holds a constant.
    pub fn add_constant(&self, name: &str, content: Value<'_>, alignment: u32) -> Value<'_> {
        let variable = self.add_variable(name, content, Space::Generic, alignment);
        ask!(LLVMSetGlobalConstant(variable, 1));
        variable
    }

    /// Adds `size` bytes of shared memory.
    pub fn add_shared(&self, name: &str, size: u64, alignment: u32) -> Value<'_> {
        let api = api();
        // SAFETY: types of this context.
        let content = unsafe {
            let ty = (api.LLVMArrayType2)((api.LLVMInt8TypeInContext)(self.context.raw), size);
            self.made((api.LLVMGetUndef)(ty))
        };
        self.add_variable(name, content, Space::Shared, alignment)
    }

    /// Adds a variable that starts as the constant `content`.
    pub fn add_variable(
        &self,
        name: &str,
        content: Value<'_>,
        space: Space,
        align: u32,
    ) -> Value<'_> {
        assert!(!matches!(content.kind(), ValueKind::Instruction | ValueKind::Argument));
        let (ty, add) = (ask!(LLVMTypeOf(content)), api().LLVMAddGlobalInAddressSpace);
        // SAFETY: a type of this context.
        let variable = unsafe { self.made(add(self.raw, ty, c"".as_ptr(), space.number())) };
        variable.set_name(name);
        let content = content.raw();
        ask!(LLVMSetInitializer(variable, content));
        variable.raise_alignment(align);
        variable
    }

    /// Puts a call of `function` before `instruction`, at its source line.
    pub fn call_before<'m>(
        &'m self,
        instruction: Value<'m>,
        function: Value<'m>,
        arguments: &[Value<'m>],
    ) -> Value<'m> {
        assert!(function.is(ValueKind::Function));
        assert!(function.parameters().map(Value::ty).eq(arguments.iter().map(|a| a.ty())));
        let mut raw: Vec<Ref> = arguments.iter().map(|argument| argument.raw()).collect();
        let (api, ty, count) = (api(), ask!(LLVMGlobalGetValueType(function)), raw.len() as c_uint);
        let (callee, name) = (function.raw(), c"".as_ptr());
        // SAFETY: the arguments suit the function.
        unsafe {
            self.insert(instruction, |at| {
                (api.LLVMBuildCall2)(at, ty, callee, raw.as_mut_ptr(), count, name)
            })
        }
    }
}

impl<'m> Value<'m> {
    /// The value of a constant of type `i64`.
    pub fn as_word(self) -> Option<u64> {
        let is_word = self.is(ValueKind::Integer) && self.ty() == Type::Int(64);
        is_word.then(|| ask!(LLVMConstIntGetZExtValue(self)))
    }

    /// The parts of a read-only variable that holds a symbol's address and then `N` bytes that are
    /// not all zero. That is how rustc writes a structure that starts with its only pointer.
    pub fn as_address_and_bytes<const N: usize>(self) -> Option<(Value<'m>, [u8; N])> {
        if !self.is_constant_variable() {
            return None;
        }
        let fields: Vec<Value<'m>> = self.operands().next()?.operands().collect();
        let [address, array] = fields[..] else { return None };
        let is_bytes = array.ty() == Type::Array(N as u64, Type::Int(8).into())
            && !ask!(LLVMIsAConstantDataArray(array)).is_null();
        if !is_bytes || !address.is(ValueKind::Variable) {
            return None;
        }
        Some((address, ask_bytes!(LLVMGetAsString(array)).try_into().ok()?))
    }
}
