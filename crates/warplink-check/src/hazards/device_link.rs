//! Programs and libraries whose device link is left out, or repeats another's.

use std::collections::BTreeMap;

use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::host::{REGISTER_PREFIX, WRAPPER_PREFIX};

use super::Undefined;
use crate::finding::{Finding, examples};
use crate::loader::{Id, Process, World};

/// Takes the symbols that only a device link, or the object that it linked, defines.
pub(super) fn left_out(
    world: &World<'_>,
    undefined: &mut Vec<Undefined<'_, '_, '_>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for prefix in [REGISTER_PREFIX, WRAPPER_PREFIX] {
        let absent: Vec<_> =
            undefined.extract_if(.., |one| one.name().starts_with(prefix)).collect();
        for group in absent.chunk_by(|one, other| one.unresolved.user == other.unresolved.user) {
            let module = &world.modules[group[0].unresolved.user];
            let names: Vec<&[u8]> = group.iter().map(Undefined::name).collect();
            let diagnostic = describe(&module.name, names[0]).at(module.place.clone()).note(
                format!("loading it fails with \"undefined symbol\":\n{}", examples(&names, "")),
            );
            let is_certain = group.iter().any(Undefined::is_certain);
            findings
                .push(Finding::new(diagnostic, &[&module.name], names.len()).certain(is_certain));
        }
    }
    findings
}

/// What it means that the file called `name` has this symbol undefined.
pub fn describe(name: &str, symbol: &[u8]) -> Diagnostic {
    let source = source_of(symbol);
    if symbol.starts_with(REGISTER_PREFIX) {
        error!(
            MISSING_DEVICE_LINK,
            "`{name}` has relocatable device code, such as {source}, that is in no device link"
        )
        .help("link with nvcc, or add the output of `nvcc -dlink` to the host link")
    } else {
        error!(MISSING_DEVICE_LINK, "the device link of `{name}` took in objects, such as {source}, that its host link left out")
            .help("give both links the same objects and libraries")
    }
}

pub fn repeated(world: &World<'_>, process: &Process) -> Vec<Finding> {
    process.loaded.iter().flat_map(|id| repeated_by(world, process, *id)).collect()
}

/// A device link that took in an object which lives in another library and is linked there too.
/// The object registers once, so one of the links waits for ever.
fn repeated_by(world: &World<'_>, process: &Process, id: Id) -> Vec<Finding> {
    let module = &world.modules[id];
    let mut by_home: BTreeMap<Id, Vec<&[u8]>> = BTreeMap::new();
    for wrapper in module.required().filter(|symbol| symbol.name.starts_with(WRAPPER_PREFIX)) {
        let object = &wrapper.name[WRAPPER_PREFIX.len()..];
        let mut others = process.loaded.iter().copied();
        let home = others.find(|other| world.modules[*other].lookup(wrapper).is_some());
        if let Some(home) =
            home.filter(|home| world.modules[*home].host.linked_modules().contains(&object))
        {
            by_home.entry(home).or_default().push(wrapper.name);
        }
    }
    let finding = |(home, objects): (Id, Vec<&[u8]>)| {
        let home = &world.modules[home];
        let diagnostic = error!(
            DUPLICATE_DEVICE_LINK,
            "`{}` device-links {} again, after `{}` did",
            module.name,
            source_of(objects[0]),
            home.name
        )
        .at(module.place.clone().label("links it"))
        .at(home.place.clone().label("holds it, and links it too"))
        .note("the object registers with one link only, so the other's kernels never load")
        .help("leave the object out of one of the device links");
        Finding::new(diagnostic, &[&module.name, &home.name], objects.len())
    };
    by_home.into_iter().map(finding).collect()
}

/// The source file that a module's identifier, `_<hash>_<length>_<file name>_<hash>`, stands for.
pub fn source_of(identifier: &[u8]) -> String {
    let text = String::from_utf8_lossy(identifier);
    let file = text.match_indices('_').find_map(|(at, _)| {
        let (length, rest) = text[at + 1..].split_once('_')?;
        let (file, after) = rest.split_at_checked(length.parse().ok()?)?;
        if after.starts_with('_') { file.rsplit_once('_') } else { None }
    });
    match file {
        Some(("cuda_device_runtime", _)) => "libcudadevrt".into(),
        Some((stem, extension)) => format!("`{stem}.{extension}`"),
        None => format!("`{text}`"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn identifiers_name_their_source() {
        let name = b"__cudaRegisterLinkedBinary_12345678_11_my_2_ops_cu_fb771e85";
        assert_eq!(super::source_of(name), "`my_2_ops.cu`");
    }
}
