//! CUDA libraries that the loader finds, but that are not the ones meant.

use std::collections::{BTreeMap, BTreeSet};

use warplink_diagnostic::{Diagnostic, codes, warning};
use warplink_formats::host::Symbol;

use super::{Undefined, at_users};
use crate::finding::{Finding, examples};
use crate::input::Location;
use crate::loader::{CudaLibrary, Found, Id, Need, Process, Via, World, runtime_major};

/// Takes the symbols that are undefined because a CUDA library is too old.
pub(super) fn find(
    world: &World<'_>,
    processes: &[Process],
    undefined: &mut Vec<Undefined<'_, '_, '_>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut by_provider: BTreeMap<Id, Vec<(&Process, &Need)>> = BTreeMap::new();
    for process in processes {
        for need in process.needs.iter().filter(|need| need.library.is_some()) {
            if let Some((provider, _)) = need.found {
                by_provider.entry(provider).or_default().push((process, need));
            }
        }
        findings.extend(mixed_majors(world, process));
    }
    for (id, module) in world.modules.iter().enumerate() {
        let needs = by_provider.get(&id).map_or(&[][..], Vec::as_slice);
        if module.is_stub() && !needs.is_empty() {
            findings.push(stub(world, id, needs));
        } else if module.library.as_ref().is_some_and(CudaLibrary::is_libcuda) {
            findings.extend(bundled(world, id, needs));
        } else {
            findings.extend(outdated(world, id, needs, undefined));
        }
        findings.extend(older_runtime(world, id));
    }
    findings
}

fn users(needs: &[(&Process, &Need)]) -> Vec<Id> {
    needs.iter().map(|(_, need)| need.user).collect::<BTreeSet<_>>().into_iter().collect()
}

fn stub(world: &World<'_>, id: Id, needs: &[(&Process, &Need)]) -> Finding {
    let (need, users) = (needs[0].1, users(needs));
    let message =
        format!("`{}` resolves to the toolkit's stub, in which every call fails", need.name);
    let diagnostic = Diagnostic::error(codes::STUB_LIBRARY, message)
        .at(world.modules[id].place.clone().label(need.how()));
    let diagnostic = at_users(diagnostic, world, &users, "needs it")
        .help("stubs are for linking only: keep them out of rpaths, the library path and packages");
    Finding::new(diagnostic, &[&need.name], users.len())
}

fn bundled(world: &World<'_>, id: Id, needs: &[(&Process, &Need)]) -> Option<Finding> {
    let module = &world.modules[id];
    let carried: Vec<_> = needs
        .iter()
        .copied()
        .filter(|(_, n)| n.found == Some((id, Found::Search(Via::Origin))))
        .collect();
    let in_wheel = matches!(module.location, Location::Site(_));
    let in_package = module.source.is_some()
        && module.location.path().iter().any(|part| part == "site-packages");
    if carried.is_empty() && !in_wheel && !in_package {
        return None;
    }
    let message = format!("`{}` is a copy of the driver's own library", module.name);
    let diagnostic = Diagnostic::error(codes::BUNDLED_DRIVER, message).at(module.place.clone());
    let diagnostic = at_users(diagnostic, world, &users(&carried), "loads it")
        .note("it works only with the kernel module of exactly its version")
        .help("leave it out; for auditwheel, pass `--exclude libcuda.so.1`");
    // A copy on disk may have been made for this very machine; a wheel goes to others.
    Some(Finding::new(diagnostic, &[&module.name], 1).certain(in_wheel && !carried.is_empty()))
}

/// The copy `id` lacks what its users need, or hides a newer copy that was meant for them.
fn outdated(
    world: &World<'_>,
    id: Id,
    needs: &[(&Process, &Need)],
    undefined: &mut Vec<Undefined<'_, '_, '_>>,
) -> Option<Finding> {
    let chosen = &world.modules[id];
    let library = needs.first()?.1.library.as_ref().filter(|library| !library.is_driver())?;
    let is_copy = |other: &Id| {
        let module = &world.modules[*other];
        *other != id
            && module.answers_to(chosen.soname())
            && world.fit_together(*other, id)
            && !module.is_stub()
    };
    let copies: Vec<Id> = (0..world.modules.len()).filter(is_copy).collect();
    let mut lacking: Vec<&Symbol<'_>> = Vec::new();
    let (mut affected, mut hidden, mut is_certain) = (Vec::new(), None, false);
    for &(process, need) in needs {
        let is_lacking = |one: &mut Undefined<'_, '_, '_>| {
            let symbol = one.unresolved.symbol;
            let is_own = match symbol.library {
                Some(name) => name == need.name.as_bytes(),
                None => {
                    library.owns(symbol.name)
                        || copies.iter().any(|copy| world.modules[*copy].lookup(symbol).is_some())
                }
            };
            is_own && one.unresolved.user == need.user && std::ptr::eq(one.opening.process, process)
        };
        let before = lacking.len();
        for one in undefined.extract_if(.., is_lacking) {
            lacking.push(one.unresolved.symbol);
            is_certain |= one.is_certain();
        }
        // That a system has a newer copy than the one a package brings for itself is no fault.
        let is_own = |via: Via| matches!(via, Via::Origin | Via::Rpath);
        let brought = matches!(need.found, Some((_, Found::Search(via))) if is_own(via) && need.on_path.iter().filter(|(_, via)| is_own(*via)).count() == 1);
        let mut meant = need
            .on_path
            .iter()
            .filter(|(_, via)| !brought && *via != Via::System)
            .map(|(copy, _)| *copy);
        let newer =
            meant.find(|copy| copies.contains(copy) && chosen.is_older_than(&world.modules[*copy]));
        if lacking.len() > before || newer.is_some() {
            affected.push((process, need));
            hidden = hidden.or(newer);
        }
    }
    let Some(&(_, need)) = affected.first() else { return race(world, id, needs, &copies) };
    let complete =
        |copy: &&Id| lacking.iter().all(|symbol| world.modules[**copy].lookup(symbol).is_some());
    let hidden = hidden.or(copies.iter().find(complete).copied());
    let (code, message) = match hidden {
        Some(_) => (
            codes::SHADOWED_LIBRARY,
            format!("an older `{}` is found before a newer one", need.name),
        ),
        None => (codes::OUTDATED_LIBRARY, format!("the `{}` that is found is too old", need.name)),
    };
    let mut diagnostic =
        Diagnostic::error(code, message).at(chosen.place.clone().label(need.how()));
    diagnostic.places.extend(hidden.map(|copy| world.modules[copy].place.clone().label("newer")));
    diagnostic = at_users(diagnostic, world, &users(&affected), "needs it");
    let names: Vec<&[u8]> =
        Vec::from_iter(lacking.iter().map(|symbol| symbol.name).collect::<BTreeSet<_>>());
    if !names.is_empty() {
        diagnostic = diagnostic.note(format!(
            "it lacks these, which gives \"undefined symbol\":\n{}",
            examples(&names, "")
        ));
    }
    let help = if hidden.is_some() {
        "take the older copy off the search path"
    } else {
        "install a newer release"
    };
    // A Python package whose rpath does not lead to its copy may load that one by hand first.
    let by_hand = need.root.python
        && hidden.is_some_and(|copy| need.on_path.iter().all(|(other, _)| *other != copy));
    let certain = is_certain
        && !by_hand
        && (hidden.is_none() || !matches!(need.found, Some((_, Found::OffPath))));
    let finding = Finding::new(diagnostic.help(help), &[&need.name], names.len()).certain(certain);
    Some(Finding { may_not_load: finding.may_not_load && !names.is_empty(), ..finding })
}

/// Two packages each bring a copy. The one imported first serves both.
fn race(world: &World<'_>, id: Id, needs: &[(&Process, &Need)], copies: &[Id]) -> Option<Finding> {
    let ((process, need), older) = (needs[0], &world.modules[id]);
    let rival = process.needs.iter().find(|other| {
        other.found.is_some_and(|(copy, _)| {
            copies.contains(&copy) && older.is_older_than(&world.modules[copy])
        })
    })?;
    let message = format!("an older `{}` hides a newer one if it is loaded first", need.name);
    let diagnostic = Diagnostic::warning(codes::SHADOWED_LIBRARY, message)
        .at(older.place.clone().label(format!("older, for `{}`", world.modules[need.user].name)))
        .at(world.modules[rival.found?.0]
            .place
            .clone()
            .label(format!("newer, for `{}`", world.modules[rival.user].name)))
        .help("install one copy for both, or import the user of the newer one first");
    Some(Finding::new(diagnostic, &[&need.name], 0))
}

fn mixed_majors(world: &World<'_>, process: &Process) -> Vec<Finding> {
    let mut pairs = BTreeSet::new();
    for scope in &process.scopes {
        let needs = process.needs.iter().enumerate().filter(|(_, n)| {
            n.library.is_some()
                && n.found.is_some()
                && !n.at_run_time
                && scope.order.contains(&n.user)
        });
        let mut first: BTreeMap<&str, (usize, &CudaLibrary)> = BTreeMap::new();
        for (index, library) in
            needs.filter_map(|(index, need)| Some((index, need.library.as_ref()?)))
        {
            let (earlier, known) = *first.entry(&library.family).or_insert((index, library));
            if known.is_other_major_of(library) {
                pairs.insert((earlier, index));
            }
        }
    }
    let mut families = BTreeSet::new();
    let pairs = pairs.into_iter().map(|(one, other)| (&process.needs[one], &process.needs[other]));
    let finding = |(one, other): (&Need, &Need)| {
        let place = |need: &Need| {
            world.modules[need.user].place.clone().label(format!("needs {}", need.name))
        };
        let message = format!("`{}` and `{}` are loaded into one process", one.name, other.name);
        let diagnostic = Diagnostic::warning(codes::WRONG_LIBRARY_VERSION, message)
            .at(place(one))
            .at(place(other))
            .note("each keeps its own state, so a handle from one is not valid in the other")
            .help("use builds for one major version of CUDA");
        Finding::new(diagnostic, &[&one.name, &other.name], 1)
    };
    pairs.filter(|(one, other)| families.insert((&one.name, &other.name))).map(finding).collect()
}

/// Device code from one toolkit, linked against an earlier major version's runtime.
fn older_runtime(world: &World<'_>, id: Id) -> Option<Finding> {
    let module = Some(&world.modules[id]).filter(|module| module.source.is_some())?;
    let runtime = runtime_major(&module.dynamic)?;
    let compiler = world.registered(id).cuda.filter(|compiler| *compiler > runtime)?;
    let diagnostic = warning!(
        WRONG_LIBRARY_VERSION,
        "`{}` was compiled with CUDA {compiler} but linked against the CUDA {runtime} runtime",
        module.name
    )
    .at(module.place.clone())
    .help("link against the runtime of the toolkit that compiles");
    Some(Finding::new(diagnostic, &[&module.name], 1))
}
