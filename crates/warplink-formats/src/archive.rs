//! `ar` archives, rlibs among them.

use std::collections::HashMap;

use object::read::archive::ArchiveFile;

use crate::{Error, Result};

pub struct Member<'a> {
    pub name: String,
    /// `None` in a thin archive, where `name` is the path of the member's own file.
    pub data: Option<&'a [u8]>,
    /// What the archive's index says that the member defines. Empty when there is no index, and
    /// when the archiver could not read this member.
    pub indexed: Vec<&'a [u8]>,
}

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n")
}

/// Lists the members without touching their contents.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let cut = |what: &str| Error::new(format!("the archive is truncated or damaged: {what}"));
    let archive = ArchiveFile::parse(bytes).map_err(|_| cut("its index cannot be read"))?;
    let mut members = Vec::new();
    let mut by_start = HashMap::new();
    for member in archive.members() {
        let member = member.map_err(|_| cut("a member's header cannot be read"))?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let data = (!member.is_thin()).then(|| member.data(bytes)).transpose();
        let data = data.map_err(|_| cut(&format!("member `{name}` ends past the file's end")))?;
        by_start.insert(member.header().map(std::ptr::from_ref), members.len());
        members.push(Member { name, data, indexed: Vec::new() });
    }
    let index = archive.symbols().map_err(|_| cut("its index cannot be read"))?;
    for symbol in index.into_iter().flatten() {
        let symbol = symbol.map_err(|_| cut("its index cannot be read"))?;
        // An archive cut between two members shows only here.
        let member = archive.member(symbol.offset()).ok();
        let position = member.and_then(|m| by_start.get(&m.header().map(std::ptr::from_ref)));
        let position = position.ok_or_else(|| cut("its index lists a member that is missing"))?;
        members[*position].indexed.push(symbol.name());
    }
    Ok(members)
}
