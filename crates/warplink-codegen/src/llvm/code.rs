//! The values that are code: functions, blocks and instructions.

use std::ffi::c_uint;
use std::iter::successors;
use std::ptr::{NonNull, null_mut};

use warplink_formats::types::{Signature, Type};

use super::value::{ask, neutral};
use super::{Opcode, Value, ValueKind, api, bytes};

const KERNEL_CONVENTION: c_uint = 71;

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
