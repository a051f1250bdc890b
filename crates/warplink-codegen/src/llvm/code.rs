//! The values that are code: functions, blocks and instructions.

use std::ffi::c_uint;
use std::iter::successors;
use std::ptr::{NonNull, null_mut};

use warplink_formats::ir::{ORDERINGS, Opcode as Ir};
use warplink_formats::types::{Signature, Type};

use super::value::{ask, neutral};
use super::{Opcode, Value, ValueKind, api, attribute_kind, bytes, numbers};

impl<'m> Value<'m> {
    pub fn is_kernel(self) -> bool {
        self.is(ValueKind::Function)
            && ask!(LLVMGetFunctionCallConv(self)) == numbers().kernel_convention
    }

    /// Gives a function the kernel convention, or a function or call the ordinary one.
    pub fn set_kernel(self, is_kernel: bool) {
        let (kernel, plain) = (numbers().kernel_convention, numbers().plain_convention);
        if self.is(ValueKind::Function) {
            ask!(LLVMSetFunctionCallConv(self, if is_kernel { kernel } else { plain }));
        } else if self.callee().is_some() {
            ask!(LLVMSetInstructionCallConv(self, plain));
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
        // The number is zero for anything but an instruction.
        let number = ask!(LLVMGetInstructionOpcode(self));
        (number != 0).then(|| numbers().opcodes.get(number).unwrap_or(Opcode::Effect(Ir::Other)))
    }

    /// The value that this pointer is an offset from.
    pub fn base(self) -> Value<'m> {
        let is_offset = |pointer: &Value<'m>| pointer.opcode() == Some(Opcode::Offset);
        let offsets = successors(Some(self), |p| is_offset(p).then(|| p.operands().next())?);
        // Unreachable code may hold an instruction that is an offset from itself.
        offsets.take(64).last().unwrap_or(self)
    }

    /// The address that an atomic instruction works on.
    pub fn atomic_address(self) -> Option<Value<'m>> {
        self.ordering()?;
        self.operands().nth(usize::from(self.opcode() == Some(Opcode::Store)))
    }

    /// The blocks that a block can branch to.
    pub fn successors(self) -> impl Iterator<Item = Value<'m>> {
        let terminator = self.block_instructions().last();
        terminator.into_iter().flat_map(Value::operands).filter(|next| next.is(ValueKind::Block))
    }

    /// Whether a function is used other than by calls of it.
    pub fn is_address_taken(self) -> bool {
        self.users().any(|user| user.callee() != Some(self) || user.arguments().any(|a| a == self))
    }

    pub fn callee(self) -> Option<Value<'m>> {
        let is_call = matches!(self.opcode()?, Opcode::Call | Opcode::Effect(Ir::Invoke));
        self.reached(is_call.then(|| ask!(LLVMGetCalledValue(self)))?)
    }

    pub fn arguments(self) -> impl Iterator<Item = Value<'m>> {
        self.operands()
            .take(self.callee().map_or(0, |_| ask!(LLVMGetNumArgOperands(self))) as usize)
    }

    fn attribute(self, index: c_uint, name: &str) -> Option<NonNull<std::ffi::c_void>> {
        let kind = attribute_kind(name);
        NonNull::new(if self.is(ValueKind::Function) {
            ask!(LLVMGetEnumAttributeAtIndex(self, index, kind))
        } else {
            self.callee().map(|_| ask!(LLVMGetCallSiteEnumAttribute(self, index, kind)))?
        })
    }

    /// Whether a function or call has an attribute such as `convergent`.
    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(c_uint::MAX, name).is_some()
    }

    pub(super) fn string_attribute(self, key: &str) -> String {
        let size = key.len() as c_uint;
        let find = || ask!(LLVMGetStringAttributeAtIndex(self, c_uint::MAX, key.as_ptr(), size));
        let Some(attribute) = self.is(ValueKind::Function).then(find).and_then(NonNull::new) else {
            return String::new();
        };
        let (read, mut length) = (api().LLVMGetStringAttributeValue, 0);
        // SAFETY: a string attribute, whose value is copied at once.
        let text = unsafe { bytes(read(attribute.as_ptr(), &mut length), length as usize) };
        String::from_utf8_lossy(text).into_owned()
    }

    /// What a function takes, or what a call passes.
    pub fn signature(self) -> Option<Signature> {
        let ty = if self.is(ValueKind::Function) {
            ask!(LLVMGlobalGetValueType(self))
        } else {
            self.callee().map(|_| ask!(LLVMGetCalledFunctionType(self)))?
        };
        let api = api();
        // SAFETY: a function type, with as many parameters as LLVM says; `byval` carries a type.
        unsafe {
            let mut types = vec![null_mut(); (api.LLVMCountParamTypes)(ty) as usize];
            (api.LLVMGetParamTypes)(ty, types.as_mut_ptr());
            let parameters = (1..).zip(types).map(|(index, ty)| {
                let Some(byval) = self.attribute(index, "byval") else { return neutral(ty) };
                let copied = neutral((api.LLVMGetTypeAttributeValue)(byval.as_ptr()));
                Type::ByValue(copied.size().unwrap_or(0))
            });
            Some(Signature {
                result: neutral((api.LLVMGetReturnType)(ty)),
                parameters: parameters.collect(),
                variadic: (api.LLVMIsFunctionVarArg)(ty) != 0,
            })
        }
    }

    pub(super) fn float_predicate(self) -> &'static str {
        assert_eq!(self.opcode(), Some(Opcode::Float(Ir::FCmp)));
        numbers().predicates.get(ask!(LLVMGetFCmpPredicate(self))).unwrap_or_default()
    }

    /// The strongest ordering of an atomic instruction.
    pub(super) fn ordering(self) -> Option<&'static str> {
        let name = |number| numbers().orderings.get(number);
        match self.opcode()? {
            Opcode::Load | Opcode::Store | Opcode::Effect(Ir::AtomicRmw) => {
                name(ask!(LLVMGetOrdering(self)))
            }
            Opcode::Effect(Ir::CmpXchg) => {
                let success = name(ask!(LLVMGetCmpXchgSuccessOrdering(self)));
                let failure = name(ask!(LLVMGetCmpXchgFailureOrdering(self)));
                ORDERINGS.into_iter().rfind(|known| [success, failure].contains(&Some(known)))
            }
            _ => None,
        }
    }

    /// If this shifts an integer's lowest bit into its sign, takes away the promise of no signed overflow.
    pub fn let_shift_into_sign_wrap(self) {
        let by = (self.opcode() == Some(Opcode::ShiftLeft)).then(|| self.operands().nth(1));
        if let Some(by) = by.flatten().filter(|by| by.is(ValueKind::Integer))
            && let Type::Int(bits @ ..=64) = by.ty()
            && ask!(LLVMConstIntGetZExtValue(by)) == u64::from(bits - 1)
        {
            ask!(LLVMSetNSW(self, 0));
        }
    }

    /// Whether this is a load or store that is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        matches!(self.opcode(), Some(Opcode::Load | Opcode::Store))
            && ask!(LLVMGetVolatile(self)) == 0
            && self.ordering().is_none()
    }
}
