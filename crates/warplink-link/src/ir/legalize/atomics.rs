//! Keeps the ordering and the scope of atomics, where the back end would drop or refuse them.

use std::collections::BTreeSet;

use warplink_codegen::llvm::Release;
use warplink_formats::ir::{Atomic, Instruction, ItemKind, Module, Opcode, Patch};
use warplink_formats::summary::Frontend;
use warplink_formats::text::positions;

use super::body;
use crate::resolve::Program;

/// Stops the optimizer from moving memory accesses, and emits nothing.
const COMPILER_FENCE: &str = "call void asm sideeffect \"\", \"~{memory}\"()";

/// Whether the IR has an atomic with the scope of the whole system, which is to have no `syncscope`.
pub fn has_system_scope(text: &str) -> bool {
    let lines_with = |word| positions(text, word).filter_map(|at| text[at..].lines().next());
    lines_with(" atomicrmw ")
        .chain(lines_with(" cmpxchg "))
        .any(|line| !line.contains("syncscope("))
}

/// Whether a function is one of those, such as `__iAtomicAdd`, with which clang's headers define CUDA's
/// atomics. They are relaxed and for one GPU, but before clang 23 their IR says `seq_cst` and no scope.
fn is_cudas_atomic(name: &str) -> bool {
    const TYPES: [&str; 8] = ["d", "f", "i", "ill", "ll", "u", "ull", "us"];
    const OPERATIONS: [&str; 10] =
        ["Add", "And", "CAS", "Dec", "Exch", "Inc", "Max", "Min", "Or", "Xor"];
    let plain = || {
        let mangled = name.strip_prefix("_ZL")?;
        let (length, rest) = mangled.split_at(mangled.find('_')?);
        rest.get(..length.parse().ok()?)?.strip_prefix("__")?.split_once("Atomic")
    };
    plain().is_some_and(|(ty, operation)| TYPES.contains(&ty) && OPERATIONS.contains(&operation))
}

#[derive(Clone, Copy, PartialEq)]
enum Author {
    /// IR for libNVVM, in which no scope means one GPU.
    Nvvm,
    CudaHeader,
    Other,
}

struct Fencer<'p, 'a> {
    patch: &'p mut Patch<'a>,
    /// `None` for libNVVM.
    llvm: Option<Release>,
    /// Before sm_70 no instruction has an ordering.
    has_orderings: bool,
    intrinsics: BTreeSet<&'static str>,
}

pub fn order<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    program: &Program,
    llvm: Option<Release>,
) {
    let has_orderings = program.targets.iter().all(|target| target.arch.number() >= 70);
    let mut fencer = Fencer { patch, llvm, has_orderings, intrinsics: BTreeSet::new() };
    let functions = module.of_kind(ItemKind::Define);
    let may_have_any =
        |text: &str| ["atomic", "cmpxchg", "fence"].iter().any(|word| text.contains(word));
    for item in functions.filter(|item| may_have_any(item.text)) {
        let author = match program.definition(&item.name).map(|definition| definition.frontend) {
            Some(Frontend::Nvvm) => Author::Nvvm,
            _ if is_cudas_atomic(&item.name) => Author::CudaHeader,
            _ => Author::Other,
        };
        for instruction in body(item) {
            match instruction.atomic() {
                Some(fence) if instruction.opcode == Opcode::Fence => {
                    let new = fencer.fence(&fence, fence.strongest_ordering());
                    fencer.patch.replace(fence.whole, new);
                }
                Some(atomic) => fencer.atomic(&instruction, &atomic, author),
                None => {}
            }
        }
    }
    for name in fencer.intrinsics.into_iter().filter(|name| module.symbol(name).is_none()) {
        patch.append(&format!("declare void @{name}()"));
    }
}

impl<'a> Fencer<'_, 'a> {
    /// A fence with this ordering and the scope of `like`.
    fn fence(&mut self, like: &Atomic<'a>, ordering: &str) -> String {
        let intrinsic = match like.scope_name() {
            "singlethread" => return COMPILER_FENCE.into(),
            _ if self.llvm.is_some_and(Release::has_fences) => {
                return format!("fence {} {ordering}", like.scope.unwrap_or_default());
            }
            "block" => "llvm.nvvm.membar.cta",
            "cluster" | "device" => "llvm.nvvm.membar.gl",
            _ => "llvm.nvvm.membar.sys",
        };
        self.intrinsics.insert(intrinsic);
        format!("call void @{intrinsic}()")
    }

    fn keeps_ordering(&self, opcode: Opcode) -> bool {
        let by_release = |llvm: Release| match opcode {
            Opcode::AtomicRmw => false,
            Opcode::CmpXchg => llvm.orders_compare_exchange(),
            _ => llvm.has_fences(),
        };
        self.has_orderings && self.llvm.is_some_and(by_release)
    }

    fn atomic(&mut self, instruction: &Instruction<'a>, atomic: &Atomic<'a>, author: Author) {
        let (opcode, ordering) = (instruction.opcode, atomic.strongest_ordering());
        let is_one_thread = atomic.scope_name() == "singlethread";
        match atomic.scope {
            // No instruction has so narrow a scope.
            Some(scope) if is_one_thread => {
                self.patch
                    .replace(scope, if self.llvm.is_some() { "syncscope(\"block\")" } else { "" });
            }
            None if author != Author::Other && self.llvm.is_some() => {
                self.patch.insert_before(atomic.orderings[0], "syncscope(\"device\") ");
            }
            _ => {}
        }
        // libNVVM's dialect lacks these operations. LLVM made them of its intrinsics, which have no
        // ordering, and wrote `seq_cst`.
        let was_intrinsic = author == Author::Nvvm
            && ["fadd", "uinc_wrap", "udec_wrap"]
                .iter()
                .any(|name| instruction.operands.trim_start().starts_with(name));
        let is_relaxed = matches!(ordering, "unordered" | "monotonic");
        let has_no_ordering = was_intrinsic || author == Author::CudaHeader;
        if is_relaxed || (self.keeps_ordering(opcode) && !is_one_thread && !has_no_ordering) {
            return;
        }
        atomic.orderings.iter().for_each(|old| self.patch.replace(old, "monotonic"));
        if has_no_ordering {
            return;
        }
        if ordering != "acquire" {
            let before =
                self.fence(atomic, if ordering == "seq_cst" { ordering } else { "release" });
            self.patch.insert_before(instruction.text, before + "\n  ");
        }
        if opcode != Opcode::Store
            && atomic.orderings.iter().any(|own| !matches!(*own, "release" | "monotonic"))
        {
            let after = self.fence(atomic, "acquire");
            self.patch.insert_after(instruction.text, format!("\n  {after}"));
        }
    }
}
