//! Needed libraries that the loader will not find.

use std::collections::{BTreeMap, BTreeSet};

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::System;

use super::at_users;
use crate::finding::Finding;
use crate::input::Location;
use crate::loader::{Found, Id, Need, Process, Via, World, is_native};

pub fn find(world: &World<'_>, processes: &[Process]) -> Vec<Finding> {
    let needs = || processes.iter().flat_map(|process| &process.needs);
    let mut missing: BTreeMap<(&str, bool), Vec<&Need>> = BTreeMap::new();
    let mut off_path: BTreeMap<&str, Vec<&Need>> = BTreeMap::new();
    for need in needs() {
        let user = &world.modules[need.user];
        let resolvable = is_native(user) && !need.root.python;
        match (&need.library, need.found) {
            (Some(library), _) if library.is_driver() => {}
            (Some(_), None) => missing.entry((&need.name, resolvable)).or_default().push(need),
            // Other libraries matter here only because their symbols could not be checked.
            (None, None) if resolvable && user.is_named() && user.host.system == System::Linux => {
                missing.entry((&need.name, false)).or_default().push(need);
            }
            // On Windows that is the rule: a package names its folders with `add_dll_directory`.
            (Some(_), Some((_, Found::OffPath))) if user.host.system == System::Linux => {
                off_path.entry(package(&user.name)).or_default().push(need);
            }
            _ => {}
        }
    }
    let used: BTreeSet<Id> = needs().filter_map(|need| Some(need.found?.0)).collect();
    let missing =
        missing.into_iter().map(|((_, certain), needs)| not_found(world, &needs, certain, &used));
    missing
        .chain(off_path.into_iter().map(|(package, needs)| unreachable(world, package, &needs)))
        .collect()
}

fn package(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

fn users(needs: &[&Need]) -> Vec<Id> {
    needs.iter().map(|need| need.user).collect::<BTreeSet<_>>().into_iter().collect()
}

fn not_found(
    world: &World<'_>,
    needs: &[&Need],
    mut certain: bool,
    used: &BTreeSet<Id>,
) -> Finding {
    let (need, users) = (needs[0], users(needs));
    let name = &need.name;
    let is_sibling = |id: &Id| {
        let module = &world.modules[*id];
        let other_major = module
            .library
            .as_ref()
            .zip(need.library.as_ref())
            .is_some_and(|(a, b)| a.is_other_major_of(b));
        other_major && module.source.is_some() && world.fit_together(*id, need.user)
    };
    let sibling = need
        .on_path
        .first()
        .map(|(id, _)| *id)
        .or_else(|| (0..world.modules.len()).find(is_sibling));
    let mut diagnostic = match sibling {
        Some(sibling) => {
            // A package may hold builds for several CUDA versions and pick one. If it carries a
            // library that none of its files uses, the wrong one was packed.
            let other = &world.modules[sibling];
            certain |= need.on_path.first().is_some_and(|(_, via)| *via == Via::Origin)
                && other.container() == world.modules[need.user].container()
                && package(&other.name) == package(&world.modules[need.user].name)
                && !used.contains(&sibling);
            let message = format!(
                "`{name}` is needed, but only `{}` is there",
                String::from_utf8_lossy(other.soname())
            );
            at_users(
                Diagnostic::error(codes::WRONG_LIBRARY_VERSION, message),
                world,
                &users,
                "needs it",
            )
            .at(other.place.clone().label("another major version"))
            .help("install that version, or a build for the CUDA that is installed")
        }
        None => {
            let message = format!("`{name}` is needed and will not be found");
            at_users(Diagnostic::error(codes::MISSING_LIBRARY, message), world, &users, "needs it")
                .help("install it, give its wheel or folder too, or pass `--library-path`")
        }
    };
    diagnostic = diagnostic.note(searched(&need.searched));
    if !certain && need.root.python {
        diagnostic = diagnostic
            .note("a Python package may load it by hand, or use the file only if it is installed");
    } else if !is_native(&world.modules[need.user]) {
        diagnostic = diagnostic
            .note("the file is for another system, whose folders cannot be searched from here");
    }
    Finding::new(diagnostic, &[name], users.len()).certain(certain)
}

fn searched(folders: &[(Location, Via)]) -> String {
    let own = folders.iter().filter(|(_, via)| *via != Via::System);
    let mut names: Vec<String> = own
        .map(|(folder, _)| format!("`{}`", std::path::Path::new(".").join(folder.path()).display()))
        .collect();
    if folders.iter().any(|(_, via)| *via == Via::System) {
        names.push("the system's folders".into());
    }
    match names.is_empty() {
        true => "it has no rpath, and this machine's folders do not count for it".into(),
        false => format!("searched {}", names.join(", ")),
    }
}

fn unreachable(world: &World<'_>, package: &str, needs: &[&Need]) -> Finding {
    let names: BTreeSet<&str> = needs.iter().map(|need| &*need.name).collect();
    let message = format!("`{package}` finds CUDA libraries only if something loads them first");
    let diagnostic = at_users(
        Diagnostic::warning(codes::MISSING_LIBRARY, message),
        world,
        &users(needs),
        "needs one",
    )
    .note(format!(
        "these are among the inputs, but no rpath leads to them: {}",
        Vec::from_iter(names.clone()).join(", ")
    ))
    .help("unless the package loads them itself, link with an rpath from `$ORIGIN`");
    Finding::new(diagnostic, &[package], names.len())
}
