//! The phases that run in the worker: from the input files to PTX for each architecture.

use std::collections::{BTreeMap, HashMap};

use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_formats::summary::{CONSTANT_MEMORY, DebugLevel, Kind, Operation, Shape};
use warplink_target::Arch;

use crate::backend::{Back, Compiler};
use crate::legalize::{self, Originals};
use crate::load::{self, Content, File, Objects, Origin};
use crate::merge::{Workbench, merge};
use crate::resolve::{self, Boundary, Definition, Program, Trail, User, resolve, shown};
use crate::split::Split;
use crate::symbols::{LiveSymbol, live_symbols};
use crate::timing::Stopwatch;
use crate::tools::{load_llvm, load_nvvm};
use crate::worker::{Compiled, Event, Job, send};
use crate::{Backend, Emit, Input, LinkRequest, OptLevel, generate, native, nvvm};

/// The operations that optimization brought into a unit, by the name of its first root.
pub type Late = BTreeMap<String, Vec<Operation>>;

pub fn compile(job: &Job) -> Result<Compiled, Diagnostics> {
    let mut stopwatch = Stopwatch::start();
    let request = &effective(&job.request);
    let files = open_files(job)?;
    let sources = load::sources(&files, request.drop_in.is_some())?;
    stopwatch.lap("load");

    // libNVVM's newer dialect is close enough to LLVM's that bitcode can go through as text.
    let has_bitcode = sources
        .iter()
        .any(|s| matches!(s.content, Content::Bitcode(_)) && s.origin != Origin::Libdevice);
    let is_modern = !request.targets.is_empty()
        && request.targets.iter().all(|target| nvvm::reads_modern_ir(target.arch));
    let needs_llvm = request.backend == Backend::Llvm || (has_bitcode && is_modern);
    let llvm = needs_llvm
        .then(|| load_llvm(&generate::options(request), job.cache.as_ref()))
        .transpose()?;
    let back = match &llvm {
        Some(llvm) if request.backend == Backend::Llvm => Back::Llvm(llvm),
        _ => {
            let (nvvm, path) = load_nvvm(&job.cuda)?;
            let libdevice = sources.iter().find_map(|source| match source.content {
                Content::Bitcode(bytes) if source.origin == Origin::Libdevice => Some(bytes),
                _ => None,
            });
            Back::Nvvm { nvvm, path, libdevice }
        }
    };
    stopwatch.lap("tools");

    let is_nvvm = request.backend == Backend::Nvvm;
    let (boundary, mut whole, whole_ids) = match request.targets.first().filter(|_| job.is_mixed) {
        Some(target) => {
            let context = llvm.as_ref().map(|llvm| llvm.llvm.context());
            let mut objects = Objects::new(&sources, llvm.as_ref().zip(context.as_ref()), is_nvvm);
            objects.want = Some(native::want(request, *target));
            let (boundary, definitions) = resolve::boundary(&mut objects, request)?;
            let ids: HashMap<_, _> = definitions.iter().map(|d| d.id).zip(0..).collect();
            (boundary, live_symbols(&objects, &definitions), ids)
        }
        None => match sources.iter().find(|source| source.native().is_some()) {
            Some(source) => return Err(native::from_a_pipe(source).into()),
            None => (Boundary::default(), Vec::new(), HashMap::new()),
        },
    };
    let request =
        &LinkRequest { relocatable: request.relocatable || boundary.is_open, ..request.clone() };

    let layout = llvm
        .as_ref()
        .map(|llvm| Ok::<_, String>(llvm.llvm.machine(Arch::SM_75, None, 0)?.data_layout()));
    let layout = layout.and_then(Result::ok).unwrap_or_default();
    let mut late = Late::new();
    loop {
        let context = llvm.as_ref().map(|llvm| llvm.llvm.context());
        let mut objects = Objects::new(&sources, llvm.as_ref().zip(context.as_ref()), is_nvvm);
        let brought_in: Vec<_> = late.values().flatten().cloned().collect();
        let program = resolve(&mut objects, request, &brought_in, &boundary)?;
        let symbols = live_symbols(&objects, &program.definitions);
        for definition in &program.definitions {
            if let Some(&index) = whole_ids.get(&definition.id) {
                whole[index].name.clone_from(&definition.name);
            }
        }
        let originals = originals(&objects, &program, &symbols);
        let assembly = assembly_places(&objects, &program);
        stopwatch.lap("resolve");

        let prune_panics = request.opt_level != OptLevel::O0 && program.debug != DebugLevel::Full;
        let workbench = context.as_ref().map(|context| Workbench {
            context,
            data_layout: &layout,
            prune_panics,
            copied_among: (program.has_rust() && !request.calls_are_as_written)
                .then_some(&symbols[..]),
        });
        let mut merge_warnings = Vec::new();
        let merged = merge(objects, &program, workbench, &mut merge_warnings)?;
        send(&Event::Merged);
        save_temp(request, "1-resolved.ll", || merged.as_bytes())?;
        stopwatch.lap("merge");

        let release = if let Back::Llvm(llvm) = back { Some(llvm.llvm.release()) } else { None };
        let legal = legalize::legalize(merged, &program, &originals, request, release)?;
        let mut module = legalize::parse(&legal)?;
        let flattened = legalize::flatten_variables(&module, request, &symbols)?;
        if let Some(text) = &flattened {
            module = legalize::parse(text)?;
        }
        save_temp(request, "2-legalized.ll", || module.text.as_bytes())?;
        stopwatch.lap("legalize");

        let split =
            Split::new(&module, &program, stays_whole(request, &program), request.relocatable);
        stopwatch.lap("split");

        let compiler = Compiler::new(job, request, &back, &program, &split, &symbols)?;
        if let Some(images) = compiler.run(&mut late, &mut stopwatch)? {
            let Program { mut warnings, imports, has_assembly, .. } = program;
            warnings.extend(merge_warnings);
            return Ok(Compiled {
                images,
                symbols,
                whole,
                imports,
                assembly,
                has_module_assembly: has_assembly,
                warnings,
                timings: stopwatch.laps,
            });
        }
    }
}

/// Only LLVM shows its optimized IR.
fn effective(request: &LinkRequest) -> LinkRequest {
    LinkRequest {
        backend: if request.emit == Emit::LlvmIr { Backend::Llvm } else { request.backend },
        ..request.clone()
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
    load::open(&inputs)
}

fn originals(objects: &Objects<'_>, program: &Program, symbols: &[LiveSymbol]) -> Originals {
    let renamed =
        symbols.iter().filter(|symbol| symbol.name != symbol.original && !symbol.is_anonymous());
    Originals {
        has_aliases: program
            .definitions
            .iter()
            .any(|definition| objects.symbol(definition.id).alias),
        has_constant_memory: program.definitions.iter().any(|Definition { id, kind, .. }| {
            *kind == Kind::Variable
                && matches!(
                    objects.summary(id.object).shape(id.symbol),
                    Shape::Variable { space: CONSTANT_MEMORY, .. }
                )
        }),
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
pub fn stays_whole(request: &LinkRequest, program: &Program) -> bool {
    request.unsplit
        || request.relocatable
        || request.backend == Backend::Nvvm
        || request.emit == Emit::LlvmIr
        || program.debug == DebugLevel::Full
        || program.has_assembly
        || !program.named_in_assembly.is_empty()
        || program.definitions.iter().all(|definition| definition.root.is_none())
}

pub fn save_temp<B: AsRef<[u8]>>(
    request: &LinkRequest,
    name: &str,
    content: impl FnOnce() -> B,
) -> Result<(), Diagnostic> {
    let Some(folder) = &request.save_temps else { return Ok(()) };
    std::fs::create_dir_all(folder).map_err(|error| Diagnostic::io("create", folder, &error))?;
    output::write(&folder.join(name), content().as_ref())
}
