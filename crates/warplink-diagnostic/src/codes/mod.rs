//! Every diagnostic code. Each has a page in `explain/`, which `warplink explain` prints.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Declares the codes of one area, and the list `ALL` of them.
macro_rules! codes {
    ($($constant:ident = $name:literal,)*) => {
        $(pub const $constant: super::Code = super::Code(&super::Page {
            name: $name,
            text: include_str!(concat!("../../explain/", $name, ".md")),
        });)*
        pub(super) const ALL: &[super::Code] = &[$($constant),*];
    };
}

mod build;
mod check;
mod general;
mod link;
mod trace;

pub use build::*;
pub use check::*;
pub use general::*;
pub use link::*;
pub use trace::*;

const AREAS: &[&[Code]] = &[build::ALL, check::ALL, general::ALL, link::ALL, trace::ALL];

#[derive(PartialEq, Eq, Hash)]
struct Page {
    name: &'static str,
    text: &'static str,
}

/// The stable name of a kind of problem, such as `undefined-symbol`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Code(&'static Page);

impl Code {
    pub fn all() -> impl Iterator<Item = Code> {
        AREAS.iter().copied().flatten().copied()
    }

    pub fn from_name(name: &str) -> Option<Code> {
        Code::all().find(|code| code.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// What the problem is and how to cure it, as Markdown whose first line is a summary.
    pub fn explanation(self) -> &'static str {
        self.0.text
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Code::from_name(&name)
            .ok_or_else(|| serde::de::Error::custom(format!("unknown code `{name}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn pages_and_codes_match_one_to_one() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/explain")).unwrap();
        let mut pages: Vec<_> =
            folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        let mut codes: Vec<_> = Code::all().map(|code| format!("{code}.md")).collect();
        pages.sort();
        codes.sort();
        assert_eq!(pages, codes);
    }
}
