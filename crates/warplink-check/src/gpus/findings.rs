//! The findings that follow from the verdicts on one file, and their cures.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use warplink_diagnostic::{Diagnostic, codes, error, warning};
use warplink_formats::fatbin::Kind;
use warplink_formats::host::Role;
use warplink_target::{Driver, Gpu};

use super::{Coverage, Failure, Jit, Subject, Verdict};
use crate::CheckOptions;
use crate::finding::{Finding, count, examples};
use crate::vendor::is_nvidias;

/// "the 3 kernels", "1 of the 3 kernels"
fn some_of(part: usize, total: usize) -> String {
    let all = count(total, "kernel");
    if part == total { format!("the {all}") } else { format!("{part} of the {all}") }
}

impl Subject<'_> {
    /// The finding for a file that works on no GPU at all with this driver.
    pub fn too_new_for(&self, driver: Driver, failure: Failure) -> Finding {
        let diagnostic =
            error!(DRIVER_TOO_OLD, "`{}` does not work with driver {driver}: {failure}", self.name)
                .at(self.place.clone())
                .note(format!("CUDA reports {}", failure.error()))
                .help(self.cure(failure, None));
        Finding::new(diagnostic, &[self.name], 1).certain(!self.optional)
    }

    /// The finding for kernels that are in no image, whatever the GPU.
    pub(super) fn absent_kernels(&self) -> Option<Finding> {
        let (names, absent) = (&self.inventory.names, &self.inventory.absent);
        absent.first()?;
        let kernels: Vec<&str> = absent.iter().map(|kernel| &*names[*kernel as usize]).collect();
        let some =
            if kernels.len() == 1 { "a kernel".into() } else { count(kernels.len(), "kernel") };
        let diagnostic =
            error!(MISSING_KERNEL, "`{}` registers {some} that no image holds", self.name)
                .at(self.place.clone())
                .note(format!("a launch returns {}", Failure::InNoImage.error()))
                .note(examples(&kernels, "--kernels"))
                .help(self.cure(Failure::InNoImage, None));
        let finding = Finding::new(diagnostic, &[self.name], kernels.len());
        Some(finding.certain(kernels.len() == names.len() && !self.optional))
    }

    pub(super) fn trapping_kernels(
        &self,
        coverage: &Coverage,
        kernels: &[&str],
    ) -> Option<Finding> {
        kernels.first()?;
        let (gpu, some) = (coverage.gpu, some_of(kernels.len(), coverage.kernels()));
        let specific = format!("{gpu}a");
        let has_specific =
            self.images_of_any_unit().any(|image| image.arch.to_string() == specific);
        let help = if gpu.arch().number() >= 90 && !has_specific {
            format!(
                "if their code needs the features of {specific}, compile with `-gencode arch={}a,code={specific}`",
                gpu.arch().compute_name()
            )
        } else {
            "make sure that they are never launched on this GPU, or give them code for it".into()
        };
        let diagnostic = warning!(TRAPPING_KERNEL, "{some} of `{}` can only trap on {gpu}", self.name)
            .at(self.place.clone())
            .note("the code for this GPU has no way to return, as when `__CUDA_ARCH__` leaves only a `__trap()`")
            .note(examples(kernels, "--kernels"))
            .help(help);
        let finding = Finding::new(diagnostic, &[self.name, &gpu.to_string()], kernels.len());
        Some(Finding { gpu: Some(gpu), ..finding })
    }

    pub(super) fn findings(
        &self,
        coverage: &Coverage,
        by_verdict: &BTreeMap<Verdict, Vec<&str>>,
        options: &CheckOptions,
    ) -> Vec<Finding> {
        let (gpu, name) = (coverage.gpu, self.name);
        let on = match options.driver {
            Some(driver) => format!("{gpu} with driver {driver}"),
            None => gpu.to_string(),
        };
        let mut findings = Vec::new();
        for (verdict, kernels) in by_verdict {
            let some = some_of(kernels.len(), coverage.kernels());
            let diagnostic = match *verdict {
                Verdict::Loads | Verdict::Fails(Failure::InNoImage) => continue,
                Verdict::NeedsJit | Verdict::Unknown(_) if !coverage.usable => continue,
                Verdict::NeedsJit => warning!(
                    NEEDS_JIT,
                    "the driver has to compile or link {some} of `{name}` for {gpu}"
                )
                .note(format!(
                    "the first launch waits for it, and it needs driver {}",
                    coverage.oldest_driver.unwrap_or(Driver::FUTURE)
                ))
                .help(self.add_arch(gpu)),
                Verdict::Unknown(doubt) => warning!(
                    UNKNOWN_VERDICT,
                    "it is unknown whether {some} of `{name}` will load on {on}"
                )
                .note(doubt.to_string()),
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
                    .help(self.cure(failure, Some(gpu)))
                }
            };
            let diagnostic = diagnostic.at(self.place.clone()).note(examples(kernels, "--kernels"));
            let finding = Finding::new(diagnostic, &[name, &gpu.to_string()], kernels.len());
            let finding = finding.certain(!coverage.usable && !self.optional);
            findings.push(Finding { gpu: Some(gpu), ..finding });
        }
        let is_partial = |one: &mut Finding| one.diagnostic.code == codes::PARTIAL_COVERAGE;
        let partial = findings.extract_if(.., is_partial).collect();
        findings.extend(self.as_one(partial, coverage, &on));
        findings
    }

    /// One warning for the kernels that fail in a file where others work, whatever their reasons.
    fn as_one(&self, mut parts: Vec<Finding>, coverage: &Coverage, on: &str) -> Option<Finding> {
        if parts.len() < 2 {
            return parts.pop();
        }
        let failing = parts.iter().flat_map(|part| &part.subjects).map(|(_, count)| count).sum();
        let (some, name) = (some_of(failing, coverage.kernels()), self.name);
        let mut diagnostic = warning!(PARTIAL_COVERAGE, "{some} of `{name}` will fail on {on}")
            .at(self.place.clone());
        for Diagnostic { message, notes, help, .. } in parts.iter().map(|part| &part.diagnostic) {
            diagnostic.notes.push(format!("{message}\n{}", notes.join("\n")));
            diagnostic.help.extend(help.iter().cloned());
        }
        Some(Finding { gpu: Some(coverage.gpu), ..Finding::joined(diagnostic, parts) })
    }

    fn images_of_any_unit(&self) -> impl Iterator<Item = &crate::inventory::Image> {
        let units = self.inventory.units.iter().filter(|unit| !unit.kernels.is_empty());
        units.flat_map(|unit| &unit.images)
    }

    /// What the file does have.
    pub(super) fn images(&self, failure: Failure, jit: Jit) -> String {
        let units = self.inventory.units.iter().filter(|unit| !unit.kernels.is_empty());
        let linked = self.inventory.units.iter().any(|unit| unit.role == Role::Linked);
        let mut archs: BTreeMap<Kind, BTreeSet<_>> = BTreeMap::new();
        let mut concatenated = false;
        for unit in units {
            let shown = |kind| !linked || unit.role != Role::Relocatable || kind == Kind::Ptx;
            for image in unit.images.iter().filter(|image| shown(image.kind)) {
                let arch = (image.arch.number(), image.arch.to_string());
                archs.entry(image.kind).or_default().insert(arch);
                concatenated |= image.concatenated;
            }
        }
        let list = |(kind, archs): (Kind, BTreeSet<(u32, String)>)| {
            format!("{kind} for {}", archs.into_iter().map(|arch| arch.1).join(", "))
        };
        let mut text = format!("the file has {}", archs.into_iter().map(list).join("; "));
        if matches!(failure, Failure::NoImage { .. }) && jit.forced {
            text += "\nCUDA_FORCE_PTX_JIT is set, so cubins do not count";
        } else if matches!(failure, Failure::NoImage { .. }) && concatenated {
            text += "\ndriver 580 and older ones pass over images that `--concat` packed";
        }
        text
    }

    /// How to get machine code for `gpu`, in the terms of whoever can do it.
    fn add_arch(&self, gpu: Gpu) -> String {
        let own = || {
            self.inventory.units.iter().filter(|unit| !unit.is_nvidias && !unit.kernels.is_empty())
        };
        let loadable = own().filter(|unit| unit.role != Role::Relocatable);
        let has_cubin = loadable.flat_map(|unit| &unit.images).any(|image| {
            (image.kind, image.arch.number()) == (Kind::Cubin, gpu.arch().number())
                && !image.concatenated
        });
        let is_too_new =
            |major: u32| self.images_of_any_unit().any(|image| image.cuda > Some(major));
        let toolkit = gpu.last_toolkit().filter(|major| is_too_new(*major));
        let advice = if is_nvidias(self.name) {
            format!("install a release of it that supports {gpu}")
        } else if has_cubin {
            format!(
                "other kernels of the file have code for {gpu}: compile the sources of these with the same flags"
            )
        } else if own().all(|unit| !unit.is_fatbin && unit.role != Role::Relocatable) {
            format!("build the device code for {gpu}")
        } else {
            format!("compile with `-gencode arch={},code={gpu}`", gpu.arch().compute_name())
        };
        match toolkit {
            Some(major) => format!("{advice}; that takes CUDA {major}, the last to support {gpu}"),
            None => advice,
        }
    }

    pub(super) fn cure(&self, failure: Failure, gpu: Option<Gpu>) -> String {
        let needed = match failure {
            Failure::PtxTooNew(ptx) => Some(Driver::for_ptx(ptx)),
            Failure::CubinTooNew { cuda } | Failure::RuntimeTooNew { cuda } => {
                Some(Driver::for_major(cuda))
            }
            _ => None,
        };
        match (failure, gpu) {
            (Failure::UnsupportedGpu, Some(gpu)) => {
                let first = gpu.first_driver().map(|first| format!(" from {first}"));
                let last = gpu.last_driver().map(|last| format!(" up to {last}"));
                format!("{gpu} is supported by drivers{}", first.iter().chain(&last).format(""))
            }
            // No driver that is new enough supports the GPU.
            (_, Some(gpu)) if gpu.last_driver().is_some_and(|last| Some(last) < needed) => self.add_arch(gpu),
            (Failure::Zstd, _) => "update the driver, or compile with `--compress-mode=none`".into(),
            (Failure::NotInImage, _) => "define the kernel whatever `__CUDA_ARCH__` is".into(),
            (Failure::InNoImage, _) => {
                "define and instantiate it whatever `__CUDA_ARCH__` is, and compile the host and the device side from the same source".into()
            }
            (Failure::PtxTooNew(_), Some(gpu)) => format!("update the driver, or {}", self.add_arch(gpu)),
            (Failure::NoImage { .. } | Failure::JitDisabled, Some(gpu)) => self.add_arch(gpu),
            _ => "update the driver, or build with an older CUDA".into(),
        }
    }
}

pub(super) fn is_the_drivers(failure: Failure) -> bool {
    !matches!(
        failure,
        Failure::NoImage { .. } | Failure::NotInImage | Failure::InNoImage | Failure::JitDisabled
    )
}
