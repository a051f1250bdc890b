//! Repairs to PTX, for what IR cannot say and what ptxas gets wrong.

use std::borrow::Cow;

use warplink_formats::ir::Patch;
use warplink_formats::ptx;
use warplink_formats::text::positions;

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
    positions(ptx, AHEAD).for_each(|at| patch.replace(&ptx[at..at + AHEAD.len()], ""));
    for (at, opcode) in NARROW.into_iter().flat_map(|start| opcodes(ptx, start)) {
        if let Some((old, new)) = widened(ptx, at, opcode) {
            patch.replace(old, new);
        }
    }
    // LLVM flushes `bfloat` along with `f32`, for which PTX has no instructions.
    for (_, opcode) in ["setp.", "neg."].into_iter().flat_map(|start| opcodes(ptx, start)) {
        if opcode.contains(".ftz.bf16") {
            patch.replace(opcode, opcode.replace(".ftz", ""));
        }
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

/// The instructions that ptxas (seen in 12.9 and 13.0) gets wrong at 16 bits.
///
/// For sm_90 and sm_100, it fuses `min` or `max` with a test of the result for equality. The fused
/// instruction works on both halves of a register, and the test gets the answer for the upper half, which
/// holds anything. PTX for an older GPU may run on those too.
///
/// It also takes the negation of -32768, by `neg`, `abs` or a subtraction from zero, for 32768.
const NARROW: [&str; 5] = ["min.", "max.", "neg.", "abs.", "sub."];

/// An instruction on integers of 16 bits, and the same in 32.
fn widened<'a>(ptx: &'a str, at: usize, opcode: &str) -> Option<(&'a str, String)> {
    let (name, sign) = opcode.strip_suffix("16")?.split_once('.')?;
    // A predicate, which only inline assembly has here, cannot stand before a block.
    let before = ptx[..at].rsplit(['\n', ';']).next()?;
    if !matches!(sign, "s" | "u") || before.contains(['@', '"']) || before.contains("//") {
        return None;
    }
    let old = &ptx[at..=at + ptx[at..].find(';')?];
    let operands: Vec<_> = old[opcode.len()..old.len() - 1].split(',').map(str::trim).collect();
    let (result, sources) = operands.split_first()?;
    // The low half of a difference does not depend on the high halves, and zeros there cost least.
    let high = if matches!(name, "neg" | "sub") { "u" } else { sign };
    let mut new = String::from("{ .reg .b16 %wl_half; .reg .b32 %wl_wide<2>; ");
    for (source, n) in sources.iter().zip(0..) {
        new +=
            &format!("mov.b16 %wl_half, {source}; cvt.{high}32.{high}16 %wl_wide{n}, %wl_half; ");
    }
    let second = if sources.len() > 1 { ", %wl_wide1" } else { "" };
    new += &format!(
        "{name}.{sign}32 %wl_wide0, %wl_wide0{second}; cvt.u16.u32 {result}, %wl_wide0; }}"
    );
    Some((old, new))
}

/// Prepares PTX with recursion for `ptxas -c`, which (as seen in 12.9 and 13.0) makes two assumptions
/// that fail once a warp's threads are at different depths. Rust's `sort_unstable` traps through the
/// first, and leaves a few arrays unsorted through the second.
///
/// It keeps values in registers that the warp shares, as if threads never diverged in a function that
/// calls itself. It does not if the function may be called through a pointer, so a table takes its address.
///
/// It also indexes a frame through one thread's stack pointer for the whole warp. So each frame's
/// address is combined with a zero that ptxas takes to differ between threads.
pub fn protect_recursion(ptx: &str) -> Cow<'_, str> {
    const TABLE: &str = "$recursive$";
    const OWN_FRAME: &str = " { .reg .b32 %wl_mask<2>; .reg .b64 %wl_zero; \
        mov.u32 %wl_mask0, %lanemask_eq; mov.u32 %wl_mask1, %lanemask_lt; \
        and.b32 %wl_mask0, %wl_mask0, %wl_mask1; cvt.u64.u32 %wl_zero, %wl_mask0; \
        xor.b64 %SPL, %SPL, %wl_zero; }";
    let module = match ptx::Module::parse(ptx) {
        Ok(module) if super::stack::may_be_unbounded(&module) => module,
        _ => return ptx.into(),
    };
    let mut text = module.write(|item| {
        // LLVM and libNVVM both start a function that has a frame with `mov %SPL, __local_depotN;`.
        let start = item.text.find("%SPL, __local_depot")?;
        let (head, rest) = item.text.split_at(start + item.text[start..].find(';')? + 1);
        let is_exposed = item.kind == ptx::Kind::Function && !rest.starts_with(OWN_FRAME);
        is_exposed.then(|| [item.directive, head, OWN_FRAME, rest].concat())
    });
    let graph = CallGraph::new(&module);
    let is_cycle = |members: &Vec<usize>| {
        graph.calls[members[0]].iter().any(|call| members.contains(&call.callee))
    };
    let recursive = graph.components().into_iter().filter(is_cycle).flatten();
    let names: Vec<&str> = recursive.map(|index| graph.items[index].name).collect();
    if !names.is_empty() && graph.find(TABLE).is_none() {
        let (count, names) = (names.len(), names.join(", "));
        text += &format!("\n.global .align 8 .u64 {TABLE}[{count}] = {{{names}}};\n");
    }
    text.into()
}

/// The words that start with `prefix` and have a qualifier, as no symbol does.
fn opcodes<'a>(ptx: &'a str, prefix: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    positions(ptx, prefix).filter_map(move |at| {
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
    fn only_plain_integer_instructions_of_16_bits_are_widened() {
        let kept = "max.s32 a, b, c; min.s16x2 a, b, c; max.f16 a, b, c; neg.f16 a, b; @p min.u16 a, b, c;";
        assert_eq!(repair(kept, ALL).unwrap(), kept);
        let new = repair("min.u16 \t%rs3, %rs1, 7;", ALL).unwrap();
        assert!(new.contains("%wl_half, 7; cvt.u32.u16 %wl_wide1"), "{new}");
        assert!(
            new.ends_with(
                "min.u32 %wl_wide0, %wl_wide0, %wl_wide1; cvt.u16.u32 %rs3, %wl_wide0; }"
            )
        );
    }

    #[test]
    fn a_recursive_functions_frame_is_protected_once() {
        let old = ".version 8.0\n.target sm_90\n.visible .func f()\n{\n\
            .local .b8 __local_depot0[8];\nmov.b64 %SPL, __local_depot0;\ncall.uni f, ();\nret;\n}\n";
        let new = protect_recursion(old);
        assert!(
            new.contains("\n.visible .func f()") && new.contains("$recursive$[1] = {f}"),
            "{new}"
        );
        assert_eq!(new.matches("xor.b64 %SPL").count(), 1);
        assert_eq!(protect_recursion(&new), new);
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
