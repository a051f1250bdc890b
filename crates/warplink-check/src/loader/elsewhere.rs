//! Where a library lies that the loader does not find, or finds in another version.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warplink_toolchain::{env, find_cuda};

use super::{CudaLibrary, Need, World};
use crate::finding::without_hash;
use crate::input::Location;

/// The most entries of folders near a file that are looked at.
const LARGEST_WALK: usize = 5000;
const DEEPEST_WALK: usize = 3;

/// What all versions of a library have in common, such as `libssl` or `cudart.so`.
fn stem(name: &str) -> Option<String> {
    let name = without_hash(&name.to_ascii_lowercase());
    if let Some(library) = CudaLibrary::named(&name) {
        return Some(library.family + if name.ends_with(".dll") { ".dll" } else { ".so" });
    }
    let (stem, version) = name.split_once(".so").or(name.split_once(".dll"))?;
    version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()).then(|| stem.to_owned())
}

fn walk(start: &Path, files: &mut Vec<PathBuf>) {
    let (mut pending, limit) = (vec![(start.to_owned(), 0)], files.len() + LARGEST_WALK);
    let mut next = 0;
    while let Some((folder, depth)) = pending.get(next).cloned() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if files.len() + pending.len() > limit {
                return;
            }
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if depth < DEEPEST_WALK {
                pending.push((entry.path(), depth + 1));
            }
        }
        next += 1;
    }
}

/// The library folders of this machine's toolkits and of the active conda environment.
fn usual_folders() -> Vec<PathBuf> {
    let mut folders = find_cuda().found.map(|cuda| cuda.library_folders()).unwrap_or_default();
    let local = Path::new("/usr/local").read_dir().into_iter().flatten().flatten();
    let toolkits = local.filter(|entry| entry.file_name().to_string_lossy().starts_with("cuda"));
    folders.extend(toolkits.map(|toolkit| toolkit.path().join("lib64")));
    folders.extend(env::CONDA_PREFIX.path().map(|prefix| prefix.join("lib")));
    folders
}

impl World<'_> {
    /// The files that are the needed library in any version, those with its very name first. They
    /// are sought on the search path, among the inputs, near the user and in the usual places.
    pub fn copies_elsewhere(&self, need: &Need) -> Vec<Location> {
        let Some(wanted) = stem(&need.name) else { return Vec::new() };
        let start = &wanted.as_bytes()[..wanted.len().min(3)];
        let is_copy = |file: &str| {
            let is_close = file.as_bytes().windows(3).any(|part| part.eq_ignore_ascii_case(start));
            is_close && stem(file).as_ref() == Some(&wanted)
        };
        let on_path = self.listed(&need.chain, need.is_local, is_copy);
        let mut copies: Vec<Location> = on_path.into_iter().map(|(file, _)| file).collect();
        copies.extend(self.modules.iter().map(|module| module.location.clone()));
        copies.extend(self.packages.distributions.iter().flat_map(|one| one.libraries.clone()));
        if let Location::Disk(user) = &self.modules[need.user].location {
            let folder = Path::new(".").join(user.parent().unwrap_or(user));
            let mut files = Vec::new();
            for near in [folder.clone(), folder.join("../lib"), folder.join("../lib64")] {
                walk(&near, &mut files);
            }
            let usual = usual_folders().into_iter().filter_map(|folder| folder.read_dir().ok());
            files.extend(usual.flatten().flatten().map(|entry| entry.path()));
            files.sort();
            copies.extend(files.into_iter().map(Location::Disk));
        }
        let name = |file: &Location| file.path().file_name().unwrap_or_default().to_owned();
        copies.retain(|file| is_copy(&name(file).to_string_lossy()));
        copies.sort_by_key(|file| !name(file).eq_ignore_ascii_case(&need.name));
        let mut seen = BTreeSet::new();
        copies.retain(|file| match file {
            Location::Disk(path) => path
                .canonicalize()
                .is_ok_and(|real| !real.iter().any(|part| part == "stubs") && seen.insert(real)),
            Location::Site(path) => self.site.contains_key(path) && seen.insert(path.clone()),
        });
        copies
    }
}
