//! Writes a wheel again with some of its members replaced.
//!
//! `RECORD` is described in "Binary distribution format" in the Python Packaging User Guide.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use warplink_diagnostic::{Diagnostic, Place};
use zip::ZipWriter;

use crate::input::{Wheel, damaged};

/// PyTorch's `RECORD` has 1.3 MB.
const LONGEST_RECORD: u64 = 256 << 20;

/// The new content of members, by their index.
pub type Members<'a> = BTreeMap<usize, &'a [u8]>;

/// Whether a member is the file of this name in the wheel's own `.dist-info` folder.
fn is_metadata(member: &str, name: &str) -> bool {
    member.split_once('/').is_some_and(|(top, rest)| top.ends_with(".dist-info") && rest == name)
}

/// A signature of `RECORD`, which no longer holds once that has changed.
pub fn is_signature(member: &str) -> bool {
    is_metadata(member, "RECORD.jws") || is_metadata(member, "RECORD.p7s")
}

/// The index of `RECORD`, and its text with the hashes and sizes of the new members.
pub fn record(
    wheel: &Wheel,
    members: &Members<'_>,
    place: &Place,
) -> Result<(usize, String), Diagnostic> {
    let mut archive = wheel.archive();
    let names: Vec<String> = archive.file_names().map(String::from).collect();
    let index = names.iter().position(|name| is_metadata(name, "RECORD"));
    let index = index.ok_or_else(|| damaged(place, &"it has no `RECORD`, so it is not a wheel"))?;
    let mut old = String::new();
    let read = archive.by_index(index).map_err(io::Error::from).and_then(|record| {
        if record.size() > LONGEST_RECORD {
            return Err(io::Error::other("it is too long"));
        }
        record.take(LONGEST_RECORD).read_to_string(&mut old)
    });
    read.map_err(|error| damaged(&place.clone().member(&names[index]), &error))?;

    let mut pending: BTreeMap<&str, &[u8]> =
        members.iter().map(|(index, bytes)| (&*names[*index], *bytes)).collect();
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut rows = Vec::new();
    for line in old.lines().filter(|line| !line.is_empty()) {
        let path = line.rsplitn(3, ',').last().unwrap_or(line);
        let quoted = path.strip_prefix('"').and_then(|path| path.strip_suffix('"'));
        let path = quoted.map_or(path.into(), |path| path.replace("\"\"", "\""));
        match pending.remove(&*path) {
            Some(bytes) => rows.push(row(&path, bytes)),
            None if is_signature(&path) => {}
            None => rows.push(line.into()),
        }
    }
    rows.extend(pending.into_iter().map(|(path, bytes)| row(path, bytes)));
    Ok((index, rows.join(ending) + ending))
}

fn row(path: &str, bytes: &[u8]) -> String {
    let needs_quotes = path.contains([',', '"', '\r', '\n']);
    let path =
        if needs_quotes { format!("\"{}\"", path.replace('"', "\"\"")) } else { path.into() };
    format!("{path},sha256={},{}", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len())
}

/// Every member keeps its place, time and permissions. The unchanged ones are not compressed again.
pub fn write(wheel: &Wheel, members: &Members<'_>, out: &mut File) -> io::Result<()> {
    let (mut old, mut new) = (wheel.archive(), ZipWriter::new(BufWriter::new(out)));
    for index in 0..old.len() {
        let member = old.by_index_raw(index)?;
        match members.get(&index) {
            Some(bytes) => {
                new.start_file(member.name(), member.options())?;
                new.write_all(bytes)?;
            }
            None if is_signature(member.name()) => {}
            None if member.is_dir() => {
                let options =
                    member.options().unix_permissions(member.unix_mode().unwrap_or(0o755));
                new.add_directory(member.name(), options)?;
            }
            None => new.raw_copy_file(member)?,
        }
    }
    new.finish()?.flush()
}
