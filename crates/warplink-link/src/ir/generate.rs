//! Takes the units through a back end: for every architecture, on all cores, past the cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use warplink_cache::{Key, KeyBuilder};
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::summary::Operation;
use warplink_session::{Memo, Stopwatch, jobs, memory};
use warplink_target::{Target, Version};

use super::backend::{Failure, Generated, Generator, Task};
use super::split::{Dialect, Split, Unit};
use crate::model::{
    Event, Image, Job, LiveSymbol, Options, as_text, chain, give_up, internal, malformed,
    own_fingerprint,
};
use crate::ptx::{self, Piece, Reached, Repairs};
use crate::resolve::Program;

/// The operations that optimization brought into a unit, by the name of its first root.
pub type Late = BTreeMap<String, Vec<Operation>>;

/// A generous guess at the bytes of memory that a back end takes for each byte of IR.
const MEMORY_FOR_A_BYTE: u64 = 100;

pub struct Compiler<'c> {
    job: &'c Job,
    options: &'c Options,
    backend: &'c dyn Generator,
    program: &'c Program,
    symbols: &'c [LiveSymbol],
    split: &'c Split<'c, 'c>,
    /// Each target, with the PTX version to write for it.
    targets: Vec<(Target, Version)>,
    dialect: Dialect,
    has_rust: bool,
    /// Of the tools, Warplink among them.
    key: KeyBuilder,
    memo: Memo<'c>,
    started: AtomicUsize,
}

enum Outcome {
    Piece(Piece),
    Whole(Vec<u8>, Option<Diagnostic>),
    Needs(Vec<Operation>),
}

impl<'c> Compiler<'c> {
    pub fn new(
        job: &'c Job,
        options: &'c Options,
        backend: &'c dyn Generator,
        program: &'c Program,
        symbols: &'c [LiveSymbol],
        split: &'c Split<'c, 'c>,
    ) -> Result<Self, Diagnostic> {
        let with_version =
            |target: &Target| Ok((*target, backend.ptx_version(target.arch, program)?));
        // A hit would leave no optimized IR to save, and would hide the crash that a probe looks for.
        let uses_cache = options.save_temps.is_none() && job.probe.is_none();
        Ok(Compiler {
            job,
            options,
            backend,
            program,
            symbols,
            split,
            targets: program.targets.iter().map(with_version).collect::<Result<_, Diagnostic>>()?,
            dialect: backend.dialect(options),
            has_rust: program.has_rust(),
            key: backend.identify(Key::builder("unit").part(own_fingerprint())),
            memo: Memo::new(if uses_cache { job.cache.as_ref() } else { None }),
            started: AtomicUsize::new(0),
        })
    }

    /// `None` after adding to `late`: the link has to be resolved again with those operations.
    pub fn run(
        &self,
        late: &mut Late,
        warnings: &mut Diagnostics,
        stopwatch: &mut Stopwatch,
    ) -> Result<Option<Vec<Image>>, Diagnostics> {
        let mut pieces: Vec<Vec<Piece>> = self.targets.iter().map(|_| Vec::new()).collect();
        let mut images: Vec<Image> =
            self.targets.iter().map(|target| Image::new(target.0, None)).collect();
        let all_targets =
            |unit: &'c Unit| (0..self.targets.len()).map(|target| (target, unit.clone()));
        let mut wave: Vec<(usize, Unit)> = self.split.units.iter().flat_map(all_targets).collect();
        let mut demanded = HashSet::new();
        while !wave.is_empty() {
            Event::Planned(wave.len()).send();
            let weight = |task: &(usize, Unit)| self.split.weight(&task.1);
            let outcomes = jobs::map(self.job.jobs, &wave, weight, |(target, unit)| {
                Ok(self.unit(*target, unit, late)?)
            });
            self.memo.report(stopwatch.lap("generate"));
            let mut is_late = false;
            for ((target, unit), outcome) in wave.iter().zip(Diagnostics::gather(outcomes)?) {
                match outcome {
                    Outcome::Piece(piece) => pieces[*target].push(piece),
                    Outcome::Whole(code, warning) => {
                        images[*target].code = Some(code);
                        warnings.extend(warning);
                    }
                    Outcome::Needs(operations) => {
                        let known = late.entry(self.label(unit)).or_default();
                        let all: BTreeSet<_> = known.iter().cloned().chain(operations).collect();
                        if all.len() == known.len() && !is_late {
                            let headline =
                                "optimization keeps bringing in an operation that the GPU lacks";
                            return Err(internal(
                                Diagnostic::error(codes::BACKEND_FAILED, headline)
                                    .note(format!("{all:?}")),
                            )
                            .into());
                        }
                        (*known, is_late) = (all.into_iter().collect(), true);
                    }
                }
            }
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
        for (image, pieces) in
            images.iter_mut().zip(&pieces).filter(|(_, pieces)| !pieces.is_empty())
        {
            image.code = Some(Reached::new(pieces, self.program).module().into());
        }
        stopwatch.lap("join");
        Ok(Some(images))
    }

    fn label(&self, unit: &Unit) -> String {
        self.split.root_names(unit).into_iter().next().unwrap_or_default()
    }

    fn task(&self, target: usize, unit: &Unit, late: &Late) -> Task<'c> {
        let (&Self { options, program, symbols, .. }, (Target { arch, .. }, ptx)) =
            (self, self.targets[target]);
        let late = late.get(&self.label(unit)).into_iter().flatten();
        let late = late.filter_map(|operation| program.replacements.get(operation));
        let late: Vec<String> = late.map(|with| with.shim.clone()).collect();
        let label = if self.split.is_whole {
            "program".into()
        } else {
            format!("{:.100}", self.label(unit))
        };
        let text = self.split.text(unit, &late, &self.dialect);
        Task { options, program, symbols, arch, ptx, label, text, late }
    }

    fn unit(&self, target: usize, unit: &Unit, late: &Late) -> Result<Outcome, Diagnostic> {
        let task = self.task(target, unit, late);
        let generated = self.generate(unit, &task);
        Event::Advanced.send();
        let (code, warning) = match generated? {
            Generated::Needs(operations) => return Ok(Outcome::Needs(operations)),
            Generated::Code(code, warning) if self.options.emit.is_ir() => {
                return Ok(Outcome::Whole(code, warning));
            }
            Generated::Code(code, warning) => (code, warning),
        };
        let widen_atomics = task.arch.number() >= 60 && self.backend.loses_system_scope(&task);
        let text = as_text(&code);
        let text = ptx::repair(&text, Repairs { unalign_barriers: self.has_rust, widen_atomics })
            .map_err(malformed)?;
        if !self.split.is_whole {
            return Piece::read(&text).map(Outcome::Piece).map_err(malformed);
        }
        let mut text = ptx::finish_whole(&text, self.program).map_err(malformed)?;
        if self.options.relocatable {
            text = ptx::protect_recursion(&text).into();
        }
        Ok(Outcome::Whole(text.into(), warning))
    }

    fn generate(&self, unit: &Unit, task: &Task<'_>) -> Result<Generated, Diagnostic> {
        self.options.save_temp(&format!("3-{}.{}.ll", task.label, task.arch), || &task.text)?;
        let key =
            self.key.clone().part(self.backend.settings(task)).value(&task.late).part(&task.text);
        self.memo.get_or(&key.finish(), || {
            let _share = memory::reserve(task.text.len() as u64 * MEMORY_FOR_A_BYTE);
            let number = self.started.fetch_add(1, Ordering::Relaxed);
            let definitions = self.split.definition_names(unit);
            Event::Compiling { task: number, ptx: task.ptx, definitions }.send();
            let generated = self.backend.generate(task).map_err(|failure| match failure {
                Failure::Explained(problem) => problem,
                Failure::Backend(log) => give_up(&log),
            });
            Event::Compiled { task: number }.send();
            generated
        })
    }

    /// Compiles these definitions alone, to see whether the back end survives them.
    pub fn probe(&self, names: &[String]) -> Result<(), Diagnostic> {
        if let Some(&index) = names.first().and_then(|name| self.program.by_name.get(name)) {
            Event::Suspect(chain(self.symbols, index).into_iter().cloned().collect()).send();
        }
        let unit = self.split.isolate(names);
        (0..self.targets.len()).try_for_each(|target| {
            self.generate(&unit, &self.task(target, &unit, &Late::new())).map(drop)
        })
    }
}
