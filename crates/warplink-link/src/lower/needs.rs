//! What operations need of the architecture and of the PTX version. The figures are from the "PTX
//! ISA Notes" and "Target ISA Notes" of each instruction in NVIDIA's PTX ISA manual.

use warplink_formats::ir::Opcode;
use warplink_formats::summary::Operation;
use warplink_target::{Arch, Version};

use crate::model::Abilities;

/// A part of an instruction's or intrinsic's name, the PTX version times ten, and the oldest
/// architecture. What is missing here is found by trying newer versions.
const INSTRUCTIONS: &[(&str, u32, u32)] = &[
    ("activemask", 62, 30),
    ("nanosleep", 63, 70),
    ("match.any", 60, 70),
    ("match.all", 60, 70),
    ("ldmatrix", 65, 75),
    ("tanh.approx", 70, 75),
    ("redux.sync", 70, 80),
    ("cp.async", 70, 80),
    ("mbarrier", 70, 80),
    ("wait.parity", 71, 80),
    ("xorsign", 72, 86),
    ("stacksave", 73, 52),
    ("stackrestore", 73, 52),
    ("createpolicy", 74, 80),
    ("applypriority", 74, 80),
    ("L2::", 74, 70),
    ("L1::", 74, 70),
    ("bmsk", 76, 70),
    ("szext", 76, 70),
    ("movmatrix", 78, 75),
    ("shared::cta", 78, 30),
    ("stmatrix", 78, 90),
    ("griddepcontrol", 78, 90),
    ("mapa", 78, 90),
    ("getctarank", 78, 90),
    ("elect.sync", 80, 90),
    ("cp.async.bulk", 80, 90),
    ("expect_tx", 80, 90),
    ("mbarrier_init", 80, 90),
    ("proxy.async", 80, 90),
    ("setmaxnreg", 80, 90),
    ("wgmma", 80, 90),
    ("st.async", 81, 90),
    ("red.async", 81, 90),
    ("multimem", 81, 90),
    ("tensormap", 83, 90),
    ("b128", 83, 70),
    ("tcgen05", 86, 100),
    ("st.bulk", 86, 100),
    ("clusterlaunchcontrol", 86, 100),
];

fn version(tenths: u32) -> Version {
    Version::new(tenths / 10, tenths % 10)
}

/// The newest PTX version and architecture that any instruction in `text` needs.
fn needs_of(text: &str) -> Option<(u32, u32)> {
    let is_named = |part: &str| {
        let starts_word =
            |at: usize| !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let ends_word = |end: usize| {
            part.ends_with(':') || !text[end..].starts_with(|c: char| c.is_ascii_alphanumeric())
        };
        text.match_indices(part).any(|(at, _)| starts_word(at) && ends_word(at + part.len()))
    };
    let named =
        INSTRUCTIONS.iter().filter(|entry| is_named(entry.0)).map(|entry| (entry.1, entry.2));
    named.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))
}

fn needs(operation: &Operation) -> Option<(u32, u32)> {
    match operation.detail.as_str() {
        _ if operation.opcode == Opcode::Alloca => Some((73, 52)),
        _ if operation.is_atomic() => {
            (operation.signature.result.size() > Some(8)).then_some((84, 90))
        }
        name if name.starts_with("llvm.nvvm.") || name.starts_with("llvm.stack") => needs_of(name),
        _ => None,
    }
}

pub fn ptx_for_operation(operation: &Operation) -> Option<Version> {
    needs(operation).map(|needs| version(needs.0))
}

pub fn ptx_for_assembly(text: &str) -> Option<Version> {
    needs_of(text).map(|needs| version(needs.0))
}

/// Why `arch` cannot do the operation.
pub fn lacks(arch: Arch, backend: Abilities, operation: &Operation) -> Option<String> {
    if operation.is_atomic() && operation.signature.result.size() > Some(16) {
        return Some("no GPU has atomics of over 128 bits".into());
    }
    // Code may choose among intrinsics with `__nvvm_reflect`, which leaves the others dead.
    if operation.detail.starts_with("llvm.nvvm.")
        || (backend.has_nvidia_intrinsics && operation.is_intrinsic())
    {
        return None;
    }
    let (_, oldest) = needs(operation).filter(|needs| needs.1 > arch.number())?;
    Some(format!("it needs sm_{oldest} or later, and the target is {arch}"))
}
