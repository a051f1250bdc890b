//! `check`: will these files load, on that GPU, with that driver, beside each other?

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use memmap2::Mmap;
use rayon::prelude::*;
use serde::Serialize;
use typed_arena::Arena;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, Severity, codes};
use warplink_formats::fatbin::Kind;
use warplink_formats::host::{Form, Host};
use warplink_target::{Driver, Gpu};

use crate::baseline::Baseline;
use crate::finding::Finding;
use crate::gpus::{Coverage, Failure, FileCoverage, Jit, Subject};
use crate::hazards::{self, HostLink, LinkFile, LinkInput};
use crate::input::{Contents, Format, Inputs, Scratches, Source, damaged};
use crate::inventory::{Inventory, Registered};
use crate::loader::{Id, Load, Module, Process, World, runtime_major};
use crate::resolve::resolve;
use crate::unchecked::Unchecked;
use crate::{variants, vendor};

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
        match &self.gpus[..] {
            [] => Gpu::all().collect(),
            gpus => gpus.iter().copied().unique().collect(),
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
    /// How many errors keep files from linking or loading, on every GPU or on this one.
    pub load_errors: usize,
    /// Whether something that decides if the files load is absent or could not be read.
    pub incomplete: bool,
}

impl Support {
    /// The verdict in a word or two, as the table gives it.
    pub fn works(&self) -> String {
        let total = &self.total;
        let (fails, unknown) = total.at_risk();
        let only_traps = total.traps > 0 && total.traps == total.loads + total.needs_jit;
        match self.unusable_files {
            _ if !total.usable || only_traps || self.load_errors > 0 => "no".into(),
            1 => "not 1 file".into(),
            files @ 2.. => format!("not {files} files"),
            _ if fails > 0 || total.traps > 0 => "in part".into(),
            _ if unknown > 0 || self.incomplete => "unknown".into(),
            _ if total.needs_jit > 0 => "by JIT".into(),
            _ => "yes".into(),
        }
    }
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
    /// What the inputs need that was not given, so that it could not be checked.
    pub unchecked: Vec<Unchecked>,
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
        load_findings: Vec::new(),
        unchecked: Vec::new(),
        files: Vec::new(),
        runtime: None,
    };
    let mut read = checker.read_all(&inputs);
    checker.load_findings.extend(hazards::host_link(read.iter().map(|file| &file.link)));
    let variants =
        variants::sets(&Vec::from_iter(read.iter().map(|file| (file.source, file.cuda))));
    let unloadable = checker.model_loader(&inputs, &mut read, &variants);
    for set in &variants {
        choose_among(set, &unloadable, &mut read);
    }
    excuse_specialists(&mut read);
    for file in &mut read {
        checker.findings.append(&mut file.findings);
        checker.files.extend(file.coverage.clone());
        if file.coverage.is_none() {
            checker.runtime = checker.runtime.max(file.runtime);
        }
    }
    checker.judge_pools(&inputs, &mut read);
    checker.report(read.len())
}

/// Of alternatives, a package is taken to load the one that suits the GPU and the driver best,
/// among those that find their libraries. What is said of the others does not count.
fn choose_among(set: &[usize], unloadable: &HashSet<usize>, read: &mut [Read<'_>]) {
    let candidates: Vec<usize> =
        set.iter().copied().filter(|file| !unloadable.contains(file)).collect();
    let lacks_driver = |file: &Read<'_>| {
        file.findings.iter().any(|one| one.gpu.is_none() && one.diagnostic.is_error())
    };
    let rank = |file: &usize| (lacks_driver(&read[*file]), read[*file].cuda);
    let general = candidates.iter().copied().min_by_key(rank);
    let gpus = set.iter().filter_map(|file| read[*file].coverage.as_ref()).next();
    let gpus: Vec<Gpu> = gpus.iter().flat_map(|file| &file.gpus).map(|one| one.gpu).collect();
    let mut chosen = Vec::new();
    for (index, gpu) in gpus.into_iter().enumerate() {
        let rank = |file: usize| {
            let one = &read[file].coverage.as_ref()?.gpus[index];
            let faults =
                [!one.usable, one.fails > 0, one.traps > 0, one.unknown > 0, one.needs_jit > 0];
            Some((faults, one.oldest_driver, read[file].cuda, file))
        };
        chosen.push((gpu, candidates.iter().copied().filter_map(rank).min().map(|rank| rank.3)));
    }
    for &index in set {
        let file = &mut read[index];
        let others = chosen.iter().filter(|(_, best)| *best != Some(index));
        let passed_over: Vec<Gpu> = others.map(|(gpu, _)| *gpu).collect();
        file.findings.retain(|finding| match finding.gpu {
            Some(gpu) => !passed_over.contains(&gpu),
            None if finding.diagnostic.code == codes::DRIVER_TOO_OLD => general == Some(index),
            None => candidates.contains(&index),
        });
        match &mut file.coverage {
            Some(coverage) => coverage.passed_over = passed_over,
            None if general != Some(index) => file.runtime = None,
            None => {}
        }
    }
}

/// A package that asks which GPU it runs on may keep a library for some GPUs only. That is no certain
/// failure on a GPU which another of its libraries serves.
fn excuse_specialists(read: &mut [Read<'_>]) {
    let mut served = HashSet::new();
    for file in read.iter() {
        let Some(coverage) = &file.coverage else { continue };
        let usable = coverage.gpus.iter().filter(|one| one.usable).map(|one| one.gpu);
        let counted = usable.filter(|gpu| !coverage.passed_over.contains(gpu));
        served.extend(counted.map(|gpu| (file.source.container, file.source.package(), gpu)));
    }
    for file in read.iter_mut().filter(|file| file.asks_for_gpu) {
        let is_served = |gpu| served.contains(&(file.source.container, file.source.package(), gpu));
        for finding in &mut file.findings {
            if finding.diagnostic.code == codes::NO_KERNEL_IMAGE
                && finding.gpu.is_some_and(is_served)
            {
                finding.diagnostic.severity = Severity::Warning;
                let note =
                    "other files of the package serve this GPU, and its code asks which GPU it has";
                finding.diagnostic.notes.push(note.into());
            }
        }
    }
}

/// What is kept of a file once its images have been read.
struct Read<'a> {
    source: &'a Source,
    /// A program or library.
    loadable: Option<(Mmap, Registered)>,
    /// An object or archive that goes into a host link with the other inputs.
    linkable: Option<(Mmap, Registered)>,
    runtime: Option<u32>,
    /// The major version of CUDA that it was built with.
    cuda: Option<u32>,
    coverage: Option<FileCoverage>,
    /// Whether it lacks a GPU, and the Python code beside it asks which GPU it runs on.
    asks_for_gpu: bool,
    /// Device code that was found in a container and that no loader would load.
    pooled: Option<Inventory>,
    findings: Vec<Finding>,
    link: LinkInput,
}

struct Checker<'a> {
    options: &'a CheckOptions,
    scratches: Scratches,
    problems: Diagnostics,
    /// What follows from the verdicts on the inputs' own kernels.
    findings: Vec<Finding>,
    /// What keeps files from linking, loading or finding their kernels.
    load_findings: Vec<Finding>,
    unchecked: Vec<Unchecked>,
    files: Vec<FileCoverage>,
    /// The newest shared runtime that a file with no kernels of its own needs.
    runtime: Option<u32>,
}

impl Checker<'_> {
    fn read_all<'a>(&mut self, inputs: &'a Inputs) -> Vec<Read<'a>> {
        let results: Vec<_> =
            inputs.sources.par_iter().map(|source| self.read(inputs, source)).collect();
        let (files, problems): (Vec<_>, Vec<_>) = results.into_iter().partition_result();
        self.problems.extend(problems);
        files.into_iter().flatten().collect()
    }

    fn read<'a>(
        &self,
        inputs: &Inputs,
        source: &'a Source,
    ) -> Result<Option<Read<'a>>, Diagnostic> {
        let bytes = inputs.open(source)?;
        let Some(contents) = Contents::of(source, &bytes)? else { return Ok(None) };
        // Only the user's own kernels are looked at for traps, which takes reading them in full.
        let is_nvidias = vendor::is_nvidias(&source.name);
        let gpus = if is_nvidias { &[] } else { &self.options.gpus[..] };
        let mut inventory = Inventory::read(&contents.groups, gpus, &self.scratches)?;
        vendor::mark(&mut inventory, &source.name, contents.loadable.as_ref());
        if contents.format == Format::Elf
            && !is_nvidias
            && let Ok(host) = Host::parse(&bytes)
        {
            inventory.add_absent(&host, &contents.groups, &self.scratches)?;
        }
        let dynamic = contents.loadable.as_ref().map(|host| host.dynamic()).transpose();
        let dynamic = dynamic.map_err(|error| damaged(&source.place, &error))?;
        let (runtime, registered) =
            (dynamic.as_ref().and_then(runtime_major), inventory.registered());
        let mut file = Read {
            source,
            loadable: None,
            linkable: None,
            runtime,
            cuda: runtime.or(registered.cuda),
            coverage: None,
            asks_for_gpu: false,
            pooled: None,
            findings: Vec::new(),
            link: LinkInput::of(source, &contents),
        };
        let is_loadable = dynamic.is_some();
        let is_linkable = matches!(contents.format, Format::Archive | Format::Elf | Format::Coff)
            && source.container.is_none_or(|index| inputs.containers[index].is_thin_archive);
        if is_loadable {
            file.loadable = Some((bytes, registered));
        } else if is_linkable {
            file.linkable = Some((bytes, registered));
        }
        if !is_loadable && source.container.is_some() {
            return Ok(Some(Read { pooled: Some(inventory), ..file }));
        }
        let (place, name) = (&source.place, &source.name);
        let subject = Subject { place, name, inventory: &inventory, runtime, optional: false };
        file.coverage = subject.judge(self.options, &mut file.findings);
        if let (None, Some(cuda), Some(driver)) = (&file.coverage, runtime, self.options.driver)
            && driver < Driver::for_major(cuda)
        {
            file.findings.push(subject.too_new_for(driver, Failure::RuntimeTooNew { cuda }));
        }
        Ok(Some(file))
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

    /// Returns the alternatives, by their index in `read`, that do not find their libraries.
    fn model_loader(
        &mut self,
        inputs: &Inputs,
        read: &mut [Read<'_>],
        variants: &[Vec<usize>],
    ) -> HashSet<usize> {
        let maps = Arena::new();
        let mut world = World::new(inputs, self.options, &maps);
        let mut ids = BTreeMap::new();
        for (index, file) in read.iter_mut().enumerate() {
            let Some((bytes, registered)) = file.loadable.take() else { continue };
            match world.add_input(file.source, bytes, registered) {
                Ok(id) => {
                    let mut codes = file.findings.iter().map(|one| one.diagnostic.code);
                    file.asks_for_gpu = file.source.container.is_some()
                        && codes.any(|code| code == codes::NO_KERNEL_IMAGE)
                        && world.habits(id).asks_for_gpu;
                    ids.insert(index, id);
                }
                Err(problem) => self.problems.push(problem),
            }
        }
        let linkable = read.iter().filter_map(|file| {
            let ((bytes, registered), source) = (file.linkable.as_ref()?, file.source);
            Some(LinkFile { source, bytes, registered, is_member: source.container.is_some() })
        });
        let linkable: Vec<LinkFile<'_>> = linkable.collect();
        let is_library =
            |module: &&Module<'_>| module.is_named() && module.host.form == Form::Library;
        let is_link = !linkable.is_empty()
            && linkable.len() + world.modules.iter().filter(is_library).count() > 1;
        let link = if is_link { HostLink::of(&linkable) } else { HostLink::default() };
        if is_link || !world.modules.is_empty() {
            world.add_c_libraries(is_link);
        }
        let processes = world.processes();
        let as_modules =
            |set: &Vec<usize>| set.iter().filter_map(|file| ids.get(file).copied()).collect();
        let variants: Vec<Vec<Id>> = variants.iter().map(as_modules).collect();
        let resolution = resolve(&world, &processes, &variants, &link.defined);
        let findings = hazards::find(&world, &processes, &resolution.openings, &mut self.unchecked);
        self.load_findings.extend(findings);
        self.load_findings.extend(link.findings(&world, &mut self.unchecked));
        if !self.options.gpus.is_empty() {
            self.judge_dependencies(&world, &processes);
        }
        self.problems.extend(world.problems.take());
        ids.retain(|_, id| resolution.passed_over.contains(id));
        ids.into_keys().collect()
    }

    /// A library that the inputs pull in is reported if it has nothing at all for a GPU. That shows
    /// in the headers, so its images are read only then.
    fn judge_dependencies(&mut self, world: &World<'_>, processes: &[Process]) {
        let loaded: BTreeSet<Id> = processes.iter().flat_map(|one| &one.loaded).copied().collect();
        let found = loaded.into_iter().map(|id| &world.modules[id]).filter(|module| {
            module.source.is_none() && module.library.as_ref().is_none_or(|one| !one.is_driver())
        });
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
                    let inventory = &Inventory::read(&contents.groups, &[], &self.scratches)?;
                    let (place, name) = (&module.place, &module.name);
                    let subject =
                        Subject { place, name, inventory, runtime: None, optional: false };
                    let options = CheckOptions { gpus, ..self.options.clone() };
                    subject.judge(&options, &mut self.load_findings);
                }
                Ok(())
            });
            self.problems.extend(judged.err());
        }
    }

    fn report(mut self, files_read: usize) -> CheckReport {
        // Programs that share libraries repeat their findings.
        let mut seen = HashSet::new();
        for findings in [&mut self.findings, &mut self.load_findings] {
            findings.retain(|finding| seen.insert(finding.diagnostic.clone()));
        }
        let support = |(index, gpu)| {
            let on_this =
                || self.load_findings.iter().filter(|one| one.gpu.is_none_or(|own| own == gpu));
            let load_errors = on_this().filter(|one| one.diagnostic.is_error()).count();
            let incomplete = !self.problems.is_empty()
                || self.unchecked.iter().any(|unchecked| !unchecked.optional)
                || on_this().any(|one| one.may_not_load);
            let mut support =
                Support { total: Coverage::empty(gpu), unusable_files: 0, load_errors, incomplete };
            for file in self.files.iter().filter(|file| !file.passed_over.contains(&gpu)) {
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

        self.findings.append(&mut self.load_findings);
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
            unchecked: self.unchecked,
            accepted: accepted.len(),
            unused_baseline_lines: given.unused(&current),
            baseline: complete.then_some(current),
        }
    }
}
