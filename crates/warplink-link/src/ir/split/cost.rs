//! Estimates the work of compiling each kernel, and how much of it a group of kernels would do once.

use warplink_formats::ir::{Function, ItemKind, Lexer, TokenKind};

use super::LARGE_CONSTANT;
use super::graph::Graph;
use crate::model::{Member, group};

/// The work of setting LLVM up for a unit, and of taking one more kernel through it, in bytes of IR.
const UNIT: usize = 1500;
const KERNEL: usize = 250;
/// LLVM is taken to inline any function with less text than this, what it inlines counted in.
const INLINED: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
struct Cost {
    /// Of an item with all that is inlined into it.
    work: usize,
    /// The work is done again at each call.
    is_inlined: bool,
}

/// The groups of `kernels` that are to be units.
pub fn group_kernels(graph: &Graph<'_, '_>, kernels: &[usize]) -> Vec<Vec<usize>> {
    let mut costs = vec![Cost::default(); graph.module.items.len()];
    for item in graph.callees_first(kernels) {
        costs[item] = cost(graph, item, &costs);
    }
    let member = |kernel: &usize| {
        let others = graph.reach(&[*kernel]).into_iter().skip(1);
        let shared = others.filter(|item| !costs[*item].is_inlined && costs[*item].work > 0);
        let shared = shared.map(|item| (graph.name(item), costs[item].work)).collect();
        Member { name: graph.name(*kernel), own: costs[*kernel].work + KERNEL, shared }
    };
    let groups = group(&kernels.iter().map(member).collect::<Vec<_>>(), UNIT).into_iter();
    groups.map(|group| group.into_iter().map(|index| kernels[index]).collect()).collect()
}

fn cost(graph: &Graph<'_, '_>, item: usize, costs: &[Cost]) -> Cost {
    let (module, text) = (graph.module, graph.module.items[item].text);
    let function =
        if module.items[item].kind == ItemKind::Define { Function::parse(text) } else { None };
    let Some(function) = function else {
        // A constant is only read and printed, which is quick. Any other variable is declared.
        let is_copied = graph.is_constant(item) && text.len() <= LARGE_CONSTANT;
        return Cost { work: if is_copied { text.len() / 4 } else { 0 }, is_inlined: false };
    };
    let inlined = graph.references(item).map(|other| costs[other]).filter(|cost| cost.is_inlined);
    // No group can spare the work on a kernel this large, so counting further would change nothing.
    let work = inlined.fold(text.len(), |sum, cost| (sum + cost.work).min(1 << 30));
    let groups =
        Lexer::new(function.after_parameters).filter(|token| token.kind == TokenKind::Attributes);
    let attributes: Vec<&str> =
        groups.filter_map(|group| Some(module.items[module.lookup(&group)?].text)).collect();
    let has = |name| {
        attributes.iter().chain([&function.after_parameters]).any(|list| list.contains(name))
    };
    let is_inlined = has("alwaysinline") || (work < INLINED && !has("noinline"));
    Cost { work, is_inlined }
}
