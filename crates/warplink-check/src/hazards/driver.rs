//! A forward-compatibility `libcuda` that hides a newer driver.

use std::collections::BTreeSet;
use std::path::Path;

use warplink_diagnostic::{Diagnostic, codes};

use crate::finding::Finding;
use crate::loader::{Id, Module, Process, World};

/// NVIDIA's `cuda-compat` packages install into a folder called `compat`, or below one.
pub fn is_compatibility_driver(real_path: &Path) -> bool {
    let mut folders = real_path.ancestors().skip(1).take(2).filter_map(Path::file_name);
    folders.any(|folder| folder.to_string_lossy().contains("compat"))
}

pub fn find(world: &World<'_>, processes: &[Process]) -> Vec<Finding> {
    let needs = processes.iter().flat_map(|process| &process.needs);
    let needs = needs.filter(|need| need.library.as_ref().is_some_and(|own| own.is_libcuda()));
    let mut seen = BTreeSet::new();
    let mut findings = Vec::new();
    for need in needs {
        let copies: Vec<Id> = need.on_path.iter().map(|(id, _)| *id).collect();
        if need.found.is_some_and(|(id, _)| copies.first() == Some(&id) && seen.insert(id)) {
            let copies: Vec<&Module<'_>> = copies.iter().map(|id| &world.modules[*id]).collect();
            findings
                .extend(driver_shadow(&copies).map(|found| Finding::new(found, &[&need.name], 1)));
        }
    }
    findings
}

/// The fault, if the first of these copies of `libcuda` is a compatibility package's and hides a
/// newer driver. Over an older driver such a copy does what it is for.
pub fn driver_shadow(copies: &[&Module<'_>]) -> Option<Diagnostic> {
    let (first, rest) = copies.split_first()?;
    let is_compatibility = |module: &Module<'_>| is_compatibility_driver(&module.real_path());
    let driver = rest.iter().find(|other| !other.is_stub() && !is_compatibility(other))?;
    let (own, theirs) = (first.version(), driver.version());
    let is_known = own.len() > 1 && theirs.len() > 1;
    if !is_compatibility(first) || first.is_stub() || (is_known && own >= theirs) {
        return None;
    }
    let shown = |what: &str, version: &[u32]| match version {
        [branch, minor, ..] => format!("{what}, {branch}.{minor}"),
        _ => what.to_owned(),
    };
    let message = "a compatibility package's `libcuda.so.1` is found before the driver's";
    let new = if is_known { Diagnostic::error } else { Diagnostic::warning };
    let diagnostic = new(codes::SHADOWED_LIBRARY, message)
        .at(first.place.clone().label(shown("the compatibility library", &own)))
        .at(driver.place.clone().label(shown("the driver", &theirs)))
        .note("it works only over an older driver; otherwise CUDA fails to start with cudaErrorSystemDriverMismatch (803)")
        .help("take its folder out of LD_LIBRARY_PATH, the rpath and `/etc/ld.so.conf.d`");
    Some(diagnostic)
}
