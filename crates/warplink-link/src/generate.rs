//! Optimize and generate: one unit through LLVM.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warplink_codegen::llvm::{self, Context, Linkage, Llvm, Machine, Module, Value, ValueKind};
use warplink_diagnostic::Diagnostic;
use warplink_formats::summary::Operation;
use warplink_target::{Arch, Version};

use crate::legalize::{self, initializers, operations, stack_atomics};
use crate::lower::{self, Lowering, NoInputs};
use crate::pipeline::{pipeline, size_attributes};
use crate::resolve::Program;
use crate::{Emit, LinkRequest, OptLevel};

/// What became of a unit. This is what the cache holds.
#[derive(Serialize, Deserialize)]
pub enum Generated {
    Code(Vec<u8>),
    /// Code that libNVVM had something to say about.
    Warned(Vec<u8>, String),
    /// Optimization brought in these operations, whose shims the unit did not hold.
    Needs(Vec<Operation>),
}

impl Generated {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Generated::Code(code) => [b"C", &code[..]].concat(),
            _ => serde_json::to_vec(self).unwrap_or_default(),
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Generated> {
        match bytes {
            [b'C', code @ ..] => Some(Generated::Code(code.to_vec())),
            _ => serde_json::from_slice(bytes).ok(),
        }
    }
}

/// LLVM's process-wide options for a request.
pub fn options(request: &LinkRequest) -> Vec<String> {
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

pub struct Generator<'g> {
    pub llvm: Llvm,
    pub arch: Arch,
    pub ptx: Version,
    pub program: &'g Program,
    pub request: &'g LinkRequest,
}

/// Why a unit could not be compiled.
pub enum Failure {
    /// The back end's own words. Which function it objects to is yet to be found.
    Backend(String),
    Explained(Diagnostic),
}

impl Generator<'_> {
    /// Everything beside the unit's text and the tools that affects the result.
    pub fn settings(&self) -> String {
        let Self { arch, ptx, request, .. } = self;
        format!(
            "{arch} {ptx} {:?} {:?} {:?} {}",
            request.opt_level,
            request.emit == Emit::LlvmIr,
            options(request),
            pipeline(request.opt_level, self.llvm.release())
        )
    }

    /// `late` names the shims that the unit holds for operations that optimization brings in.
    pub fn run(
        &self,
        text: &str,
        late: &[String],
        save: &dyn Fn(&str, &dyn Fn() -> String),
    ) -> Result<Generated, Failure> {
        // The code generator's level 3 takes a tenth longer, for no faster kernels.
        let level = match self.request.opt_level {
            OptLevel::O0 => 0,
            OptLevel::O1 => 1,
            _ => 2,
        };
        let machine =
            self.llvm.machine(self.arch, Some(self.ptx), level).map_err(Failure::Backend)?;
        let (context, second_context) = (self.llvm.context(), std::cell::OnceCell::new());
        let mut module = read(&context, text)?;
        if self.request.emit != Emit::LlvmIr {
            context.discard_value_names();
        }
        // Optimized, a shim could turn back into the very operation that it stands for.
        swap_attributes(&module, late, &["alwaysinline"], &["noinline", "optnone"]);
        for function in
            module.functions().filter(|f| !f.is_declaration() && !f.has_attribute("optnone"))
        {
            let names = size_attributes(self.request.opt_level, self.llvm.release()).iter();
            names.for_each(|name| module.add_attribute(function, name));
        }
        machine
            .run_passes(&mut module, &pipeline(self.request.opt_level, self.llvm.release()))
            .map_err(Failure::Backend)?;
        let brought_in = self.unsupported(&module);
        let is_held = |operation: &Operation| {
            self.program.replacements.get(operation).is_some_and(|with| late.contains(&with.shim))
        };
        if !brought_in.iter().all(is_held) {
            return Ok(Generated::Needs(brought_in.into_iter().collect()));
        }
        let guards = stack_atomics::are_possible(&module);
        let is_misprinted = |variable: Value<'_>| {
            variable.kind() == ValueKind::Variable
                && initializers::is_misprinted(&variable.content_type())
        };
        if !late.is_empty() || guards || module.symbols().any(is_misprinted) {
            let context = second_context.get_or_init(|| self.llvm.context());
            module = self.legalize_late(context, &machine, &module, late, guards)?;
        }
        save("optimized.ll", &|| module.print());
        Ok(Generated::Code(match self.request.emit {
            Emit::LlvmIr => module.print().into_bytes(),
            _ => machine.emit_ptx(module).map_err(Failure::Backend)?.into_bytes(),
        }))
    }

    fn unsupported(&self, module: &Module<'_>) -> BTreeSet<Operation> {
        let mut all: BTreeSet<Operation> =
            module.functions().flat_map(|f| f.instructions()).filter_map(llvm::operation).collect();
        all.retain(|operation| {
            !matches!(lower::lower(operation, self.request, &mut NoInputs), Lowering::Native)
        });
        all
    }

    /// Legalizes what optimization brought in, and what only optimized code shows.
    fn legalize_late<'c>(
        &self,
        context: &'c Context,
        machine: &Machine,
        optimized: &Module<'_>,
        late: &[String],
        guards_atomics: bool,
    ) -> Result<Module<'c>, Failure> {
        let (mut for_the_stack, mut flattened) = (String::new(), Ok(()));
        let text = legalize::edit(optimized.print(), |module, patch| {
            operations::replace_late(module, patch, self.program, late);
            flattened = initializers::flatten(module, patch, false);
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
            machine
                .run_passes(&mut plain, self.llvm.release().lower_atomics())
                .map_err(Failure::Backend)?;
            module.link(plain).map_err(Failure::Backend)?;
        }
        let is_added =
            |name: String| late.contains(&name) || name.starts_with(stack_atomics::PREFIX);
        module
            .functions()
            .filter(|function| is_added(function.name()))
            .for_each(|added| added.relink(Linkage::Internal));
        swap_attributes(&module, late, &["noinline", "optnone"], &["alwaysinline"]);
        // Nothing here may form such an operation again.
        machine.run_passes(&mut module, "always-inline,globaldce").map_err(Failure::Backend)?;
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
    let module = context.parse(text).map_err(Failure::Backend)?;
    module.verify().map_err(Failure::Backend)?;
    Ok(module)
}
