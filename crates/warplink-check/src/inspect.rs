//! `inspect`: the images in files, their kernels, and copies of the images.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Diagnostics, demangle};
use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin::{Compression, Entry, Kind};
use warplink_formats::host::Role;
use warplink_formats::launch::{self, Parameter};
use warplink_formats::ptx;
use warplink_target::Arch;

use crate::input::{Contents, Format, Group, Inputs, Scratches, Source, damaged, ptx_text};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InspectOptions {
    /// List each image's kernels, which means decompressing it.
    pub kernels: bool,
    /// List only kernels whose name, mangled or not, holds this text in any case.
    pub filter: Option<String>,
    /// Only images for these architectures; `sm_90` takes in `sm_90a`. Empty for all.
    pub archs: Vec<Arch>,
    /// Also a linked file's relocatable images, and those that lie among ordinary data.
    pub all: bool,
    /// Write the cubins and PTX into this folder.
    pub extract: Option<PathBuf>,
}

/// The device code of one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    pub file: String,
    /// The member, when `file` is a wheel.
    pub member: Option<String>,
    pub format: Format,
    pub size: u64,
    pub fatbins: usize,
    /// How many more images [`InspectOptions::all`] would list.
    pub other_images: usize,
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Image {
    /// The number, from 1, of the fatbin that it is in.
    pub fatbin: usize,
    /// The archive member that it is in.
    pub object: Option<String>,
    pub role: Role,
    pub kind: Kind,
    pub arch: Arch,
    pub ptx_version: Option<String>,
    pub compression: Compression,
    pub size: u64,
    pub stored_size: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<Kernel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extracted: Option<String>,
}

/// Sizes are in bytes. PTX has none until it is compiled.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    pub symbol: String,
    pub name: String,
    pub registers: Option<u32>,
    /// Also `None` where recursion leaves it unbounded.
    pub stack: Option<u32>,
    pub shared: Option<u64>,
    pub constant: Option<u64>,
    pub code: Option<u64>,
    pub parameters: Vec<Parameter>,
}

/// The images of one role, architecture and kind, added up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Total {
    pub role: Role,
    pub arch: Arch,
    pub kind: Kind,
    pub images: usize,
    pub size: u64,
    pub stored_size: u64,
}

impl Inspection {
    pub fn totals(&self) -> Vec<Total> {
        let mut totals = BTreeMap::new();
        for &Image { role, arch, kind, size, stored_size, .. } in &self.images {
            let total = totals
                .entry((role, kind, arch.number(), arch.to_string()))
                .or_insert(Total { role, arch, kind, images: 0, size: 0, stored_size: 0 });
            total.images += 1;
            total.size += size;
            total.stored_size += stored_size;
        }
        totals.into_values().collect()
    }
}

/// Calls `visit` for each named file, and for each file with device code in a wheel or folder.
/// A file that cannot be read is reported at the end, after the others.
pub fn inspect(
    paths: &[impl AsRef<Path>],
    options: &InspectOptions,
    mut visit: impl FnMut(Inspection),
) -> Result<(), Diagnostics> {
    let mut problems = Diagnostics::default();
    let inputs = Inputs::find(paths, &mut problems);
    if let Some(folder) = &options.extract {
        problems.checkpoint()?;
        std::fs::create_dir_all(folder).map_err(|e| Diagnostic::io("create", folder, &e))?;
    }
    let inspector = Inspector { inputs: &inputs, options, scratches: Scratches::default() };
    let sources: Vec<_> = inputs.sources.iter().zip(distinct_stems(&inputs.sources)).collect();
    // A few files at a time, so that memory does not grow with a folder.
    for batch in sources.chunks(4 * rayon::current_num_threads()) {
        let results: Vec<_> = batch.par_iter().map(|(s, stem)| inspector.file(s, stem)).collect();
        for result in results {
            match result {
                Ok(inspection) => inspection.into_iter().for_each(&mut visit),
                Err(problem) => problems.push(problem),
            }
        }
    }
    problems.checkpoint()
}

/// For each file, a start for the names of its extracted images that no other file has. It never
/// holds a folder, whatever a wheel calls its members.
fn distinct_stems(sources: &[Source]) -> Vec<String> {
    let mut taken = HashSet::new();
    let stem = |source: &Source| {
        let name = source.name.rsplit('/').next().unwrap_or_default();
        let plain = name.split('.').find(|part| !part.is_empty()).unwrap_or("image").chars();
        let plain = plain.map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' });
        let plain: String = plain.take(50).collect();
        let (mut stem, mut number) = (plain.clone(), 1);
        while !taken.insert(stem.to_lowercase()) {
            number += 1;
            stem = format!("{plain}-{number}");
        }
        stem
    };
    sources.iter().map(stem).collect()
}

struct Inspector<'a> {
    inputs: &'a Inputs,
    options: &'a InspectOptions,
    scratches: Scratches,
}

impl Inspector<'_> {
    fn file(&self, source: &Source, stem: &str) -> Result<Option<Inspection>, Diagnostic> {
        let bytes = self.inputs.open(source)?;
        let Some(contents) = Contents::of(source, &bytes)? else { return Ok(None) };
        if contents.groups.is_empty() && source.container.is_some() {
            return Ok(None);
        }
        let (groups, others) = self.select(&contents.groups);
        let mut entries = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            entries.extend(group.entries.iter().map(|entry| (index + 1, *group, entry)));
        }
        let image =
            |(index, &(fatbin, group, entry)): (usize, &(usize, &Group<'_>, &Entry<'_>))| {
                let is_member = contents.format == Format::Archive;
                let mut image = Image {
                    fatbin,
                    object: if is_member { group.place.member.clone() } else { None },
                    role: group.role,
                    kind: entry.kind,
                    arch: entry.arch,
                    ptx_version: (entry.kind == Kind::Ptx).then(|| entry.version.to_string()),
                    compression: entry.compression,
                    size: entry.size,
                    // A shared block is split among its images by their sizes.
                    stored_size: (u128::from(entry.size) * entry.stored.len() as u128
                        / u128::from(entry.block_size.max(1)))
                        as u64,
                    kernels: Vec::new(),
                    extracted: None,
                };
                self.open(group, entry, &format!("{stem}.{}", index + 1), &mut image)
                    .map(|()| image)
            };
        let wanted =
            entries.par_iter().enumerate().filter(|(_, (.., entry))| self.wants(entry.arch));
        let images: Vec<_> = wanted.map(image).collect();
        Ok(Some(Inspection {
            file: source.place.file.clone(),
            member: source.place.member.clone(),
            format: contents.format,
            size: bytes.len() as u64,
            fatbins: groups.iter().filter(|group| group.is_fatbin).count(),
            other_images: others.iter().map(|group| group.entries.len()).sum(),
            images: images.into_iter().collect::<Result<_, _>>()?,
        }))
    }

    /// As cuobjdump does, takes from each object its loadable fatbins, or failing those its
    /// relocatable ones. Embedded ones, which it never lists, come last of all.
    fn select<'g, 'a>(&self, groups: &'g [Group<'a>]) -> (Vec<&'g Group<'a>>, Vec<&'g Group<'a>>) {
        let rank = |group: &Group<'_>| match group.role {
            _ if self.options.all => 0,
            Role::Relocatable => 1,
            Role::Embedded => 2,
            _ => 0,
        };
        let (mut selected, mut others) = (Vec::new(), Vec::new());
        for object in groups.chunk_by(|one, other| one.place == other.place) {
            let best = object.iter().map(rank).min();
            for group in object {
                if Some(rank(group)) == best { &mut selected } else { &mut others }.push(group);
            }
        }
        (selected, others)
    }

    fn wants(&self, arch: Arch) -> bool {
        let covers = |wanted: &Arch| {
            *wanted == arch
                || *wanted == Arch::new(arch.number(), warplink_target::ArchSuffix::None)
        };
        self.options.archs.is_empty() || self.options.archs.iter().any(covers)
    }

    /// Does whatever needs the image's contents.
    fn open(
        &self,
        group: &Group<'_>,
        entry: &Entry<'_>,
        stem: &str,
        image: &mut Image,
    ) -> Result<(), Diagnostic> {
        let lists = self.options.kernels || self.options.filter.is_some();
        let extension = match entry.kind {
            _ if !lists && self.options.extract.is_none() => return Ok(()),
            _ if entry.compression == Compression::Opaque => return Ok(()),
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
            _ => return Ok(()),
        };
        self.scratches.with_block(entry, &group.place, |block| {
            let mut bytes = entry.within(block);
            if lists {
                image.kernels =
                    self.kernels(entry.kind, bytes).map_err(|e| damaged(&group.place, &e))?;
            }
            let Some(folder) = &self.options.extract else { return Ok(()) };
            if self.options.filter.is_some() && image.kernels.is_empty() {
                return Ok(());
            }
            let text;
            if entry.kind == Kind::Ptx {
                text = ptx_text(bytes);
                bytes = text.trim_end_matches('\0').as_bytes();
            }
            let path = folder.join(format!("{stem}.{}.{extension}", entry.arch));
            image.extracted = Some(path.display().to_string());
            output::write(&path, bytes)
        })
    }

    fn kernels(&self, kind: Kind, bytes: &[u8]) -> warplink_formats::Result<Vec<Kernel>> {
        let filter = self.options.filter.as_deref().map(str::to_lowercase);
        let named = |symbol: &str| {
            let name = demangle(symbol);
            let matches =
                |filter| [symbol, &name].iter().any(|n| n.to_lowercase().contains(filter));
            let shown = filter.as_deref().is_none_or(matches);
            shown.then(|| Kernel { symbol: symbol.into(), name: name.into(), ..Kernel::default() })
        };
        let mut kernels: Vec<Kernel> = if kind == Kind::Ptx {
            let text = ptx_text(bytes);
            let described = |kernel: &ptx::Item<'_>| {
                let parameters = launch::of_ptx(kernel).parameters;
                Some(Kernel { parameters, ..named(kernel.name)? })
            };
            ptx::Module::parse(&text)?.kernels().filter_map(described).collect()
        } else {
            let kernels = Cubin::parse(bytes)?.kernels()?.into_iter();
            let mut launches = launch::of_cubin(bytes)?;
            let described = kernels.filter_map(|kernel| {
                let launch = launches.remove(kernel.name.as_bytes()).unwrap_or_default();
                Some(Kernel {
                    registers: Some(kernel.registers),
                    stack: kernel.stack,
                    shared: Some(kernel.shared),
                    constant: Some(kernel.constant),
                    code: Some(kernel.code),
                    parameters: launch.parameters,
                    ..named(kernel.name)?
                })
            });
            described.collect()
        };
        kernels.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(kernels)
    }
}
