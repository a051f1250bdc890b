//! The passes that run in the worker: from the IR among the inputs to PTX for each architecture.

pub mod backend;
mod generate;
mod late_inlining;
mod legalize;
mod merge;
mod pipeline;
pub mod self_test;
mod split;

use std::collections::HashMap;

use warplink_diagnostic::{Diagnostics, Place, error};
use warplink_formats::summary::{DebugLevel, Kind, Shape};
use warplink_formats::types::Space;
use warplink_session::Stopwatch;
use warplink_target::Arch;

use crate::input::{self, File, Objects};
use crate::model::{Compiled, Event, Job, LiveSymbol, Options, as_text, shown, title};
use crate::ptx;
use crate::request::{Input, OptLevel};
use crate::resolve::{self, Boundary, Definition, Program, Trail, User, live_symbols, resolve};
use generate::{Compiler, Late};
use legalize::Originals;
use merge::{MergeSettings, merge};
use split::Split;

pub fn compile(job: &Job) -> Result<Compiled, Diagnostics> {
    let (mut stopwatch, entry) = (Stopwatch::start(), backend::of(&job.request));
    let mut options = Options::new(job.request.clone(), entry.abilities)?;
    let files = open_files(job)?;
    let sources = input::sources(&files, options.is_host_step)?;
    stopwatch.lap("load");

    let llvm = (entry.load_reader)(job, &sources)?;
    let backend = (entry.load)(job, &sources, llvm.as_ref())?;
    let machine = llvm.as_ref().and_then(|llvm| llvm.llvm.machine(Arch::SM_75, None, 0).ok());
    let layout = machine.map(|machine| machine.data_layout()).unwrap_or_default();
    stopwatch.lap("tools");

    // Beside native code, the IR has only to provide what that needs, and its live symbols are listed too.
    let (mut boundary, mut all_symbols, mut positions) =
        (Boundary::default(), Vec::new(), HashMap::new());
    if job.has_native_code {
        let context = llvm.as_ref().map(|llvm| llvm.llvm.context());
        let mut objects =
            Objects::new(&sources, llvm.as_ref().zip(context.as_ref()), entry.abilities);
        objects.want = options.targets.first().map(|target| options.want(*target));
        let definitions;
        (boundary, definitions) = resolve::boundary(&mut objects, &options)?;
        positions = definitions.iter().map(|definition| definition.id).zip(0..).collect();
        all_symbols = live_symbols(&objects, &definitions);
    } else if let Some(source) = sources.iter().find(|source| source.native().is_some()) {
        return Err(error!(
            UNSUPPORTED_INPUT,
            "{} is not IR, so every input must be a file, not a pipe",
            title(&source.place)
        )
        .at(source.place.clone())
        .into());
    }
    options.request.relocatable |= boundary.is_open;

    // A round ends early if optimization brings in an operation that needs a shim.
    let (options, mut late) = (&options, Late::new());
    loop {
        let context = llvm.as_ref().map(|llvm| llvm.llvm.context());
        let mut objects =
            Objects::new(&sources, llvm.as_ref().zip(context.as_ref()), entry.abilities);
        let release = objects.release();
        let brought_in: Vec<_> = late.values().flatten().cloned().collect();
        let mut program = resolve(&mut objects, options, &brought_in, &boundary)?;
        let (mut warnings, program) = (std::mem::take(&mut program.warnings), &program);
        let symbols = live_symbols(&objects, &program.definitions);
        let (originals, assembly) =
            (originals(&objects, program, &symbols), assembly_places(&objects, program));
        stopwatch.lap("resolve");

        let settings = context.as_ref().map(|context| MergeSettings {
            context,
            data_layout: &layout,
            prune_panics: options.opt_level != OptLevel::O0 && program.debug != DebugLevel::Full,
            copied_among: (program.has_rust() && !options.calls_are_as_written)
                .then_some(&symbols[..]),
        });
        let merged = merge(objects, program, settings, &mut warnings)?;
        Event::Merged.send();
        options.save_temp("1-resolved.ll", || &merged)?;
        stopwatch.lap("merge");

        let merged = legalize::sections::apply(merged, options, &symbols, &mut warnings)?;
        let legal = legalize::legalize(merged, program, &originals, options, release)?;
        let mut module = legalize::parse(&legal)?;
        let flattened = legalize::flatten_variables(&module, options, &symbols)?;
        if let Some(text) = &flattened {
            module = legalize::parse(text)?;
        }
        options.save_temp("2-legalized.ll", || module.text)?;
        stopwatch.lap("legalize");

        let split = Split::new(&module, program, stays_whole(options, program), options);
        stopwatch.lap("split");

        let compiler = Compiler::new(job, options, &*backend, program, &symbols, &split)?;
        if let Some(names) = &job.probe {
            return Ok(compiler.probe(names).map(|()| Compiled::default())?);
        }
        let Some(images) = compiler.run(&mut late, &mut warnings, &mut stopwatch)? else {
            continue;
        };

        for image in if options.emit.is_ir() { &[] } else { &images[..] } {
            let (text, arch) =
                (as_text(image.code.as_deref().unwrap_or_default()), image.target.arch);
            options.save_temp(&format!("5-linked.{arch}.ptx"), || text.as_bytes())?;
            ptx::verify(&text, arch, program, &symbols, job.request.relocatable)?;
        }
        stopwatch.lap("verify");

        for definition in &program.definitions {
            if let Some(&position) = positions.get(&definition.id) {
                all_symbols[position].name.clone_from(&definition.name);
            }
        }
        let symbols = if job.has_native_code { all_symbols } else { symbols };
        let is_generated = !program.has_assembly && !job.has_native_code;
        let timings = stopwatch.laps;
        return Ok(Compiled { images, symbols, assembly, is_generated, warnings, timings });
    }
}

fn open_files(job: &Job) -> Result<Vec<File>, Diagnostics> {
    let mut inputs = job.request.inputs.clone();
    let is_libdevice = |input: &Input| {
        input.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libdevice.1"))
    };
    if !inputs.iter().any(is_libdevice) {
        inputs.extend(
            job.cuda.found.as_ref().and_then(|cuda| cuda.libdevice.clone()).map(Input::new),
        );
    }
    input::open(&inputs)
}

fn originals(objects: &Objects<'_>, program: &Program, symbols: &[LiveSymbol]) -> Originals {
    let renamed =
        symbols.iter().filter(|symbol| symbol.name != symbol.original && !symbol.is_anonymous());
    let is_in_constant_memory = |definition: &Definition| {
        definition.kind == Kind::Variable
            && matches!(
                objects.shape(definition.id),
                Shape::Variable { space: Space::Constant, .. }
            )
    };
    Originals {
        has_aliases: program.definitions.iter().any(|own| objects.symbol(own.id).alias),
        has_constant_memory: program.definitions.iter().any(is_in_constant_memory),
        renamed: renamed.map(|symbol| symbol.name.clone()).collect(),
    }
}

fn assembly_places(objects: &Objects<'_>, program: &Program) -> Vec<(String, Place)> {
    let trail = Trail::new(objects, &program.definitions);
    let placed = |(text, user): (&String, &User)| {
        let (mut place, id) = (trail.use_place(*user), program.definitions[user.definition].id);
        place.source = place.source.or_else(|| objects.line_of_assembly(id.object, text));
        (text.clone(), place.label(format!("the assembly in {}", shown(&objects.symbol(id).name))))
    };
    program.assembly.iter().map(placed).collect()
}

/// DWARF cannot be joined as text, nor can assembly that Warplink does not interpret be divided.
fn stays_whole(options: &Options, program: &Program) -> bool {
    options.unsplit
        || options.relocatable
        || !options.abilities.is_llvm
        || options.emit.is_ir()
        || program.debug == DebugLevel::Full
        || program.has_assembly
        || !program.named_in_assembly.is_empty()
        || program.definitions.iter().all(|definition| definition.root.is_none())
}
