//! Where the loader looks for a library: ld.so(8) on Linux, and "Dynamic-link library search
//! order" in Microsoft's documentation.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use warplink_formats::host::{self, Form, Machine, System};
use warplink_toolchain::env;

use super::paths::{expand, hardware_levels, origin, uses_origin};
use super::{Id, Module, World};
use crate::input::Location;

/// Why the loader looks in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// An rpath that starts at `$ORIGIN`, or on Windows the file's own folder.
    Origin,
    Rpath,
    LibraryPath,
    System,
}

impl Via {
    pub fn describe(self) -> &'static str {
        match self {
            Via::Origin => "found relative to its user",
            Via::Rpath => "found through an rpath",
            Via::LibraryPath => "found through the library path",
            Via::System => "found in the system's folders",
        }
    }
}

/// A module, and the path by which the loader came to it, which is what `$ORIGIN` goes by.
pub type Link = (Id, Location);

/// This machine's own places.
pub struct Surroundings {
    /// From the options, for files on disk and in wheels alike.
    given: Option<Vec<PathBuf>>,
    inherited: Vec<PathBuf>,
    /// `ld.so.cache`
    cache: Vec<(String, PathBuf)>,
    levels: Vec<&'static str>,
    /// Whether each folder that was searched has a `glibc-hwcaps`.
    has_levels: RefCell<HashMap<PathBuf, bool>>,
}

impl Surroundings {
    pub fn new(given: Option<Vec<PathBuf>>) -> Surroundings {
        let variable = if cfg!(windows) { env::PATH } else { env::LD_LIBRARY_PATH }.get();
        let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
        let levels = hardware_levels();
        let is_usable = |(_, path): &(&str, &str)| {
            let level = path.split_once("/glibc-hwcaps/").and_then(|(_, at)| at.split('/').next());
            level.is_none_or(|level| levels.contains(&level))
        };
        let cache = host::loader_cache(&cache).into_iter().filter(is_usable);
        Surroundings {
            given: given.map(split_at_semicolons),
            inherited: split_at_semicolons(
                variable.iter().flat_map(std::env::split_paths).collect(),
            ),
            cache: cache.map(|(name, path)| (name.into(), path.into())).collect(),
            levels,
            has_levels: RefCell::default(),
        }
    }

    /// The files that the loader tries for `name` once it comes to the system's own.
    pub fn system_files(&self, name: &str) -> Vec<PathBuf> {
        let cached = self.cache.iter().filter(|(own, _)| own == name).map(|(_, path)| path.clone());
        cached.chain(default_folders().into_iter().map(|folder| folder.join(name))).collect()
    }

    /// The files that the loader tries for `name` in a program with no rpath.
    pub fn files_for_any_program(&self, name: &str) -> Vec<PathBuf> {
        self.inherited
            .iter()
            .map(|folder| folder.join(name))
            .chain(self.system_files(name))
            .collect()
    }

    /// The files that the loader tries for `name` in one folder.
    fn files_in(&self, folder: &Location, name: &str) -> Vec<Location> {
        let by_level = folder.path().join("glibc-hwcaps");
        let mut known = self.has_levels.borrow_mut();
        let has_levels = matches!(folder, Location::Site(_))
            || *known.entry(by_level.clone()).or_insert_with(|| by_level.is_dir());
        let levels = if has_levels { &self.levels[..] } else { &[] };
        let folders = levels.iter().map(|level| by_level.join(level)).chain([folder.path().into()]);
        folders.map(|path| folder.with(path.join(name))).collect()
    }
}

fn default_folders() -> Vec<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    [&multiarch, "lib64", "lib"]
        .map(|name| ["/", "/usr"].map(|top| Path::new(top).join(name)))
        .concat()
}

/// glibc takes `;` between the folders of `LD_LIBRARY_PATH` as well as `:`.
fn split_at_semicolons(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let split = |folder: PathBuf| match folder.to_str() {
        Some(list) => list.split(';').map(PathBuf::from).collect(),
        None => vec![folder],
    };
    folders.into_iter().flat_map(split).collect()
}

/// Whether this machine could load the module, so that its folders say anything about it.
pub fn is_native(module: &Module<'_>) -> bool {
    let system = match module.host.system {
        System::Linux => cfg!(target_os = "linux"),
        System::Windows => cfg!(windows),
    };
    system
        && match module.host.machine {
            Machine::X86_64 => cfg!(target_arch = "x86_64"),
            Machine::Aarch64 => cfg!(target_arch = "aarch64"),
            Machine::Other => false,
        }
}

impl World<'_> {
    /// The files that the loader would try for `name`, in order. `chain` runs from the file that
    /// was opened to the one that needs `name`. Without `local`, this machine's folders are left out.
    pub fn candidates(&self, chain: &[Link], name: &str, local: bool) -> Vec<(Location, Via)> {
        let (user, from) = &chain[chain.len() - 1];
        let user = &self.modules[*user];
        if user.host.system == System::Windows {
            return self.listed(chain, local, |file| file.eq_ignore_ascii_case(name));
        }
        if name.contains('/') {
            return expand(name, user, from).into_iter().collect();
        }
        let folders = self.folders(chain, local).into_iter();
        let tried = |(folder, via): (Location, Via)| {
            self.surroundings.files_in(&folder, name).into_iter().map(move |file| (file, via))
        };
        let mut files: Vec<_> = folders.flat_map(tried).collect();
        let system = files.iter().position(|(_, via)| *via == Via::System).unwrap_or(files.len());
        files.splice(system..system, self.cached(user, local, &|file| file == name));
        files
    }

    /// The files in all the places searched whose names are `wanted`.
    pub(super) fn listed(
        &self,
        chain: &[Link],
        local: bool,
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<(Location, Via)> {
        let is_wanted =
            |path: &Path| path.file_name().is_some_and(|name| wanted(&name.to_string_lossy()));
        let mut files = Vec::new();
        for (folder, via) in self.folders(chain, local) {
            let mut paths: Vec<PathBuf> = match &folder {
                Location::Disk(path) => {
                    let entries =
                        Path::new(".").join(path).read_dir().into_iter().flatten().flatten();
                    entries
                        .map(|entry| path.join(entry.file_name()))
                        .filter(|p| is_wanted(p))
                        .collect()
                }
                Location::Site(path) => {
                    let inside = |file: &&PathBuf| file.parent() == Some(path) && is_wanted(file);
                    self.site.keys().filter(inside).cloned().collect()
                }
            };
            paths.sort();
            files.extend(paths.into_iter().map(|path| (folder.with(path), via)));
        }
        files.extend(self.cached(&self.modules[chain[chain.len() - 1].0], local, &wanted));
        files
    }

    fn cached(
        &self,
        user: &Module<'_>,
        local: bool,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<(Location, Via)> {
        if !local || !is_native(user) || user.dynamic.no_default_folders {
            return Vec::new();
        }
        let entries = self.surroundings.cache.iter().filter(|(name, _)| wanted(name));
        entries.map(|(_, path)| (Location::Disk(path.clone()), Via::System)).collect()
    }

    pub fn folders(&self, chain: &[Link], local: bool) -> Vec<(Location, Via)> {
        let (user, from) = &chain[chain.len() - 1];
        let user = &self.modules[*user];
        let local = local && is_native(user);
        let on_disk = |via| move |path: &PathBuf| (Location::Disk(path.clone()), via);
        let inherited = if local { &self.surroundings.inherited[..] } else { &[] };
        let library_path = self.surroundings.given.as_deref().unwrap_or(inherited);
        // In the library path `$ORIGIN` is the program's folder, which a library alone does not tell.
        let (first, at) = (&self.modules[chain[0].0], &chain[0].1);
        let library_path = library_path.iter().filter_map(|folder| match folder.to_str() {
            Some(entry) if uses_origin(entry) && first.host.form != Form::Program => None,
            Some(entry) => Some((expand(entry, first, at)?.0, Via::LibraryPath)),
            None => Some((Location::Disk(folder.clone()), Via::LibraryPath)),
        });
        let mut folders = Vec::new();
        if user.host.system == System::Windows {
            // Windows looks beside the file that was opened, never beside each dependency.
            folders.push((origin(first, at), Via::Origin));
            let windows = if local { env::SYSTEM_ROOT.path() } else { None };
            let system: Vec<_> =
                windows.iter().flat_map(|w| [w.join("System32"), w.clone()]).collect();
            folders.extend(system.iter().map(on_disk(Via::System)));
            // Python does not search `PATH` for a module's DLLs.
            if self.surroundings.given.is_some() || !first.is_python_module() {
                folders.extend(library_path);
            }
            return folders;
        }
        let split = |list: Option<&[u8]>, owner, at| -> Vec<_> {
            let list = String::from_utf8_lossy(list.unwrap_or_default());
            if list.is_empty() {
                return Vec::new();
            }
            list.split(':').filter_map(|part| expand(part, owner, at)).collect()
        };
        // A runpath switches off its own file's rpath, and for that file's needs everyone's.
        if user.dynamic.runpath.is_none() {
            for (owner, at) in chain.iter().rev().map(|(id, at)| (&self.modules[*id], at)) {
                if owner.dynamic.runpath.is_none() {
                    folders.extend(split(owner.dynamic.rpath, owner, at));
                }
            }
        }
        folders.extend(library_path);
        folders.extend(split(user.dynamic.runpath, user, from));
        if local && !user.dynamic.no_default_folders {
            folders.extend(default_folders().iter().map(on_disk(Via::System)));
        }
        folders
    }
}
