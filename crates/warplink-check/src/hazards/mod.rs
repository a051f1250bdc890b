//! What goes wrong between files: one module for each kind of fault.

mod abi;
mod crossing;
mod device_link;
mod driver;
mod host_link;
mod host_symbols;
mod libraries;
mod missing;
mod removed;
mod undefined;
mod versions;

use std::collections::BTreeMap;

use warplink_diagnostic::{Diagnostic, codes};

pub use crossing::between;
pub use driver::{driver_shadow, is_compatibility_driver};
pub use host_link::{LinkInput, host_link};
pub use host_symbols::{HostLink, LinkFile};

use crate::finding::Finding;
use crate::loader::{Id, Process, World};
use crate::resolve::{Opening, Standing, Unresolved};
use crate::unchecked::{self, Unchecked};

const PLACES: usize = 4;

/// A symbol that nothing defines, with the first opening in which that is at its worst.
struct Undefined<'o, 'w, 'a> {
    opening: &'o Opening<'w, 'a>,
    unresolved: Unresolved<'w, 'a>,
}

impl<'a> Undefined<'_, '_, 'a> {
    fn name(&self) -> &'a [u8] {
        self.unresolved.symbol.name
    }

    fn is_certain(&self) -> bool {
        self.unresolved.standing == Standing::Fails
    }
}

pub fn find(
    world: &World<'_>,
    processes: &[Process],
    openings: &[Opening<'_, '_>],
    unchecked: &mut Vec<Unchecked>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for process in processes {
        findings.extend(crossing::find(world, process));
        findings.extend(device_link::repeated(world, process));
    }
    findings.extend(missing::find(world, openings, unchecked));
    findings.extend(removed::find(world, openings));
    findings.extend(versions::find(world, openings, unchecked));
    // Each of these takes the symbols that it can explain out of the list.
    let mut undefined = undefined_symbols(openings);
    findings.extend(device_link::left_out(world, &mut undefined));
    findings.extend(abi::find(world, &mut undefined));
    findings.extend(libraries::find(world, processes, &mut undefined));
    for one in undefined.extract_if(.., |one| one.unresolved.standing == Standing::Unchecked) {
        let (name, user) =
            (crate::finding::readable(one.name()), &world.modules[one.unresolved.user].name);
        let help = "give the program, library or wheel that defines them too".into();
        unchecked::add(unchecked, &name, user, !one.opening.is_essential, help);
    }
    findings.extend(undefined::find(world, undefined));
    findings.extend(abi::mislabelled_wheels(world));
    findings.extend(driver::find(world, processes));
    for module in world.modules.iter().filter(|m| m.source.is_some() && !m.host.has_sections()) {
        let message = format!("the symbols and libraries of `{}` were not checked", module.name);
        let diagnostic = Diagnostic::warning(codes::UNKNOWN_VERDICT, message)
            .at(module.place.clone())
            .note("its section headers have been removed");
        findings.push(Finding::new(diagnostic, &[&module.name], 1).certain(false));
    }
    findings
}

fn undefined_symbols<'o, 'w, 'a>(openings: &'o [Opening<'w, 'a>]) -> Vec<Undefined<'o, 'w, 'a>> {
    let mut worst: BTreeMap<_, Undefined<'_, '_, '_>> = BTreeMap::new();
    for opening in openings {
        for &unresolved in &opening.unresolved {
            let key = (unresolved.user, unresolved.symbol.name);
            if worst.get(&key).is_none_or(|known| known.unresolved.standing < unresolved.standing) {
                worst.insert(key, Undefined { opening, unresolved });
            }
        }
    }
    worst.into_values().collect()
}

/// Adds the first few of the modules as places, and counts the rest.
fn at_users(
    mut diagnostic: Diagnostic,
    world: &World<'_>,
    users: &[Id],
    label: &str,
) -> Diagnostic {
    for user in users.iter().take(PLACES) {
        diagnostic = diagnostic.at(world.modules[*user].place.clone().label(label));
    }
    match users.len().saturating_sub(PLACES) {
        0 => diagnostic,
        more => diagnostic.note(format!("and {more} more")),
    }
}
