//! The smaller fatbins that take the place of a file's own.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use memmap2::Mmap;
use rayon::prelude::*;
use warplink_diagnostic::Diagnostic;
use warplink_formats::fatbin::{self, Entry, Fatbin, Record};

use super::edits::{self, Edit, Piece};
use super::select::Selection;
use crate::input::{Group, Scratches, damaged, no_room, range_in, read_only, temporary_file};

/// A record that stays.
enum Kept<'a> {
    AsItIs(&'a [u8]),
    /// The range is in the spool.
    Compressed(Range<usize>),
}

/// A temporary file for the records that were compressed, which may not fit in memory, and its size.
struct Spool(Mutex<(File, usize)>);

impl Spool {
    fn add(&self, record: &[u8]) -> Result<Range<usize>, Diagnostic> {
        let (file, size) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(record).map_err(|error| no_room(&error))?;
        *size += record.len();
        Ok(*size - record.len()..*size)
    }

    fn finish(self) -> Result<Mmap, Diagnostic> {
        let (file, _) = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        read_only(&file).map_err(|error| no_room(&error))
    }
}

pub struct Fatbins<'a> {
    kept: Vec<(Fatbin<'a>, Vec<Kept<'a>>)>,
    spool: Option<Mmap>,
    pub images_kept: usize,
    pub images_removed: usize,
    pub images_compressed: usize,
    /// How many images stay only because they were compressed together with one that is needed.
    pub images_tied: usize,
}

impl<'a> Fatbins<'a> {
    pub fn new(
        groups: &[Group<'a>],
        selections: &[Selection],
        compress: bool,
        scratches: &Scratches,
    ) -> Result<Fatbins<'a>, Diagnostic> {
        let spool = compress.then(temporary_file).transpose()?;
        let spool = spool.map(|file| Spool(Mutex::new((file, 0))));
        let one = |(group, selection): (&Group<'a>, &Selection)| {
            let fatbin = Fatbin::parse(group.fatbin).map_err(|e| damaged(&group.place, &e))?;
            let mut entries = group.entries.iter().zip(&selection.keeps).peekable();
            let (mut kept, mut images) = (Vec::new(), 0);
            for (record, bytes) in fatbin.stored_records() {
                let own = std::iter::from_fn(|| entries.next_if(|(entry, _)| record.holds(entry)));
                let own: Vec<_> = own.collect();
                if !own.is_empty() && own.iter().all(|(_, keep)| !**keep) {
                    continue;
                }
                images += own.len();
                let smaller = match (&spool, &own[..]) {
                    (Some(spool), [(entry, _)]) => {
                        let smaller = compressed(group, record, entry, scratches)?;
                        smaller.map(|bytes| spool.add(&bytes)).transpose()?
                    }
                    _ => None,
                };
                kept.push(smaller.map_or(Kept::AsItIs(bytes), Kept::Compressed));
            }
            Ok(((fatbin, kept), images))
        };
        let fatbins = groups.par_iter().zip(selections).filter(|(group, _)| group.is_fatbin);
        let results: Vec<Result<_, Diagnostic>> = fatbins.clone().map(one).collect();
        let (kept, counts): (Vec<_>, Vec<usize>) = results.into_iter().collect::<Result<_, _>>()?;

        let wanted = fatbins.map(|(_, one)| one.keeps.iter().filter(|keep| **keep).count());
        let images_kept = counts.iter().sum();
        let images: usize = kept.iter().map(|(fatbin, _)| fatbin.entries.len()).sum();
        let records = kept.iter().flat_map(|(_, records)| records);
        Ok(Fatbins {
            images_kept,
            images_removed: images - images_kept,
            images_compressed: records.filter(|one| matches!(one, Kept::Compressed(_))).count(),
            images_tied: images_kept - wanted.sum::<usize>(),
            spool: spool.map(Spool::finish).transpose()?,
            kept,
        })
    }

    /// An edit for every fatbin of `file`, changed or not, in the file's order.
    pub fn edits(&self, file: &[u8]) -> Vec<Edit<'_>> {
        let spool = self.spool.as_deref().unwrap_or_default();
        let mut all = Vec::new();
        for (fatbin, kept) in &self.kept {
            let bytes = kept.iter().map(|record| match record {
                Kept::AsItIs(bytes) => bytes,
                Kept::Compressed(range) => &spool[range.clone()],
            });
            let mut new: Vec<_> = bytes.map(|bytes| Piece::Bytes(bytes.into())).collect();
            new.insert(0, Piece::Bytes(fatbin.header_before(edits::length(&new)).into()));
            all.push(Edit { old: range_in(file, fatbin.bytes), new });
        }
        all.sort_by_key(|edit| edit.old.start);
        all
    }
}

/// The record with its image in zstd, if that is smaller.
fn compressed(
    group: &Group<'_>,
    record: &Record<'_>,
    entry: &Entry<'_>,
    scratches: &Scratches,
) -> Result<Option<Vec<u8>>, Diagnostic> {
    if !entry.can_take_zstd() {
        return Ok(None);
    }
    scratches.with_block(entry, &group.place, |image| {
        let frame = fatbin::compress(image).map_err(|error| damaged(&group.place, &error))?;
        Ok(record.with_zstd(&frame, entry.size))
    })
}
