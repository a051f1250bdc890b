//! Python wheels, read in place.

use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use memmap2::Mmap;
use rayon::prelude::*;
use warplink_diagnostic::{Diagnostic, Place};
use zip::{CompressionMethod, ZipArchive};

use super::{damaged, head, is_plain_text, is_promising, limits, mapping, no_room, temporary_file};

/// How much of a member is read as text. PyTorch's `RECORD` has 1.3 MB.
const LONGEST_TEXT: u64 = 32 << 20;
/// How often, in unpacked bytes, the position in the compressed data is noted.
const MARK_DISTANCE: usize = 2 << 10;

#[derive(Clone)]
struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Clones share the bytes and the index, so each thread takes its own.
pub struct Wheel(ZipArchive<Cursor<Shared>>);

impl Wheel {
    pub fn open(path: &Path) -> Result<Wheel, Diagnostic> {
        let archive = ZipArchive::new(Cursor::new(Shared(Arc::new(mapping::map(path)?))));
        let place = Place::file(path);
        let mut archive = archive.map_err(|error| damaged(&place, &error))?;
        let count = archive.len();
        limits::WHEEL_MEMBERS.check(&place, [count as u64])?;
        let size = |index| archive.by_index_raw(index).map_or(0, |member| member.size());
        limits::WHEEL_SIZE.check(&place, (0..count).map(size))?;
        Ok(Wheel(archive))
    }

    /// The index and name of each member that is worth extracting, by name.
    pub fn promising_members(&self, path: &Path) -> Result<Vec<(usize, String)>, Diagnostic> {
        let look = |index| {
            let name = self.0.name_for_index(index).filter(|name| !is_plain_text(name.as_ref()))?;
            let mut archive = self.0.clone();
            match archive.by_index(index).map_err(io::Error::from).and_then(head) {
                Ok(head) => {
                    is_promising(name.as_ref(), &head).then(|| Ok((index, name.to_owned())))
                }
                Err(error) => Some(Err(damaged(&Place::file(path).member(name), &error))),
            }
        };
        let members: Vec<_> = (0..self.0.len()).into_par_iter().filter_map(look).collect();
        let mut members = members.into_iter().collect::<Result<Vec<_>, _>>()?;
        members.sort_by(|one, other| one.1.cmp(&other.1));
        Ok(members)
    }

    /// The text of each member whose name is `wanted`. One that cannot be read is left out.
    pub fn texts<'a>(&'a self, wanted: &'a dyn Fn(&str) -> bool) -> impl Iterator<Item = String> {
        let mut archive = self.0.clone();
        let members =
            (0..self.0.len()).filter(move |i| self.0.name_for_index(*i).is_some_and(wanted));
        members.filter_map(move |index| {
            let mut bytes = Vec::new();
            archive.by_index(index).ok()?.take(LONGEST_TEXT).read_to_end(&mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        })
    }

    /// Inflates a member into a temporary file, because it may be larger than memory.
    pub fn extract(&self, index: usize, place: &Place) -> Result<Mmap, Diagnostic> {
        let mut archive = self.0.clone();
        let mut member = archive.by_index(index).map_err(|error| damaged(place, &error))?;
        unpack(member.size(), place, |buffer| member.read(buffer))
    }

    /// As `extract`, and also measures how many of the wheel's bytes each part of the member takes.
    pub fn extract_and_measure(
        &self,
        index: usize,
        place: &Place,
    ) -> Result<(Mmap, Packing), Diagnostic> {
        let mut archive = self.0.clone();
        let raw = archive.by_index_raw(index).map_err(|error| damaged(place, &error))?;
        let (size, packed, checksum) = (raw.size(), raw.compressed_size(), raw.crc32());
        let mut marks = vec![(0, 0)];
        let bytes = if raw.compression() == CompressionMethod::Deflated {
            let mut reader = CrcReader::new(DeflateDecoder::new(raw));
            let bytes = unpack(size, place, |buffer| {
                let count = reader.read(&mut buffer[..MARK_DISTANCE])?;
                marks.push((reader.get_ref().total_out(), reader.get_ref().total_in()));
                Ok(count)
            })?;
            if reader.crc().sum() != checksum {
                return Err(damaged(place, &"its checksum is wrong"));
            }
            bytes
        } else {
            self.extract(index, place)?
        };
        marks.retain(|(unpacked, _)| *unpacked < bytes.len() as u64);
        marks.push((bytes.len() as u64, packed));
        Ok((bytes, Packing(marks)))
    }

    pub fn archive(&self) -> ZipArchive<impl Read + Seek + use<>> {
        self.0.clone()
    }
}

/// Where in a file's compressed form each of its offsets lies. It holds pairs of the two offsets,
/// from the file's start to its end.
pub struct Packing(Vec<(u64, u64)>);

impl Packing {
    /// For a file that is not compressed.
    pub fn none(size: usize) -> Packing {
        Packing(vec![(0, 0), (size as u64, size as u64)])
    }

    /// How many compressed bytes a range of the file takes. Ranges that cover the file add up to
    /// its compressed size.
    pub fn bytes(&self, range: Range<usize>) -> u64 {
        self.offset(range.end as u64) - self.offset(range.start as u64)
    }

    fn offset(&self, unpacked: u64) -> u64 {
        let next = self.0.partition_point(|mark| mark.0 <= unpacked);
        let (start, packed) = self.0[next - 1];
        let Some(&(end, packed_end)) = self.0.get(next) else { return packed };
        let grown = u128::from(packed_end - packed) * u128::from(unpacked - start);
        packed + (grown / u128::from(end - start)) as u64
    }
}

/// Fills a temporary file with at most `size` bytes from `read`.
fn unpack(
    size: u64,
    place: &Place,
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
) -> Result<Mmap, Diagnostic> {
    let (file, mut left) = (temporary_file()?, size);
    let (mut out, mut buffer) = (BufWriter::with_capacity(1 << 18, &file), vec![0; 1 << 18]);
    loop {
        let count = read(&mut buffer).map_err(|error| damaged(place, &error))?;
        left = left
            .checked_sub(count as u64)
            .ok_or_else(|| damaged(place, &"it is larger than the wheel's index says"))?;
        if count == 0 {
            return out.flush().and_then(|()| mapping::read_only(&file)).map_err(|e| no_room(&e));
        }
        out.write_all(&buffer[..count]).map_err(|error| no_room(&error))?;
    }
}

/// Where below `site-packages` an installer puts a member.
pub fn installed_path(name: &str) -> &str {
    let data = name.split_once('/').filter(|(top, _)| top.ends_with(".data"));
    let moved =
        data.and_then(|(_, rest)| rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/")));
    moved.unwrap_or(name)
}
