//! Predicting the host link of objects and archives that are given together.
//!
//! An archive gives up a member when that defines a symbol which is still undefined. The order of
//! the inputs does not count, as with lld and with GNU ld's `--start-group`.

use std::collections::{BTreeMap, HashMap, HashSet};

use warplink_diagnostic::{Diagnostic, Place, codes, error};
use warplink_formats::archive;
use warplink_formats::host::{self, Form, Host, Linkage, REGISTER_PREFIX, System, WRAPPER_PREFIX};

use super::{abi, device_link, undefined};
use crate::finding::{Finding, examples, readable};
use crate::input::Source;
use crate::inventory::Registered;
use crate::loader::{CudaLibrary, World};
use crate::unchecked::{self, Unchecked};

/// How the names start that the linker, the compiler's start-up files and its static support
/// libraries define.
const IMPLICIT: &[&str] = &[
    "__",
    "_DYNAMIC",
    "_GLOBAL_OFFSET_TABLE_",
    "_TLS_",
    "_edata",
    "_end",
    "_etext",
    "at_quick_exit",
    "atexit",
    "pthread_atfork",
];

/// An object or an archive that the user named, or a member of a thin archive.
pub struct LinkFile<'a> {
    pub source: &'a Source,
    pub bytes: &'a [u8],
    pub is_member: bool,
    pub registered: &'a Registered,
}

struct Object<'a> {
    place: Place,
    name: String,
    symbols: Vec<(&'a [u8], Linkage)>,
    registered: &'a Registered,
    system: System,
    is_linked: bool,
}

impl<'a> Object<'a> {
    fn with(&self, wanted: &'static [Linkage]) -> impl Iterator<Item = &'a [u8]> {
        self.symbols.iter().filter(|(_, linkage)| wanted.contains(linkage)).map(|(name, _)| *name)
    }
}

const DEFINED: &[Linkage] = &[Linkage::Strong, Linkage::Mergeable];
const UNDEFINED: &[Linkage] = &[Linkage::Undefined, Linkage::UndefinedHidden];

#[derive(Default)]
pub struct HostLink<'a> {
    objects: Vec<Object<'a>>,
    /// What the objects that go into the link define.
    pub defined: HashSet<&'a [u8]>,
    /// Whether some object keeps its symbols in a form that is not read here, such as LTO bytecode.
    is_opaque: bool,
}

impl<'a> HostLink<'a> {
    pub fn of(files: &[LinkFile<'a>]) -> HostLink<'a> {
        let mut link = HostLink::default();
        for file in files {
            let (place, name) = (&file.source.place, &file.source.name);
            if !archive::is_archive(file.bytes) {
                link.add(file, place.clone(), name.clone(), file.bytes, !file.is_member);
                continue;
            }
            for member in archive::members(file.bytes).unwrap_or_default() {
                let (place, name) =
                    (place.clone().member(&member.name), format!("{name}({})", member.name));
                link.add(file, place, name, member.data.unwrap_or_default(), false);
            }
        }
        link.take_members();
        link
    }

    fn add(
        &mut self,
        file: &LinkFile<'a>,
        place: Place,
        name: String,
        bytes: &'a [u8],
        is_linked: bool,
    ) {
        self.is_opaque |= bytes.starts_with(b"BC\xc0\xde");
        let is_host = host::is_host(bytes) || host::may_be_coff(bytes);
        if is_host
            && let Ok(host) = Host::parse(bytes)
            && host.form == Form::Object
        {
            let symbols = host.link_symbols();
            self.is_opaque |= symbols.iter().any(|(name, _)| *name == b"__gnu_lto_slim");
            let (registered, system) = (file.registered, host.system);
            self.objects.push(Object { place, name, symbols, registered, system, is_linked });
        }
    }

    fn linked(&self) -> impl Iterator<Item = &Object<'a>> {
        self.objects.iter().filter(|object| object.is_linked)
    }

    fn take_members(&mut self) {
        let mut homes: HashMap<&[u8], usize> = HashMap::new();
        for (index, member) in self.objects.iter().enumerate().filter(|(_, one)| !one.is_linked) {
            for name in member.with(DEFINED) {
                homes.entry(name).or_insert(index);
            }
        }
        self.defined = self.linked().flat_map(|object| object.with(DEFINED)).collect();
        let mut pending: Vec<&[u8]> =
            self.linked().flat_map(|object| object.with(UNDEFINED)).collect();
        pending.push(b"main");
        while let Some(name) = pending.pop() {
            if let Some(home) = homes.get(name)
                && !self.defined.contains(name)
            {
                let member = &mut self.objects[*home];
                member.is_linked = true;
                self.defined.extend(member.with(DEFINED));
                pending.extend(member.with(UNDEFINED));
            }
        }
    }

    /// The faults of the link, which also takes the shared libraries that were named beside it.
    pub fn findings(&self, world: &World<'_>, unchecked: &mut Vec<Unchecked>) -> Vec<Finding> {
        let mains =
            self.linked().filter(|one| one.with(DEFINED).any(|name| name == b"main")).count();
        // The objects of several programs are not the inputs of one link.
        if mains > 1 {
            return Vec::new();
        }
        let is_program = mains == 1 && !self.is_opaque;
        let mut findings = Vec::from_iter(if is_program { self.duplicates() } else { None });
        let mut unregistered = Vec::new();
        for object in self.linked() {
            let (mut absent, mut hidden) = (Vec::new(), false);
            for &(name, linkage) in object.symbols.iter().filter(|(_, one)| UNDEFINED.contains(one))
            {
                if self.defined.contains(name)
                    || (linkage == Linkage::Undefined
                        && world.link_libraries().any(|one| one.export(name).is_some()))
                {
                    continue;
                }
                if name.starts_with(REGISTER_PREFIX) || name.starts_with(WRAPPER_PREFIX) {
                    unregistered.push((object, name));
                } else if let Some(finding) = self.explain(world, object, name) {
                    findings.push(finding);
                } else if let Some(library) = CudaLibrary::of_symbol(name) {
                    // nvcc adds the runtime by itself, and the driver comes with the machine.
                    if !matches!(library, "cudart" | "cuda" | "nvidia-ml") {
                        let help = "give them too; the link needs each as an `-l` option".into();
                        unchecked::add(
                            unchecked,
                            &format!("lib{library}"),
                            &object.name,
                            false,
                            help,
                        );
                    }
                } else if object.system == System::Linux
                    && !IMPLICIT.iter().any(|start| name.starts_with(start.as_bytes()))
                {
                    absent.push(name);
                    hidden |= linkage == Linkage::UndefinedHidden && !self.is_opaque;
                }
            }
            if (is_program || hidden) && !absent.is_empty() && !world.c_libraries.is_empty() {
                findings.push(undefined_references(object, &absent).certain(is_program));
            } else {
                for name in absent {
                    let help = "give the objects and libraries that define them too".into();
                    unchecked::add(unchecked, &readable(name), &object.name, false, help);
                }
            }
        }
        findings.extend(self.missing_device_link(&unregistered, mains == 1));
        findings
    }

    /// A reference that some input would satisfy, had it been compiled differently.
    fn explain(&self, world: &World<'_>, user: &Object<'_>, name: &[u8]) -> Option<Finding> {
        let is_private = |one: &&Object<'_>| {
            one.registered.is_kernel(name) && one.with(&[Linkage::Private]).any(|own| own == name)
        };
        let objects = self.objects.iter().filter(is_private).map(|one| (&one.name, &one.place));
        let libraries = world
            .modules
            .iter()
            .enumerate()
            .filter(|(id, one)| one.is_named() && world.registered(*id).is_kernel(name));
        if let Some((holder, place)) =
            objects.chain(libraries.map(|(_, one)| (&one.name, &one.place))).next()
        {
            let diagnostic = error!(
                UNDEFINED_SYMBOL,
                "`{}` needs the kernel `{}`, which `{holder}` keeps private",
                user.name,
                readable(name)
            )
            .at(user.place.clone())
            .at(place.clone().label("holds it"))
            .note("the host link stops with \"undefined reference\"");
            return Some(Finding::new(
                undefined::private_kernel(diagnostic, holder, name),
                &[&user.name],
                1,
            ));
        }
        if !abi::may_depend_on_abi(name) {
            return None;
        }
        let mut definitions =
            self.objects.iter().flat_map(|one| one.with(DEFINED).map(move |own| (one, own)));
        let (provider, defined) =
            definitions.find(|(_, own)| abi::differ_only_by_abi(name, own))?;
        let diagnostic = abi::mismatch(
            (&user.name, &user.place, name),
            (&provider.name, &provider.place, defined),
        );
        Some(Finding::new(diagnostic, &[&user.name, &provider.name], 1))
    }

    fn missing_device_link(
        &self,
        absent: &[(&Object<'_>, &[u8])],
        has_main: bool,
    ) -> Option<Finding> {
        let (object, first) = absent.first()?;
        let names: Vec<&[u8]> = absent.iter().map(|(_, name)| *name).collect();
        let has_device_link = self.defined.iter().any(|name| name.starts_with(REGISTER_PREFIX));
        let diagnostic = device_link::describe(&object.name, first)
            .at(object.place.clone())
            .note(format!("a program's link stops with \"undefined reference\", and a shared library fails to load:\n{}", examples(&names, "")));
        // Objects with no `main` and no device link may not be all the inputs yet.
        Some(
            Finding::new(diagnostic, &[&object.name], names.len())
                .certain(has_main || has_device_link),
        )
    }

    fn duplicates(&self) -> Option<Finding> {
        let mut homes: BTreeMap<&[u8], Vec<&Object<'_>>> = BTreeMap::new();
        for object in self.linked() {
            // Two device links of one object have a finding of their own.
            for name in
                object.with(&[Linkage::Strong]).filter(|name| !name.starts_with(REGISTER_PREFIX))
            {
                homes.entry(name).or_default().push(object);
            }
        }
        homes.retain(|_, objects| objects.len() > 1);
        let (name, objects) = homes.first_key_value()?;
        let message = format!("`{}` is defined in {} objects", readable(name), objects.len());
        let mut diagnostic = Diagnostic::error(codes::DUPLICATE_SYMBOL, message)
            .note(format!(
                "the host link stops with \"multiple definition\" of:\n{}",
                examples(&Vec::from_iter(homes.keys()), "")
            ))
            .help("keep one definition, or make the others `static` or `inline`");
        diagnostic.places =
            objects.iter().take(super::PLACES).map(|one| one.place.clone()).collect();
        Some(Finding::new(diagnostic, &[&objects[1].name], homes.len()))
    }
}

fn undefined_references(object: &Object<'_>, names: &[&[u8]]) -> Finding {
    let message = format!("`{}` needs symbols that no input of the host link defines", object.name);
    let diagnostic = Diagnostic::error(codes::UNDEFINED_SYMBOL, message)
        .at(object.place.clone())
        .note(format!("the link stops with \"undefined reference\" to:\n{}", examples(names, "")))
        .help("add the object or library that defines them, to the link and to this check");
    Finding::new(diagnostic, &[&object.name], names.len())
}
