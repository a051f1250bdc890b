//! Repairs to a back end's PTX, for what its IR cannot say. Each only adds or drops a qualifier.

use std::borrow::Cow;

use warplink_formats::ir::Patch;

use crate::legalize::AHEAD;

#[derive(Clone, Copy)]
pub struct Repairs {
    /// rustc may have copied a barrier into both arms of a branch. An aligned barrier requires that a
    /// whole warp runs the same copy. From sm_70 on, one that is not aligned lets the copies meet.
    pub unalign_barriers: bool,
    /// Before LLVM 23, and in libNVVM, `atom` gets no scope, which means one GPU, though the IR asks
    /// for the whole system. A wider scope is always sound.
    pub widen_atomics: bool,
}

pub fn repair(ptx: &str, repairs: Repairs) -> Cow<'_, str> {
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
        assert_eq!(repair(old, ALL), new);
    }

    #[test]
    fn only_the_back_ends_own_atomics_without_a_scope_are_widened() {
        let old = "atom.global.add.u32 a; atom.acquire.cas.b32 b; atom.gpu.add.u32 c; atom.shared.or.b32 d;
            // begin inline asm\natom.add.u32 e; atom.add.u32 f;\n// end inline asm\natom.exch.b32 g;";
        let new = "atom.sys.global.add.u32 a; atom.acquire.sys.cas.b32 b; atom.gpu.add.u32 c; atom.shared.or.b32 d;
            // begin inline asm\natom.add.u32 e; atom.add.u32 f;\n// end inline asm\natom.sys.exch.b32 g;";
        assert_eq!(repair(old, ALL), new);
    }
}
