//! Python wheels, read in place.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use rayon::prelude::*;
use warplink_diagnostic::{Diagnostic, Place};
use zip::ZipArchive;

use super::{damaged, head, is_plain_text, is_promising, limits, mapping, no_room, temporary_file};

/// How much of a member is read as text. PyTorch's `RECORD` has 1.3 MB.
const LONGEST_TEXT: u64 = 32 << 20;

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
        let (file, mut left) = (temporary_file()?, member.size());
        let (mut out, mut buffer) = (BufWriter::new(&file), vec![0; 1 << 18]);
        loop {
            let count = member.read(&mut buffer).map_err(|error| damaged(place, &error))?;
            left = left
                .checked_sub(count as u64)
                .ok_or_else(|| damaged(place, &"it is larger than the wheel's index says"))?;
            if count == 0 {
                return out
                    .flush()
                    .and_then(|()| mapping::read_only(&file))
                    .map_err(|e| no_room(&e));
            }
            out.write_all(&buffer[..count]).map_err(|error| no_room(&error))?;
        }
    }
}

/// Where below `site-packages` an installer puts a member.
pub fn installed_path(name: &str) -> &str {
    let data = name.split_once('/').filter(|(top, _)| top.ends_with(".data"));
    let moved =
        data.and_then(|(_, rest)| rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/")));
    moved.unwrap_or(name)
}
