//! Decides what ptxas has to look at before PTX is written, so that PTX that links also loads.
//!
//! A full run of ptxas takes several times as long as the link. But the back ends' ordinary
//! instructions are always legal, so ptxas is given only the functions that have anything else.

use foldhash::HashSet;
use warplink_formats::ptx::{self, Item, Kind, Layout, Role};
use warplink_formats::text::positions;
use warplink_formats::types::Space;

use super::call_graph::CallGraph;

/// The limits of every architecture, in bytes. Some allow more, which ptxas knows.
const SHARED_LIMIT: u64 = 48 << 10;
const CONSTANT_LIMIT: u64 = 64 << 10;
const PARAMETER_LIMIT: u64 = 4 << 10;

/// What the back ends select for ordinary IR, and only where the target has it.
const ORDINARY: &str = "abs add addc and atom bar barrier bfe bfi bra brev brx call clz cnot copysign cos cvt cvta \
    div ex2 exit fence fma isspacep ld lg2 mad madc max membar min mov mul mul24 neg not or popc prmt rcp rem ret \
    rsqrt sad selp set setp shf shl shr sin sqrt st sub subc szext testp trap xor";

/// Qualifiers that LLVM may write for a target that lacks them, or in a combination that none has.
const RARE: [&str; 12] = [
    "bf16",
    "bf16x2",
    "tf32",
    "e4m3x2",
    "e5m2x2",
    "e2m1x2",
    "e2m3x2",
    "e3m2x2",
    "ue8m0x2",
    "b128",
    "relu",
    "satfinite",
];

pub enum Doubt {
    None,
    /// This module has to pass ptxas's checks, which generate no code.
    Legality(String),
    /// Only a full run tells whether the module's memory fits.
    Size,
}

/// `is_generated` says that a back end wrote all of the module but its inline assembly.
pub fn doubt(text: &str, module: &ptx::Module<'_>, is_generated: bool) -> Doubt {
    if may_overflow(text, module) {
        return Doubt::Size;
    }
    let ordinary: HashSet<&str> = ORDINARY.split_whitespace().collect();
    let in_block: HashSet<&str> =
        variables_in(module, Space::Shared).map(|item| item.name).collect();
    let is_doubtful = |item: &Item<'_>| match item.kind {
        _ if !is_generated => true,
        Kind::Kernel | Kind::Function => {
            let is_unusual = |line: &str| is_unusual(line, &ordinary);
            has_many_parameters(item)
                || item.body.is_some_and(|body| item.text[body..].lines().any(is_unusual))
        }
        // An address in shared memory is not known when the module is loaded.
        Kind::Variable if item.body.is_some() && !in_block.is_empty() => {
            item.mentions().iter().any(|mention| in_block.contains(mention.word))
        }
        _ => false,
    };
    let doubtful: Vec<bool> = module.items.iter().map(is_doubtful).collect();
    if !doubtful.contains(&true) {
        return Doubt::None;
    }
    let mut doubtful = doubtful.into_iter();
    Doubt::Legality(module.write(|item| {
        // DWARF refers to labels in every function.
        let stays =
            doubtful.next()? || module.debug || !matches!(item.kind, Kind::Kernel | Kind::Function);
        if stays {
            None
        } else {
            Some(format!("{}{}{{ trap; }}", item.directive, &item.text[..item.body?]))
        }
    }))
}

/// A back end writes one instruction a line, after a tab, and indents the rest of a call further.
fn is_unusual(line: &str, ordinary: &HashSet<&str>) -> bool {
    let line = line.trim_ascii_start();
    let guarded = line.strip_prefix('@').and_then(|guarded| guarded.split_once(' '));
    let instruction = guarded.map_or(line, |split| split.1);
    let opcode = instruction.split([' ', '\t', ';']).next().unwrap_or_default();
    let Some((name, qualifiers)) = opcode.split_once('.').filter(|(name, _)| !name.is_empty())
    else {
        return line.starts_with("// begin inline asm");
    };
    let has = |spaces: &[&str]| qualifiers.split('.').any(|qualifier| spaces.contains(&qualifier));
    match name {
        _ if has(&RARE) || has(&["shared::cluster"]) => true,
        "atom" => has(&["local", "const", "param"]),
        "st" => has(&["const", "async", "bulk"]),
        "shfl" | "vote" => !has(&["sync"]),
        _ => !ordinary.contains(name),
    }
}

fn has_many_parameters(item: &Item<'_>) -> bool {
    let sizes = || ptx::signature(item.head()).into_iter().flat_map(|own| own.passed_sizes());
    // Each may be padded to its alignment.
    let total =
        || sizes().flatten().map(|size| size.saturating_add(16)).fold(0, u64::saturating_add);
    item.kind == Kind::Kernel && total() > PARAMETER_LIMIT
}

fn variables_in<'m, 'a>(
    module: &'m ptx::Module<'a>,
    space: Space,
) -> impl Iterator<Item = &'m Item<'a>> {
    module.items.iter().filter(move |item| item.space() == Some(space))
}

/// With the most padding that its alignment can cause.
fn room(declaration: &str) -> u64 {
    Layout::of(declaration)
        .map_or(0, |layout| layout.size.saturating_add(layout.alignment.saturating_sub(1)))
}

fn may_overflow(text: &str, module: &ptx::Module<'_>) -> bool {
    let constants = variables_in(module, Space::Constant).map(|item| room(item.head()));
    if constants.fold(0, u64::saturating_add) > CONSTANT_LIMIT {
        return true;
    }
    let declared = positions(text, ".shared ").filter_map(|at| text[at..].split(';').next());
    if declared.map(room).fold(0, u64::saturating_add) <= SHARED_LIMIT {
        return false;
    }
    let graph = CallGraph::new(module);
    let shared_of = |kernel: usize| {
        let functions =
            graph.reached_from(kernel).into_iter().map(|(call, _)| call.callee).chain([kernel]);
        let declarations =
            functions.flat_map(|function| &graph.mentions[function]).filter_map(|mention| {
                match mention.role {
                    Role::Inner { declaration } => Some(declaration),
                    _ => Some(graph.items[graph.find(mention.word)?].head()),
                }
            });
        let shared: HashSet<&str> =
            declarations.filter(|text| text.starts_with(".shared")).collect();
        shared.into_iter().map(room).fold(0, u64::saturating_add)
    };
    graph.kernels().any(|kernel| shared_of(kernel) > SHARED_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubt_of(items: &str) -> Doubt {
        let text = format!(".version 8.0\n.target sm_90\n{items}");
        doubt(&text, &ptx::Module::parse(&text).unwrap(), true)
    }

    #[test]
    fn only_unusual_functions_keep_their_bodies() {
        let plain = ".entry plain() {\n\t.reg .b32 %r<2>;\n$L__BB0:\n\t@%p bra.uni $L__BB0;\n\tadd.s32 %r1, %r1, 1;\n}\n";
        assert!(matches!(doubt_of(plain), Doubt::None));
        let Doubt::Legality(text) =
            doubt_of(&format!("{plain}.entry odd() {{\n\tvote.all.pred %p, %p;\n}}"))
        else {
            panic!()
        };
        assert!(text.contains("plain() { trap; }") && text.contains("vote.all"), "{text}");
    }

    #[test]
    fn shared_memory_counts_for_each_kernel() {
        let two = ".shared .b8 a[40000]; .shared .b8 b[40000]; .func f() { mov.u64 %a, b; }";
        assert!(matches!(
            doubt_of(&format!("{two} .entry k() {{\nmov.u64 %a, a; }} .entry l() {{\ncall f; }}")),
            Doubt::None
        ));
        assert!(matches!(
            doubt_of(&format!("{two} .entry k() {{\nmov.u64 %a, a; call f; }}")),
            Doubt::Size
        ));
    }
}
