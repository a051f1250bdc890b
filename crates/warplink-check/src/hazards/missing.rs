//! Needed libraries that the loader will not find.

use std::collections::{BTreeMap, BTreeSet};

use warplink_diagnostic::{Diagnostic, codes};

use super::{PLACES, at_users};
use crate::finding::{Finding, listed};
use crate::input::Location;
use crate::loader::{Id, Need, Via, World, is_native};
use crate::resolve::{Absence, Gap, Opening, Standing};
use crate::unchecked::{self, Unchecked};

pub fn find(
    world: &World<'_>,
    openings: &[Opening<'_, '_>],
    unchecked: &mut Vec<Unchecked>,
) -> Vec<Finding> {
    let needs = openings.iter().flat_map(|opening| &opening.needs);
    let used: BTreeSet<Id> = needs.filter_map(|need| Some(need.found?.0)).collect();
    let mut missing: BTreeMap<(&str, Standing), Vec<&Gap<'_>>> = BTreeMap::new();
    let mut off_path: BTreeMap<&str, Vec<&Gap<'_>>> = BTreeMap::new();
    for opening in openings {
        for gap in &opening.gaps {
            let user = &world.modules[gap.need.user];
            let is_mispacked = is_mispacked(world, gap.need, &used);
            match (&gap.absence, gap.standing) {
                (Absence::OffPath, _) => off_path.entry(user.package()).or_default().push(gap),
                (_, Standing::Unchecked) if !is_mispacked => {
                    let root = &world.modules[opening.root()];
                    // A wheel of NVIDIA's that is given alone is still not known to work.
                    let is_optional = !opening.is_essential && !root.host.has_device_sections();
                    unchecked::add(unchecked, &gap.need.name, &user.name, is_optional, supply(gap));
                }
                (_, standing) => {
                    let standing = if is_mispacked { Standing::Fails } else { standing };
                    missing.entry((&gap.need.name, standing)).or_default().push(gap);
                }
            }
        }
    }
    let (mut findings, mut doubts) = (Vec::new(), BTreeMap::<&str, Vec<Finding>>::new());
    for ((_, standing), gaps) in missing {
        let finding = not_found(world, &gaps, standing == Standing::Fails);
        let need = gaps[0].need;
        if standing == Standing::Doubtful
            && need.root.python
            && finding.diagnostic.code == codes::MISSING_LIBRARY
        {
            doubts.entry(world.project(need.user)).or_default().push(finding);
        } else {
            findings.push(finding);
        }
    }
    findings.extend(doubts.into_iter().filter_map(|(package, parts)| together(package, parts)));
    findings.extend(off_path.into_iter().map(|(package, gaps)| unreachable(world, package, &gaps)));
    findings
}

/// How to have an absent library checked.
fn supply(gap: &Gap<'_>) -> String {
    match &gap.absence {
        Absence::Declared(requirement) => {
            let asker = requirement.extra.as_ref().map(|extra| format!(" of the extra `{extra}`"));
            format!(
                "the requirement `{}`{} brings them: install it, or give its wheels too",
                requirement.text,
                asker.unwrap_or_default()
            )
        }
        _ => "give their wheel or folder too, or pass `--library-path`".into(),
    }
}

fn users(gaps: &[&Gap<'_>]) -> Vec<Id> {
    gaps.iter().map(|gap| gap.need.user).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A package may hold builds for several CUDA versions and pick one. If it carries another major
/// version of the library, which none of its files uses, the wrong one was packed.
fn is_mispacked(world: &World<'_>, need: &Need, used: &BTreeSet<Id>) -> bool {
    let user = &world.modules[need.user];
    need.found.is_none()
        && need.on_path.first().is_some_and(|(id, via)| {
            let other = &world.modules[*id];
            *via == Via::Origin
                && (other.container(), other.package()) == (user.container(), user.package())
                && !used.contains(id)
        })
}

/// Another major version of a CUDA library, on the search path or among the inputs.
fn other_major(world: &World<'_>, need: &Need) -> Option<Id> {
    let is_sibling = |id: &Id| {
        let module = &world.modules[*id];
        let libraries = module.library.as_ref().zip(need.library.as_ref());
        libraries.is_some_and(|(own, wanted)| own.is_other_major_of(wanted))
            && module.source.is_some()
            && world.fit_together(*id, need.user)
    };
    need.on_path.first().map(|(id, _)| *id).or_else(|| (0..world.modules.len()).find(is_sibling))
}

fn not_found(world: &World<'_>, gaps: &[&Gap<'_>], is_certain: bool) -> Finding {
    let (gap, users) = (gaps[0], users(gaps));
    let (need, name) = (gap.need, &gap.need.name);
    let sibling = match gap.absence {
        Absence::Removed(_) => None,
        _ => other_major(world, need).map(|id| &world.modules[id]),
    };
    let (code, message) = match sibling {
        Some(other) => {
            let other = String::from_utf8_lossy(other.soname());
            (
                codes::WRONG_LIBRARY_VERSION,
                format!("`{name}` is needed, but only `{other}` is there"),
            )
        }
        None => (codes::MISSING_LIBRARY, format!("`{name}` is needed and will not be found")),
    };
    let label = if need.at_run_time { "opens it when it is first used" } else { "needs it" };
    let mut diagnostic = at_users(Diagnostic::error(code, message), world, &users, label);
    diagnostic
        .places
        .extend(sibling.map(|other| other.place.clone().label("another major version")));
    diagnostic = diagnostic.note(searched(&world.folders(&need.chain, need.is_local)));
    if need.at_run_time {
        diagnostic = diagnostic.note("NVRTC loads without it, and then every compilation fails");
    }

    let mut copies = world.copies_elsewhere(need);
    copies.retain(|copy| sibling.is_none_or(|sibling| sibling.location != *copy));
    let is_same = |copy: &&Location| {
        copy.path().file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    for copy in copies.iter().take(PLACES) {
        let what = if is_same(&copy) { "a copy" } else { "another version" };
        diagnostic = diagnostic.note(format!("{what} lies at `{}`", copy.shown()));
    }
    let help = match (
        &gap.absence,
        copies.iter().find(is_same).and_then(|copy| Some(copy.with(copy.path().parent()?))),
    ) {
        (Absence::Removed(lister), _) => {
            diagnostic = diagnostic
                .note(format!("the `RECORD` of {} lists it, but it is gone", lister.name));
            lister.repair()
        }
        (Absence::Declared(requirement), _) if sibling.is_none() => {
            format!("a requirement is not installed: run `pip install '{}'`", requirement.text)
        }
        (Absence::Lacking(other), _) => {
            let (other, version) = (&other.name, &other.version);
            diagnostic =
                diagnostic.note(format!("{other} {version} is there, but does not bring it"));
            format!(
                "install a build of {other} for the same version of CUDA, or rebuild against this one"
            )
        }
        (_, Some(folder)) => {
            format!(
                "put `{}` on the library path, or link with an rpath that leads there",
                folder.shown()
            )
        }
        _ if sibling.is_some() => {
            "install that version, or a build for the CUDA that is installed".into()
        }
        _ => "install it, give its wheel or folder too, or pass `--library-path`".into(),
    };
    if !is_certain && need.root.python {
        diagnostic = diagnostic.note(BY_HAND);
    } else if !is_native(&world.modules[need.user]) {
        diagnostic = diagnostic
            .note("the file is for another system, whose folders cannot be searched from here");
    }
    Finding::new(diagnostic.help(help), &[name], users.len()).certain(is_certain)
}

const BY_HAND: &str =
    "no requirement brings it, so the file fails to load unless the user installs it";

/// One warning for all the libraries that one package lacks.
fn together(package: &str, mut parts: Vec<Finding>) -> Option<Finding> {
    if parts.len() < 2 {
        return parts.pop();
    }
    let names = parts.iter().flat_map(|part| &part.subjects).map(|(name, _)| format!("`{name}`"));
    let message = format!("`{package}` needs {}, which will not be found", listed(names));
    let mut diagnostic = Diagnostic::warning(codes::MISSING_LIBRARY, message)
        .note(
            "no requirement brings them, so these files fail to load unless the user installs them",
        )
        .help("install them, give their wheels or folders too, or pass `--library-path`");
    for part in &parts {
        let copies = part.diagnostic.notes.iter().filter(|note| note.contains(" lies at "));
        diagnostic.notes.extend(copies.cloned());
        for place in part.diagnostic.places.iter().map(|place| place.clone().label("needs one")) {
            if diagnostic.places.len() < PLACES && !diagnostic.places.contains(&place) {
                diagnostic.places.push(place);
            }
        }
    }
    Some(Finding::joined(diagnostic, parts))
}

fn searched(folders: &[(Location, Via)]) -> String {
    let own = folders.iter().filter(|(_, via)| *via != Via::System);
    let mut names: Vec<String> = own.map(|(folder, _)| format!("`{}`", folder.shown())).collect();
    if folders.iter().any(|(_, via)| *via == Via::System) {
        names.push("the system's folders".into());
    }
    if names.is_empty() {
        "it has no rpath, and this machine's folders do not count for it".into()
    } else {
        format!("searched {}", names.join(", "))
    }
}

fn unreachable(world: &World<'_>, package: &str, gaps: &[&Gap<'_>]) -> Finding {
    let found = gaps.iter().filter_map(|gap| Some((&*gap.need.name, gap.need.found?.0)));
    let found: BTreeMap<&str, Id> = found.collect();
    let message = format!("`{package}` finds some libraries only if something loads them first");
    let paths = found.values().map(|id| format!("`{}`", world.modules[*id].location.shown()));
    let diagnostic = Diagnostic::error(codes::MISSING_LIBRARY, message);
    let diagnostic = at_users(diagnostic, world, &users(gaps), "needs one")
        .note(format!("no rpath leads to {}", listed(paths)))
        .help("link with an rpath from `$ORIGIN`, or load them first");
    let is_certain = gaps.iter().any(|gap| gap.standing == Standing::Fails);
    Finding::new(diagnostic, &[package], found.len()).certain(is_certain)
}
