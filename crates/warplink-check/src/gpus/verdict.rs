//! The driver's choice of image, and what becomes of each kernel. `docs/check.md` gives the source
//! of each rule.

use std::fmt::{self, Display};

use serde::Serialize;
use warplink_formats::fatbin::{Compression, Kind};
use warplink_formats::host::Role;
use warplink_target::{ArchSuffix, Driver, Gpu, Version};
use warplink_toolchain::env;

use crate::inventory::{Image, Inventory, Unit};

pub const FIRST_WITH_ZSTD: Version = Version::new(12, 4);
/// `--concat` came with CUDA 13.4. The 13.0 driver passes over such images.
const FIRST_WITH_CONCAT: Version = Version::new(13, 4);
const LAST_KNOWN_WITHOUT_CONCAT: Version = Version::new(13, 0);

/// The driver's switches for compiling PTX.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Jit {
    /// `CUDA_DISABLE_PTX_JIT=1`
    pub disabled: bool,
    /// `CUDA_FORCE_PTX_JIT=1`: cubins are ignored.
    pub forced: bool,
}

impl Jit {
    /// The switches as they are set for this process.
    pub fn from_environment() -> Jit {
        let is_set = |variable: env::Variable| variable.get().is_some_and(|value| value == "1");
        Jit { disabled: is_set(env::CUDA_DISABLE_PTX_JIT), forced: is_set(env::CUDA_FORCE_PTX_JIT) }
    }
}

/// What happens when a kernel is launched. Better ones compare less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    Loads,
    /// The driver first compiles or links it.
    NeedsJit,
    Unknown(Doubt),
    Fails(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Doubt {
    Tegra,
    NewerThanKnown,
    LinkTimeOptimization,
    PartialLink,
    Unlinked,
    UnknownImage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Failure {
    PtxTooNew(Version),
    JitDisabled,
    CubinTooNew {
        cuda: u32,
    },
    Zstd,
    RuntimeTooNew {
        cuda: u32,
    },
    UnsupportedGpu,
    /// The image that the driver picks lacks a kernel that the fatbin's other images have.
    NotInImage,
    NoImage {
        relocatable: bool,
    },
    /// Host code registers the kernel, and no image at all holds it.
    InNoImage,
}

/// An error of the CUDA runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CudaError {
    pub name: &'static str,
    pub number: u32,
    pub text: &'static str,
}

impl Failure {
    /// What the launch returns.
    pub fn error(self) -> CudaError {
        let (name, number, text) = match self {
            Failure::NoImage { relocatable: false } => (
                "cudaErrorNoKernelImageForDevice",
                209,
                "no kernel image is available for execution on the device",
            ),
            Failure::NoImage { .. } | Failure::NotInImage | Failure::InNoImage => {
                ("cudaErrorSymbolNotFound", 500, "named symbol not found")
            }
            Failure::PtxTooNew(_) => (
                "cudaErrorUnsupportedPtxVersion",
                222,
                "the provided PTX was compiled with an unsupported toolchain",
            ),
            Failure::JitDisabled => {
                ("cudaErrorJitCompilationDisabled", 223, "PTX JIT compilation was disabled")
            }
            Failure::CubinTooNew { .. } | Failure::Zstd => {
                ("cudaErrorInvalidKernelImage", 200, "device kernel image is invalid")
            }
            Failure::RuntimeTooNew { .. } => (
                "cudaErrorInsufficientDriver",
                35,
                "CUDA driver version is insufficient for CUDA runtime version",
            ),
            Failure::UnsupportedGpu => {
                ("cudaErrorNoDevice", 100, "no CUDA-capable device is detected")
            }
        };
        CudaError { name, number, text }
    }
}

impl Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}), \"{}\"", self.name, self.number, self.text)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Failure::PtxTooNew(ptx) => write!(f, "PTX {ptx} needs driver {}", Driver::for_ptx(ptx)),
            Failure::JitDisabled => f.write_str("only PTX fits, and CUDA_DISABLE_PTX_JIT is set"),
            Failure::CubinTooNew { cuda } => {
                write!(f, "a cubin from CUDA {cuda} needs driver {}", Driver::for_major(cuda))
            }
            Failure::Zstd => {
                write!(f, "zstd compression needs driver {}", Driver::for_cuda(FIRST_WITH_ZSTD))
            }
            Failure::RuntimeTooNew { cuda } => {
                write!(f, "the CUDA {cuda} runtime needs driver {}", Driver::for_major(cuda))
            }
            Failure::UnsupportedGpu => f.write_str("the driver does not support the GPU"),
            Failure::NotInImage => f.write_str("the image that the driver picks lacks the kernel"),
            Failure::InNoImage => {
                f.write_str("host code registers the kernel, but no image holds it")
            }
            Failure::NoImage { .. } => f.write_str("no image fits the GPU"),
        }
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Doubt::Tegra => "NVIDIA promises nothing for another GPU's cubin on a Tegra chip",
            Doubt::NewerThanKnown => "no driver that is known to read the image supports it",
            Doubt::LinkTimeOptimization => "only LTO-IR fits, so it depends on the device link",
            Doubt::PartialLink => "the driver has to link it, and some of the objects do not fit",
            Doubt::Unlinked => {
                "it is relocatable or has undefined symbols, so it loads only if linked first"
            }
            Doubt::UnknownImage => "the fatbin has an image of an unknown kind",
        })
    }
}

/// A GPU with its driver.
#[derive(Clone, Copy)]
pub struct Machine {
    pub gpu: Gpu,
    pub driver: Driver,
    pub jit: Jit,
}

/// The verdict on one unit, the image that it rests on, and the oldest driver that it holds for.
#[derive(Clone, Copy)]
struct Choice<'a> {
    verdict: Verdict,
    image: Option<&'a Image>,
    needs: Option<Driver>,
}

impl Choice<'_> {
    fn without_image(verdict: Verdict) -> Self {
        Choice { verdict, image: None, needs: None }
    }
}

/// A verdict for each of [`Inventory::names`], and the oldest driver for those that do not fail.
pub struct Judgement {
    pub verdicts: Vec<Option<Verdict>>,
    /// For each kernel, whether the image that it loads from can only trap.
    pub traps: Vec<bool>,
    pub oldest_driver: Option<Driver>,
    /// Whether every kernel fails. Embedded ones, and those of a static library of NVIDIA's, count
    /// only where there are no others: a library cannot work on those alone.
    pub unusable: bool,
}

impl Machine {
    /// With no `driver`, the newest that supports the GPU.
    pub fn new(gpu: Gpu, driver: Option<Driver>, jit: Jit) -> Machine {
        Machine { gpu, driver: driver.or(gpu.last_driver()).unwrap_or(Driver::FUTURE), jit }
    }

    /// `runtime` is the major version of the shared CUDA runtime that the file needs, if any.
    pub fn judge(self, inventory: &Inventory, runtime: Option<u32>) -> Judgement {
        let relocatable = |unit: &&Unit| unit.role == Role::Relocatable;
        let is_linked = inventory.units.iter().any(|unit| unit.role == Role::Linked);
        let objects = inventory.units.iter().filter(|unit| is_linked && relocatable(unit));
        let objects: Vec<_> = objects.map(|unit| (unit, self.choose(unit, runtime))).collect();

        // A launch goes to one registered copy of a kernel, which may be the worst. Among the
        // fatbins that a program loads itself, it is taken to pick the best.
        let mut registered = vec![None; inventory.names.len()];
        let mut embedded: Vec<Option<(Verdict, bool, _)>> = registered.clone();
        for unit in inventory.units.iter().filter(|unit| !(is_linked && relocatable(unit))) {
            let own = self.choose(unit, runtime);
            let relinks = unit.role == Role::Linked
                && matches!(own.verdict, Verdict::Fails(Failure::NoImage { .. }));
            let whole_link = relinks.then(|| whole_link(&objects)).flatten();
            for kernel in &unit.kernels {
                let choice = match whole_link {
                    None if relinks && !objects.is_empty() => partial_link(&objects, kernel),
                    _ => whole_link.unwrap_or(own),
                };
                let listed = choice.image.and_then(|image| image.kernels.as_ref());
                let traps =
                    choice.image.is_some_and(|image| image.traps.binary_search(kernel).is_ok());
                let outcome = match listed.map(|list| list.binary_search(kernel)) {
                    Some(Err(_)) if choice.verdict <= Verdict::NeedsJit => {
                        (Verdict::Fails(Failure::NotInImage), false, None)
                    }
                    _ => {
                        (choice.verdict, traps && choice.verdict <= Verdict::NeedsJit, choice.needs)
                    }
                };
                if unit.role == Role::Embedded {
                    let best = &mut embedded[*kernel as usize];
                    *best = Some(best.map_or(outcome, |best| best.min(outcome)));
                } else {
                    let worst = &mut registered[*kernel as usize];
                    *worst = Some(outcome).max(*worst);
                }
            }
        }
        for kernel in &inventory.absent {
            registered[*kernel as usize] = Some((Verdict::Fails(Failure::InNoImage), false, None));
        }
        let outcomes = || registered.iter().zip(&embedded).map(|(one, other)| one.or(*other));
        let is_nvidias = inventory.nvidias_kernels();
        let all_fail = |outcomes: &[Option<(Verdict, _, _)>], of_nvidia: bool| {
            let chosen = outcomes.iter().zip(&is_nvidias).filter(|(_, own)| **own == of_nvidia);
            let fails = chosen
                .filter_map(|(outcome, _)| Some(matches!(outcome.as_ref()?.0, Verdict::Fails(_))));
            fails.reduce(|all, one| all && one)
        };
        let everything: Vec<_> = outcomes().collect();
        Judgement {
            unusable: all_fail(&registered, false)
                .or_else(|| all_fail(&embedded, false))
                .or_else(|| all_fail(&everything, true))
                .unwrap_or(true),
            verdicts: outcomes().map(|outcome| Some(outcome?.0)).collect(),
            traps: outcomes().map(|outcome| outcome.is_some_and(|(_, traps, _)| traps)).collect(),
            oldest_driver: outcomes().filter_map(|outcome| outcome?.2).max(),
        }
    }

    /// The verdict on the kernels of the image that the driver picks from a unit.
    pub fn verdict(self, unit: &Unit) -> Verdict {
        self.choose(unit, None).verdict
    }

    fn choose(self, unit: &Unit, runtime: Option<u32>) -> Choice<'_> {
        let fails = |failure| Choice::without_image(Verdict::Fails(failure));
        // A static runtime is that of the toolkit that made the images.
        let own_runtime = || unit.images.iter().filter_map(|image| image.cuda).max();
        let is_registered = matches!(unit.role, Role::Registered | Role::Linked);
        let runtime = if is_registered { runtime.or_else(own_runtime) } else { runtime };
        let supported = self.gpu.first_driver().is_none_or(|first| first <= self.driver)
            && self.gpu.last_driver().is_none_or(|last| self.driver <= last);
        let picked = self.pick(unit);
        match (runtime, picked) {
            // Where no driver could help, the missing image is what the user has to know.
            (Some(cuda), Some(_)) if self.driver < Driver::for_major(cuda) => {
                fails(Failure::RuntimeTooNew { cuda })
            }
            _ if !supported => fails(Failure::UnsupportedGpu),
            (_, Some((image, true))) => {
                let mut choice = self.load(image);
                if image.unlinked && matches!(unit.role, Role::Loose | Role::Embedded) {
                    choice.verdict = choice.verdict.max(Verdict::Unknown(Doubt::Unlinked));
                }
                let floor = runtime.map(Driver::for_major).max(self.gpu.first_driver());
                choice.needs = choice.needs.map(|needs| floor.map_or(needs, |f| f.max(needs)));
                choice
            }
            (_, Some((_, false))) => Choice::without_image(Verdict::Unknown(Doubt::Tegra)),
            (_, None) => {
                let fits = |image: &Image| image.arch.compiles_for(self.gpu) != Some(false);
                let has = |kind| unit.images.iter().any(|image| image.kind == kind && fits(image));
                if has(Kind::Other) {
                    Choice::without_image(Verdict::Unknown(Doubt::UnknownImage))
                } else if has(Kind::LtoIr) && !is_registered {
                    Choice::without_image(Verdict::Unknown(Doubt::LinkTimeOptimization))
                } else {
                    fails(Failure::NoImage {
                        relocatable: matches!(unit.role, Role::Linked | Role::Relocatable),
                    })
                }
            }
        }
    }

    /// The closest cubin, else the closest PTX, and whether it is certain to fit. If the closest is
    /// too new for the driver, the driver tries no other.
    pub fn pick(self, unit: &Unit) -> Option<(&Image, bool)> {
        let sees_concat = self.driver > Driver::for_cuda(LAST_KNOWN_WITHOUT_CONCAT);
        let candidates = unit.images.iter().filter(|image| sees_concat || !image.concatenated);
        let candidates = candidates.filter_map(|image| {
            let fits = match image.kind {
                Kind::Cubin if !self.jit.forced => image.arch.runs_on(self.gpu),
                Kind::Ptx => image.arch.compiles_for(self.gpu),
                _ => Some(false),
            };
            (fits != Some(false)).then_some((image, fits.is_some()))
        });
        candidates.max_by_key(|(image, certain)| {
            let suffix = image.arch.suffix();
            let narrowness = (suffix == ArchSuffix::Specific, suffix == ArchSuffix::Family);
            (*certain, image.kind == Kind::Cubin, image.arch.number(), narrowness)
        })
    }

    fn load(self, image: &Image) -> Choice<'_> {
        let is_ptx = image.kind == Kind::Ptx;
        let format = match image.cuda {
            _ if is_ptx => Some((Driver::for_ptx(image.ptx), Failure::PtxTooNew(image.ptx))),
            cuda => cuda.map(|cuda| (Driver::for_major(cuda), Failure::CubinTooNew { cuda })),
        };
        let zstd = (image.compression == Compression::Zstd)
            .then(|| (Driver::for_cuda(FIRST_WITH_ZSTD), Failure::Zstd));
        let concat = image.concatenated.then(|| Driver::for_cuda(FIRST_WITH_CONCAT));
        let demands = || zstd.into_iter().chain(format);
        let needs = demands().map(|(driver, _)| driver).chain(concat).max();
        let verdict = match demands().find(|(driver, _)| self.driver < *driver) {
            _ if is_ptx && self.jit.disabled => Verdict::Fails(Failure::JitDisabled),
            Some((_, failure)) => Verdict::Fails(failure),
            None if needs == Some(Driver::FUTURE) || needs > Some(self.driver) => {
                Verdict::Unknown(Doubt::NewerThanKnown)
            }
            None if is_ptx => Verdict::NeedsJit,
            None => Verdict::Loads,
        };
        let oldest = Driver::for_major(0);
        let needs = (verdict <= Verdict::NeedsJit).then(|| needs.unwrap_or(oldest));
        Choice { verdict, image: Some(image), needs }
    }
}

fn has_no_image(choice: &Choice<'_>) -> bool {
    matches!(
        choice.verdict,
        Verdict::Fails(Failure::NoImage { .. }) | Verdict::Unknown(Doubt::LinkTimeOptimization)
    )
}

/// When the result of a device link has no image for the GPU, the driver links the relocatable
/// objects itself. `None` if only some of them have an image.
fn whole_link<'a>(objects: &[(&Unit, Choice<'a>)]) -> Option<Choice<'a>> {
    let choices = || objects.iter().map(|(_, choice)| choice);
    if choices().all(has_no_image) {
        return Some(Choice::without_image(Verdict::Fails(Failure::NoImage { relocatable: true })));
    }
    if choices().any(has_no_image) {
        return None;
    }
    let verdict = choices().map(|choice| choice.verdict).fold(Verdict::NeedsJit, Verdict::max);
    let needs = choices().filter_map(|choice| choice.needs).max();
    Some(Choice {
        verdict,
        image: None,
        needs: if verdict == Verdict::NeedsJit { needs } else { None },
    })
}

/// The driver leaves out the objects with no image, which the others may or may not need.
fn partial_link<'a>(objects: &[(&Unit, Choice<'a>)], kernel: &u32) -> Choice<'a> {
    let mut homes = objects.iter().filter(|(unit, _)| unit.kernels.binary_search(kernel).is_ok());
    Choice::without_image(if homes.all(|(_, choice)| has_no_image(choice)) {
        Verdict::Fails(Failure::NoImage { relocatable: true })
    } else {
        Verdict::Unknown(Doubt::PartialLink)
    })
}
