//! What could not be checked, because something that the inputs need was not given.

use serde::Serialize;

/// Something that is absent through no known fault. It is no finding, and no reason to say "works".
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// The absent libraries, or the symbols where their library is not known.
    pub names: Vec<String>,
    /// The files that need them.
    pub needed_by: Vec<String>,
    /// Whether only files that may never be loaded, such as plug-ins, need them.
    pub optional: bool,
    /// How to supply them.
    pub help: String,
}

/// Adds `name` and `user` to the entry with this help, so that one cure is given once.
pub fn add(list: &mut Vec<Unchecked>, name: &str, user: &str, optional: bool, help: String) {
    let known = list.iter().position(|entry| entry.help == help && entry.optional == optional);
    let index = known.unwrap_or_else(|| {
        list.push(Unchecked { names: Vec::new(), needed_by: Vec::new(), optional, help });
        list.len() - 1
    });
    let entry = &mut list[index];
    for (sorted, new) in [(&mut entry.names, name), (&mut entry.needed_by, user)] {
        if let Err(position) = sorted.binary_search_by(|known| known.as_str().cmp(new)) {
            sorted.insert(position, new.into());
        }
    }
}
