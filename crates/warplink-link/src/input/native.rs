//! Inputs that are past the compiler's IR: PTX, cubins, fatbins, LTO-IR and host objects.

use std::collections::HashSet;

use warplink_diagnostic::Diagnostics;
use warplink_formats::cubin::{self, Cubin};
use warplink_formats::fatbin::{self, Entry, Fatbin, Kind};
use warplink_formats::host::{Form, Host, REGISTER_PREFIX, System};
use warplink_formats::summary::Summary;
use warplink_formats::{Error, Result, native, ptx};
use warplink_target::{Arch, ArchSuffix, Version};

use super::{Content, Origin, Source, wrong_target};
use crate::model::{Prefer, Want};
use crate::request::is_c_identifier;

/// One translation unit's device code, its host code, or both.
#[derive(Default)]
pub struct Native<'a> {
    /// The whole file or member.
    pub bytes: &'a [u8],
    /// The code to link, for each architecture.
    pub images: Vec<Entry<'a>>,
    /// The file of its own that `images` were read from: a fatbin, or else one image.
    pub container: &'a [u8],
    /// Code that cannot be linked again.
    pub finished: Vec<Entry<'a>>,
    pub host: Option<Host<'a>>,
    /// What the names of its registration functions end in.
    pub ids: Vec<String>,
}

fn loose_image(bytes: &[u8]) -> Result<Entry<'_>> {
    let (kind, arch, version) = if cubin::is_cubin(bytes) {
        (Kind::Cubin, Cubin::parse(bytes)?.arch, Version::new(0, 0))
    } else if native::is_lto_ir(bytes) {
        // Its architecture is as hidden as the rest, so it is offered to every one.
        (Kind::LtoIr, Arch::new(0, ArchSuffix::None), Version::new(0, 0))
    } else {
        let text = ptx::decode(bytes)?;
        let module = ptx::Module::parse(&text)?;
        (Kind::Ptx, module.arch, module.version)
    };
    Ok(Entry::loose(kind, arch, version, bytes))
}

impl<'a> Native<'a> {
    /// Host code in a format that is not read here.
    pub fn foreign(bytes: &'a [u8]) -> Self {
        Native { bytes, ..Native::default() }
    }

    pub fn of_device(bytes: &'a [u8]) -> Result<Vec<Self>> {
        let parts = if fatbin::is_fatbin(bytes) {
            fatbin::sequence(bytes)?.into_iter().map(|f| (f.bytes, f.entries)).collect()
        } else {
            vec![(bytes, vec![loose_image(bytes)?])]
        };
        let native = |(container, images): (&'a [u8], Vec<Entry<'a>>)| {
            let cubin = images.iter().find(|image| image.kind == Kind::Cubin);
            let native = Native { bytes: container, container, ..Native::default() };
            Ok(match cubin.map(Entry::contents).transpose()? {
                Some(cubin) if !Cubin::parse(&cubin)?.relocatable => {
                    Native { finished: images, ..native }
                }
                _ => Native { images, ..native },
            })
        };
        parts.into_iter().map(native).collect()
    }

    /// An object that `ld -r` made of several has a module for each.
    pub fn of_host(bytes: &'a [u8], offloaded: &[&'a [u8]]) -> Result<Vec<Self>> {
        let (host, mut first) = (Host::parse(bytes)?, Native::foreign(bytes));
        let mut fatbins = Vec::new();
        if host.form == Form::Object {
            fatbins = host.relocatable_fatbins()?;
            first.finished = host.finished_fatbins()?.into_iter().flat_map(|f| f.entries).collect();
        }
        for image in offloaded {
            if fatbin::is_fatbin(image) {
                first.images.extend(Fatbin::parse(image)?.entries)
            } else {
                first.images.push(loose_image(image)?)
            }
        }
        if !fatbins.is_empty() {
            let called = host.symbols().undefined.into_iter();
            for id in called.filter_map(|name| name.strip_prefix(REGISTER_PREFIX)) {
                let id = str::from_utf8(id).ok().filter(|id| is_c_identifier(&format!("_{id}")));
                first
                    .ids
                    .push(id.ok_or_else(|| Error::new("its module identifier is damaged"))?.into());
            }
        }
        first.host = Some(host);
        let mut natives = vec![first];
        for (number, Fatbin { bytes: container, entries, .. }) in fatbins.into_iter().enumerate() {
            if number > 0 {
                natives.push(Native { host: Some(Host::parse(bytes)?), ..Native::foreign(bytes) });
            }
            natives[number].container = container;
            natives[number].images.extend(entries);
        }
        Ok(natives)
    }

    /// The object, if nvlink can read in it what its host code refers to. Of any other, and of one that
    /// `ld -r` made of several, it is given the device code alone.
    pub fn whole_object(&self) -> Option<&Host<'a>> {
        let host = self.host.as_ref()?;
        let is_own_format = (host.system == System::Windows) == cfg!(windows);
        (is_own_format && self.ids.len() == 1 && host.device_references().is_some()).then_some(host)
    }

    pub fn has_device_code(&self) -> bool {
        !(self.images.is_empty() && self.finished.is_empty())
    }

    /// Whether this is a shared library whose device code defines `name`.
    pub fn is_library_with(&self, name: &str) -> bool {
        let Some(host) = self.host.as_ref().filter(|host| host.form != Form::Object) else {
            return false;
        };
        let defines = |image: &Entry<'_>| {
            let module = native::Module::read(image, None).unwrap_or_default();
            module
                .symbols()
                .iter()
                .any(|symbol| symbol.name == name && symbol.binding.is_definition())
        };
        // A library keeps its objects' relocatable code. Without `-dc` there is none, but nvcc also
        // defines a host symbol for each device function.
        let relocatable = host.relocatable_fatbins().unwrap_or_default();
        relocatable.iter().any(|fatbin| {
            fatbin.entries.iter().find(|image| image.kind != Kind::LtoIr).is_some_and(defines)
        }) || (host.symbols().defined.contains(&name.as_bytes())
            && host.finished_fatbins().is_ok_and(|fatbins| !fatbins.is_empty()))
    }

    /// The newest image of a kind that can go into a link for `arch`.
    pub fn image(&self, kind: Kind, arch: Arch) -> Option<&Entry<'a>> {
        let fits = |image: &&Entry<'_>| {
            let runs = match kind {
                Kind::Cubin => image.arch.runs_on(arch.into()),
                _ => image.arch.compiles_for(arch.into()),
            };
            let is_portable = image.arch.suffix() != ArchSuffix::Specific || image.arch == arch;
            image.kind == kind && runs == Some(true) && is_portable
        };
        let rank = |image: &&Entry<'_>| (image.arch.number(), image.arch == arch);
        self.images.iter().filter(fits).max_by_key(rank)
    }

    /// The image that is linked.
    pub fn chosen(&self, want: Want) -> Option<&Entry<'a>> {
        let kinds: &[Kind] = match want.prefer {
            Prefer::Cubin => &[Kind::Cubin, Kind::Ptx, Kind::LtoIr],
            Prefer::Ptx => &[Kind::Ptx],
            Prefer::LtoIr => &[Kind::LtoIr, Kind::Cubin, Kind::Ptx],
        };
        kinds.iter().find_map(|kind| self.image(*kind, want.arch))
    }

    /// The image that tells its symbols: the one that is linked, unless that is LTO-IR.
    pub fn readable(&self, want: Want) -> Option<&Entry<'a>> {
        let prefer = if want.prefer == Prefer::Ptx { Prefer::Ptx } else { Prefer::Cubin };
        self.chosen(Want { prefer, ..want }).filter(|image| image.kind != Kind::LtoIr)
    }

    /// Whether it is linked, but its symbols are hidden.
    pub fn is_opaque(&self, want: Want) -> bool {
        self.chosen(want).is_some() && self.readable(want).is_none()
    }

    /// Such as "sm_80, compute_80 and lto_90".
    pub fn describe_images(&self) -> String {
        let name = |image: &Entry<'_>| match image.kind {
            Kind::Ptx => image.arch.compute_name(),
            Kind::LtoIr if image.arch.number() == 0 => "LTO-IR".into(),
            Kind::LtoIr => image.arch.to_string().replace("sm_", "lto_"),
            _ => image.arch.to_string(),
        };
        let names: Vec<String> = self.images.iter().chain(&self.finished).map(name).collect();
        match names.split_last() {
            Some((last, [_, ..])) => format!("{} and {last}", names[..names.len() - 1].join(", ")),
            _ => names.concat(),
        }
    }
}

/// Applies what depends on all the inputs together.
pub fn settle(sources: &mut Vec<Source<'_>>, is_host_step: bool) -> Diagnostics {
    // An object may be given both by itself and in an archive.
    let mut seen = HashSet::new();
    sources.retain(|source| {
        let module = source.native().filter(|native| !native.ids.is_empty());
        module.is_none_or(|native| seen.insert((native.ids.clone(), native.container)))
    });
    let natives = || sources.iter().filter_map(|source| Some((source, source.native()?)));
    if !is_host_step {
        let is_wanted =
            natives().any(|(s, native)| s.origin == Origin::User && native.has_device_code());
        let mut reported = HashSet::new();
        let given = natives().filter(|(source, _)| source.origin != Origin::DeviceRuntime);
        let problems = given.filter_map(|(source, native)| {
            let host = native.host.as_ref()?;
            let what = match (host.form, host.system) {
                (Form::Library | Form::Program, _) => "a finished program or library",
                _ if is_wanted => return None,
                (_, System::Linux) => "host code (ELF)",
                (_, System::Windows) => "host code (COFF)",
            };
            reported.insert(source.position).then(|| wrong_target(&source.place, what))
        });
        return problems.collect();
    }
    // A static library may bring the result of its own device link.
    let objects = natives().filter_map(|(_, native)| native.host.as_ref());
    let linked: HashSet<&[u8]> =
        objects.filter(|host| host.form == Form::Object).flat_map(Host::linked_modules).collect();
    for source in sources {
        if let Content::Native(native) = &mut source.content
            && native.ids.iter().any(|id| linked.contains(id.as_bytes()))
        {
            native.finished.append(&mut native.images);
            native.ids.clear();
        }
    }
    Diagnostics::default()
}
