//! Replaces operations with calls of their shims.

use warplink_formats::ir::{
    Instruction, ItemKind, Lexer, Module, Opcode, Patch, TokenKind, split_commas,
};
use warplink_formats::summary::Operation;

use super::body;
use crate::resolve::{Program, Replacement};

pub fn replace<'a>(module: &Module<'a>, patch: &mut Patch<'a>, program: &Program) {
    for item in module.of_kind(ItemKind::Define) {
        for instruction in body(item) {
            let Some(operation) = instruction.operation(module) else { continue };
            if let Some(replacement) = program.replacements.get(&operation) {
                call_shim(patch, &instruction, &operation, replacement, &item.name);
            }
        }
    }
}

/// The same for optimized code, which holds only the shims `late`.
pub fn replace_late<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    program: &Program,
    late: &[String],
) {
    for item in module.of_kind(ItemKind::Define) {
        for instruction in body(item) {
            let Some(operation) = instruction.operation(module) else { continue };
            if let Some(replacement) =
                program.replacements.get(&operation).filter(|with| late.contains(&with.shim))
            {
                call_shim(patch, &instruction, &operation, replacement, &item.name);
            }
        }
    }
}

fn call_shim<'a>(
    patch: &mut Patch<'a>,
    instruction: &Instruction<'a>,
    operation: &Operation,
    with: &Replacement,
    inside: &str,
) {
    let shim = format!("@{}", with.shim);
    if let Some(call) = instruction.call() {
        // A copy of known length stays, so that it can become registers, and a user's `memcpy`
        // must not come to call itself.
        let length =
            split_commas(call.arguments).get(2).and_then(|argument| Lexer::new(argument).last());
        let stays = operation.detail.starts_with("llvm.mem")
            && (length.is_none_or(|length| length.kind != TokenKind::Local)
                || with.except_in.iter().any(|name| name == inside));
        if let Some(callee) = call.callee
            && !stays
        {
            patch.replace(callee.text, &shim);
        }
    } else if let (Opcode::VaArg, [list, ty, ..]) =
        (instruction.opcode, &split_commas(instruction.operands)[..])
    {
        patch.replace(instruction.word, format!("call {ty} {shim}("));
        let after = &instruction.operands
            [list.as_ptr().addr() + list.len() - instruction.operands.as_ptr().addr()..];
        patch.replace(&after[..ty.as_ptr().addr() + ty.len() - after.as_ptr().addr()], ")");
    } else if let Some((ty, values, _, whole)) = instruction.arithmetic() {
        let arguments: Vec<String> = values.iter().map(|value| format!("{ty} {value}")).collect();
        patch.replace(
            whole,
            format!("call {} {shim}({})", operation.signature.result, arguments.join(", ")),
        );
    }
}
