//! Faults of a host link: device code that outgrows it, and two device links of one object in it.

use std::collections::BTreeMap;

use warplink_diagnostic::{Diagnostic, Place, codes};

use super::device_link::source_of;
use crate::finding::Finding;
use crate::input::{Contents, Format, Source};

/// What 32-bit relative addresses can span.
const LIMIT: u64 = 1 << 31;

/// What one file brings to a host link, or has from one.
pub struct LinkInput {
    place: Place,
    name: String,
    /// Whether it is an object or archive that the user gave together with the others.
    joins: bool,
    is_archive: bool,
    device_bytes: u64,
    linked_modules: Vec<(Vec<u8>, Place)>,
}

impl LinkInput {
    pub fn of(source: &Source, contents: &Contents<'_>) -> LinkInput {
        let modules = contents.linked_modules.iter();
        LinkInput {
            place: source.place.clone(),
            name: source.name.clone(),
            joins: contents.loadable.is_none() && source.container.is_none(),
            is_archive: contents.format == Format::Archive,
            device_bytes: contents.device_bytes,
            linked_modules: modules.map(|(id, at)| (id.to_vec(), at.clone())).collect(),
        }
    }
}

pub fn host_link<'a>(files: impl Iterator<Item = &'a LinkInput>) -> Vec<Finding> {
    let (together, alone): (Vec<_>, Vec<_>) =
        files.filter(|f| f.device_bytes > 0).partition(|f| f.joins);
    let links = alone.chunks(1).chain([&together[..]]);
    links.flat_map(|link| [size(link), linked_twice(link)]).flatten().collect()
}

fn size(files: &[&LinkInput]) -> Option<Finding> {
    let total = files.iter().fold(0u64, |sum, file| sum.saturating_add(file.device_bytes));
    if total < LIMIT / 4 * 3 {
        return None;
    }
    let largest = files.iter().max_by_key(|file| file.device_bytes)?;
    let (what, label) = match files.len() {
        1 => (format!("`{}` has", largest.name), None),
        count => (format!("the {count} objects and archives have"), Some("the largest".into())),
    };
    let (mebibytes, percent) = (total >> 20, total / (LIMIT / 100));
    let message = format!(
        "{what} {mebibytes} MiB of device code, {percent}% of the 2 GiB that a host link can span"
    );
    let mut place = largest.place.clone();
    place.label = label;
    let diagnostic = Diagnostic::warning(codes::DEVICE_CODE_SIZE, message)
        .at(place)
        .help("compress it with `-Xfatbin -compress-all`, or build for fewer architectures");
    Some(Finding::new(diagnostic, &[&largest.name], percent as usize))
}

fn linked_twice(files: &[&LinkInput]) -> Option<Finding> {
    let mut links: BTreeMap<&[u8], Vec<(&LinkInput, &Place)>> = BTreeMap::new();
    for file in files {
        for (module, place) in &file.linked_modules {
            links.entry(module).or_default().push((file, place));
        }
    }
    links.retain(|_, places| places.len() > 1);
    let (module, places) = links.first_key_value()?;
    let message = format!("{} is in {} device links", source_of(module), places.len());
    let mut diagnostic = Diagnostic::error(codes::DUPLICATE_DEVICE_LINK, message)
        .note("a host link of both stops with \"multiple definition\", or one's kernels never register")
        .help("device-link each object once, in the final program or shared library");
    diagnostic.places =
        places.iter().take(super::PLACES).map(|(_, place)| (*place).clone()).collect();
    diagnostic.places.dedup();
    // A linker takes from an archive only the members that it needs.
    let certain = places.iter().filter(|(file, _)| !file.is_archive).count() > 1;
    Some(Finding::new(diagnostic, &[&places[1].0.name], links.len()).certain(certain))
}
