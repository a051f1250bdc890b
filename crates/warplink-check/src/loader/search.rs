//! Where the loader looks for a library: ld.so(8) on Linux, and "Dynamic-link library search
//! order" in Microsoft's documentation.

use std::path::{Component, Path, PathBuf};

use warplink_formats::host::{self, Form, Machine, System};
use warplink_toolchain::env;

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
}

impl Surroundings {
    pub fn new(given: Option<Vec<PathBuf>>) -> Surroundings {
        let variable = if cfg!(windows) { env::PATH } else { env::LD_LIBRARY_PATH }.get();
        let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
        let cache = host::loader_cache(&cache).into_iter();
        Surroundings {
            given,
            inherited: variable.iter().flat_map(std::env::split_paths).collect(),
            cache: cache.map(|(name, path)| (name.into(), path.into())).collect(),
        }
    }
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
    pub(super) fn candidates(
        &self,
        chain: &[Link],
        name: &str,
        local: bool,
    ) -> Vec<(Location, Via)> {
        let (user, from) = &chain[chain.len() - 1];
        let user = &self.modules[*user];
        if user.host.system == System::Windows {
            return self.listed(chain, local, |file| file.eq_ignore_ascii_case(name));
        }
        if name.contains('/') {
            return expand(name, user, from).into_iter().collect();
        }
        let folders = self.folders(chain, local).into_iter();
        let mut files: Vec<_> =
            folders.map(|(folder, via)| (folder.with(folder.path().join(name)), via)).collect();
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
        let used = local && is_native(user) && !user.dynamic.no_default_folders;
        let entries = self.surroundings.cache.iter().filter(|(name, _)| used && wanted(name));
        entries.map(|(_, path)| (Location::Disk(path.clone()), Via::System)).collect()
    }

    pub(super) fn folders(&self, chain: &[Link], local: bool) -> Vec<(Location, Via)> {
        let (user, from) = &chain[chain.len() - 1];
        let user = &self.modules[*user];
        let local = local && is_native(user);
        let on_disk = |via| move |path: &PathBuf| (Location::Disk(path.clone()), via);
        let inherited = Some(&self.surroundings.inherited).filter(|_| local);
        let library_path = self.surroundings.given.as_ref().or(inherited);
        let library_path = library_path.into_iter().flatten().map(on_disk(Via::LibraryPath));
        let mut folders = Vec::new();
        if user.host.system == System::Windows {
            // Windows looks beside the file that was opened, never beside each dependency.
            let (root, at) = &chain[0];
            folders.push((origin(&self.modules[*root], at), Via::Origin));
            let windows = env::SYSTEM_ROOT.path().filter(|_| local);
            let system: Vec<_> =
                windows.iter().flat_map(|w| [w.join("System32"), w.clone()]).collect();
            folders.extend(system.iter().map(on_disk(Via::System)));
            // Python does not search `PATH` for a module's DLLs.
            if self.surroundings.given.is_some() || !self.modules[*root].is_python_module() {
                folders.extend(library_path);
            }
            return folders;
        }
        let split = |list: Option<&[u8]>, owner, at| -> Vec<_> {
            let list = String::from_utf8_lossy(list.unwrap_or_default());
            list.split(':')
                .filter(|_| !list.is_empty())
                .filter_map(|part| expand(part, owner, at))
                .collect()
        };
        // A runpath switches off its own file's rpath, and for that file's needs everyone's.
        if user.dynamic.runpath.is_none() {
            for (owner, at) in chain.iter().rev().map(|(id, at)| (&self.modules[*id], at)) {
                folders.extend(split(
                    owner.dynamic.rpath.filter(|_| owner.dynamic.runpath.is_none()),
                    owner,
                    at,
                ));
            }
        }
        folders.extend(library_path);
        folders.extend(split(user.dynamic.runpath, user, from));
        if local && !user.dynamic.no_default_folders {
            let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
            let names = [&multiarch, "lib64", "lib"];
            let system = names.map(|name| ["/", "/usr"].map(|top| Path::new(top).join(name)));
            folders.extend(system.iter().flatten().map(on_disk(Via::System)));
        }
        folders
    }
}

fn origin(module: &Module<'_>, at: &Location) -> Location {
    // Only a program's own path has its links resolved.
    let real = match at {
        Location::Disk(path) if module.host.form == Form::Program => path.canonicalize().ok(),
        _ => None,
    };
    at.with(real.as_deref().unwrap_or(at.path()).parent().unwrap_or(Path::new("")))
}

/// One entry of an rpath, with its tokens replaced. `None` if it leads out of `site-packages`.
fn expand(entry: &str, owner: &Module<'_>, at: &Location) -> Option<(Location, Via)> {
    let platform = if owner.host.machine == Machine::Aarch64 { "aarch64" } else { "x86_64" };
    // glibc's own folder, which Debian names differently.
    let multiarch = format!("lib/{platform}-linux-gnu");
    let lib = if Path::new("/").join(&multiarch).is_dir() { &multiarch } else { "lib64" };
    let mut entry = entry.replace("${ORIGIN}", "$ORIGIN");
    for (token, value) in [("LIB", lib), ("PLATFORM", platform)] {
        entry = entry.replace(&format!("${{{token}}}"), value).replace(&format!("${token}"), value);
    }
    let Some(rest) = entry.strip_prefix("$ORIGIN") else {
        return Some((Location::Disk(entry.into()), Via::Rpath));
    };
    let start = origin(owner, at);
    let joined = start.path().join(rest.trim_start_matches('/'));
    let Location::Site(_) = start else { return Some((Location::Disk(joined), Via::Origin)) };
    let mut path = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir => path.pop().then_some(())?,
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    Some((Location::Site(path), Via::Origin))
}
