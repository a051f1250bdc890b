//! Reads a shrunk file as any other, and holds it against its input.
//!
//! If each GPU gets the same bytes from each fatbin, with the same verdict, then so does each kernel.

use std::ops::Range;

use rayon::prelude::*;
use warplink_diagnostic::{Diagnostic, Place, codes};
use warplink_formats::fatbin::Entry;
use warplink_formats::host::Role;

use super::elf;
use super::select::{Selection, select};
use crate::gpus::Machine;
use crate::input::{Contents, Format, Group, Scratches, range_in};

/// A file with the choices that were made for it.
pub struct Judged<'a> {
    pub bytes: &'a [u8],
    pub contents: Contents<'a>,
    pub selections: Vec<Selection>,
}

impl<'a> Judged<'a> {
    pub fn new(
        bytes: &'a [u8],
        contents: Contents<'a>,
        machines: &[Machine],
        scratches: &Scratches,
    ) -> Result<Judged<'a>, Diagnostic> {
        Ok(Judged { bytes, selections: select(&contents, machines, scratches)?, contents })
    }

    /// A fatbin among ordinary data is not found again once it is empty.
    fn lasting(&self) -> Vec<(&Group<'a>, &Selection)> {
        let groups = self.contents.groups.iter().zip(&self.selections);
        groups
            .filter(|(group, one)| group.role != Role::Embedded || one.keeps.contains(&true))
            .collect()
    }

    /// Which wrappers point at each fatbin that the compiler put there.
    fn registrations(&self) -> Vec<Option<Vec<Vec<usize>>>> {
        let groups = self.contents.groups.iter();
        let own = groups.filter(|group| group.is_fatbin && group.role != Role::Embedded);
        let mut fatbins: Vec<_> = own.map(|group| range_in(self.bytes, group.fatbin)).collect();
        fatbins.sort_by_key(|range| range.start);
        let files = match self.contents.format {
            Format::Archive => {
                let members = warplink_formats::archive::members(self.bytes).unwrap_or_default();
                members.into_iter().filter_map(|member| member.data).collect()
            }
            _ => vec![self.bytes],
        };
        let of_file = |file: &[u8]| {
            let Range { start, end } = range_in(self.bytes, file);
            let [first, last] =
                [start, end].map(|at| fatbins.partition_point(|one| one.start < at));
            let inner = fatbins[first..last].iter().map(|one| one.start - start..one.end - start);
            elf::registrations(file, &inner.collect::<Vec<_>>())
        };
        files.into_iter().map(of_file).collect()
    }
}

pub fn verify(
    old: &Judged<'_>,
    new: &[u8],
    place: &Place,
    machines: &[Machine],
    scratches: &Scratches,
) -> Result<(), Diagnostic> {
    let unreadable = |problem: Diagnostic| {
        if problem.code == codes::IO { problem } else { failed(place, &problem.message) }
    };
    let contents = Contents::read(old.contents.format, place, new).map_err(unreadable)?;
    let new = Judged::new(new, contents, machines, scratches).map_err(unreadable)?;
    if elf::is_mapped_as_described(old.bytes) && !elf::is_mapped_as_described(new.bytes) {
        return Err(failed(place, "its sections and segments disagree"));
    }
    let (before, after) = (old.lasting(), new.lasting());
    if before.len() != after.len() || old.registrations() != new.registrations() {
        return Err(failed(place, "it does not register the same fatbins"));
    }
    let pairs = before.par_iter().zip(&after).enumerate();
    pairs.try_for_each(|(number, ((old, old_choice), (new, new_choice)))| {
        for (index, machine) in machines.iter().enumerate() {
            let is_same = match (old_choice.outcomes[index], new_choice.outcomes[index]) {
                (None, None) => true,
                (Some(one), Some(other)) if one.verdict == other.verdict => {
                    match (one.picked, other.picked) {
                        (Some(one), Some(other)) => {
                            is_same_image(&old.entries[one], &new.entries[other], place, scratches)
                                .map_err(unreadable)?
                        }
                        (one, other) => one == other,
                    }
                }
                _ => false,
            };
            if !is_same || old.role != new.role {
                let (gpu, number) = (machine.gpu, number + 1);
                return Err(failed(
                    place,
                    &format!("{gpu} gets something else from fatbin {number}"),
                ));
            }
        }
        Ok(())
    })
}

fn is_same_image(
    one: &Entry<'_>,
    other: &Entry<'_>,
    place: &Place,
    scratches: &Scratches,
) -> Result<bool, Diagnostic> {
    let label = |entry: &Entry<'_>| (entry.kind, entry.arch, entry.version, entry.size);
    if label(one) != label(other) || one.options != other.options {
        return Ok(false);
    }
    if one.compression == other.compression {
        return Ok(one.stored == other.stored);
    }
    scratches.with_block(one, place, |one| scratches.with_block(other, place, |own| Ok(one == own)))
}

pub fn failed(place: &Place, why: &str) -> Diagnostic {
    let name = place.member.as_ref().unwrap_or(&place.file);
    let message = format!("the shrunk form of `{name}` failed its check: {why}");
    Diagnostic::error(codes::VERIFY_FAILED, message).at(place.clone()).note("nothing was written")
}
