//! Which images of a file stay. The driver's choice comes from `gpus`, as it does for `check`.
//!
//! A kernel's verdict follows from the image that the driver picks from its fatbin, so the choice
//! is made for each fatbin, mostly from the headers alone.

use rayon::prelude::*;
use warplink_diagnostic::Diagnostic;
use warplink_formats::fatbin::{Entry, Kind};
use warplink_formats::host::Role;
use warplink_target::{ArchSuffix, Driver};

use crate::gpus::{Failure, Machine, Verdict};
use crate::input::{Contents, Group, Scratches};
use crate::inventory::{Image, Inventory, Unit};
use crate::vendor;

/// The first architecture that has targets with a suffix, such as `sm_90a`.
const FIRST_WITH_SUFFIX: u32 = 90;

/// What one GPU gets from one fatbin.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The index of the entry that the driver picks.
    pub picked: Option<usize>,
}

/// What becomes of one fatbin, or of an image that is in none.
pub struct Selection {
    /// One for each GPU. It is `None` where the driver does not look at the fatbin.
    pub outcomes: Vec<Option<Outcome>>,
    /// For each entry, whether it stays.
    pub keeps: Vec<bool>,
}

/// A selection for each of the file's groups.
pub fn select(
    contents: &Contents<'_>,
    machines: &[Machine],
    scratches: &Scratches,
) -> Result<Vec<Selection>, Diagnostic> {
    let skim = |group| Unit::skim(group, |entry| must_read(group, entry, machines), scratches);
    let units: Vec<_> = contents.groups.par_iter().map(skim).collect();
    let units = units.into_iter().collect::<Result<Vec<_>, _>>()?;
    let links = || units.iter().filter(|unit| unit.role == Role::Linked);
    // An object or an archive may still go into another device link.
    let is_finished = contents.loadable.is_some() && links().next().is_some();
    // The driver links the relocatable images itself only if a device link has nothing for the GPU.
    let needs_relocatable = |machine: &Machine| {
        !is_finished || links().any(|unit| !matches!(machine.pick(unit), Some((_, true))))
    };
    let needs_relocatable: Vec<bool> = machines.iter().map(needs_relocatable).collect();

    let selection = |unit: &Unit| {
        let mut keeps = vec![!unit.is_fatbin; unit.images.len()];
        let mut outcomes = vec![None; machines.len()];
        for (index, machine) in machines.iter().enumerate() {
            if unit.role == Role::Relocatable && !needs_relocatable[index] {
                continue;
            }
            let picked = machine.pick(unit).map(|(image, _)| image);
            let position = |own| unit.images.iter().position(|image| std::ptr::eq(image, own));
            let verdict = machine.verdict(unit);
            outcomes[index] = Some(Outcome { verdict, picked: picked.and_then(|p| position(p)) });
            for (keep, image) in keeps.iter_mut().zip(&unit.images) {
                *keep |= may_be_used(image, picked, unit.role, machine);
            }
        }
        Selection { outcomes, keeps }
    };
    Ok(units.iter().map(selection).collect())
}

/// Whether the choice or its verdict can depend on more than the entry's header.
fn must_read(group: &Group<'_>, entry: &Entry<'_>, machines: &[Machine]) -> bool {
    let number = entry.arch.number();
    // The header may lack the `a` or `f` of the image. On the image's own GPU that only breaks a tie.
    let may_be_narrower = entry.arch.suffix() == ArchSuffix::None && number >= FIRST_WITH_SUFFIX;
    let is_alike = |other: &&Entry<'_>| (other.kind, other.arch.number()) == (entry.kind, number);
    let has_rival = || group.entries.iter().filter(is_alike).nth(1).is_some();
    machines.iter().filter(|machine| fits(entry, machine)).any(|machine| {
        machine.driver != Driver::FUTURE
            || (may_be_narrower && (number != machine.gpu.arch().number() || has_rival()))
    })
}

fn fits(entry: &Entry<'_>, machine: &Machine) -> bool {
    match entry.kind {
        Kind::Cubin => entry.arch.runs_on(machine.gpu) != Some(false),
        _ => entry.arch.compiles_for(machine.gpu) != Some(false),
    }
}

/// Whether an image is the one that the driver picks, or one of which that cannot be ruled out.
fn may_be_used(image: &Image, picked: Option<&Image>, role: Role, machine: &Machine) -> bool {
    let is_picked = picked.is_some_and(|picked| {
        // `nvcc -dlink -arch=sm_90` does not take sm_90a code, so an object keeps both.
        let is_for_link = role == Role::Relocatable && picked.arch.number() == image.arch.number();
        picked.kind == image.kind && (picked.arch == image.arch || is_for_link)
    });
    let has_own_cubin = picked.is_some_and(|picked| {
        picked.kind == Kind::Cubin && picked.arch.runs_on(machine.gpu) == Some(true)
    });
    match image.kind {
        // A Tegra chip may or may not take another GPU's code.
        Kind::Cubin => is_picked || (!has_own_cubin && image.arch.runs_on(machine.gpu).is_none()),
        Kind::Ptx => {
            is_picked || (!has_own_cubin && image.arch.compiles_for(machine.gpu).is_none())
        }
        Kind::LtoIr => {
            !matches!(role, Role::Registered | Role::Linked)
                && image.arch.compiles_for(machine.gpu) != Some(false)
        }
        _ => true,
    }
}

/// How well a file serves one GPU. Each failure is that of a fatbin with kernels.
#[derive(Clone, Copy)]
pub enum Service {
    NoKernels,
    Full,
    Partial(Failure),
    None(Failure),
}

/// As for `check`, images among ordinary data count only in a file that has no other kernels, and
/// a program is taken to pick the one of them that fits.
pub fn service(
    groups: &[Group<'_>],
    selections: &[Selection],
    gpu: usize,
    scratches: &Scratches,
) -> Result<Service, Diagnostic> {
    let judged = groups.iter().zip(selections);
    let judged: Vec<(&Group<'_>, Verdict)> =
        judged.filter_map(|(group, one)| Some((group, one.outcomes[gpu]?.verdict))).collect();
    let has_objects = judged.iter().any(|(group, _)| group.role == Role::Relocatable);
    for is_embedded in [false, true] {
        let (mut works, mut failure) = (false, None);
        for &(group, verdict) in &judged {
            // The objects answer for a device link that has no image.
            let is_relinked = group.role == Role::Linked
                && has_objects
                && matches!(verdict, Verdict::Fails(Failure::NoImage { .. }));
            if (group.role == Role::Embedded) != is_embedded || is_relinked {
                continue;
            }
            match verdict {
                Verdict::Fails(own) if failure.is_none() && has_kernels(group, scratches)? => {
                    failure = Some(own);
                }
                Verdict::Fails(_) => {}
                _ => works = works || has_kernels(group, scratches)?,
            }
        }
        match (works, failure) {
            (true, Some(failure)) if !is_embedded => return Ok(Service::Partial(failure)),
            (true, _) => return Ok(Service::Full),
            (false, Some(failure)) => return Ok(Service::None(failure)),
            (false, None) => {}
        }
    }
    Ok(Service::NoKernels)
}

/// A static library of NVIDIA's has kernels for every GPU, which must not hide that the file's own
/// have none. Telling the two apart takes the names of all kernels, as in `check`.
pub fn discount_nvidias(
    contents: &Contents<'_>,
    name: &str,
    machines: &[Machine],
    services: &mut [Service],
    scratches: &Scratches,
) -> Result<(), Diagnostic> {
    if !services.iter().any(|service| matches!(service, Service::Partial(_))) {
        return Ok(());
    }
    let mut inventory = Inventory::read(&contents.groups, &[], scratches)?;
    vendor::mark(&mut inventory, name, contents.loadable.as_ref());
    for (service, machine) in services.iter_mut().zip(machines) {
        if let Service::Partial(failure) = *service
            && machine.judge(&inventory, None).unusable
        {
            *service = Service::None(failure);
        }
    }
    Ok(())
}

fn has_kernels(group: &Group<'_>, scratches: &Scratches) -> Result<bool, Diagnostic> {
    Ok(!Unit::skim(group, |_| true, scratches)?.kernels.is_empty())
}
