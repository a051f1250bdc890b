//! Replaces operations with calls of their shims.

use itertools::Itertools;
use warplink_formats::ir::{
    Instruction, ItemKind, Lexer, Module, Opcode, Patch, TokenKind, split_commas,
};
use warplink_formats::summary::Operation;
use warplink_formats::text::offset_in;

use super::body;
use crate::resolve::{Program, Replacement};

/// `held` has the shims of optimized code, which lacks the others.
pub fn replace<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    program: &Program,
    held: Option<&[String]>,
) {
    let is_held = |with: &&Replacement| held.is_none_or(|held| held.contains(&with.shim));
    for item in module.of_kind(ItemKind::Define) {
        for instruction in body(item) {
            let Some(operation) = instruction.operation(module) else { continue };
            if let Some(replacement) = program.replacements.get(&operation).filter(is_held) {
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
        let [list, ty] = [list, ty].map(|part| offset_in(instruction.operands, part) + part.len());
        patch.replace(&instruction.operands[list..ty], ")");
    } else if let Some((ty, values, _, whole)) = instruction.arithmetic() {
        let arguments = values.iter().map(|value| format!("{ty} {value}")).join(", ");
        patch.replace(whole, format!("call {} {shim}({arguments})", operation.signature.result));
    }
}
