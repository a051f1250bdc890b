//! Inlines long math functions after simplification, where a kernel has many calls of one.
//!
//! LLVM simplifies a function, inlines it, and then simplifies each copy again. A copy that takes only
//! floats learns next to nothing from its caller, so that second round takes much time and finds little.
//! The last passes, which combine instructions and fold constants, still see every copy.

use std::collections::HashSet;

use itertools::Itertools;
use warplink_codegen::llvm::{Machine, Module, Value, ValueKind};
use warplink_formats::types::Type;

/// A kernel's calls of a function wait if it has this many,
const CALLS: usize = 3;
/// and if the function has this many instructions, with those that it calls itself.
const LENGTH: usize = 100;
/// What a call has while it waits. Without the second, LLVM would take a loop around it for a small one,
/// and unroll it.
const MARKS: [&str; 2] = ["noinline", "noduplicate"];

/// Runs both halves of a pipeline.
pub fn run(machine: &Machine, module: &mut Module<'_>, halves: &[String; 2]) -> Result<(), String> {
    let kernels = module.functions().filter(|function| function.is_kernel());
    let calls: Vec<_> = kernels.flat_map(waiting_calls).collect();
    if calls.is_empty() {
        return machine.run_passes(module, &halves.join(","));
    }
    let names: HashSet<_> = calls.iter().filter_map(|call| Some(call.callee()?.name())).collect();
    for call in calls {
        MARKS.iter().for_each(|mark| module.add_attribute(call, mark));
    }
    machine.run_passes(module, &halves[0])?;
    for call in module.functions().filter(|f| names.contains(&f.name())).flat_map(Value::users) {
        MARKS.iter().for_each(|mark| module.remove_attribute(call, mark));
    }
    machine.run_passes(module, &format!("cgscc(inline),{}", halves[1]))
}

fn waiting_calls(kernel: Value<'_>) -> Vec<Value<'_>> {
    let calls = kernel.instructions().filter_map(|call| Some((call.callee()?, call)));
    let mut calls = calls.into_group_map();
    calls.retain(|callee, calls| calls.len() >= CALLS && is_math(*callee) && is_long(*callee));
    calls.into_values().flatten().collect()
}

fn is_long(function: Value<'_>) -> bool {
    let callees = function.instructions().filter_map(Value::callee);
    callees.chain([function]).flat_map(Value::instructions).nth(LENGTH - 1).is_some()
}

/// Whether a function takes only floats, and its inlining is left to LLVM's judgement.
fn is_math(function: Value<'_>) -> bool {
    let decisions = || MARKS.iter().chain(&["alwaysinline"]);
    let is_decided = |at: Value<'_>| decisions().any(|name| at.has_attribute(name));
    function.kind() == ValueKind::Function
        && !function.is_declaration()
        && function.parameters().all(|parameter| matches!(parameter.ty(), Type::Float(_)))
        && !function.users().chain([function]).any(is_decided)
}
