//! Warns of kernels whose stack has no bound that the driver knows.
//!
//! ptxas adds up the frames along every chain of calls, through pointers too, and the driver reserves
//! that much. But where it meets a cycle it records only the kernel's own frame, and says nothing.
//! The thread then has the context's limit, and overflows it with error 700.

use std::collections::BTreeMap;

use foldhash::HashMap;
use warplink_diagnostic::{Diagnostic, warning};
use warplink_formats::ptx::{self, Kind, Layout, Role};

use super::call_graph::{Call, CallGraph};
use crate::model::{LiveSymbol, shown};
use crate::nvidia::Log;

/// The driver's default for `CU_LIMIT_STACK_SIZE`.
const DEFAULT_LIMIT: u64 = 1024;
/// The depth of recursion that the suggested limit allows. It covers a quicksort of any length
/// that one thread would take on.
const SUGGESTED_ROUNDS: u64 = 32;
/// Without ptxas's figures, what a function is taken to need for saved registers.
const SAVED_REGISTERS: u64 = 256;

/// Whether the module has anything that [`warnings`] looks at.
pub fn may_be_unbounded(module: &ptx::Module<'_>) -> bool {
    let is_risky = |item: &ptx::Item<'_>| match item.kind {
        Kind::Function if item.is_definition() => item.text.contains("call") || allocates(item),
        Kind::Kernel => allocates(item),
        _ => false,
    };
    module.items.iter().any(is_risky)
}

fn allocates(item: &ptx::Item<'_>) -> bool {
    item.text.contains("alloca.u")
}

/// What the chains of calls from one function take.
#[derive(Clone, Copy, Default)]
struct Depth {
    /// The most bytes, if no function is entered twice.
    once: u64,
    /// A function on such a chain that is recursive, or that allocates on the stack at run time.
    cause: Option<usize>,
}

/// `log` is that of `ptxas -v`, or empty where the output is PTX.
pub fn warnings(module: &ptx::Module<'_>, log: &Log, symbols: &[LiveSymbol]) -> Vec<Diagnostic> {
    if !may_be_unbounded(module) {
        return Vec::new();
    }
    let (graph, measured) = (CallGraph::new(module), log.frames());
    let estimate = |index: usize| {
        let locals = graph.mentions[index].iter().filter_map(|mention| match mention.role {
            Role::Inner { declaration } if declaration.starts_with(".local") => {
                Layout::of(declaration)
            }
            _ => None,
        });
        locals.fold(SAVED_REGISTERS, |sum, layout| sum.saturating_add(layout.size))
    };
    let frame = |index: usize| {
        measured.get(graph.items[index].name).copied().unwrap_or_else(|| estimate(index))
    };
    let total = |functions: &mut dyn Iterator<Item = usize>| {
        functions.map(frame).fold(0, u64::saturating_add)
    };

    let mut depths = vec![Depth::default(); graph.items.len()];
    for members in graph.components() {
        let calls = || members.iter().flat_map(|member| &graph.calls[*member]);
        let calls_itself =
            |member: &&usize| graph.calls[**member].iter().any(|call| call.callee == **member);
        let own_cause = (members.iter().filter(calls_itself).min()).or(members
            .iter()
            .min()
            .filter(|first| members.len() > 1 || allocates(graph.items[**first])));
        let deepest = calls().map(|call| depths[call.callee].once).max().unwrap_or(0);
        let depth = Depth {
            once: total(&mut members.iter().copied()).saturating_add(deepest),
            cause: own_cause
                .copied()
                .or_else(|| calls().find_map(|call| depths[call.callee].cause)),
        };
        members.iter().for_each(|member| depths[*member] = depth);
    }

    let mut by_cause: BTreeMap<(&str, usize), Vec<usize>> = BTreeMap::new();
    let mut first_copies = HashMap::default();
    for (kernel, cause) in
        graph.kernels().filter_map(|kernel| Some((kernel, depths[kernel].cause?)))
    {
        let name = original_name(graph.items[cause].name);
        by_cause
            .entry((name, *first_copies.entry(name).or_insert(cause)))
            .or_default()
            .push(kernel);
    }
    let named = |index: usize| {
        let name = original_name(graph.items[index].name);
        symbols.iter().find(|symbol| symbol.name == name).ok_or(name)
    };
    let title =
        |index: usize| shown(named(index).map_or_else(|name| name, |symbol| &symbol.original));
    let steps = |chain: &[Call]| {
        let way = |call: &Call| if call.is_indirect { " -> (by pointer) " } else { " -> " };
        chain.iter().map(|call| format!("{}{}", way(call), title(call.callee))).collect::<String>()
    };
    let about = if measured.is_empty() { "about " } else { "" };
    let warning = |kernels: Vec<usize>| {
        let kernel = *kernels.iter().rev().max_by_key(|kernel| depths[**kernel].once)?;
        let (once, cause) = (depths[kernel].once, depths[kernel].cause?);
        let others = match kernels.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let way = graph.chain(kernel, cause).unwrap_or_default();
        let mut problem =
            warning!(UNBOUNDED_STACK, "the stack of kernel {}{others} may overflow", title(kernel))
                .at_each(named(cause).map(|symbol| symbol.place.clone()))
                .note(format!("reached from: kernel {}{}", title(kernel), steps(&way)));
        let limit = match graph.chain(cause, cause) {
            Some(cycle) => {
                let round = total(&mut cycle.iter().map(|call| call.callee));
                problem = problem
                    .note(format!("the recursion: {}{}", title(cause), steps(&cycle)))
                    .note(format!("with no function entered twice it takes {about}{once} bytes at most, and each further round {about}{round}"));
                once.saturating_add(round.saturating_mul(SUGGESTED_ROUNDS))
            }
            None => {
                problem = problem.note(format!(
                    "{} allocates on the stack at run time, beyond {about}{once} bytes",
                    title(cause)
                ));
                once.saturating_add(4 * DEFAULT_LIMIT)
            }
        };
        let limit =
            limit.max(2 * DEFAULT_LIMIT).checked_next_multiple_of(DEFAULT_LIMIT).unwrap_or(limit);
        Some(
            problem
                .note(format!("the driver does not count these frames; a thread has {DEFAULT_LIMIT} bytes by default, and then fails with error 700"))
                .help(format!(
                    "before the launch, call `cuCtxSetLimit(CU_LIMIT_STACK_SIZE, {limit})` or `cudaDeviceSetLimit(cudaLimitStackSize, {limit})`"
                )),
        )
    };
    by_cause.into_values().filter_map(warning).collect()
}

/// The join numbers the copies of a function that came out differently in different units.
fn original_name(name: &str) -> &str {
    let numbered = name
        .rsplit_once('$')
        .filter(|(stem, number)| !stem.is_empty() && number.parse::<u32>().is_ok());
    numbered.map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warned(functions: &str, log: &str) -> Vec<String> {
        let text = format!(".version 8.0\n.target sm_90\n{functions}");
        let warnings = warnings(&ptx::Module::parse(&text).unwrap(), &Log(log.into()), &[]);
        warnings.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_cycle_gets_its_chain_and_ptxas_figures() {
        let log = "Function properties for k\n 8 bytes\nFunction properties for f\n 100 bytes\n\
            Function properties for leaf\n 1000 bytes";
        let text = ".func leaf() { ret; } .func f() { call f; call leaf; } .entry k() { call f; } .entry calm() { call leaf; }";
        let [warning] = &warned(text, log)[..] else { panic!() };
        for part in
            ["kernel `k` may", "`f` -> `f`", "1108 bytes at most", "round 100", "SIZE, 5120)"]
        {
            assert!(warning.contains(part), "no `{part}` in {warning}");
        }
    }

    #[test]
    fn a_pointer_reaches_only_the_functions_of_its_prototype() {
        let module = |prototype: &str| {
            format!(
                ".func f(.param .b32 a) {{ p: .callprototype () _ ({prototype}); call %rd1, (x), p; }}
                .global .u64 table = f; .entry k() {{ call f, (x); }}"
            )
        };
        assert!(warned(&module(".param .b64 _"), "").is_empty());
        assert!(warned(&module(".param .b32 _"), "")[0].contains("`f` -> (by pointer) `f`"));
    }
}
