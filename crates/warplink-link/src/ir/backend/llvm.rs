//! LLVM's optimizer and its NVPTX code generator.

use std::collections::BTreeSet;

use warplink_cache::KeyBuilder;
use warplink_codegen::llvm::{self, Context, Linkage, Machine, Module, Value, ValueKind};
use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::ptx;
use warplink_formats::summary::{DebugLevel, Operation};
use warplink_target::{Arch, Version};
use warplink_toolchain::fingerprint;

use super::{Entry, Failure, Generated, Generator, Task};
use crate::ir::late_inlining;
use crate::ir::legalize::{
    self, atomics, copies, initializers, miscompiles, operations, reflection, signatures,
    stack_atomics,
};
use crate::ir::pipeline::{halves, is_tuned, pipeline, size_attributes};
use crate::ir::self_test::load_llvm;
use crate::ir::split::Dialect;
use crate::lower::{self, Lowering, NoInputs};
use crate::model::{Abilities, LoadedLlvm, Options};
use crate::request::{Emit, LinkRequest, OptLevel};
use crate::resolve::Program;

pub const ENTRY: Entry = Entry {
    abilities: Abilities { name: "LLVM", is_llvm: true, ..Abilities::NONE },
    load_reader: |job, _| load_llvm(&process_options(&job.request), job.cache.as_ref()).map(Some),
    load: |_, _, llvm| Ok(Box::new(llvm.expect("it was loaded to read the inputs"))),
};

/// CUDA 9's, the first with `shfl.sync` and its kin. Every driver in use reads it.
const OLDEST_PTX: Version = Version::new(6, 0);
/// The first that has the label arithmetic of LLVM's DWARF.
const OLDEST_DEBUG_PTX: Version = Version::new(7, 0);

/// An architecture that Warplink does not know is newer than this PTX version.
const NEWEST_ARCHS_PTX: Version = Version::new(9, 0);

/// LLVM's process-wide options for a request.
fn process_options(request: &LinkRequest) -> Vec<String> {
    let precision = request.precision;
    let settings = [
        // On a GPU 64-bit arithmetic counts double, and at the default of 4 the length of a Rust
        // slice's loop is too costly to work out, so that the loop is never unrolled.
        (true, "-scev-cheap-expansion-budget=8"),
        // With no level given, LLVM fuses only what the IR marks `contract`.
        (precision.fma, "-nvptx-fma-level=2"),
        (precision.approximate_division, "-nvptx-prec-divf32=1"),
        (precision.approximate_sqrt, "-nvptx-prec-sqrtf32=0"),
    ];
    settings.iter().filter(|setting| setting.0).map(|setting| setting.1.into()).collect()
}

impl Generator for &LoadedLlvm {
    fn identify(&self, key: KeyBuilder) -> KeyBuilder {
        key.part(fingerprint(&self.path))
    }

    fn dialect(&self, options: &Options) -> Dialect {
        let function_attributes =
            if options.precision.ftz { self.llvm.release().flush_attribute() } else { "" };
        Dialect { function_attributes, ..Dialect::default() }
    }

    /// LLVM ignores an architecture that it does not know, so it is asked first.
    fn ptx_version(&self, arch: Arch, program: &Program) -> Result<Version, Diagnostic> {
        let header = |version| {
            let context = self.llvm.context();
            let text =
                self.llvm.machine(arch, version, 0).ok()?.emit_ptx(context.empty_module()).ok()?;
            let module = ptx::Module::parse(&text).ok()?;
            (module.arch == arch).then_some(module.version)
        };
        let too_old = |what: String| {
            error!(UNSUPPORTED_ARCH, "LLVM {} cannot generate {what}", self.version)
            .note(self.in_use())
            .help("check the spelling, set WARPLINK_LLVM to a newer LLVM, or use `--backend nvvm`")
        };
        // LLVM repeats any name in `.target`. It shows that it knows one by choosing a PTX version that has it.
        let first = arch.first_ptx().unwrap_or(NEWEST_ARCHS_PTX);
        let own = header(None)
            .filter(|own| *own >= first || (arch.first_ptx().is_some() && arch.number() <= 70));
        let own = own.ok_or_else(|| too_old(format!("code for {arch}")))?;
        let floor = if program.debug == DebugLevel::Full { OLDEST_DEBUG_PTX } else { OLDEST_PTX };
        let wanted = arch.first_ptx().max(program.ptx_version).unwrap_or(own).max(own).max(floor);
        if wanted == own || header(Some(wanted)) == Some(wanted) {
            Ok(wanted)
        } else {
            Err(too_old(format!("PTX {wanted}")))
        }
    }

    fn loses_system_scope(&self, task: &Task<'_>) -> bool {
        atomics::has_system_scope(&task.text)
    }

    fn settings(&self, Task { options, arch, ptx, .. }: &Task<'_>) -> String {
        let (level, is_ir) = (options.opt_level, options.emit.is_ir());
        let passes = pipeline(level, self.llvm.release());
        format!("{arch} {ptx} {level:?} {is_ir} {:?} {passes}", process_options(options))
    }

    fn generate(&self, task: &Task<'_>) -> Result<Generated, Failure> {
        let Task { options, program, late, text, arch, label, .. } = task;
        // The code generator's level 3 takes a tenth longer, for no faster kernels.
        let level = match options.opt_level {
            OptLevel::O0 => 0,
            OptLevel::O1 => 1,
            _ => 2,
        };
        let release = self.llvm.release();
        let machine = self.llvm.machine(*arch, Some(task.ptx), level)?;
        let (context, second_context) = (self.llvm.context(), std::cell::OnceCell::new());
        let mut module =
            if is_tuned(options.opt_level, release) && text.contains(reflection::ARCHITECTURE) {
                let answered = legalize::edit(text.clone(), |module, patch| {
                    reflection::answer_architecture(module, patch, *arch)
                });
                read(&context, &answered.map_err(Failure::Explained)?)?
            } else {
                read(&context, text)?
            };
        if options.emit != Emit::LlvmIr {
            context.discard_value_names();
        }
        // Optimized, a shim could turn back into the very operation that it stands for.
        swap_attributes(&module, late, &["alwaysinline"], &["noinline", "optnone"]);
        for function in
            module.functions().filter(|f| !f.is_declaration() && !f.has_attribute("optnone"))
        {
            let names = size_attributes(options.opt_level, release).iter();
            names.for_each(|name| module.add_attribute(function, name));
        }
        match halves(options.opt_level, release) {
            Some(halves) => late_inlining::run(&machine, &mut module, &halves)?,
            None => machine.run_passes(&mut module, &pipeline(options.opt_level, release))?,
        }
        let brought_in = unsupported(&module, options);
        let is_held = |operation: &Operation| {
            program.replacements.get(operation).is_some_and(|with| late.contains(&with.shim))
        };
        if !brought_in.iter().all(is_held) {
            return Ok(Generated::Needs(brought_in.into_iter().collect()));
        }
        let guards = stack_atomics::are_possible(&module);
        let is_misprinted = |variable: Value<'_>| {
            variable.kind() == ValueKind::Variable
                && initializers::is_misprinted(&variable.content_type())
        };
        let widens = level > 0 && copies::are_possible(&module, program);
        if !late.is_empty() || guards || widens || module.symbols().any(is_misprinted) {
            let context = second_context.get_or_init(|| self.llvm.context());
            module = self.legalize_late(context, &machine, &module, task, guards, widens)?;
        }
        if !options.emit.is_ir() {
            convert_natively(&module);
            signatures::check(&module, task.symbols).map_err(Failure::Explained)?;
            miscompiles::avoid(&module, release);
            module.sweep();
        }
        options
            .save_temp(&format!("4-{label}.{arch}.optimized.ll"), || module.print())
            .map_err(Failure::Explained)?;
        let code = if options.emit.is_ir() { module.print() } else { machine.emit_ptx(module)? };
        Ok(Generated::Code(code.into(), None))
    }
}

/// Rust's `as` saturates, for which LLVM adds two comparisons and two selections. From `f32` to 32 bits,
/// the GPU's own conversion saturates, and takes NaN to 0. This comes after optimization, which would
/// take NVIDIA's intrinsics for conversions that are undefined out of range.
fn convert_natively(module: &Module<'_>) {
    for (portable, native) in [("fptosi", "f2i"), ("fptoui", "f2ui")] {
        let name = format!("llvm.{portable}.sat.i32.f32");
        if let Some(portable) = module.functions().find(|function| function.name() == name) {
            module.redirect(portable, &format!("llvm.nvvm.{native}.rz"));
        }
    }
}

fn unsupported(module: &Module<'_>, options: &Options) -> BTreeSet<Operation> {
    let mut all: BTreeSet<Operation> =
        module.functions().flat_map(|f| f.instructions()).filter_map(llvm::operation).collect();
    all.retain(|operation| {
        !matches!(lower::lower(operation, options, &mut NoInputs), Lowering::Native)
    });
    all
}

impl LoadedLlvm {
    /// Legalizes what optimization brought in, and what only optimized code shows.
    fn legalize_late<'c>(
        &self,
        context: &'c Context,
        machine: &Machine,
        optimized: &Module<'_>,
        Task { program, late, .. }: &Task<'_>,
        guards_atomics: bool,
        widens_copies: bool,
    ) -> Result<Module<'c>, Failure> {
        let (mut for_the_stack, mut flattened) = (String::new(), Ok(()));
        let text = legalize::edit(optimized.print(), |module, patch| {
            operations::replace(module, patch, program, Some(late));
            flattened = initializers::flatten(module, patch, false);
            if widens_copies {
                copies::widen(module, patch, program);
            }
            if guards_atomics {
                for_the_stack = stack_atomics::guard(module, patch);
            }
        });
        flattened.map_err(|refusal| {
            Failure::Backend(format!("PTX cannot express `{}`", refusal.part))
        })?;
        let mut module = read(context, &text.map_err(Failure::Explained)?)?;
        if guards_atomics {
            let mut plain = read(context, &for_the_stack)?;
            plain.retarget(&machine.data_layout());
            machine.run_passes(&mut plain, self.llvm.release().lower_atomics())?;
            module.link(plain)?;
        }
        let is_added =
            |name: String| late.contains(&name) || name.starts_with(stack_atomics::PREFIX);
        module
            .functions()
            .filter(|function| is_added(function.name()))
            .for_each(|added| added.relink(Linkage::Internal));
        swap_attributes(&module, late, &["noinline", "optnone"], &["alwaysinline"]);
        // Nothing here may form such an operation again.
        machine.run_passes(&mut module, "always-inline,globaldce")?;
        Ok(module)
    }
}

fn swap_attributes(module: &Module<'_>, functions: &[String], old: &[&str], new: &[&str]) {
    for function in module.functions().filter(|function| functions.contains(&function.name())) {
        old.iter().for_each(|name| module.remove_attribute(function, name));
        new.iter().for_each(|name| module.add_attribute(function, name));
    }
}

fn read<'c>(context: &'c Context, text: &str) -> Result<Module<'c>, Failure> {
    let module = context.parse(text)?;
    module.verify()?;
    Ok(module)
}
