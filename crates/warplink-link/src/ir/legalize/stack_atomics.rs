//! Atomics whose address may be on the stack. PTX has none for that memory, and the GPU faults on
//! them. No other thread can reach a thread's stack, so there a plain access does the same.

use std::collections::HashMap;
use std::fmt::Write;

use warplink_codegen::llvm::{self, Opcode, Value, ValueKind};
use warplink_formats::ir::{Atomic, Instruction, ItemKind, Module, Opcode as Ir, Patch};
use warplink_formats::text::offset_in;
use warplink_formats::types::{Space, Type};

use super::body;

/// Starts the name of each function that the guards add.
pub const PREFIX: &str = "__warplink_stack_atomic";
const IS_LOCAL: &str = "llvm.nvvm.isspacep.local";

/// Whether an optimized unit has an atomic that might be given the address of a stack slot.
pub fn are_possible(module: &llvm::Module<'_>) -> bool {
    let functions = || module.functions().filter(|function| !function.is_declaration());
    let copied_parameters = |function: Value<'_>| {
        let types = function.signature().map(|signature| signature.parameters).unwrap_or_default();
        types.iter().map(|ty| matches!(ty, Type::ByValue(_))).collect::<Vec<bool>>()
    };
    let has_unknown_address = |function: Value<'_>| {
        let is_from_the_host = |address: Value<'_>| {
            let mut parameters = function.parameters().zip(copied_parameters(function));
            function.is_kernel() && parameters.any(|parameter| parameter == (address, false))
        };
        function.instructions().filter_map(Value::atomic_address).any(|address| {
            let is_symbol =
                matches!(address.base().kind(), ValueKind::Variable | ValueKind::Composite);
            matches!(address.ty(), Type::Pointer(Space::Generic | Space::Local))
                && !is_symbol
                && !is_from_the_host(address.base())
        })
    };
    // A device function may be called from another unit, with a slot of that one's.
    let may_have_slots = |function: Value<'_>| {
        !function.is_kernel()
            || copied_parameters(function).contains(&true)
            || function
                .instructions()
                .any(|instruction| instruction.opcode() == Some(Opcode::Alloca))
    };
    functions().any(has_unknown_address) && functions().any(may_have_slots)
}

/// Replaces each atomic with a call of a guard, which asks where the address is. Gives a module of
/// the functions that the guards call for the stack. Those are still atomic, for LLVM to make plain.
pub fn guard<'a>(module: &Module<'a>, patch: &mut Patch<'a>) -> String {
    let (mut numbers, mut for_the_stack) = (HashMap::new(), String::new());
    let instructions = module.of_kind(ItemKind::Define).flat_map(body);
    for instruction in instructions.filter(|instruction| instruction.opcode != Ir::Fence) {
        let Some(atomic) = instruction.atomic() else {
            continue;
        };
        let Some(Type::Pointer(space @ (Space::Generic | Space::Local))) =
            module.ty(atomic.operands[atomic.pointer].0)
        else {
            continue;
        };
        let (result, mut operation, mut rest) =
            (result_type(&instruction, &atomic), String::new(), atomic.whole);
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (index, (ty, value)) in atomic.operands.iter().enumerate() {
            let (before, from_value) = rest.split_at(offset_in(rest, value));
            operation += &format!("{before}%a{index}");
            rest = &from_value[value.len()..];
            parameters.push(format!("{ty} %a{index}"));
            arguments.push(format!("{ty} {value}"));
        }
        let count = numbers.len();
        let number = *numbers.entry(operation + rest).or_insert_with_key(|operation| {
            let (name, parameters) = (format!("@{PREFIX}{count}"), parameters.join(", "));
            let returning = |value: &str, code: &str| match &*result {
                "void" => format!("  {code}\n  ret void"),
                _ => format!("  {value} = {code}\n  ret {result} {value}"),
            };
            let plain = format!("{result} {name}_plain({parameters})");
            let _ = writeln!(for_the_stack, "define {plain} alwaysinline {{\n{}\n}}", returning("%r", operation));
            let is_local = match space {
                Space::Generic => format!("call i1 @{IS_LOCAL}(ptr %a{})", atomic.pointer),
                _ => "or i1 true, true".into(),
            };
            let (on_stack, elsewhere) = (returning("%s", &format!("call {plain}")), returning("%e", operation));
            let elsewhere = if space == Space::Generic { &elsewhere } else { "  unreachable" };
            patch.append(&format!(
                "declare {plain}\ndefine internal {result} {name}({parameters}) alwaysinline {{\n  \
                 %local = {is_local}\n  br i1 %local, label %stack, label %else\nstack:\n{on_stack}\nelse:\n{elsewhere}\n}}"
            ));
            count
        });
        let line = instruction.attachment("!dbg").map_or("", |(_, whole)| whole);
        let call = format!("call {result} @{PREFIX}{number}({}){line}", arguments.join(", "));
        patch.replace(instruction.after_result(), call);
    }
    if module.symbol(IS_LOCAL).is_none() {
        patch.append(&format!("declare i1 @{IS_LOCAL}(ptr)"));
    }
    for_the_stack
}

fn result_type(instruction: &Instruction<'_>, atomic: &Atomic<'_>) -> String {
    match instruction.opcode {
        Ir::Store => "void".into(),
        Ir::CmpXchg => format!("{{ {}, i1 }}", atomic.ty),
        _ => atomic.ty.into(),
    }
}
