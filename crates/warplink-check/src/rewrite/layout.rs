//! Fits smaller fatbins into a file of any format.

use std::collections::BTreeSet;

use object::archive::Header as MemberHeader;
use object::read::archive::{ArchiveFile, ArchiveKind};
use object::read::pe::PeFile64;
use object::{LittleEndian as Le, bytes_of, pe};

use super::edits::{Edit, Piece};
use super::elf;
use crate::input::{Format, range_in};

#[derive(Default)]
pub struct Layout<'a> {
    pub edits: Vec<Edit<'a>>,
    /// What the user should know, such as why freed bytes could only be zeroed.
    pub notes: BTreeSet<String>,
}

impl<'a> Layout<'a> {
    /// Each fatbin stays at its offset, and is followed by zeros.
    pub fn in_place(fatbins: Vec<Edit<'a>>, why: &str) -> Layout<'a> {
        let mut layout = Layout::default();
        layout.add_in_place(fatbins, why);
        layout
    }

    pub fn add_in_place(&mut self, fatbins: impl IntoIterator<Item = Edit<'a>>, why: &str) {
        for fatbin in fatbins.into_iter().filter(|fatbin| fatbin.freed() > 0) {
            self.note_zeros(why);
            self.edits.push(fatbin.padded());
        }
    }

    pub fn note_zeros(&mut self, why: &str) {
        self.notes.insert(format!("freed bytes were only zeroed: {why}"));
    }
}

/// `fatbins` has an edit for each fatbin in `bytes`, in order.
pub fn fit<'a>(format: Format, bytes: &'a [u8], mut fatbins: Vec<Edit<'a>>) -> Layout<'a> {
    if fatbins.iter().all(|fatbin| fatbin.freed() == 0) {
        return Layout::default();
    }
    match format {
        Format::Elf => elf::fit(bytes, fatbins),
        Format::Archive => archive(bytes, fatbins),
        Format::Pe => portable_executable(bytes, fatbins),
        Format::Fatbin => {
            // Every later fatbin keeps its alignment.
            fatbins.iter_mut().for_each(|one| one.new.push(Piece::Zeros(one.freed() % 8)));
            Layout { edits: fatbins, ..Layout::default() }
        }
        _ => Layout::in_place(fatbins, "the sections of a COFF object are not moved"),
    }
}

fn portable_executable<'a>(bytes: &'a [u8], fatbins: Vec<Edit<'a>>) -> Layout<'a> {
    let mut layout = Layout::in_place(fatbins, "the sections of a PE file are not moved");
    let Ok(file) = PeFile64::parse(bytes) else { return layout };
    // Windows takes zero to mean that the file has no checksum.
    let checksum = &file.nt_headers().optional_header.check_sum;
    if checksum.get(Le) != 0 {
        layout.edits.push(Edit::overwrite(range_in(bytes, bytes_of(checksum)).start, &[0; 4]));
    }
    if file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY).is_some() {
        layout.notes.insert("its signature no longer holds, so sign it again".into());
    }
    layout
}

fn archive<'a>(bytes: &'a [u8], fatbins: Vec<Edit<'a>>) -> Layout<'a> {
    shortened_archive(bytes, &fatbins).unwrap_or_else(|| {
        Layout::in_place(fatbins, "members move only in an archive of the GNU format")
    })
}

/// Shrinks each member, and corrects the sizes in their headers and the offsets in the index.
fn shortened_archive<'a>(bytes: &'a [u8], mut fatbins: &[Edit<'a>]) -> Option<Layout<'a>> {
    let archive = ArchiveFile::parse(bytes).ok()?;
    if !matches!(archive.kind(), ArchiveKind::Gnu | ArchiveKind::Gnu64 | ArchiveKind::Unknown) {
        return None;
    }
    let mut layout = Layout::default();
    // Where each member's header was, and how far it has moved.
    let (mut moves, mut freed) = (Vec::new(), 0);
    for member in archive.members() {
        let member = member.ok()?;
        let (header, data) = (member.header()?, member.data(bytes).ok()?);
        let range = range_in(bytes, data);
        moves.push((range_in(bytes, bytes_of(header)).start as u64, freed as u64));
        let own;
        (own, fatbins) = fatbins.split_at(fatbins.partition_point(|one| one.old.start < range.end));
        if own.is_empty() {
            continue;
        }
        let own = own.iter().map(|fatbin| fatbin.clone().moved(range.start, 0)).collect();
        let inner = fit(Format::of(data, "")?, data, own);
        // It is a multiple of 8, so the byte that pads a member of odd size stays as it is.
        let shorter: usize = inner.edits.iter().map(Edit::freed).sum();
        if shorter > 0 {
            let stated: usize = str::from_utf8(&header.size).ok()?.trim().parse().ok()?;
            let size = format!("{:<10}", stated - shorter);
            layout
                .edits
                .push(Edit::overwrite(range_in(bytes, &header.size).start, size.as_bytes()));
        }
        layout.edits.extend(inner.edits.into_iter().map(|edit| edit.moved(0, range.start)));
        layout.notes.extend(inner.notes);
        freed += shorter;
    }
    layout.edits.extend(index(bytes, &moves)?);
    Some(layout)
}

/// The index is the first member. It has a count and then that many offsets, all big-endian.
fn index<'a>(bytes: &[u8], moves: &[(u64, u64)]) -> Option<Option<Edit<'a>>> {
    let start = object::archive::MAGIC.len();
    let (header, data) = object::from_bytes::<MemberHeader>(&bytes[start..]).ok()?;
    let width = match header.name.trim_ascii_end() {
        b"/" => 4,
        b"/SYM64/" => 8,
        _ => return Some(None),
    };
    let number = |word: &[u8]| word.iter().fold(0, |high, low| high << 8 | u64::from(*low));
    let count = usize::try_from(number(data.get(..width)?)).ok()?;
    let old = data[width..].get(..count.checked_mul(width)?)?;
    let mut new = Vec::new();
    for offset in old.chunks(width).map(number) {
        let (_, distance) = moves[moves.binary_search_by_key(&offset, |one| one.0).ok()?];
        new.extend(&(offset - distance).to_be_bytes()[8 - width..]);
    }
    Some(Some(Edit::overwrite(range_in(bytes, old).start, &new)))
}
