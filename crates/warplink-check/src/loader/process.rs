//! Loading: which file satisfies each need, and the order in which symbols are looked up.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use warplink_formats::host::Form;

use super::search::Link;
use super::{CudaLibrary, Id, Load, Via, World};
use crate::input::Location;

/// A file that something opens, as opposed to one that is loaded because it is needed.
#[derive(Clone, Copy)]
pub struct Root {
    pub id: Id,
    pub load: Load,
    /// Whether Python opens it, so that other code may have loaded libraries for it.
    pub python: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Search(Via),
    /// A library of that name was loaded before, or was given beside its user.
    Loaded,
    /// It is among the inputs, but the loader would not look there.
    OffPath,
}

/// One entry of a file's list of needed libraries.
pub struct Need {
    pub user: Id,
    pub root: Root,
    pub name: String,
    pub library: Option<CudaLibrary>,
    pub found: Option<(Id, Found)>,
    /// For a CUDA library: every copy on the search path, or with none, other major versions there.
    pub on_path: Vec<(Id, Via)>,
    /// The files through which the user came to be loaded, and the user last.
    pub chain: Vec<Link>,
    /// Whether this machine's folders count for it.
    pub is_local: bool,
    /// Whether the user opens it when it is first used, and so loads without it.
    pub at_run_time: bool,
}

impl Need {
    /// How the library was found, in words.
    pub fn how(&self) -> &'static str {
        match self.found {
            Some((_, Found::Search(via))) => via.describe(),
            _ => "loaded first",
        }
    }
}

/// The order in which files are searched for the symbols of those in `bound`.
pub struct Scope {
    pub root: Root,
    /// The root and all that it needs.
    pub closure: Vec<Id>,
    pub order: Vec<Id>,
    pub bound: Vec<Id>,
    /// Whether it rests on a guess about what is loaded when.
    pub assumed: bool,
}

#[derive(Default)]
pub struct Process {
    pub loaded: Vec<Id>,
    pub needs: Vec<Need>,
    pub scopes: Vec<Scope>,
    /// The files whose symbols serve all, once everything has been opened.
    pub global: Vec<Id>,
    /// How many of `global` come with the program.
    pub from_program: usize,
    dependencies: HashMap<Id, Vec<Id>>,
    /// A program's rpath also serves the libraries that it opens.
    program: Option<Link>,
}

impl Process {
    pub(super) fn has_soname_of(&self, world: &World<'_>, id: Id) -> bool {
        let soname = world.modules[id].dynamic.soname;
        soname.is_some()
            && self.loaded.iter().any(|other| world.modules[*other].dynamic.soname == soname)
    }

    /// Loads a file and, breadth first, all that it needs.
    pub(super) fn open(&mut self, world: &mut World<'_>, root: Root) {
        let start = (root.id, world.modules[root.id].location.clone());
        if world.modules[root.id].host.form == Form::Program {
            self.program = Some(start.clone());
        }
        let first_new = self.loaded.len();
        if !self.loaded.contains(&root.id) {
            self.loaded.push(root.id);
        }
        let program = self.program.iter().filter(|(id, _)| *id != root.id).cloned();
        let mut chains: Vec<Vec<Link>> = vec![program.chain([start]).collect()];
        let (mut closure, mut seen) = (vec![root.id], HashSet::from([root.id]));
        let mut next = 0;
        while let Some(&user) = closure.get(next) {
            let links: Vec<Link> = match self.dependencies.get(&user) {
                Some(ids) => {
                    ids.iter().map(|id| (*id, world.modules[*id].location.clone())).collect()
                }
                None => {
                    let names = world.modules[user].dynamic.needed.clone();
                    let names = names.iter().map(|name| String::from_utf8_lossy(name));
                    let satisfy =
                        |name: Cow<'_, str>| self.satisfy(world, root, &chains[next], &name, false);
                    let links = names.filter_map(satisfy).collect();
                    if let Some(name) = world.modules[user].opened_at_run_time() {
                        self.satisfy(world, root, &chains[next], &name, true);
                    }
                    links
                }
            };
            self.dependencies.insert(user, links.iter().map(|(id, _)| *id).collect());
            for link in links.into_iter().filter(|(id, _)| seen.insert(*id)) {
                closure.push(link.0);
                chains.push(chains[next].iter().cloned().chain([link]).collect());
            }
            next += 1;
        }

        let added: Vec<Id> =
            closure.iter().copied().filter(|id| !self.global.contains(id)).collect();
        let assumed = !world.modules[root.id].is_named();
        // A file binds once, in the scope that first loads it. Any module may be imported first.
        let bound = if assumed { added.clone() } else { self.loaded[first_new..].to_vec() };
        let order: Vec<Id> = self.global.iter().chain(&added).copied().collect();
        if root.load == Load::Global {
            self.global.clone_from(&order);
        }
        if world.modules[root.id].host.form == Form::Program {
            self.from_program = self.global.len();
        }
        self.scopes.push(Scope { root, closure, order, bound, assumed });
    }

    fn satisfy(
        &mut self,
        world: &mut World<'_>,
        root: Root,
        chain: &[Link],
        name: &str,
        at_run_time: bool,
    ) -> Option<Link> {
        let user = chain[chain.len() - 1].0;
        let library = CudaLibrary::named(name);
        // A wheel will be installed elsewhere, so this machine's CUDA says nothing about it.
        let local =
            library.is_none() || matches!(world.modules[root.id].location, Location::Disk(_));
        // The libraries of an installed package count, though only a part of it was given.
        let listed: Vec<Location> = if root.python && local {
            world.packages.listed(name).map(|(_, file)| file.clone()).collect()
        } else {
            Vec::new()
        };
        let (mut on_path, mut damage) = (Vec::new(), None);
        for (location, via) in world.candidates(chain, name, local) {
            match world.module_at(&location, user) {
                Some(id) => on_path.push((id, via, location)),
                None if on_path.is_empty() => damage = damage.or(world.damage_at(&location)),
                None => {}
            }
            if library.is_none() && !on_path.is_empty() {
                break;
            }
        }
        let installed: Vec<Id> =
            listed.iter().filter_map(|file| world.module_at(file, user)).collect();
        if on_path.is_empty() && installed.is_empty() {
            damage = damage.or(listed.iter().find_map(|file| world.damage_at(file)));
        }

        let answers = |id: &Id| {
            world.fit_together(*id, user) && world.modules[*id].answers_to(name.as_bytes())
        };
        // What a guessed order happened to load first must not decide anything.
        let is_certain = world.modules[root.id].is_named();
        let surely_loaded =
            if is_certain { &self.loaded[..] } else { &self.global[..self.from_program] };
        // The loader also knows a library by the name that it was first asked for under.
        let asked_before = || {
            let same = self.needs.iter().filter(|need| need.name == name);
            same.filter_map(|need| Some(need.found?.0)).find(|id| surely_loaded.contains(id))
        };
        let loaded = surely_loaded.iter().copied().find(answers).or_else(asked_before);
        if loaded.is_none() {
            world.problems.borrow_mut().extend(damage);
        }
        let named =
            || (0..world.modules.len()).filter(|id| world.modules[*id].is_named()).find(answers);
        let off_path = || {
            let is_real = |id: &Id| {
                !world.modules[*id].is_stub() && library.as_ref().is_none_or(|l| !l.is_driver())
            };
            let is_near = |id: &Id| {
                world.modules[*id].source.is_some()
                    || self.loaded.contains(id)
                    || installed.contains(id)
            };
            let copies = (0..world.modules.len()).filter(answers).filter(is_near).filter(is_real);
            copies.reduce(|best, id| {
                if world.modules[best].is_older_than(&world.modules[id]) { id } else { best }
            })
        };
        let own_place = |id: Id, found| (id, found, world.modules[id].location.clone());
        let found = match (loaded, on_path.first()) {
            (Some(id), first) if first.is_none_or(|first| first.0 != id) => {
                Some(own_place(id, Found::Loaded))
            }
            (_, Some((id, via, at))) => Some((*id, Found::Search(*via), at.clone())),
            _ => named()
                .map(|id| own_place(id, Found::Loaded))
                .or_else(|| Some(own_place(off_path()?, Found::OffPath))),
        };

        let mut need = Need {
            user,
            root,
            name: name.into(),
            library: library.clone(),
            found: found.as_ref().map(|(id, how, _)| (*id, *how)),
            on_path: on_path.into_iter().map(|(id, via, _)| (id, via)).collect(),
            chain: chain.to_vec(),
            is_local: local,
            at_run_time,
        };
        if let (None, Some(wanted)) = (&found, &library) {
            let is_sibling =
                |file: &str| CudaLibrary::named(file).is_some_and(|l| l.is_other_major_of(wanted));
            for (location, via) in world.listed(chain, local, is_sibling) {
                need.on_path.extend(world.module_at(&location, user).map(|id| (id, via)));
            }
        }
        self.needs.push(need);
        let (id, _, at) = found?;
        if !at_run_time && !self.loaded.contains(&id) {
            self.loaded.push(id);
        }
        Some((id, at))
    }
}
