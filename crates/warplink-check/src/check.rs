//! `check`: will these files load, on that GPU, with that driver, beside each other?

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rayon::prelude::*;
use serde::Serialize;
use typed_arena::Arena;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_formats::fatbin::Kind;
use warplink_target::{Driver, Gpu};

use crate::baseline::Baseline;
use crate::finding::Finding;
use crate::gpus::{Coverage, Failure, FileCoverage, Jit, Subject};
use crate::hazards::{self, LinkInput};
use crate::input::{Contents, Inputs, Scratches, Source, damaged};
use crate::inventory::{Inventory, Registered};
use crate::loader::{Load, World, runtime_major};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// With none, every known GPU is judged and a missing image is no finding.
    pub gpus: Vec<Gpu>,
    /// With none, a driver that is new enough.
    pub driver: Option<Driver>,
    pub jit: Jit,
    /// With none, `Local` in a wheel or a Python environment and `Global` elsewhere.
    pub load: Option<Load>,
    /// Folders that play the part of `LD_LIBRARY_PATH`, or `PATH` on Windows. With none, that
    /// variable itself counts for files on disk.
    pub library_path: Option<Vec<PathBuf>>,
    /// Keep each kernel's verdicts in the report.
    pub kernels: bool,
    pub baseline: Baseline,
}

impl CheckOptions {
    pub(crate) fn gpus_to_judge(&self) -> Vec<Gpu> {
        let mut seen = HashSet::new();
        match &self.gpus[..] {
            [] => Gpu::all().collect(),
            gpus => gpus.iter().copied().filter(|gpu| seen.insert(*gpu)).collect(),
        }
    }
}

/// One GPU, over all the files.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Support {
    #[serde(flatten)]
    pub total: Coverage,
    /// How many files have kernels of which none works.
    pub unusable_files: usize,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckReport {
    /// How many files were read, with or without device code.
    pub files_read: usize,
    /// The files that have kernels.
    pub files: Vec<FileCoverage>,
    pub support: Vec<Support>,
    /// Files that could not be read, then the findings that the baseline does not accept.
    pub diagnostics: Diagnostics,
    /// How many findings the baseline accepted, and how many of its lines match none.
    pub accepted: usize,
    pub unused_baseline_lines: usize,
    /// A baseline that accepts every finding; `None` if a file could not be read.
    pub baseline: Option<Baseline>,
}

/// Reads the files, wheels and folders. Libraries are taken as loaded in the order given.
pub fn check(paths: &[impl AsRef<Path>], options: &CheckOptions) -> CheckReport {
    let mut problems = Diagnostics::default();
    let inputs = Inputs::find(paths, &mut problems);
    let mut checker = Checker {
        options,
        scratches: Scratches::default(),
        problems,
        findings: Vec::new(),
        files: Vec::new(),
        runtime: None,
    };
    let mut read = checker.read_all(&inputs);
    checker.judge_pools(&inputs, &mut read);
    checker.findings.extend(hazards::host_link(read.iter().map(|file| &file.link)));
    let files_read = read.len();
    checker.model_loader(&inputs, read);
    checker.report(files_read)
}

/// What is kept of a file once its images have been read.
struct Read<'a> {
    source: &'a Source,
    /// A program or library.
    loadable: Option<(Mmap, Registered)>,
    runtime: Option<u32>,
    coverage: Option<FileCoverage>,
    /// Device code that was found in a container and that no loader would load.
    pooled: Option<Inventory>,
    findings: Vec<Finding>,
    link: LinkInput,
}

struct Checker<'a> {
    options: &'a CheckOptions,
    scratches: Scratches,
    problems: Diagnostics,
    findings: Vec<Finding>,
    files: Vec<FileCoverage>,
    /// The newest shared runtime that a file with no kernels of its own needs.
    runtime: Option<u32>,
}

impl Checker<'_> {
    fn read_all<'a>(&mut self, inputs: &'a Inputs) -> Vec<Read<'a>> {
        let results: Vec<_> =
            inputs.sources.par_iter().map(|source| self.read(inputs, source)).collect();
        let mut files = Vec::new();
        for result in results {
            match result {
                Ok(file) => files.extend(file),
                Err(problem) => self.problems.push(problem),
            }
        }
        for file in &mut files {
            self.findings.append(&mut file.findings);
            self.files.extend(file.coverage.clone());
            self.runtime = self.runtime.max(file.runtime.filter(|_| file.coverage.is_none()));
        }
        files
    }

    fn read<'a>(
        &self,
        inputs: &Inputs,
        source: &'a Source,
    ) -> Result<Option<Read<'a>>, Diagnostic> {
        let bytes = inputs.open(source)?;
        let Some(contents) = Contents::of(source, &bytes)? else { return Ok(None) };
        let inventory = Inventory::read(&contents.groups, &self.scratches)?;
        let dynamic = contents.loadable.as_ref().map(|host| host.dynamic()).transpose();
        let dynamic = dynamic.map_err(|error| damaged(&source.place, &error))?;
        let mut file = Read {
            source,
            loadable: None,
            runtime: dynamic.as_ref().and_then(runtime_major),
            coverage: None,
            pooled: None,
            findings: Vec::new(),
            link: LinkInput::of(source, &contents),
        };
        let is_loadable = dynamic.is_some();
        if !is_loadable && source.container.is_some() {
            return Ok(Some(Read { pooled: Some(inventory), ..file }));
        }
        let (place, name, runtime) = (&source.place, &source.name, file.runtime);
        let subject = Subject { place, name, inventory: &inventory, runtime, optional: false };
        file.coverage = subject.judge(self.options, &mut file.findings);
        if let (None, Some(cuda), Some(driver)) = (&file.coverage, runtime, self.options.driver)
            && driver < Driver::for_major(cuda)
        {
            file.findings.push(subject.too_new_for(driver, Failure::RuntimeTooNew { cuda }));
        }
        Ok(Some(Read { loadable: is_loadable.then(|| (bytes, inventory.registered())), ..file }))
    }

    /// Loose images, objects and archives in a container come in sets, one for each architecture,
    /// so they are judged together.
    fn judge_pools(&mut self, inputs: &Inputs, read: &mut [Read<'_>]) {
        let mut pools: BTreeMap<usize, (Vec<Inventory>, bool)> = BTreeMap::new();
        for file in read {
            let Some(container) = file.source.container else { continue };
            let (parts, has_other_kernels) = pools.entry(container).or_default();
            parts.extend(file.pooled.take());
            *has_other_kernels |= file.coverage.is_some();
        }
        for (container, (parts, optional)) in pools {
            let path = &inputs.containers[container].path;
            let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
            let place = Place::file(path).label("its images, objects and archives together");
            let inventory = &Inventory::pool(parts);
            let subject =
                Subject { place: &place, name: &name, inventory, runtime: None, optional };
            self.files.extend(subject.judge(self.options, &mut self.findings));
        }
    }

    fn model_loader(&mut self, inputs: &Inputs, read: Vec<Read<'_>>) {
        let maps = Arena::new();
        let mut world = World::new(inputs, self.options, &maps);
        for file in read {
            let Some((bytes, registered)) = file.loadable else { continue };
            self.problems.extend(world.add_input(file.source, bytes, registered).err());
        }
        let processes = world.processes();
        self.findings.extend(hazards::find(&world, &processes));
        if !self.options.gpus.is_empty() {
            self.judge_dependencies(&world);
        }
        self.problems.extend(world.problems.take());
    }

    /// A library that the inputs pull in is reported if it has nothing at all for a GPU. That shows
    /// in the headers, so its images are read only then.
    fn judge_dependencies(&mut self, world: &World<'_>) {
        let found = world.modules.iter().filter(|module| module.source.is_none());
        for module in found.filter(|module| module.host.has_device_sections()) {
            let judged = Contents::of_host(&module.host, &module.place).and_then(|contents| {
                let entries = || contents.groups.iter().flat_map(|group| &group.entries);
                let lacks = |gpu: &&Gpu| {
                    entries().all(|entry| match entry.kind {
                        Kind::Cubin => entry.arch.runs_on(**gpu) == Some(false),
                        _ => entry.arch.compiles_for(**gpu) == Some(false),
                    })
                };
                let gpus: Vec<Gpu> = self.options.gpus.iter().filter(lacks).copied().collect();
                if !gpus.is_empty() {
                    let inventory = &Inventory::read(&contents.groups, &self.scratches)?;
                    let (place, name) = (&module.place, &module.name);
                    let subject =
                        Subject { place, name, inventory, runtime: None, optional: false };
                    subject
                        .judge(&CheckOptions { gpus, ..self.options.clone() }, &mut self.findings);
                }
                Ok(())
            });
            self.problems.extend(judged.err());
        }
    }

    fn report(mut self, files_read: usize) -> CheckReport {
        let support = |(index, gpu)| {
            let mut support = Support { total: Coverage::empty(gpu), unusable_files: 0 };
            for file in &self.files {
                let coverage: &Coverage = &file.gpus[index];
                support.total.add(coverage);
                support.unusable_files += usize::from(!coverage.usable && !file.optional);
            }
            let runtime = self.runtime.map(Driver::for_major);
            support.total.oldest_driver =
                support.total.oldest_driver.map(|d| runtime.map_or(d, |r| r.max(d)));
            support
        };
        let support = self.options.gpus_to_judge().into_iter().enumerate().map(support).collect();

        // Programs that share libraries repeat their findings.
        let mut seen = HashSet::new();
        self.findings.retain(|finding| seen.insert(finding.diagnostic.clone()));
        self.findings.sort_by_key(|finding| std::cmp::Reverse(finding.diagnostic.severity));
        let current = Baseline::of(&self.findings);
        let given = &self.options.baseline;
        let (accepted, new): (Vec<_>, Vec<_>) =
            self.findings.into_iter().partition(|f| given.accepts(f));
        let complete = self.problems.is_empty();
        let mut diagnostics = self.problems.deduplicated();
        diagnostics.extend(new.into_iter().map(|finding| finding.diagnostic));
        CheckReport {
            files_read,
            files: self.files,
            support,
            diagnostics,
            accepted: accepted.len(),
            unused_baseline_lines: given.unused(&current),
            baseline: complete.then_some(current),
        }
    }
}
