//! Answers `__nvvm_reflect`, with which code asks how it is being compiled. LLVM answers 0 to what it
//! does not know, which for a precision means "approximate".

use warplink_formats::ir::{Instruction, ItemKind, Lexer, Module, Patch, TokenKind};
use warplink_target::Arch;

use super::body;
use crate::request::Precision;
use crate::resolve::{Program, is_reflection};

pub const ARCHITECTURE: &str = "__CUDA_ARCH";
const INTRINSIC: &str = "llvm.nvvm.reflect";

pub fn is_used(program: &Program) -> bool {
    program.imports.iter().any(|name| is_reflection(name))
        || program.operations.keys().any(|operation| operation.detail.starts_with(INTRINSIC))
}

pub fn answer_precision<'a>(module: &Module<'a>, patch: &mut Patch<'a>, precision: Precision) {
    answer(module, patch, |question| match question {
        "__CUDA_FTZ" => Some(precision.ftz.into()),
        "__CUDA_PREC_SQRT" => Some((!precision.approximate_sqrt).into()),
        "__CUDA_PREC_DIV" => Some((!precision.approximate_division).into()),
        _ => None,
    });
}

pub fn answer_architecture<'a>(module: &Module<'a>, patch: &mut Patch<'a>, arch: Arch) {
    answer(module, patch, |question| (question == ARCHITECTURE).then(|| arch.number() * 10));
}

fn answer<'a>(module: &Module<'a>, patch: &mut Patch<'a>, reply: impl Fn(&str) -> Option<u32>) {
    for instruction in module.of_kind(ItemKind::Define).flat_map(body) {
        if let Some(value) = question(module, &instruction).and_then(|question| reply(&question))
            && let Some(result) = Lexer::new(instruction.text).next()
            && result.kind == TokenKind::Local
        {
            patch.replace(instruction.text, format!("{} = add i32 0, {value}", result.text));
        }
    }
}

fn question(module: &Module<'_>, instruction: &Instruction<'_>) -> Option<String> {
    let call = instruction.call()?;
    let callee = call.callee?.name();
    if !is_reflection(&callee) && !callee.starts_with(INTRINSIC) {
        return None;
    }
    let constant = Lexer::new(call.arguments).find(|token| token.kind == TokenKind::Global)?;
    let text = Lexer::new(module.items[module.lookup(&constant)?].value())
        .find(|token| token.kind == TokenKind::String)?;
    Some(text.name().trim_end_matches('\0').into())
}
