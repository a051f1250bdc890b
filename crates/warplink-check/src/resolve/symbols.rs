//! Symbol versions that a library lacks, and symbols that nothing in reach defines.

use std::collections::{HashMap, HashSet};

use warplink_formats::host::{Form, Symbol, System};

use super::libraries::{is_assumed, is_installed};
use super::{Opening, Standing};
use crate::loader::{CudaLibrary, Found, Id, Load, Need, Via, World, is_native, is_system_library};
use crate::python;
use crate::symbols::is_standard_library;

/// Requirements that export no symbols for other packages' libraries.
const SELF_CONTAINED: [&str; 5] = ["numpy", "packaging", "scipy", "torch", "typing-extensions"];

pub struct MissingVersion<'w> {
    pub need: &'w Need,
    pub provider: Id,
    pub version: &'w [u8],
    pub standing: Standing,
}

#[derive(Clone, Copy)]
pub struct Unresolved<'w, 'a> {
    pub user: Id,
    pub symbol: &'w Symbol<'a>,
    pub standing: Standing,
    /// A library that defines it, but that the user does not bring with it.
    pub defined_by: Option<Id>,
}

pub fn missing_versions<'w>(
    world: &'w World<'_>,
    opening: &Opening<'w, '_>,
) -> Vec<MissingVersion<'w>> {
    let mut missing = Vec::new();
    for need in opening.needs.iter().copied().filter(|need| !need.at_run_time) {
        let Some((provider, how)) = need.found else { continue };
        let (user, library) = (&world.modules[need.user], &world.modules[provider]);
        let wanted = user.dynamic.version_needs.iter();
        for version in
            wanted.filter(|one| one.library == need.name.as_bytes()).map(|one| one.version)
        {
            let is_lacking = if library.dynamic.has_version_table {
                // Of a library that defines no versions, glibc only remarks that it has none.
                !library.dynamic.versions.is_empty() && !library.dynamic.versions.contains(&version)
            } else {
                // With no table of versions at all, it stops at an assertion when a symbol binds there.
                let mut symbols = user.dynamic.symbols.iter().filter(|symbol| symbol.relocated);
                symbols.any(|symbol| {
                    (symbol.library, symbol.version) == (Some(need.name.as_bytes()), Some(version))
                        && binding(world, &opening.scope.order, need.user, symbol) == Some(provider)
                })
            };
            if is_lacking {
                let is_for_newer_systems =
                    how == Found::Search(Via::System) && is_for_newer_systems(world, need.user);
                let standing = if is_for_newer_systems {
                    Standing::Unchecked
                } else {
                    certainty(opening.is_essential)
                };
                missing.push(MissingVersion { need, provider, version, standing });
            }
        }
    }
    missing
}

fn certainty(is_certain: bool) -> Standing {
    if is_certain { Standing::Fails } else { Standing::Doubtful }
}

/// Whether the file is in a wheel that pip would not install here, for the glibc that its tag asks
/// for. This machine's libraries then say nothing about it.
fn is_for_newer_systems(world: &World<'_>, id: Id) -> bool {
    let minor = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let wheel = world.modules[id].container().map(|index| &world.inputs.containers[index]);
    let Some(wheel) = wheel.filter(|container| container.wheel.is_some()) else { return false };
    let name = wheel.path.file_name().unwrap_or_default().to_string_lossy();
    let asked = name.split("manylinux_2_").skip(1).filter_map(minor).min();
    let versions = world.c_libraries.iter().flat_map(|id| &world.modules[*id].dynamic.versions);
    let own =
        versions.filter_map(|name| minor(str::from_utf8(name).ok()?.strip_prefix("GLIBC_2.")?));
    name.contains("musllinux") || asked > own.max()
}

/// The first of `scope` that defines the symbol for `user`.
fn binding(world: &World<'_>, scope: &[Id], user: Id, symbol: &Symbol<'_>) -> Option<Id> {
    let mut providers = scope.iter().copied().filter(|id| !(symbol.copied && *id == user));
    providers.find(|id| world.modules[*id].lookup(symbol).is_some())
}

fn is_interpreters(name: &[u8]) -> bool {
    name.starts_with(b"Py") || name.starts_with(b"_Py")
}

/// Looks symbols up for the openings of one process.
pub struct Binder<'w, 'a, 'l> {
    world: &'w World<'a>,
    linked: &'l HashSet<&'l [u8]>,
    /// For each file, the symbols that were not found the first time that it was bound.
    unbound: HashMap<Id, Vec<&'w Symbol<'a>>>,
}

impl<'w, 'a, 'l> Binder<'w, 'a, 'l> {
    pub fn new(world: &'w World<'a>, linked: &'l HashSet<&'l [u8]>) -> Self {
        Binder { world, linked, unbound: HashMap::new() }
    }

    pub fn unresolved(&mut self, opening: &Opening<'w, 'a>) -> Vec<Unresolved<'w, 'a>> {
        let (world, scope) = (self.world, opening.scope);
        let providers = self.providers(opening);
        let absent = opening.needs.iter().filter(|need| need.found.is_none() && !need.at_run_time);
        let absent: Vec<&Need> = absent.copied().collect();
        let mut unresolved = Vec::new();
        for &user in if scope.assumed { &scope.closure } else { &scope.bound } {
            let module = &world.modules[user];
            let is_unbound = |symbol: &&Symbol<'_>| match module.host.system {
                System::Linux => binding(world, &providers, user, symbol).is_none(),
                // An import names its DLL, and no other is searched.
                System::Windows => opening.needs.iter().any(|need| {
                    (need.user, Some(need.name.as_bytes())) == (user, symbol.library)
                        && need
                            .found
                            .is_some_and(|(dll, _)| world.modules[dll].lookup(symbol).is_none())
                }),
            };
            let unbound = self
                .unbound
                .entry(user)
                .or_insert_with(|| module.required().filter(is_unbound).collect());
            let unbound: Vec<_> = unbound.iter().copied().filter(is_unbound).collect();
            for symbol in unbound {
                let lacks_version = opening.versions.iter().any(|missing| {
                    (missing.need.user, Some(missing.version)) == (user, symbol.version)
                });
                if module.host.system == System::Windows {
                    let standing = certainty(opening.is_essential);
                    unresolved.push(Unresolved { user, symbol, standing, defined_by: None });
                } else if !lacks_version && !absent.iter().any(|need| self.may_define(need, symbol))
                {
                    unresolved.extend(self.judge(opening, user, symbol));
                }
            }
        }
        unresolved
    }

    /// The files that are sure to be in reach when the opening's symbols are looked up.
    fn providers(&self, opening: &Opening<'_, '_>) -> Vec<Id> {
        let (process, scope) = (opening.process, opening.scope);
        let is_program = self.world.modules[scope.root.id].host.form == Form::Program;
        let global = match (scope.assumed, scope.root.load) {
            (true, _) => &process.global[..process.from_program],
            // Libraries that are given together may be linked together, in any order. A program is
            // bound before it opens any of them.
            (false, Load::Global) if !is_program => &process.global,
            (false, _) => &scope.order,
        };
        // Whatever opens a library has the C library, and Python has `libm` too.
        let c_libraries = match self.world.modules[scope.root.id].host.form {
            Form::Program => 0,
            _ if scope.root.python => 2,
            _ => 1,
        };
        let c_libraries = self.world.c_libraries.iter().take(c_libraries);
        let mut seen = HashSet::new();
        let all = scope.closure.iter().chain(global).chain(c_libraries).copied();
        all.filter(|id| self.world.fit_together(*id, scope.root.id) && seen.insert(*id)).collect()
    }

    /// Whether the absent library might define the symbol.
    fn may_define(&self, need: &Need, symbol: &Symbol<'_>) -> bool {
        match (symbol.library, &need.library) {
            (Some(library), _) => {
                library == need.name.as_bytes()
                    || (need.library.is_none() && !is_assumed(self.world, need))
                        && !self.world.modules.iter().any(|module| module.answers_to(library))
            }
            (None, Some(library)) => {
                library.may_define(symbol.name) || is_standard_library(symbol.name)
            }
            // A file that was linked against a system's library has a version for each symbol of it.
            (None, None) => !is_assumed(self.world, need) || need.name.starts_with("libz."),
        }
    }

    /// What it means that a symbol is out of reach; `None` where something is known to supply it.
    fn judge(
        &self,
        opening: &Opening<'_, '_>,
        user: Id,
        symbol: &'w Symbol<'a>,
    ) -> Option<Unresolved<'w, 'a>> {
        let (world, root) = (self.world, opening.root());
        let opened = &world.modules[root];
        if self.linked.contains(symbol.name)
            || (opened.host.form != Form::Program && is_interpreters(symbol.name))
        {
            return None;
        }
        // Another copy of a library that is loaded already would never be loaded itself.
        let is_other_copy = |id: Id| {
            opening
                .scope
                .closure
                .iter()
                .any(|own| world.modules[*own].soname() == world.modules[id].soname())
        };
        let defined_by = (0..world.modules.len()).find(|id| {
            let module = &world.modules[*id];
            world.fit_together(*id, user)
                && module.lookup(symbol).is_some()
                && !is_other_copy(*id)
                && !module.is_stub()
        });
        let has_dependency =
            opening.needs.iter().any(|need| need.user == user && need.found.is_some());
        let standing = match defined_by {
            _ if opening.scope.root.python && opened.host.form != Form::Program => {
                self.judge_in_package(opening, symbol, defined_by)?
            }
            // A plug-in in a folder may use the symbols of a program there.
            Some(id) if opening.scope.assumed && opened.host.form != Form::Program => {
                if world.modules[id].host.form == Form::Program {
                    return None;
                }
                Standing::Doubtful
            }
            // Nothing is known of the program that will open a library for another system.
            None if !is_native(opened) && !has_dependency => Standing::Unchecked,
            _ => Standing::Fails,
        };
        let standing = standing.min(certainty(opening.is_essential));
        Some(Unresolved { user, symbol, standing, defined_by })
    }

    fn judge_in_package(
        &self,
        opening: &Opening<'_, '_>,
        symbol: &Symbol<'_>,
        defined_by: Option<Id>,
    ) -> Option<Standing> {
        let (world, root) = (self.world, opening.root());
        let opened = &world.modules[root];
        let requirements = world.packages.requirements(world.owner(root), opened.needs_torch());
        let required = || requirements.iter().filter(|(_, is_optional, _)| !is_optional);
        let cuda = CudaLibrary::of_symbol(symbol.name)
            .and_then(|name| CudaLibrary::named(&format!("lib{name}.so")));
        let is_linked = |library: &CudaLibrary| {
            let mut linked = opening.needs.iter().filter_map(|need| need.library.as_ref());
            linked.any(|own| own.family == library.family)
        };
        // Importing PyTorch makes the symbols of its CUDA libraries global.
        if cuda.as_ref().is_some_and(|cuda| python::comes_with_torch(cuda) && !is_linked(cuda))
            && let Some((.., torch)) =
                required().find(|(requirement, ..)| requirement.name == "torch")
            && (defined_by.is_some() || torch.is_none())
        {
            return defined_by.is_none().then_some(Standing::Unchecked);
        }
        let opens_globally = world.habits(root).opens_globally;
        if let Some(provider) = defined_by {
            let home = world.owner(provider).map(|home| &home.name);
            let is_related = world.modules[provider].package() == opened.package()
                || required().any(|(requirement, ..)| Some(&requirement.name) == home);
            // Native code, whose flags cannot be seen, may be what opens a library that is no module.
            let is_supplied = opens_globally
                || (is_related
                    && (!opened.is_python_module()
                        || (world.habits(provider).opens_globally
                            && !world.modules[provider].is_torchs())));
            return (!is_supplied).then_some(Standing::Fails);
        }
        // The library that the symbol belongs to is there, in a version without it.
        let has_torch = opening.scope.closure.iter().any(|id| world.modules[*id].is_torchs());
        if cuda.as_ref().is_some_and(is_linked)
            || (has_torch && python::is_torch_symbol(symbol.name))
        {
            return Some(Standing::Fails);
        }
        // A module that is linked against nothing but the system counts on what its package opens.
        let stands_alone = opening.needs.iter().all(|need| is_system_library(&need.name));
        if opens_globally && stands_alone && symbol.library.is_none() && cuda.is_none() {
            return Some(Standing::Unchecked);
        }
        let is_unseen = |(requirement, _, present): &(&python::Requirement, bool, Option<_>)| {
            present.is_none() && !SELF_CONTAINED.contains(&&*requirement.name)
        };
        // A requirement that an installer left out is one for other systems.
        let may_come_with_requirement = symbol.library.is_none()
            && !is_installed(world, root)
            && (opens_globally
                || (!opened.is_python_module() && cuda.is_none() && !opened.needs_torch()))
            && required().any(is_unseen);
        Some(if may_come_with_requirement { Standing::Unchecked } else { Standing::Fails })
    }
}
