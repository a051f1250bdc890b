//! Takes the units through a back end: for every architecture, on all cores, past the cache.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use warplink_cache::{Key, KeyBuilder};
use warplink_codegen::nvvm::Nvvm;
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ptx;
use warplink_formats::summary::DebugLevel;
use warplink_target::{Arch, Target, Version};
use warplink_toolchain::fingerprint;

use crate::compile::{Late, save_temp, stays_whole};
use crate::generate::{Failure, Generated, Generator};
use crate::join::{self, Piece, Reached};
use crate::legalize::atomics;
use crate::repair::{Repairs, expose_recursion, repair};
use crate::resolve::{Program, internal, shown};
use crate::split::{Dialect, Split, Unit};
use crate::symbols::{LiveSymbol, chain};
use crate::timing::{CountedCache, Stopwatch};
use crate::tools::LoadedLlvm;
use crate::worker::{Event, Image, Job, Suspect, give_up, send};
use crate::{Emit, LinkRequest, jobs, nvvm};

/// CUDA 9's, the first with `shfl.sync` and its kin. Every driver in use reads it.
const OLDEST_PTX: Version = Version::new(6, 0);
/// The first that has the label arithmetic of LLVM's DWARF.
const OLDEST_DEBUG_PTX: Version = Version::new(7, 0);

/// An architecture that Warplink does not know is newer than this PTX version.
const NEWEST_ARCHS_PTX: Version = Version::new(9, 0);

pub enum Back<'b> {
    Llvm(&'b LoadedLlvm),
    Nvvm { nvvm: Nvvm, path: &'b Path, libdevice: Option<&'b [u8]> },
}

pub struct Compiler<'c> {
    job: &'c Job,
    request: &'c LinkRequest,
    back: &'c Back<'c>,
    program: &'c Program,
    split: &'c Split<'c, 'c>,
    symbols: &'c [LiveSymbol],
    /// Each target, with the PTX version that LLVM is to write for it.
    targets: Vec<(Target, Version)>,
    dialect: Dialect,
    has_rust: bool,
    /// Of the tools, Warplink among them.
    key: KeyBuilder,
    cache: CountedCache<'c>,
    started: AtomicUsize,
}

enum Outcome {
    Piece(Piece),
    Whole(Vec<u8>, Option<Diagnostic>),
    Needs(Vec<warplink_formats::summary::Operation>),
}

fn malformed(error: warplink_formats::Error) -> Diagnostic {
    internal(Diagnostic::error(
        codes::BACKEND_FAILED,
        format!("the back end wrote malformed PTX: {error}"),
    ))
}

/// The version to generate. LLVM ignores an architecture that it does not know, so it is asked first.
fn ptx_version(llvm: &LoadedLlvm, arch: Arch, program: &Program) -> Result<Version, Diagnostic> {
    let header = |version| {
        let context = llvm.llvm.context();
        let text =
            llvm.llvm.machine(arch, version, 0).ok()?.emit_ptx(context.empty_module()).ok()?;
        ptx::Module::parse(&text)
            .ok()
            .filter(|module| module.arch == arch)
            .map(|module| module.version)
    };
    let too_old = |what: String| {
        Diagnostic::error(
            codes::UNSUPPORTED_ARCH,
            format!("LLVM {} cannot generate {what}", llvm.version),
        )
        .note(format!("using {}: {}", llvm.path.display(), llvm.reason))
        .help("check the spelling, set WARPLINK_LLVM to a newer LLVM, or use `--backend nvvm`")
    };
    // LLVM repeats any name in `.target`. It shows that it knows one by choosing a PTX version that has it.
    let first = arch.first_ptx().filter(|_| arch.number() > 70);
    let first = first.or(arch.first_ptx().is_none().then_some(NEWEST_ARCHS_PTX));
    let own = header(None).filter(|own| Some(*own) >= first);
    let own = own.ok_or_else(|| too_old(format!("code for {arch}")))?;
    let floor = if program.debug == DebugLevel::Full { OLDEST_DEBUG_PTX } else { OLDEST_PTX };
    let wanted = [Some(own), Some(floor), arch.first_ptx(), program.ptx_version]
        .into_iter()
        .flatten()
        .max()
        .unwrap_or(own);
    match wanted == own || header(Some(wanted)) == Some(wanted) {
        true => Ok(wanted),
        false => Err(too_old(format!("PTX {wanted}"))),
    }
}

impl<'c> Compiler<'c> {
    pub fn new(
        job: &'c Job,
        request: &'c LinkRequest,
        back: &'c Back<'c>,
        program: &'c Program,
        split: &'c Split<'c, 'c>,
        symbols: &'c [LiveSymbol],
    ) -> Result<Self, Diagnostic> {
        let key =
            Key::builder("unit").part(fingerprint(&std::env::current_exe().unwrap_or_default()));
        let (key, dialect) = match back {
            Back::Llvm(llvm) => {
                let dialect = Dialect {
                    function_attributes: if request.precision.ftz {
                        llvm.llvm.release().flush_attribute()
                    } else {
                        ""
                    },
                    ..Dialect::default()
                };
                (key.part(fingerprint(&llvm.path)), dialect)
            }
            Back::Nvvm { nvvm, path, libdevice } => (
                key.part(fingerprint(path)).part(libdevice.unwrap_or_default()),
                nvvm::dialect(nvvm, request),
            ),
        };
        let with_version = |target: &Target| match back {
            Back::Llvm(llvm) => Ok((*target, ptx_version(llvm, target.arch, program)?)),
            Back::Nvvm { .. } => Ok::<_, Diagnostic>((*target, OLDEST_PTX)),
        };
        let targets = program.targets.iter().map(with_version).collect::<Result<_, _>>()?;
        // A hit would leave no optimized IR to save, and would hide the crash that a probe looks for.
        let cache = CountedCache::new(
            job.cache.as_ref().filter(|_| request.save_temps.is_none() && job.probe.is_none()),
        );
        Ok(Compiler {
            job,
            request,
            back,
            program,
            split,
            symbols,
            targets,
            dialect,
            has_rust: program.has_rust(),
            key,
            cache,
            started: AtomicUsize::new(0),
        })
    }

    /// `None` after adding to `late`: the link has to be resolved again with those operations.
    pub fn run(
        &self,
        late: &mut Late,
        stopwatch: &mut Stopwatch,
    ) -> Result<Option<Vec<Image>>, Diagnostics> {
        if let Some(names) = &self.job.probe {
            return self.probe(names).map(|()| Some(Vec::new()));
        }
        let mut pieces: Vec<Vec<Piece>> = self.targets.iter().map(|_| Vec::new()).collect();
        let mut wholes = Vec::new();
        let all_targets = |unit: &Unit| {
            (0..self.targets.len()).map(|target| (target, unit.clone())).collect::<Vec<_>>()
        };
        let mut wave: Vec<(usize, Unit)> = self.split.units.iter().flat_map(all_targets).collect();
        let mut demanded = HashSet::new();
        while !wave.is_empty() {
            send(&Event::Planned(wave.len()));
            let weight = |task: &(usize, Unit)| self.split.weight(&task.1);
            let outcomes = jobs::map(self.job.jobs, &wave, weight, |(target, unit)| {
                self.unit(*target, unit, late)
            });
            self.cache.report(stopwatch.lap("generate"));
            let (mut problems, mut is_late) = (Diagnostics::default(), false);
            for ((target, unit), outcome) in wave.iter().zip(outcomes) {
                match outcome {
                    Ok(Outcome::Piece(piece)) => pieces[*target].push(piece),
                    Ok(Outcome::Whole(code, warning)) => wholes.push((code, warning)),
                    Ok(Outcome::Needs(operations)) => {
                        let known = late.entry(self.label(unit)).or_default();
                        let all: BTreeSet<_> = known.iter().cloned().chain(operations).collect();
                        if all.len() == known.len() && !is_late {
                            let headline =
                                "optimization keeps bringing in an operation that the GPU lacks";
                            problems.push(internal(
                                Diagnostic::error(codes::BACKEND_FAILED, headline)
                                    .note(format!("{all:?}")),
                            ));
                        }
                        (*known, is_late) = (all.into_iter().collect(), true);
                    }
                    Err(problem) => problems.push(problem),
                }
            }
            problems.deduplicated().checkpoint()?;
            if is_late {
                return Ok(None);
            }
            // Functions whose address is taken are compiled once optimization has left a use of them.
            wave.clear();
            for (target, pieces) in pieces.iter().enumerate() {
                let names: BTreeSet<&str> =
                    Reached::new(pieces, self.program).undefined().collect();
                let new =
                    names.into_iter().filter(|name| demanded.insert((target, name.to_string())));
                wave.extend(new.filter_map(|name| Some((target, self.split.unit_for(name)?))));
            }
        }
        let mut wholes = wholes.into_iter();
        let image = |((target, _), pieces): (&(Target, Version), &Vec<Piece>)| match wholes.next() {
            Some((code, warning)) => Image { target: *target, code, parts: Vec::new(), warning },
            None => self.join(*target, pieces),
        };
        let images = self.targets.iter().zip(&pieces).map(image).collect();
        stopwatch.lap("join");
        Ok(Some(images))
    }

    fn join(&self, target: Target, pieces: &[Piece]) -> Image {
        let reached = Reached::new(pieces, self.program);
        let mut image =
            Image { target, code: reached.module().into_bytes(), parts: Vec::new(), warning: None };
        if self.request.incremental && self.request.emit != Emit::Ptx {
            // Assembled as relocatable code, Rust's recursive quicksort traps on the GPU, though the
            // same PTX is right when it is assembled whole.
            match reached.recursive_function() {
                None => image.parts = reached.parts(),
                Some(name) => {
                    let headline =
                        format!("`--incremental` is ignored, because {} is recursive", shown(name));
                    image.warning = Some(Diagnostic::warning(codes::NOT_INCREMENTAL, headline));
                }
            }
        }
        image
    }

    fn label(&self, unit: &Unit) -> String {
        self.split.root_names(unit).into_iter().next().unwrap_or_default()
    }

    fn unit(&self, target: usize, unit: &Unit, late: &Late) -> Result<Outcome, Diagnostic> {
        let late = late.get(&self.label(unit)).into_iter().flatten();
        let late: Vec<String> = late
            .filter_map(|operation| Some(self.program.replacements.get(operation)?.shim.clone()))
            .collect();
        let ir = self.split.text(unit, &late, &self.dialect);
        let generated = self.generate(target, unit, &ir, &late);
        send(&Event::Advanced);
        let (code, warning) = match generated? {
            Generated::Needs(operations) => return Ok(Outcome::Needs(operations)),
            Generated::Code(code) => (code, None),
            Generated::Warned(code, log) => (code, Some(nvvm::warning(&log))),
        };
        if matches!(self.request.emit, Emit::LlvmIr | Emit::LtoIr) {
            return Ok(Outcome::Whole(code, warning));
        }
        let repairs = Repairs {
            unalign_barriers: self.has_rust,
            widen_atomics: self.targets[target].0.arch.number() >= 60
                && match self.back {
                    Back::Llvm(_) => atomics::has_system_scope(&ir),
                    Back::Nvvm { .. } => self.has_rust,
                },
        };
        let text = String::from_utf8_lossy(&code);
        let text = repair(&text, repairs);
        match stays_whole(self.request, self.program) {
            true => join::whole(&text, self.program)
                .map(|text| {
                    if self.request.relocatable {
                        expose_recursion(&text).into_owned()
                    } else {
                        text
                    }
                })
                .map(|text| Outcome::Whole(text.into_bytes(), warning)),
            false => Piece::read(&text).map(Outcome::Piece),
        }
        .map_err(malformed)
    }

    fn generate(
        &self,
        target: usize,
        unit: &Unit,
        text: &str,
        late: &[String],
    ) -> Result<Generated, Diagnostic> {
        let (&Self { request, program, .. }, (Target { arch, .. }, ptx)) =
            (self, self.targets[target]);
        let label: String = if stays_whole(request, program) {
            "program".into()
        } else {
            self.label(unit).chars().take(100).collect()
        };
        // A file that cannot be saved here is reported by the phases before.
        let save = |kind: &str, content: &dyn Fn() -> String| {
            drop(save_temp(request, &format!("4-{label}.{arch}.{kind}"), content))
        };
        save_temp(request, &format!("3-{label}.{arch}.ll"), || text)?;
        let (settings, run): (String, Box<dyn Fn() -> Result<Generated, Failure>>) = match self.back
        {
            Back::Llvm(llvm) => {
                let generator = Generator { llvm: llvm.llvm, arch, ptx, program, request };
                let save = &save;
                (generator.settings(), Box::new(move || generator.run(text, late, save)))
            }
            Back::Nvvm { nvvm, libdevice, .. } => {
                let options = nvvm::options(request, arch, program.debug);
                let libdevice = libdevice.filter(|_| text.contains("__nv_"));
                (
                    options.join(" "),
                    Box::new(move || {
                        nvvm::run(nvvm, text, libdevice, &options, request.emit == Emit::LtoIr)
                    }),
                )
            }
        };
        let key = self.key.clone().part(settings).part(late.join(" ")).part(text).finish();
        let bytes = self.cache.get_or(&key, || {
            let task = self.started.fetch_add(1, Ordering::Relaxed);
            send(&Event::Compiling { task, ptx, definitions: self.split.definition_names(unit) });
            match run() {
                Ok(generated) => {
                    send(&Event::Compiled { task });
                    Ok(generated.encode())
                }
                Err(Failure::Explained(problem)) => Err(problem),
                Err(Failure::Backend(log)) => give_up(&log),
            }
        })?;
        Generated::decode(&bytes)
            .ok_or_else(|| malformed(warplink_formats::Error::new("a cache entry cannot be read")))
    }

    /// Compiles these definitions alone, to see whether the back end survives them.
    fn probe(&self, names: &[String]) -> Result<(), Diagnostics> {
        if let Some(&index) = names.first().and_then(|name| self.program.by_name.get(name)) {
            send(&Event::Suspect(Suspect {
                chain: chain(self.symbols, index).into_iter().cloned().collect(),
            }));
        }
        let unit = self.split.isolate(names);
        let text = self.split.text(&unit, &[], &self.dialect);
        (0..self.targets.len())
            .try_for_each(|target| self.generate(target, &unit, &text, &[]).map(drop))?;
        Ok(())
    }
}
