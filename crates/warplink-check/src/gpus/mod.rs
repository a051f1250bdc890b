//! Which kernels of a file work on which GPU, and the findings that follow.

mod cause;
mod findings;
mod verdict;

use std::collections::BTreeMap;

use serde::Serialize;
use warplink_diagnostic::Place;
use warplink_formats::host::Role;
use warplink_target::{Driver, Gpu};

pub use cause::Cause;
pub use verdict::{CudaError, Doubt, FIRST_WITH_ZSTD, Failure, Jit, Machine, Verdict};

use crate::CheckOptions;
use crate::finding::Finding;
use crate::inventory::Inventory;
use crate::variants::is_named_for_other_gpus;

/// How many kernels have each verdict on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    pub gpu: Gpu,
    pub loads: usize,
    pub needs_jit: usize,
    pub fails: usize,
    pub unknown: usize,
    /// How many of `fails` and `unknown` are never launched on this GPU: kernels of NVIDIA's
    /// libraries, and those that a program keeps for other GPUs.
    pub unused: usize,
    /// How many of `loads` and `needs_jit` can only trap.
    pub traps: usize,
    /// The oldest driver on which the kernels that work do so.
    pub oldest_driver: Option<Driver>,
    /// False when every kernel fails, not counting embedded ones beside registered ones.
    pub usable: bool,
    #[serde(skip)]
    unused_fails: usize,
}

impl Coverage {
    pub(crate) fn empty(gpu: Gpu) -> Coverage {
        Coverage {
            gpu,
            loads: 0,
            needs_jit: 0,
            fails: 0,
            unknown: 0,
            unused: 0,
            traps: 0,
            oldest_driver: None,
            usable: false,
            unused_fails: 0,
        }
    }

    pub(crate) fn add(&mut self, other: &Coverage) {
        self.loads += other.loads;
        self.needs_jit += other.needs_jit;
        self.fails += other.fails;
        self.unknown += other.unknown;
        self.unused += other.unused;
        self.unused_fails += other.unused_fails;
        self.traps += other.traps;
        self.oldest_driver = self.oldest_driver.max(other.oldest_driver);
        self.usable |= other.usable;
    }

    fn count(&mut self, verdict: Verdict, is_nvidias: bool) {
        *match verdict {
            Verdict::Loads => &mut self.loads,
            Verdict::NeedsJit => &mut self.needs_jit,
            Verdict::Fails(_) => &mut self.fails,
            Verdict::Unknown(_) => &mut self.unknown,
        } += 1;
        if is_nvidias && verdict > Verdict::NeedsJit {
            self.unused += 1;
            self.unused_fails += usize::from(matches!(verdict, Verdict::Fails(_)));
        }
    }

    /// How many kernels fail, or have an unknown verdict, that a program might launch.
    pub fn at_risk(&self) -> (usize, usize) {
        (self.fails - self.unused_fails, self.unknown - (self.unused - self.unused_fails))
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
    /// The GPUs on which an alternative to this file is the one that counts.
    pub(crate) passed_over: Vec<Gpu>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelVerdicts {
    pub symbol: String,
    /// One for each of [`FileCoverage::gpus`].
    pub verdicts: Vec<Verdict>,
    /// For each of them, whether the code that loads can only trap.
    pub traps: Vec<bool>,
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
            passed_over: Vec::new(),
        };
        let names = &self.inventory.names;
        let (is_nvidias, is_bare) = (self.inventory.nvidias_kernels(), self.bare_kernels());
        let has_own_kernels = is_nvidias.contains(&false);
        let mut kernels: BTreeMap<&str, KernelVerdicts> = BTreeMap::new();
        let mut least_failure = None;
        for gpu in options.gpus_to_judge() {
            let judgement =
                Machine::new(gpu, options.driver, options.jit).judge(self.inventory, self.runtime);
            let mut coverage = Coverage {
                oldest_driver: if judgement.unusable { None } else { judgement.oldest_driver },
                usable: !judgement.unusable,
                ..Coverage::empty(gpu)
            };
            let mut reported: BTreeMap<Verdict, Vec<&str>> = BTreeMap::new();
            let (mut trapping, mut best) = (Vec::new(), None::<Verdict>);
            let mut outcomes = judgement.verdicts.iter().zip(&judgement.traps);
            let some_work = outcomes.any(|(verdict, traps)| {
                !traps && verdict.is_some_and(|own| own <= Verdict::NeedsJit)
            });
            for (index, verdict) in judgement.verdicts.into_iter().enumerate() {
                let Some(verdict) = verdict else { continue };
                let name = &*names[index];
                let is_for_others = || some_work && is_named_for_other_gpus(name, gpu);
                let traps = judgement.traps[index] && !is_nvidias[index] && !is_for_others();
                // NVIDIA's library picks among its kernels, unless it has none left to pick. So does
                // a program among the images that it loads itself.
                let is_librarys_affair = (is_nvidias[index]
                    && (coverage.usable || has_own_kernels))
                    || (is_bare[index] && is_for_others());
                coverage.count(verdict, is_librarys_affair);
                // Whoever puts PTX into a program as a string means it to be compiled there.
                let is_meant = verdict == Verdict::NeedsJit && is_bare[index];
                if !is_librarys_affair && !is_meant {
                    reported.entry(verdict).or_default().push(name);
                }
                trapping.extend(traps.then_some(name));
                if coverage.usable || matches!(verdict, Verdict::Fails(_)) {
                    best = Some(best.map_or(verdict, |best| best.min(verdict)));
                }
                if options.kernels {
                    let new = || KernelVerdicts {
                        symbol: name.into(),
                        verdicts: Vec::new(),
                        traps: Vec::new(),
                    };
                    let kernel = kernels.entry(name).or_insert_with(new);
                    kernel.verdicts.push(verdict);
                    kernel.traps.push(traps);
                }
            }
            coverage.traps = trapping.len();
            let best = best?;
            least_failure = Some(least_failure.map_or(best, |least: Verdict| least.min(best)));
            if !options.gpus.is_empty() {
                findings.extend(self.findings(&coverage, &reported, options));
                findings.extend(self.trapping_kernels(&coverage, &trapping));
            }
            file.gpus.push(coverage);
        }
        // Without a driver to blame, the file may be for a GPU that is not in the table.
        if let (Some(Verdict::Fails(failure)), Some(driver)) = (least_failure, options.driver)
            && options.gpus.is_empty()
            && findings::is_the_drivers(failure)
            && failure != Failure::UnsupportedGpu
        {
            findings.push(self.too_new_for(driver, failure));
        }
        findings.extend(self.absent_kernels());
        file.kernels = kernels.into_values().collect();
        Some(file)
    }

    /// For each kernel, whether it is in an image that lies bare among a program's data.
    fn bare_kernels(&self) -> Vec<bool> {
        let mut is_bare = vec![false; self.inventory.names.len()];
        let units =
            self.inventory.units.iter().filter(|one| one.role == Role::Embedded && !one.is_fatbin);
        units.flat_map(|unit| &unit.kernels).for_each(|kernel| is_bare[*kernel as usize] = true);
        is_bare
    }
}
