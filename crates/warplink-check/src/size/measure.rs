//! Divides one file into host code, fatbins and images.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::archive;
use warplink_formats::fatbin::Entry;
use warplink_formats::host::{Host, Machine, Role};

use super::image::{Bytes, Image, apportion};
use super::names::Symbols;
use super::savings::{self, Savings};
use crate::input::{
    Contents, Format, Group, Inputs, Packing, Scratches, Source, damaged, range_in,
};
use crate::inventory::is_readable;

#[derive(Debug)]
pub struct File {
    /// The path within its wheel or folder, or else the file's name.
    pub name: String,
    /// A name that tells it from the files of the other inputs.
    pub shown: String,
    pub is_in_wheel: bool,
    pub bytes: Bytes,
    pub objects: Vec<Object>,
}

/// A fatbin, or images that are in none.
#[derive(Debug)]
pub struct Object {
    /// The archive member or the source file, where that is known.
    pub name: String,
    pub images: Vec<Image>,
    /// The fatbin's headers, and the padding in and after it.
    pub framing: Bytes,
}

impl Object {
    pub fn stored(&self) -> u64 {
        self.framing.stored + self.images.iter().map(|image| image.bytes.stored).sum::<u64>()
    }
}

impl File {
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.objects.iter().flat_map(|object| &object.images)
    }

    pub fn device(&self) -> u64 {
        self.objects.iter().map(Object::stored).sum()
    }

    pub fn host(&self) -> u64 {
        self.bytes.stored - self.device()
    }

    /// `None` for a file in a wheel or folder that is not a binary after all.
    pub fn measure(
        inputs: &Inputs,
        source: &Source,
        has_rivals: bool,
        symbols: &Symbols,
        scratches: &Scratches,
    ) -> Result<Option<(File, Savings)>, Diagnostic> {
        let wheel = source.container.and_then(|index| inputs.containers[index].wheel.as_ref());
        let (bytes, packing) = match wheel {
            Some(wheel) => wheel.extract_and_measure(source.member, &source.place)?,
            None => {
                let bytes = inputs.open(source)?;
                let packing = Packing::none(bytes.len());
                (bytes, packing)
            }
        };
        let Some(mut contents) = Contents::of(source, &bytes)? else { return Ok(None) };
        let spans = claim(&mut contents.groups, &bytes);
        let sources = contents
            .loadable
            .as_ref()
            .filter(|host| host.has_device_sections())
            .map(Host::fatbin_sources);
        let measurer = Measurer {
            source,
            bytes: &bytes,
            packing: &packing,
            sources: sources.unwrap_or_default(),
            symbols,
            scratches,
        };
        let groups = contents.groups.par_iter().zip(spans).enumerate();
        let objects: Vec<_> =
            groups.map(|(index, (group, span))| measurer.object(index, group, span)).collect();
        let shown = match &source.place.member {
            _ if !has_rivals => source.name.clone(),
            Some(member) => format!("{}({member})", source.place.file),
            None => source.place.file.clone(),
        };
        let file = File {
            name: source.name.clone(),
            shown,
            is_in_wheel: wheel.is_some(),
            bytes: Bytes { stored: packing.bytes(0..bytes.len()), size: bytes.len() as u64 },
            objects: objects.into_iter().collect::<Result<_, _>>()?,
        };
        let strippable = contents.loadable.iter().flat_map(Host::strippable);
        let strippable = strippable.map(|section| packing.bytes(range_in(&bytes, section))).sum();
        let is_aarch64 = is_for_aarch64(contents.format, &bytes);
        let savings = savings::find(&contents, &file, strippable, is_aarch64, scratches);
        Ok(Some((file, savings)))
    }
}

fn is_for_aarch64(format: Format, bytes: &[u8]) -> bool {
    let is_so = |bytes| Host::parse(bytes).is_ok_and(|host| host.machine == Machine::Aarch64);
    if format != Format::Archive {
        return is_so(bytes);
    }
    archive::members(bytes).into_iter().flatten().filter_map(|member| member.data).any(is_so)
}

/// Puts the groups in the file's order, and gives the range of the file that each takes. Zeros
/// between two fatbins go with the first. No byte counts twice, so a group inside another is dropped.
fn claim(groups: &mut Vec<Group<'_>>, bytes: &[u8]) -> Vec<Range<usize>> {
    let span = |group: &Group<'_>| {
        let ranges = group.entries.iter().map(|entry| range_in(bytes, entry.stored));
        let ranges = ranges.chain(group.is_fatbin.then(|| range_in(bytes, group.fatbin)));
        ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
    };
    groups.sort_by_cached_key(|group| span(group).start);
    let mut spans: Vec<Range<usize>> = Vec::new();
    groups.retain(|group| {
        let own = span(group);
        match spans.last_mut() {
            Some(last) if own.start < last.end => return false,
            Some(last) if bytes[last.end..own.start].iter().all(|byte| *byte == 0) => {
                last.end = own.start
            }
            _ => {}
        }
        spans.push(own);
        true
    });
    spans
}

struct Measurer<'a> {
    source: &'a Source,
    bytes: &'a [u8],
    packing: &'a Packing,
    sources: HashMap<u64, String>,
    symbols: &'a Symbols,
    scratches: &'a Scratches,
}

impl Measurer<'_> {
    fn object(
        &self,
        index: usize,
        group: &Group<'_>,
        span: Range<usize>,
    ) -> Result<Object, Diagnostic> {
        let blocks: Vec<_> = group.blocks().collect();
        let images: Vec<_> = blocks.par_iter().map(|block| self.block(group, block)).collect();
        let images = images.into_iter().collect::<Result<Vec<_>, _>>()?;
        let images: Vec<Image> = images.into_iter().flatten().collect();
        let stored: u64 = images.iter().map(|image| image.bytes.stored).sum();
        let unpacked: usize = blocks.iter().map(|block| block[0].stored.len()).sum();
        let framing = self.packing.bytes(span.clone()).checked_sub(stored);
        let framing = Bytes {
            stored: framing.ok_or_else(|| damaged(&group.place, &"its images overlap"))?,
            size: span.len().saturating_sub(unpacked) as u64,
        };
        Ok(Object { name: self.name(index, group, span.start), images, framing })
    }

    fn name(&self, index: usize, group: &Group<'_>, offset: usize) -> String {
        if group.place != self.source.place
            && let Some(member) = &group.place.member
        {
            return member.clone();
        }
        let recorded = || {
            let name =
                group.entries.iter().map(|entry| entry.name).find(|name| !name.is_empty())?;
            Some(String::from_utf8_lossy(name).trim().to_owned())
        };
        let known = self.sources.get(&(offset as u64)).cloned().or_else(recorded);
        known.unwrap_or_else(|| {
            format!("{} {}", if group.is_fatbin { "fatbin" } else { "image" }, index + 1)
        })
    }

    /// The images that were compressed together, which is nearly always one.
    fn block(&self, group: &Group<'_>, entries: &[Entry<'_>]) -> Result<Vec<Image>, Diagnostic> {
        let first = &entries[0];
        let sizes: Vec<u64> = entries.iter().map(|entry| entry.size).collect();
        let stored = apportion(self.packing.bytes(range_in(self.bytes, first.stored)), &sizes);
        let unread = |(entry, stored)| Image::unread(entry, label(entry, group.role), stored);
        let mut images: Vec<Image> = entries.iter().zip(stored).map(unread).collect();
        if !is_readable(first.kind, first.compression) {
            return Ok(images);
        }
        let read = self.scratches.with_block(first, &group.place, |block| {
            entries.iter().zip(&mut images).try_for_each(|(entry, image)| {
                image.read(entry.within(block), self.symbols).map_err(|error| {
                    damaged(&group.place, &format!("in its {} {}, {error}", entry.arch, entry.kind))
                })
            })
        });
        match read {
            // A program may keep fragments, or decode its own images, before the driver sees them.
            Err(error) if group.role == Role::Embedded && error.code == codes::DAMAGED_INPUT => {
                Ok(images)
            }
            other => other.map(|()| images),
        }
    }
}

fn label(entry: &Entry<'_>, role: Role) -> String {
    let role = match role {
        Role::Relocatable => "relocatable ",
        Role::Embedded => "embedded ",
        _ => "",
    };
    format!("{} {role}{}", entry.arch, entry.kind)
}
