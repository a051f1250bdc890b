//! Needed libraries that the loader does not find, and what each absence means.

use std::collections::HashSet;

use warplink_formats::host::System;

use super::{Opening, Standing};
use crate::input::Location;
use crate::loader::{
    CudaLibrary, Found, Id, Need, World, is_interpreter_library, is_native, is_system_library,
};
use crate::python::{self, Distribution, Requirement, Supplier};

pub enum Absence<'w> {
    /// A distribution's `RECORD` lists it, and it is gone.
    Removed(&'w Distribution),
    /// A requirement would bring it, but was neither given nor installed.
    Declared(&'w Requirement),
    /// The requirement that should bring it is there, in a build without it.
    Lacking(&'w Distribution),
    /// It is among the inputs, but nothing leads the loader to it.
    OffPath,
    Unexplained,
}

pub struct Gap<'w> {
    pub need: &'w Need,
    pub absence: Absence<'w>,
    pub standing: Standing,
}

/// Whether it comes with the driver, the interpreter or a system that is not this one.
pub fn is_assumed(world: &World<'_>, need: &Need) -> bool {
    let user = &world.modules[need.user];
    let is_elsewhere = !is_native(user) || user.host.system == System::Windows;
    need.library.as_ref().is_some_and(CudaLibrary::is_driver)
        || (is_elsewhere && is_system_library(&need.name))
        || (need.root.python && is_interpreter_library(&need.name))
}

pub fn gaps<'w>(world: &'w World<'_>, opening: &Opening<'w, '_>) -> Vec<Gap<'w>> {
    let gap = |need: &'w Need| {
        let (absence, standing) = match need.found {
            _ if is_assumed(world, need) => return None,
            None if opening.scope.root.python => absent_from_package(world, opening, need),
            None if is_native(&world.modules[need.user]) => (Absence::Unexplained, Standing::Fails),
            None if need.library.is_some() => (Absence::Unexplained, Standing::Doubtful),
            None => (Absence::Unexplained, Standing::Unchecked),
            Some((provider, Found::OffPath))
                if !is_loaded_first(world, opening, need, provider) =>
            {
                (Absence::OffPath, Standing::Doubtful)
            }
            Some(_) => return None,
        };
        let standing = match absence {
            _ if opening.is_essential => standing,
            Absence::Removed(_) => standing,
            Absence::OffPath => return None,
            _ => Standing::Unchecked,
        };
        Some(Gap { need, absence, standing })
    };
    opening.needs.iter().copied().filter_map(gap).collect()
}

/// Whether the file lies in an environment of this machine, so that what is not found is missing.
pub fn is_installed(world: &World<'_>, id: Id) -> bool {
    let module = &world.modules[id];
    matches!(module.location, Location::Disk(_))
        && is_native(module)
        && (world.owner(id).is_some_and(|owner| owner.is_installed)
            || module.real_path().ancestors().any(python::is_site))
}

fn supplier<'w>(world: &'w World<'_>, root: Id, need: &Need) -> Option<Supplier<'w>> {
    [need.user, root].into_iter().find_map(|id| {
        world.packages.supplier(world.owner(id), world.modules[id].needs_torch(), &need.name)
    })
}

fn absent_from_package<'w>(
    world: &'w World<'_>,
    opening: &Opening<'w, '_>,
    need: &'w Need,
) -> (Absence<'w>, Standing) {
    if let Some((lister, _)) =
        world.packages.listed(&need.name).find(|(_, file)| !world.exists(file))
    {
        return (Absence::Removed(lister), Standing::Fails);
    }
    let is_installed = is_installed(world, opening.root());
    match supplier(world, opening.root(), need) {
        Some(Supplier::Absent { requirement, is_optional }) if is_installed && !is_optional => {
            (Absence::Declared(requirement), Standing::Fails)
        }
        Some(Supplier::Absent { requirement, .. }) => {
            (Absence::Declared(requirement), Standing::Unchecked)
        }
        Some(Supplier::Lacking(distribution)) if !is_add_on(need, distribution) => {
            (Absence::Lacking(distribution), Standing::Fails)
        }
        _ if is_installed || need.library.is_some() => (Absence::Unexplained, Standing::Doubtful),
        _ => (Absence::Unexplained, Standing::Unchecked),
    }
}

/// Whether the library only shares the start of its name with those of the distribution, as
/// `libnccl_ep` does with NCCL's.
fn is_add_on(need: &Need, distribution: &Distribution) -> bool {
    need.library.as_ref().is_some_and(|wanted| {
        let names = distribution.libraries.iter().filter_map(|file| file.path().file_name());
        let mut own = names.filter_map(|name| CudaLibrary::named(&name.to_string_lossy()));
        let is_suffixed =
            wanted.family.strip_prefix(wanted.part()).is_some_and(|end| end.starts_with('_'));
        is_suffixed && own.all(|library| library.family != wanted.family)
    })
}

/// Whether there is reason to think that something loads `provider` before the loader looks for it.
fn is_loaded_first(
    world: &World<'_>,
    opening: &Opening<'_, '_>,
    need: &Need,
    provider: Id,
) -> bool {
    let (root, user) = (&world.modules[opening.root()], &world.modules[need.user]);
    // On Windows that is the rule: a package names its folders with `add_dll_directory`.
    if user.host.system == System::Windows {
        return true;
    }
    if !opening.scope.root.python {
        // A folder that is given beside a file stands for the library path.
        return need.library.is_none() && root.is_named();
    }
    let found_by_neighbour = opening.process.needs.iter().any(|other| {
        matches!(other.found, Some((id, Found::Search(_))) if id == provider)
            && world.modules[other.user].package() == root.package()
    });
    let is_torchs = python::is_torch_library(&need.name)
        || need.library.as_ref().is_some_and(python::comes_with_torch);
    if found_by_neighbour || (is_torchs && root.needs_torch()) {
        return true;
    }
    let (habits, home) = (world.habits(opening.root()), world.owner(provider));
    let owner = world.owner(opening.root());
    let is_home = |other: Option<&Distribution>| {
        home.zip(other).is_some_and(|(home, other)| home.name == other.name)
    };
    let is_expected = is_home(owner)
        || world.modules[provider].package() == root.package()
        || world.packages.requirements(owner, false).iter().any(|(.., present)| is_home(*present));
    let imports_home = habits.imports(world.modules[provider].package()) && !is_home(owner)
        || home.is_some_and(|home| habits.imports(&home.name.replace('-', "_")) && !is_home(owner));
    (is_expected && habits.opens_by_hand)
        || imports_home
        || (is_torchs && habits.imports("torch"))
        || (need.library.is_some() && habits.uses_pathfinder)
}

/// A module that fails may be one that its package can do without. Where no module of an installed
/// package loads, and no code of it opens libraries by hand, importing it fails for certain.
pub fn settle_doubts(world: &World<'_>, openings: &mut [Opening<'_, '_>]) {
    let package = |opening: &Opening<'_, '_>| world.project(opening.root());
    let is_sound = |opening: &&Opening<'_, '_>| {
        opening.is_essential && opening.gaps.iter().all(|gap| gap.standing < Standing::Doubtful)
    };
    let partly_sound: HashSet<&str> = openings.iter().filter(is_sound).map(package).collect();
    for opening in openings {
        let root = opening.root();
        if partly_sound.contains(package(opening)) {
            excuse_plug_in(world, opening);
            continue;
        }
        let is_settled = || {
            world.owner(root).is_some()
                && is_installed(world, root)
                && world.modules[root].is_python_module()
                && !world.habits(root).opens_by_hand
        };
        for gap in &mut opening.gaps {
            if gap.standing == Standing::Doubtful && is_settled() {
                gap.standing = Standing::Fails;
            }
        }
    }
}

/// A library of a package that lacks nothing but a product which comes apart from the toolkit, such
/// as TensorRT, is a plug-in for those who have that product.
fn excuse_plug_in(world: &World<'_>, opening: &mut Opening<'_, '_>) {
    let root = &world.modules[opening.root()];
    let mut doubtful = opening.gaps.iter().filter(|gap| gap.standing == Standing::Doubtful);
    let is_apart = |gap: &Gap<'_>| {
        matches!(gap.absence, Absence::Unexplained)
            && gap.need.library.as_ref().is_some_and(|library| !library.is_in_toolkit())
    };
    if !root.is_python_module() && !root.is_named() && doubtful.all(is_apart) {
        for gap in opening.gaps.iter_mut().filter(|gap| gap.standing == Standing::Doubtful) {
            gap.standing = Standing::Unchecked;
        }
    }
}
