//! What goes wrong between files: one module for each kind of fault.

mod abi;
mod crossing;
mod device_link;
mod host_link;
mod libraries;
mod missing;

use warplink_diagnostic::{Diagnostic, codes};

pub use crossing::between;
pub use host_link::{LinkInput, host_link};

use crate::finding::Finding;
use crate::loader::{Id, Process, World};

const PLACES: usize = 4;

pub fn find(world: &World<'_>, processes: &[Process]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for process in processes {
        findings.extend(crossing::find(world, process));
        findings.extend(device_link::find(world, process));
        findings.extend(abi::find(world, process));
    }
    findings.extend(missing::find(world, processes));
    findings.extend(libraries::find(world, processes));
    for module in world.modules.iter().filter(|m| m.source.is_some() && !m.host.has_sections()) {
        let message = format!("the symbols and libraries of `{}` were not checked", module.name);
        let diagnostic = Diagnostic::warning(codes::UNKNOWN_VERDICT, message)
            .at(module.place.clone())
            .note("its section headers have been removed");
        findings.push(Finding::new(diagnostic, &[&module.name], 1));
    }
    findings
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
