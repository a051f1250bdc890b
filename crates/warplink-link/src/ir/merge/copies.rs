//! Warns of an operation that rustc may have copied into both arms of a branch, where the threads
//! then cannot meet.
//!
//! From sm_70 on, the copies of a barrier meet once `repair` has unaligned them, and those of a
//! `.sync` shuffle or vote meet by themselves. Nothing can be done for the rest: the link cannot tell
//! a copy from a second call that the programmer meant.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use warplink_codegen::llvm::{Module, Value};
use warplink_diagnostic::{Diagnostic, SourceLine, warning};
use warplink_formats::summary::Frontend;

use crate::lower::kernel_crate;
use crate::model::{LiveSymbol, reach, shown};
use crate::resolve::Program;

pub fn warnings(module: &Module<'_>, program: &Program, symbols: &[LiveSymbol]) -> Vec<Diagnostic> {
    let is_before_volta = program.targets.iter().any(|target| target.arch.number() < 70);
    let functions: Vec<_> = module.functions().filter(|f| f.has_attribute("convergent")).collect();

    // Each callee that is, or reaches, an operation whose copies cannot meet, with that operation.
    let mut fragile: HashMap<Value<'_>, &str> = HashMap::new();
    let mut callers: HashMap<Value<'_>, HashSet<Value<'_>>> = HashMap::new();
    for function in &functions {
        for callee in function.instructions().filter_map(Value::callee) {
            callers.entry(callee).or_default().insert(*function);
        }
    }
    let own = callers.keys().filter_map(|f| Some((*f, operation(*f, is_before_volta)?)));
    let mut pending: Vec<_> = own.sorted_by_key(|(_, operation)| *operation).collect();
    while let Some((callee, operation)) = pending.pop() {
        if let std::collections::hash_map::Entry::Vacant(e) = fragile.entry(callee) {
            e.insert(operation);
            pending.extend(
                callers.get(&callee).into_iter().flatten().map(|caller| (*caller, operation)),
            );
        }
    }

    let warning = |function: &Value<'_>| {
        let index = *program.by_name.get(&function.name())?;
        if program.definitions[index].frontend != Frontend::Rust || !fragile.contains_key(function)
        {
            return None;
        }
        let call = copied_call(*function, &|callee| fragile.contains_key(&callee))?;
        let (symbol, operation) = (&symbols[index], fragile[&call.callee()?]);
        let line = call.source_line().map(|at| SourceLine::new(at.file, at.line));
        let mut problem = warning!(COPIED_BARRIER, "{} has {operation} in two arms of a branch", shown(&symbol.original))
            .at(symbol.place.clone().source(line.or(symbol.place.source.clone())))
            .note("if rustc copied one call there, threads that take different arms get wrong values or hang")
            .help("build with `warplink build` or `embed_crate`, or add `-Zmir-enable-passes=-JumpThreading -Cno-prepopulate-passes` to RUSTFLAGS");
        if is_before_volta {
            problem = problem.help("with `-C target-cpu=sm_70` or later, Warplink repairs barriers, shuffles and votes");
        }
        Some(problem)
    };
    functions.iter().filter_map(warning).collect()
}

/// What to call an intrinsic or a piece of assembly, if all threads have to run the same copy of it.
fn operation(callee: Value<'_>, is_before_volta: bool) -> Option<&'static str> {
    if is_before_volta && callee.name().starts_with(kernel_crate::SYNCHRONIZING) {
        return Some("a barrier, a shuffle or a vote");
    }
    let text = callee.assembly_text().or_else(|| callee.is_intrinsic().then(|| callee.name()))?;
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    words.filter(|word| word.contains('.')).find_map(|word| {
        let has = |names: &[&str]| word.split('.').any(|part| names.contains(&part));
        if has(&["activemask"]) {
            Some("`activemask`")
        } else if has(&["bar", "barrier", "barrier0"]) {
            is_before_volta.then_some("a barrier")
        } else if has(&["shfl", "vote", "match", "redux"]) {
            (is_before_volta || !has(&["sync"])).then_some("a shuffle or a vote")
        } else {
            has(&["aligned", "mma", "wmma", "wgmma", "ldmatrix", "stmatrix"])
                .then_some("an `.aligned` instruction")
        }
    })
}

/// A call of which there is a like one, with no way from either to the other but round a loop.
fn copied_call<'m>(
    function: Value<'m>,
    is_fragile: &dyn Fn(Value<'m>) -> bool,
) -> Option<Value<'m>> {
    let blocks = in_forward_order(function);
    let positions: HashMap<Value<'m>, usize> = blocks.iter().copied().zip(0..).collect();
    let leads_to = |from: usize, to: usize| {
        let next = |at: usize| blocks[at].successors().map(|next| positions[&next]);
        reach([from], |at| next(at).filter(move |next| (at + 1..=to).contains(next))).contains(&to)
    };
    // Calls from different lines are no copies of each other.
    let mut latest = HashMap::new();
    for (position, block) in blocks.iter().enumerate() {
        for call in block.block_instructions() {
            let Some(callee) = call.callee().filter(|callee| is_fragile(*callee)) else { continue };
            let earlier = latest.insert((callee, call.source_line().map(|at| at.line)), position);
            if earlier.is_some_and(|earlier| !leads_to(earlier, position)) {
                return Some(call);
            }
        }
    }
    None
}

/// The blocks in reverse post-order, where only the branch that closes a loop goes backwards.
fn in_forward_order(function: Value<'_>) -> Vec<Value<'_>> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<(Value<'_>, bool)> =
        function.blocks().take(1).map(|entry| (entry, false)).collect();
    while let Some((block, is_done)) = pending.pop() {
        if is_done {
            order.push(block);
        } else if seen.insert(block) {
            pending.push((block, true));
            pending.extend(block.successors().map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}
