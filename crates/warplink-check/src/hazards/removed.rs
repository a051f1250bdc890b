//! Libraries that an installer put into a folder that is checked, and that are gone. No file need
//! be linked against them: Python code imports its modules, and opens other libraries by hand.

use std::path::{Path, PathBuf};

use warplink_diagnostic::{Diagnostic, Place, codes};

use super::PLACES;
use crate::finding::{Finding, count};
use crate::loader::World;
use crate::python::Distribution;
use crate::resolve::{Absence, Opening};

pub fn find(world: &World<'_>, openings: &[Opening<'_, '_>]) -> Vec<Finding> {
    let containers = world.inputs.containers.iter();
    let folders: Vec<PathBuf> = containers.filter_map(|one| one.path.canonicalize().ok()).collect();
    // One that some file is linked against has a finding of its own.
    let is_reported = |file: &Path| {
        let mut gaps = openings.iter().flat_map(|opening| &opening.gaps);
        gaps.any(|gap| matches!(gap.absence, Absence::Removed(_)) && file.ends_with(&gap.need.name))
    };
    let is_gone = |file: &&Path| {
        folders.iter().any(|folder| file.starts_with(folder))
            && !file.exists()
            && !is_reported(file)
    };
    let installed = world.packages.distributions.iter().filter(|one| one.is_installed);
    let findings = installed.filter_map(|lister| {
        let files = lister.libraries.iter().map(|file| file.path());
        finding(world, lister, &Vec::from_iter(files.filter(is_gone)))
    });
    findings.collect()
}

fn finding(world: &World<'_>, lister: &Distribution, files: &[&Path]) -> Option<Finding> {
    let named = files.iter().find(|file| world.packages.is_named_by_code(file));
    let first = named.or(files.first())?.file_name()?.to_string_lossy();
    let message = match files.len() - 1 {
        0 => format!("`{first}` was installed with {}, and is gone", lister.name),
        1 => {
            format!("`{first}` and another file were installed with {}, and are gone", lister.name)
        }
        more => {
            let more = count(more, "other file");
            format!("`{first}` and {more} were installed with {}, and are gone", lister.name)
        }
    };
    let mut diagnostic = Diagnostic::error(codes::MISSING_LIBRARY, message)
        .note(if named.is_some() {
            "Python code loads it"
        } else {
            "whatever opens it at run time will fail"
        })
        .help(lister.repair());
    diagnostic.places.extend(files.iter().take(PLACES).map(Place::file));
    Some(Finding::new(diagnostic, &[&lister.name], files.len()).certain(named.is_some()))
}
