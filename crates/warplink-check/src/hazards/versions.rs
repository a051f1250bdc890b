//! Libraries that lack a symbol version which their users were linked against.

use std::collections::{BTreeMap, BTreeSet};

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::{Dynamic, Host};

use super::at_users;
use crate::finding::{Finding, listed};
use crate::input::{self, Location};
use crate::loader::{Id, Need, World};
use crate::resolve::{MissingVersion, Opening, Standing};
use crate::unchecked::{self, Unchecked};

/// The GCC release that brought each minor number of `GLIBCXX_3.4` ("ABI Policy and Guidelines" in
/// the libstdc++ manual).
const GCC_RELEASES: &[(u32, &str)] = &[
    (21, "5.1"),
    (22, "6.1"),
    (23, "7.1"),
    (24, "7.2"),
    (25, "8.1"),
    (26, "9.1"),
    (27, "9.2"),
    (28, "9.3"),
    (29, "11.1"),
    (30, "12.1"),
    (31, "13.1"),
    (32, "13.2"),
    (33, "14.1"),
    (34, "15.1"),
];

pub fn find(
    world: &World<'_>,
    openings: &[Opening<'_, '_>],
    unchecked: &mut Vec<Unchecked>,
) -> Vec<Finding> {
    let mut by_provider: BTreeMap<Id, Vec<&MissingVersion<'_>>> = BTreeMap::new();
    for missing in openings.iter().flat_map(|opening| &opening.versions) {
        if missing.standing == Standing::Unchecked {
            let help = "the wheel is for newer systems than this one: give the folder of such a system's libraries with `--library-path`";
            let user = &world.modules[missing.need.user].name;
            unchecked::add(unchecked, &missing.need.name, user, false, help.into());
        } else if !world.modules[missing.provider].is_stub() {
            by_provider.entry(missing.provider).or_default().push(missing);
        }
    }
    by_provider.into_iter().map(|(provider, missing)| finding(world, provider, &missing)).collect()
}

/// Another file with the needed library's name, of which `is_better` holds.
pub fn better_copy(
    world: &World<'_>,
    need: &Need,
    is_better: impl Fn(&Dynamic<'_>) -> bool,
) -> Option<Location> {
    let is_wanted = |copy: &Location| {
        if let Some(known) = world.modules.iter().find(|module| module.location == *copy) {
            return is_better(&known.dynamic);
        }
        let Ok(bytes) = input::map(copy.path()) else { return false };
        Host::parse(&bytes).and_then(|host| host.dynamic()).is_ok_and(|dynamic| is_better(&dynamic))
    };
    let copies = world.copies_elsewhere(need).into_iter();
    copies.filter(|copy| copy.path().ends_with(&need.name)).find(is_wanted)
}

fn numbers(version: &[u8]) -> Vec<u32> {
    let text = String::from_utf8_lossy(version);
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

/// The name of a version without its numbers, such as `GLIBCXX_`.
fn series(version: &[u8]) -> &[u8] {
    version.split(u8::is_ascii_digit).next().unwrap_or_default()
}

fn finding(world: &World<'_>, provider: Id, missing: &[&MissingVersion<'_>]) -> Finding {
    let (library, need) = (&world.modules[provider], missing[0].need);
    let versions: BTreeSet<&[u8]> = missing.iter().map(|one| one.version).collect();
    let users = Vec::from_iter(missing.iter().map(|one| one.need.user).collect::<BTreeSet<_>>());
    let newest =
        versions.iter().copied().max_by_key(|version| numbers(version)).unwrap_or_default();
    let shown = |version: &[u8]| format!("`{}`", String::from_utf8_lossy(version));
    let better =
        better_copy(world, need, |copy| versions.iter().all(|one| copy.versions.contains(one)));
    let is_hidden = better.as_ref().is_some_and(|better| {
        let tried = world.candidates(&need.chain, &need.name, need.is_local);
        tried.iter().any(|(file, _)| file == better)
    });

    let code = if is_hidden { codes::SHADOWED_LIBRARY } else { codes::OUTDATED_LIBRARY };
    let wanted = listed(versions.iter().copied().map(shown));
    let message =
        format!("the `{}` that is found is too old: it lacks version {wanted}", need.name);
    let diagnostic = Diagnostic::error(code, message).at(library.place.clone().label(need.how()));
    let mut diagnostic = at_users(diagnostic, world, &users, "needs it");
    let own = library.dynamic.versions.iter().filter(|own| series(own) == series(newest));
    if let Some(own) = own.max_by_key(|own| numbers(own)) {
        diagnostic = diagnostic.note(format!("its newest is {}", shown(own)));
    } else if !library.dynamic.has_version_table {
        diagnostic = diagnostic
            .note("it has no symbol versions at all, at which glibc stops with an assertion");
    }
    let gcc = GCC_RELEASES
        .iter()
        .find(|(minor, _)| series(newest) == b"GLIBCXX_" && numbers(newest) == [3, 4, *minor]);
    if let Some((_, release)) = gcc {
        diagnostic = diagnostic.note(format!("{} came with GCC {release}", shown(newest)));
    }
    let help = match (&better, series(newest)) {
        (Some(better), _) if is_hidden => {
            format!("take the older copy off the search path; `{}` has the version", better.shown())
        }
        (Some(better), _) => format!("`{}` has the version: put its folder first on the search path", better.shown()),
        (None, b"GLIBCXX_" | b"CXXABI_") => {
            "install a newer libstdc++ (with conda, `conda install -c conda-forge libstdcxx-ng`), or build with an older GCC or `-static-libstdc++`".into()
        }
        (None, b"GLIBC_") => "run it on a newer system, or build it on one as old as this".into(),
        (None, _) => "install a newer release, or build against this one".into(),
    };
    let is_certain = missing.iter().any(|one| one.standing == Standing::Fails);
    Finding::new(diagnostic.help(help), &[&need.name], versions.len()).certain(is_certain)
}
