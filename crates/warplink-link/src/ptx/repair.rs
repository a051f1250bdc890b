//! Repairs to PTX, for what IR cannot say and what ptxas gets wrong. None adds an instruction.

use std::borrow::Cow;

use warplink_formats::ir::Patch;
use warplink_formats::ptx;

use super::call_graph::CallGraph;

/// Ends the name that stands for a variable in an initializer that its own initializer leads to. Back
/// ends refuse such a cycle, so they are given an external variable, and the PTX loses the suffix.
pub const AHEAD: &str = "$$ahead$$";

#[derive(Clone, Copy)]
pub struct Repairs {
    /// rustc may have copied a barrier into both arms of a branch. An aligned barrier requires that a
    /// whole warp runs the same copy. From sm_70 on, one that is not aligned lets the copies meet.
    pub unalign_barriers: bool,
    /// Before LLVM 23, and in libNVVM, `atom` gets no scope, which means one GPU, though the IR asks
    /// for the whole system. A wider scope is always sound.
    pub widen_atomics: bool,
}

pub fn repair(ptx: &str, repairs: Repairs) -> warplink_formats::Result<Cow<'_, str>> {
    let mut patch = Patch::new(ptx);
    for (at, suffix) in ptx.match_indices(AHEAD) {
        patch.replace(&ptx[at..at + suffix.len()], "");
    }
    if repairs.unalign_barriers {
        for (_, opcode) in opcodes(ptx, "bar") {
            unaligned(opcode).into_iter().for_each(|new| patch.replace(opcode, new));
        }
    }
    if repairs.widen_atomics {
        let (mut searched, mut in_assembly) = (0, false);
        for (at, opcode) in opcodes(ptx, "atom.") {
            // Both back ends mark inline assembly with comments. What the user wrote there stays.
            if let Some(mark) = ptx[searched..at].rfind(" inline asm") {
                in_assembly = ptx[..searched + mark].ends_with("begin");
            }
            searched = at;
            let has_scope = |part| matches!(part, "cta" | "cluster" | "gpu" | "sys" | "shared");
            if !in_assembly && !opcode.split('.').any(has_scope) {
                let is_ordering =
                    |part| matches!(part, "relaxed" | "acquire" | "release" | "acq_rel");
                let ordering = opcode.split('.').find(|part| is_ordering(part));
                patch.insert_after(ordering.unwrap_or(&opcode[.."atom".len()]), ".sys");
            }
        }
    }
    patch.apply()
}

/// Takes the address of every recursive function, in PTX that is to be assembled as relocatable code.
///
/// Otherwise `ptxas -c` (seen in 12.9 and 13.0) compiles a function that calls itself as if a warp's
/// threads never diverged in it, and keeps their values in registers that the warp shares. Rust's
/// `sort_unstable` then traps, or leaves a few arrays unsorted. It assumes no such thing of a function
/// that may be called through a pointer.
pub fn expose_recursion(ptx: &str) -> Cow<'_, str> {
    const TABLE: &str = "$recursive$";
    let module = match ptx::Module::parse(ptx) {
        Ok(module) if super::stack::may_be_unbounded(&module) => module,
        _ => return ptx.into(),
    };
    let graph = CallGraph::new(&module);
    let is_cycle = |members: &Vec<usize>| {
        graph.calls[members[0]].iter().any(|call| members.contains(&call.callee))
    };
    let recursive = graph.components().into_iter().filter(is_cycle).flatten();
    let names: Vec<&str> = recursive.map(|index| graph.items[index].name).collect();
    if names.is_empty() || graph.find(TABLE).is_some() {
        return ptx.into();
    }
    format!("{ptx}\n.global .align 8 .u64 {TABLE}[{}] = {{{}}};\n", names.len(), names.join(", "))
        .into()
}

/// The words that start with `prefix` and have a qualifier, as no symbol does.
fn opcodes<'a>(ptx: &'a str, prefix: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    ptx.match_indices(prefix).filter_map(move |(at, _)| {
        let word = ptx[at..].split(|c| !in_word(c)).next()?;
        (word.contains('.') && !ptx[..at].ends_with(in_word)).then_some((at, word))
    })
}

/// `bar.sync` is short for `barrier.sync.aligned`. `bar.warp.sync` is another instruction.
fn unaligned(opcode: &str) -> Option<String> {
    let (_, rest) =
        opcode.split_once('.').filter(|(name, _)| matches!(*name, "bar" | "barrier"))?;
    let is_of_the_block =
        ["sync", "arrive", "red.", "cta.", "cluster."].iter().any(|start| rest.starts_with(start));
    is_of_the_block.then(|| format!("barrier.{}", rest.replace(".aligned", "")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Repairs = Repairs { unalign_barriers: true, widen_atomics: true };

    #[test]
    fn barriers_lose_their_alignment() {
        let old = "bar.sync 0; @%p bar.red.popc.u32 %r, 0, %p; barrier.cta.sync.aligned 1;
            barrier.cluster.wait.aligned; bar.warp.sync -1; membar.sys; call bar; .file 1 \"bar.rs\"";
        let new = "barrier.sync 0; @%p barrier.red.popc.u32 %r, 0, %p; barrier.cta.sync 1;
            barrier.cluster.wait; bar.warp.sync -1; membar.sys; call bar; .file 1 \"bar.rs\"";
        assert_eq!(repair(old, ALL).unwrap(), new);
    }

    #[test]
    fn only_the_back_ends_own_atomics_without_a_scope_are_widened() {
        let old = "atom.global.add.u32 a; atom.acquire.cas.b32 b; atom.gpu.add.u32 c; atom.shared.or.b32 d;
            // begin inline asm\natom.add.u32 e; atom.add.u32 f;\n// end inline asm\natom.exch.b32 g;";
        let new = "atom.sys.global.add.u32 a; atom.acquire.sys.cas.b32 b; atom.gpu.add.u32 c; atom.shared.or.b32 d;
            // begin inline asm\natom.add.u32 e; atom.add.u32 f;\n// end inline asm\natom.sys.exch.b32 g;";
        assert_eq!(repair(old, ALL).unwrap(), new);
    }
}
