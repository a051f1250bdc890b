//! Which kernels of a file work on which GPU, and the findings that follow.

mod cause;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warplink_diagnostic::{Diagnostic, Place, codes};
use warplink_formats::fatbin::Kind;
use warplink_formats::host::Role;
use warplink_target::{Driver, Gpu};

pub use cause::Cause;
use verdict::Machine;
pub use verdict::{CudaError, Doubt, Failure, Jit, Verdict};

use crate::CheckOptions;
use crate::finding::{Finding, count, examples};
use crate::inventory::Inventory;

/// How many kernels have each verdict on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    pub gpu: Gpu,
    pub loads: usize,
    pub needs_jit: usize,
    pub fails: usize,
    pub unknown: usize,
    /// The oldest driver on which the kernels that work do so.
    pub oldest_driver: Option<Driver>,
    /// False when every kernel fails, not counting embedded ones beside registered ones.
    pub usable: bool,
}

impl Coverage {
    pub(crate) fn empty(gpu: Gpu) -> Coverage {
        Coverage {
            gpu,
            loads: 0,
            needs_jit: 0,
            fails: 0,
            unknown: 0,
            oldest_driver: None,
            usable: false,
        }
    }

    pub(crate) fn add(&mut self, other: &Coverage) {
        self.loads += other.loads;
        self.needs_jit += other.needs_jit;
        self.fails += other.fails;
        self.unknown += other.unknown;
        self.oldest_driver = self.oldest_driver.max(other.oldest_driver);
        self.usable |= other.usable;
    }

    pub fn kernels(&self) -> usize {
        self.loads + self.needs_jit + self.fails + self.unknown
    }
}

/// The verdicts on one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileCoverage {
    pub place: Place,
    pub gpus: Vec<Coverage>,
    /// Sorted by symbol, and filled only with [`CheckOptions::kernels`].
    pub kernels: Vec<KernelVerdicts>,
    pub(crate) optional: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelVerdicts {
    pub symbol: String,
    /// One for each of [`FileCoverage::gpus`].
    pub verdicts: Vec<Verdict>,
}

/// A file, or a pool of files, to be judged.
pub struct Subject<'a> {
    pub place: &'a Place,
    pub name: &'a str,
    pub inventory: &'a Inventory,
    /// The major version of the shared runtime that it needs.
    pub runtime: Option<u32>,
    /// Whether nothing says that the code is ever loaded.
    pub optional: bool,
}

impl Subject<'_> {
    /// `None` when there are no kernels.
    pub fn judge(
        &self,
        options: &CheckOptions,
        findings: &mut Vec<Finding>,
    ) -> Option<FileCoverage> {
        let mut file = FileCoverage {
            place: self.place.clone(),
            gpus: Vec::new(),
            kernels: Vec::new(),
            optional: self.optional,
        };
        let mut kernels: BTreeMap<&str, Vec<Verdict>> = BTreeMap::new();
        let mut least_failure = None;
        for gpu in options.gpus_to_judge() {
            let judgement =
                Machine::new(gpu, options.driver, options.jit).judge(self.inventory, self.runtime);
            let mut coverage = Coverage {
                oldest_driver: judgement.oldest_driver.filter(|_| !judgement.unusable),
                usable: !judgement.unusable,
                ..Coverage::empty(gpu)
            };
            let mut by_verdict: BTreeMap<Verdict, Vec<&str>> = BTreeMap::new();
            for (name, verdict) in self.inventory.names.iter().zip(judgement.verdicts) {
                let Some(verdict) = verdict else { continue };
                *match verdict {
                    Verdict::Loads => &mut coverage.loads,
                    Verdict::NeedsJit => &mut coverage.needs_jit,
                    Verdict::Fails(_) => &mut coverage.fails,
                    Verdict::Unknown(_) => &mut coverage.unknown,
                } += 1;
                by_verdict.entry(verdict).or_default().push(name);
                if options.kernels {
                    kernels.entry(name).or_default().push(verdict);
                }
            }
            let first = *by_verdict
                .keys()
                .find(|verdict| coverage.usable || matches!(verdict, Verdict::Fails(_)))?;
            least_failure = Some(least_failure.map_or(first, |least: Verdict| least.min(first)));
            if !options.gpus.is_empty() {
                findings.extend(self.findings(&coverage, &by_verdict, options));
            }
            file.gpus.push(coverage);
        }
        if let Some(Verdict::Fails(failure)) = least_failure.filter(|_| options.gpus.is_empty()) {
            // Without a driver to blame, the file may be for a GPU that is not in the table.
            let blamed = options
                .driver
                .filter(|_| is_the_drivers(failure) && failure != Failure::UnsupportedGpu);
            findings.extend(blamed.map(|driver| self.too_new_for(driver, failure)));
        }
        let kernels = kernels.into_iter();
        file.kernels = kernels
            .map(|(name, verdicts)| KernelVerdicts { symbol: name.into(), verdicts })
            .collect();
        Some(file)
    }

    /// The finding for a file that works on no GPU at all with this driver.
    pub fn too_new_for(&self, driver: Driver, failure: Failure) -> Finding {
        let message = format!("`{}` does not work with driver {driver}: {failure}", self.name);
        let diagnostic = Diagnostic::error(codes::DRIVER_TOO_OLD, message)
            .at(self.place.clone())
            .note(format!("CUDA reports {}", failure.error()))
            .help(cure(failure, None));
        Finding::new(diagnostic, &[self.name], 1).certain(!self.optional)
    }

    fn findings(
        &self,
        coverage: &Coverage,
        by_verdict: &BTreeMap<Verdict, Vec<&str>>,
        options: &CheckOptions,
    ) -> Vec<Finding> {
        let (gpu, name, total) = (coverage.gpu, self.name, coverage.kernels());
        let on = match options.driver {
            Some(driver) => format!("{gpu} with driver {driver}"),
            None => gpu.to_string(),
        };
        let mut findings = Vec::new();
        for (verdict, kernels) in by_verdict {
            let some = match kernels.len() {
                all if all == total => format!("the {}", count(all, "kernel")),
                part => format!("{part} of the {}", count(total, "kernel")),
            };
            let diagnostic = match *verdict {
                Verdict::Loads => continue,
                Verdict::NeedsJit | Verdict::Unknown(_) if !coverage.usable => continue,
                Verdict::NeedsJit => {
                    let message =
                        format!("the driver has to compile or link {some} of `{name}` for {gpu}");
                    Diagnostic::warning(codes::NEEDS_JIT, message)
                        .note(format!(
                            "the first launch waits for it, and it needs driver {}",
                            coverage.oldest_driver.unwrap_or(Driver::FUTURE)
                        ))
                        .help(add_arch(gpu))
                }
                Verdict::Unknown(doubt) => {
                    let message =
                        format!("it is unknown whether {some} of `{name}` will load on {on}");
                    Diagnostic::warning(codes::UNKNOWN_VERDICT, message).note(doubt.to_string())
                }
                Verdict::Fails(failure) => {
                    let code = match failure {
                        _ if is_the_drivers(failure) => codes::DRIVER_TOO_OLD,
                        _ if !coverage.usable => codes::NO_KERNEL_IMAGE,
                        _ => codes::PARTIAL_COVERAGE,
                    };
                    Diagnostic::error(
                        code,
                        format!("{some} of `{name}` will fail on {on}: {failure}"),
                    )
                    .note(format!("a launch returns {}", failure.error()))
                    .note(self.images(failure, options.jit))
                    .help(cure(failure, Some(gpu)))
                }
            };
            let diagnostic = diagnostic.at(self.place.clone()).note(examples(kernels, "--kernels"));
            let finding = Finding::new(diagnostic, &[name, &gpu.to_string()], kernels.len());
            findings.push(finding.certain(!coverage.usable && !self.optional));
        }
        findings
    }

    /// What the file does have.
    fn images(&self, failure: Failure, jit: Jit) -> String {
        let units = self.inventory.units.iter().filter(|unit| !unit.kernels.is_empty());
        let linked = self.inventory.units.iter().any(|unit| unit.role == Role::Linked);
        let mut archs: BTreeMap<Kind, BTreeSet<_>> = BTreeMap::new();
        let mut concatenated = false;
        for unit in units {
            let shown = |kind| !linked || unit.role != Role::Relocatable || kind == Kind::Ptx;
            for image in unit.images.iter().filter(|image| shown(image.kind)) {
                archs
                    .entry(image.kind)
                    .or_default()
                    .insert((image.arch.number(), image.arch.to_string()));
                concatenated |= image.concatenated;
            }
        }
        let list = |(kind, archs): (Kind, BTreeSet<(u32, String)>)| {
            format!(
                "{kind} for {}",
                archs.into_iter().map(|arch| arch.1).collect::<Vec<_>>().join(", ")
            )
        };
        let mut text =
            format!("the file has {}", archs.into_iter().map(list).collect::<Vec<_>>().join("; "));
        if matches!(failure, Failure::NoImage { .. }) && jit.forced {
            text += "\nCUDA_FORCE_PTX_JIT is set, so cubins do not count";
        } else if matches!(failure, Failure::NoImage { .. }) && concatenated {
            text += "\ndriver 580 and older ones pass over images that `--concat` packed";
        }
        text
    }
}

fn is_the_drivers(failure: Failure) -> bool {
    !matches!(failure, Failure::NoImage { .. } | Failure::NotInImage | Failure::JitDisabled)
}

fn add_arch(gpu: Gpu) -> String {
    format!("compile with `-gencode arch={},code={gpu}`", gpu.arch().compute_name())
}

fn cure(failure: Failure, gpu: Option<Gpu>) -> String {
    match (failure, gpu) {
        (Failure::UnsupportedGpu, Some(gpu)) => {
            let first = gpu.first_driver().map(|first| format!(" from {first}"));
            let last = gpu.last_driver().map(|last| format!(" up to {last}"));
            format!(
                "{gpu} is supported by drivers{}{}",
                first.unwrap_or_default(),
                last.unwrap_or_default()
            )
        }
        (Failure::Zstd, _) => "update the driver, or compile with `--compress-mode=none`".into(),
        (Failure::NotInImage, _) => "define the kernel whatever `__CUDA_ARCH__` is".into(),
        (Failure::PtxTooNew(_), Some(gpu)) => format!("update the driver, or {}", add_arch(gpu)),
        (Failure::NoImage { .. } | Failure::JitDisabled, Some(gpu)) => add_arch(gpu),
        _ => "update the driver, or build with an older CUDA".into(),
    }
}
