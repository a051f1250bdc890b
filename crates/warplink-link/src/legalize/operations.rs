//! Replaces operations with calls of their shims, fences atomics, and answers `__nvvm_reflect`.

use warplink_formats::ir::{
    Function, Instruction, Item, ItemKind, Lexer, Module, Patch, TokenKind, instructions,
    split_commas,
};
use warplink_formats::summary::Operation;

use crate::resolve::{Program, Replacement};
use crate::{Backend, LinkRequest};

const REFLECT: &str = "__nvvm_reflect";

/// Whether the back end would not honour the ordering of this atomic. LLVM drops that of an
/// `atomicrmw` in silence, and before sm_70 no instruction has one.
fn needs_fences(operation: &Operation, program: &Program, request: &LinkRequest) -> bool {
    let Some((opcode, ordering)) = operation.name.split_once(' ') else { return false };
    matches!(ordering, "acquire" | "release" | "acq_rel" | "seq_cst")
        && (opcode == "atomicrmw"
            || request.backend == Backend::Nvvm
            || program.targets.iter().any(|target| target.arch.number() < 70))
}

pub fn any_to_replace(program: &Program, request: &LinkRequest) -> bool {
    !program.replacements.is_empty()
        || program.imports.iter().any(|name| name == REFLECT)
        || program.operations.keys().any(|operation| needs_fences(operation, program, request))
}

pub fn replace<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    program: &Program,
    request: &LinkRequest,
    has_fence: bool,
) {
    let mut uses_membar = false;
    for item in module.of_kind(ItemKind::Define) {
        for instruction in body(item) {
            let Some(operation) = instruction.operation(module) else {
                reflect(module, patch, &instruction, request);
                continue;
            };
            if let Some(replacement) = program.replacements.get(&operation) {
                call_shim(patch, &instruction, &operation, replacement, &item.name);
            } else if needs_fences(&operation, program, request) {
                uses_membar |= !has_fence;
                fence(patch, &instruction, has_fence);
            }
        }
    }
    if uses_membar && module.symbol("llvm.nvvm.membar.sys").is_none() {
        patch.append("declare void @llvm.nvvm.membar.sys()");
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

fn body<'a>(item: &Item<'a>) -> Vec<Instruction<'a>> {
    instructions(Function::parse(item.text).and_then(|function| function.body).unwrap_or(""))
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
        let stays = operation.name.starts_with("llvm.mem")
            && (length.is_none_or(|length| length.kind != TokenKind::Local)
                || with.except_in.iter().any(|name| name == inside));
        call.callee
            .filter(|_| !stays)
            .into_iter()
            .for_each(|callee| patch.replace(callee.text, &shim));
    } else if let Some((ty, values, _, whole)) = instruction.arithmetic() {
        let arguments: Vec<String> = values.iter().map(|value| format!("{ty} {value}")).collect();
        patch.replace(
            whole,
            format!("call {} {shim}({})", operation.signature.result, arguments.join(", ")),
        );
    }
}

fn fence<'a>(patch: &mut Patch<'a>, instruction: &Instruction<'a>, has_fence: bool) {
    let Some(ordering) = instruction.ordering().map(|token| token.text) else { return };
    let (mut lexer, mut scope) = (Lexer::new(instruction.operands), String::new());
    let mut orderings = Vec::new();
    while let Some(token) = lexer.next() {
        match token.text {
            "syncscope" => scope = format!("syncscope({}) ", lexer.group().unwrap_or_default()),
            "acquire" | "release" | "acq_rel" | "seq_cst" => orderings.push(token.text),
            _ => {}
        }
    }
    let fence = |kind: &str| match has_fence {
        false => "call void @llvm.nvvm.membar.sys()".to_owned(),
        true => format!("fence {scope}{kind}"),
    };
    if ordering != "acquire" {
        patch.insert_before(
            instruction.text,
            fence(if ordering == "seq_cst" { "seq_cst" } else { "release" }) + "\n  ",
        );
    }
    if orderings.iter().any(|ordering| *ordering != "release") && instruction.opcode != "store" {
        patch.insert_after(instruction.text, format!("\n  {}", fence("acquire")));
    }
    orderings.into_iter().for_each(|ordering| patch.replace(ordering, "monotonic"));
}

/// libdevice asks which precision is wanted, and LLVM answers 0, "approximate", to what it does not
/// know. The architecture is left for the back end to answer.
fn reflect<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    instruction: &Instruction<'a>,
    request: &LinkRequest,
) -> Option<()> {
    let call = instruction
        .call()
        .filter(|call| call.callee.is_some_and(|callee| callee.name() == REFLECT))?;
    let question = Lexer::new(call.arguments).find(|token| token.kind == TokenKind::Global)?;
    let question = Lexer::new(module.items[module.lookup(&question)?].value())
        .find(|token| token.kind == TokenKind::String)?;
    let answer = match question.name().trim_end_matches('\0') {
        "__CUDA_FTZ" => request.precision.ftz,
        "__CUDA_PREC_SQRT" => !request.precision.approximate_sqrt,
        "__CUDA_PREC_DIV" => !request.precision.approximate_division,
        _ => return None,
    };
    let result =
        Lexer::new(instruction.text).next().filter(|token| token.kind == TokenKind::Local)?;
    patch.replace(instruction.text, format!("{} = add i32 0, {}", result.text, u8::from(answer)));
    Some(())
}
