//! Resolving every needed library, symbol version and symbol, for each file that gets opened. The
//! outcome is data, which `hazards` puts into words.

mod libraries;
mod symbols;

use std::collections::{HashMap, HashSet};

use warplink_formats::host::Form;

pub use libraries::{Absence, Gap};
pub use symbols::{MissingVersion, Unresolved};

use crate::loader::{CudaLibrary, Id, Need, Process, Scope, World};
use crate::vendor::is_nvidias;

/// What can be said of loading a file. Better ones compare less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Loads,
    /// Something that it needs was not given.
    Unchecked,
    /// It fails unless something that cannot be seen here helps it.
    Doubtful,
    Fails,
}

/// A program that starts or a library that is opened, with all that this loads.
pub struct Opening<'w, 'a> {
    pub process: &'w Process,
    pub scope: &'w Scope,
    /// False for a file in a Python package that may well never be loaded, such as a plug-in.
    pub is_essential: bool,
    pub needs: Vec<&'w Need>,
    pub gaps: Vec<Gap<'w>>,
    pub versions: Vec<MissingVersion<'w>>,
    pub unresolved: Vec<Unresolved<'w, 'a>>,
}

pub struct Resolution<'w, 'a> {
    pub openings: Vec<Opening<'w, 'a>>,
    /// Alternatives that cannot be the one that is loaded, because another finds more of its needs.
    pub passed_over: HashSet<Id>,
}

impl Opening<'_, '_> {
    pub fn root(&self) -> Id {
        self.scope.root.id
    }

    /// How well an alternative fits the CUDA libraries that are there. Better ones compare less.
    fn fit(&self) -> (Standing, usize, bool) {
        let standing = self.gaps.iter().map(|gap| gap.standing).max().unwrap_or(Standing::Loads);
        let failing = self.gaps.iter().filter(|gap| gap.standing == Standing::Fails).count();
        let is_too_new = self.unresolved.iter().any(|unresolved| {
            let library = unresolved.symbol.library.map(String::from_utf8_lossy);
            library.and_then(|library| CudaLibrary::named(&library)).is_some()
        });
        (standing, failing, is_too_new)
    }
}

fn is_essential(world: &World<'_>, scope: &Scope, needs: &[&Need]) -> bool {
    let module = &world.modules[scope.root.id];
    if module.is_named() || module.is_python_module() || !scope.root.python {
        return true;
    }
    let uses_cuda = |need: &&Need| {
        need.user == scope.root.id && need.library.as_ref().is_some_and(|one| !one.is_driver())
    };
    module.host.form == Form::Library
        && !is_nvidias(&module.name)
        && (module.host.has_device_sections()
            || module.needs_torch()
            || needs.iter().any(uses_cuda))
}

/// `variants` are the sets of alternatives, and `linked` is what the objects among the inputs define.
pub fn resolve<'w, 'a>(
    world: &'w World<'a>,
    processes: &'w [Process],
    variants: &[Vec<Id>],
    linked: &HashSet<&[u8]>,
) -> Resolution<'w, 'a> {
    let scopes = processes.iter().flat_map(|process| &process.scopes);
    let needed: HashSet<Id> = scopes.flat_map(|scope| &scope.closure[1..]).copied().collect();
    let mut openings = Vec::new();
    for process in processes {
        let mut by_user: HashMap<Id, Vec<&Need>> = HashMap::new();
        process.needs.iter().for_each(|need| by_user.entry(need.user).or_default().push(need));
        let mut binder = symbols::Binder::new(world, linked);
        for scope in &process.scopes {
            // A library that was found in a folder is loaded by its users, if it has any.
            let module = &world.modules[scope.root.id];
            let is_opened =
                module.is_named() || module.is_python_module() || !needed.contains(&scope.root.id);
            if module.source.is_none() || !is_opened {
                continue;
            }
            let needs = scope.closure.iter().filter_map(|id| by_user.get(id)).flatten();
            let needs: Vec<&Need> = needs.copied().collect();
            let mut opening = Opening {
                process,
                scope,
                is_essential: is_essential(world, scope, &needs),
                needs,
                gaps: Vec::new(),
                versions: Vec::new(),
                unresolved: Vec::new(),
            };
            opening.gaps = libraries::gaps(world, &opening);
            opening.versions = symbols::missing_versions(world, &opening);
            opening.unresolved = binder.unresolved(&opening);
            openings.push(opening);
        }
    }
    let mut passed_over = HashSet::new();
    for set in variants {
        let members = || openings.iter().filter(|opening| set.contains(&opening.root()));
        let best = members().map(Opening::fit).min();
        passed_over.extend(members().filter(|one| Some(one.fit()) != best).map(Opening::root));
    }
    openings.retain(|opening| !passed_over.contains(&opening.root()));
    libraries::settle_doubts(world, &mut openings);
    Resolution { openings, passed_over }
}
