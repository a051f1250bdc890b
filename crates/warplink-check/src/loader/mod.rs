//! A model of the dynamic loader. It reads files and never loads them.

mod elsewhere;
mod module;
mod names;
mod paths;
mod process;
mod search;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use typed_arena::Arena;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_formats::host::{self, Form};

pub use module::{Module, nvrtc_builtins};
pub use names::{CudaLibrary, is_interpreter_library, is_system_library, runtime_major};
pub use process::{Found, Need, Process, Root, Scope};
use search::Surroundings;
pub use search::{Via, is_native};

use crate::CheckOptions;
use crate::input::{self, Contents, Inputs, Location, Scratches, Source, damaged};
use crate::inventory::{Inventory, Registered};
use crate::python::{self, Distribution, Habits, Packages};

/// An index into [`World::modules`].
pub type Id = usize;

/// Whether a library's symbols serve those that are loaded after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Load {
    /// `RTLD_GLOBAL`, or linked into the program.
    Global,
    /// `RTLD_LOCAL`, as Python loads extension modules.
    Local,
}

/// Every program and library met so far.
pub struct World<'a> {
    pub modules: Vec<Module<'a>>,
    pub problems: RefCell<Diagnostics>,
    pub packages: Packages<'a>,
    pub inputs: &'a Inputs,
    /// This machine's C library, its `libm`, and for a host link what else `g++` links by itself.
    pub c_libraries: Vec<Id>,
    load: Option<Load>,
    surroundings: Surroundings,
    maps: &'a Arena<Mmap>,
    scratches: Scratches,
    /// By real path; `None` for a file that the loader passes over.
    disk: HashMap<PathBuf, Result<Option<Id>, Diagnostic>>,
    /// Wheels for several Python versions have members of the same name.
    site: HashMap<PathBuf, Vec<Id>>,
}

impl<'a> World<'a> {
    pub fn new(inputs: &'a Inputs, options: &CheckOptions, maps: &'a Arena<Mmap>) -> Self {
        World {
            modules: Vec::new(),
            problems: RefCell::default(),
            packages: Packages::find(inputs),
            inputs,
            c_libraries: Vec::new(),
            load: options.load,
            surroundings: Surroundings::new(options.library_path.clone()),
            maps,
            scratches: Scratches::default(),
            disk: HashMap::new(),
            site: HashMap::new(),
        }
    }

    pub fn add_input(
        &mut self,
        source: &'a Source,
        bytes: Mmap,
        registered: Registered,
    ) -> Result<Id, Diagnostic> {
        let mut module =
            Module::new(source.location.clone(), Some(source), self.maps.alloc(bytes))?;
        module.registered = registered.into();
        let id = self.modules.len();
        match &source.location {
            Location::Disk(path) => {
                self.disk.insert(path.canonicalize().unwrap_or_default(), Ok(Some(id)));
            }
            Location::Site(path) => self.site.entry(path.clone()).or_default().push(id),
        }
        self.modules.push(module);
        Ok(id)
    }

    /// Adds a file that is known to have been loaded.
    pub fn add_loaded(
        &mut self,
        path: &Path,
        registered: Option<Registered>,
    ) -> Result<Id, Diagnostic> {
        let bytes = self.maps.alloc(input::map(path)?);
        let mut module = Module::new(Location::Disk(path.into()), None, bytes)?;
        module.registered = registered.map(Into::into).unwrap_or_default();
        self.modules.push(module);
        Ok(self.modules.len() - 1)
    }

    /// The module's device code, which for a dependency is read at first use.
    pub fn registered(&self, id: Id) -> &Registered {
        let module = &self.modules[id];
        module.registered.get_or_init(|| {
            let contents = Contents::of_host(&module.host, &module.place);
            match contents
                .and_then(|contents| Inventory::read(&contents.groups, &[], &self.scratches))
            {
                Ok(inventory) => inventory.registered(),
                Err(problem) => {
                    self.problems.borrow_mut().push(problem);
                    Registered::default()
                }
            }
        })
    }

    pub fn owner(&self, id: Id) -> Option<&Distribution> {
        self.packages.owner(&self.modules[id].location, self.modules[id].source)
    }

    /// The name of a module's distribution, or else of its top-level folder.
    pub fn project(&self, id: Id) -> &str {
        self.owner(id).map_or(self.modules[id].package(), |owner| &owner.name)
    }

    pub fn habits(&self, id: Id) -> Habits {
        self.packages.habits(&self.modules[id].location, self.modules[id].source)
    }

    /// Whether a file of a wheel or of the disk is there.
    pub fn exists(&self, location: &Location) -> bool {
        match location {
            Location::Disk(path) => path.exists(),
            Location::Site(path) => self.site.contains_key(path),
        }
    }

    /// Reads this machine's C library and `libm`, and with `for_link` those of C++ too.
    pub fn add_c_libraries(&mut self, for_link: bool) {
        let names = [
            "libc.so.6",
            "libm.so.6",
            "libstdc++.so.6",
            "libgcc_s.so.1",
            "libpthread.so.0",
            "libdl.so.2",
            "librt.so.1",
        ];
        for name in names.into_iter().take(if for_link { names.len() } else { 2 }) {
            let files = self.surroundings.system_files(name);
            let native = files
                .iter()
                .find_map(|file| self.disk_module(file).filter(|id| is_native(&self.modules[*id])));
            self.c_libraries.extend(native);
        }
    }

    /// The shared libraries that a host link of the inputs takes.
    pub fn link_libraries(&self) -> impl Iterator<Item = &Module<'a>> {
        let named =
            self.modules.iter().filter(|one| one.is_named() && one.host.form == Form::Library);
        named.chain(self.c_libraries.iter().map(|id| &self.modules[*id]))
    }

    /// The copies of the driver's library that this process's search path leads to, in order.
    pub fn driver_libraries(&mut self) -> Vec<Id> {
        let files = self.surroundings.files_for_any_program("libcuda.so.1");
        let mut ids: Vec<Id> = files.iter().filter_map(|file| self.disk_module(file)).collect();
        ids.retain(|id| is_native(&self.modules[*id]));
        ids
    }

    /// The Python of the environment that a module is installed in. Its rpath serves every module,
    /// which is how conda's libraries are found.
    fn interpreter(&mut self, id: Id) -> Option<Root> {
        let Location::Disk(_) = self.modules[id].location else { return None };
        let path = self.modules[id].real_path();
        let version = path.ancestors().find(|folder| python::is_site(folder))?.parent()?;
        let program = version.parent()?.parent()?.join("bin").join(version.file_name()?);
        // In some environments it is a script.
        input::map(&program).ok().filter(|bytes| host::is_host(bytes))?;
        let id = self.module_at(&Location::Disk(program), id)?;
        Some(Root { id, load: Load::Global, python: true })
    }

    pub fn fit_together(&self, one: Id, other: Id) -> bool {
        let (one, other) = (&self.modules[one].host, &self.modules[other].host);
        (one.system, one.machine) == (other.system, other.machine)
    }

    /// The library at `location`, unless the loader would pass over it as being for another machine.
    fn module_at(&mut self, location: &Location, user: Id) -> Option<Id> {
        let fitting = match location {
            Location::Site(path) => {
                let ids =
                    self.site.get(path)?.iter().copied().filter(|id| self.fit_together(*id, user));
                ids.min_by_key(|id| self.modules[*id].container() != self.modules[user].container())
            }
            Location::Disk(path) => self.disk_module(path),
        };
        fitting.filter(|id| self.fit_together(*id, user))
    }

    fn disk_module(&mut self, path: &Path) -> Option<Id> {
        if !path.is_file() {
            return None;
        }
        let real = path.canonicalize().ok()?;
        if !self.disk.contains_key(&real) {
            let id = self.read(&Location::Disk(path.into()));
            self.disk.insert(real.clone(), id);
        }
        *self.disk[&real].as_ref().ok()?
    }

    /// Why a file that [`World::module_at`] has tried cannot be read. That is a fault only if the
    /// loader comes to the file.
    fn damage_at(&self, location: &Location) -> Option<Diagnostic> {
        let Location::Disk(path) = location else { return None };
        self.disk.get(&path.canonicalize().ok()?)?.clone().err()
    }

    fn read(&mut self, location: &Location) -> Result<Option<Id>, Diagnostic> {
        let bytes: &[u8] = self.maps.alloc(input::map(location.path())?);
        if host::is_32_bit(bytes) {
            return Ok(None);
        }
        if !host::is_host(bytes) {
            let cause = "the loader would stop at it, because it is not a library";
            return Err(damaged(&Place::file(location.path()), &cause));
        }
        self.modules.push(Module::new(location.clone(), None, bytes)?);
        Ok(Some(self.modules.len() - 1))
    }

    /// Loads the inputs. Each program is a process, which also opens the named libraries if it was
    /// named itself. The other libraries share one for each kind of machine.
    pub fn processes(&mut self) -> Vec<Process> {
        let roots = self.roots();
        let is_named = |root: &Root| self.modules[root.id].is_named();
        let (programs, libraries): (Vec<Root>, Vec<Root>) =
            roots.into_iter().partition(|root| self.modules[root.id].host.form == Form::Program);
        let mut lists = Vec::new();
        let mut taken = HashSet::new();
        for program in &programs {
            let joins = |library: &&Root| {
                is_named(program) && is_named(library) && self.fit_together(program.id, library.id)
            };
            let opened: Vec<Root> = libraries.iter().filter(joins).copied().collect();
            taken.extend(opened.iter().map(|root| root.id));
            lists.push([vec![Root { load: Load::Global, ..*program }], opened].concat());
        }
        let mut shared: BTreeMap<_, Vec<Root>> = BTreeMap::new();
        for library in libraries.into_iter().filter(|library| !taken.contains(&library.id)) {
            let module = &self.modules[library.id];
            let build = module.container().map_or(0, |container| self.earlier_builds(container));
            shared
                .entry((module.host.system, module.host.machine, build))
                .or_default()
                .push(library);
        }
        for libraries in shared.into_values() {
            let interpreter = libraries.iter().find_map(|library| self.interpreter(library.id));
            lists.push(interpreter.into_iter().chain(libraries).collect());
        }

        let run = |roots: Vec<Root>| {
            let mut process = Process::default();
            for root in roots {
                // A package that cannot hold links has several copies of a library, and loads one.
                let module = &self.modules[root.id];
                let opened_anyway = module.is_named() || module.is_python_module();
                if opened_anyway || !(process.has_soname_of(self, root.id) || module.is_stub()) {
                    process.open(self, root);
                }
            }
            process
        };
        lists.into_iter().map(run).collect()
    }

    /// The inputs in the order given. Among containers: Python modules, then the libraries that
    /// nothing needs, then any that are still not loaded.
    fn roots(&self) -> Vec<Root> {
        let in_python = |module: &Module<'_>| {
            matches!(module.location, Location::Site(_))
                || module.real_path().ancestors().any(python::is_site)
                || self.packages.owner(&module.location, module.source).is_some()
        };
        let python: HashSet<usize> = (self.modules.iter())
            .filter(|module| in_python(module) || module.is_python_module())
            .filter_map(Module::container)
            .collect();
        let needed: HashSet<&[u8]> =
            self.modules.iter().flat_map(|m| m.dynamic.needed.iter().copied()).collect();
        let root = |id: Id| {
            let module = &self.modules[id];
            let in_package =
                module.container().is_some_and(|container| python.contains(&container));
            let load = self.load.unwrap_or(if in_package { Load::Local } else { Load::Global });
            let is_extension = module.is_python_module()
                || (module.needs_torch() && module.host.form == Form::Library);
            Root { id, load, python: in_package || in_python(module) || is_extension }
        };
        let inputs = (0..self.modules.len()).filter(|id| self.modules[*id].source.is_some());
        let mut roots: Vec<Root> = inputs.map(root).collect();
        let container = |root: &Root| self.modules[root.id].container();
        for run in
            roots.chunk_by_mut(|one, other| container(one).is_some() && container(other).is_some())
        {
            run.sort_by_cached_key(|root| {
                let module = &self.modules[root.id];
                (!module.is_python_module(), needed.contains(module.soname()))
            });
        }
        roots
    }

    /// How many wheels of the same project come before this one. They are never installed together.
    fn earlier_builds(&self, container: usize) -> usize {
        let project = |container: &input::Container| {
            container.wheel.as_ref()?;
            container.path.file_name()?.to_string_lossy().split('-').next().map(str::to_owned)
        };
        let own = project(&self.inputs.containers[container]);
        self.inputs.containers[..container]
            .iter()
            .filter(|other| own.is_some() && project(other) == own)
            .count()
    }
}
