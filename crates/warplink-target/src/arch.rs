//! GPU architectures, and the ways in which people spell them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Version;

/// Text that is not an architecture or a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(pub(crate) String);

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}

/// How far beyond its own architecture code may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArchSuffix {
    /// `sm_90`
    None,
    /// `sm_100f`: features of one family.
    Family,
    /// `sm_90a`: features of exactly this architecture.
    Specific,
}

/// An architecture such as `sm_90a`. There is no `<`: a higher number need not run older code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch {
    number: u32,
    suffix: ArchSuffix,
}

/// The PTX version that introduced each target, from "PTX ISA Notes" under `.target` in NVIDIA's
/// PTX ISA manual.
const FIRST_PTX: &[(&[u32], Version)] = &[
    (&[20, 21], Version::new(2, 0)),
    (&[30], Version::new(3, 0)),
    (&[35], Version::new(3, 1)),
    (&[32, 50], Version::new(4, 0)),
    (&[37, 52], Version::new(4, 1)),
    (&[53], Version::new(4, 2)),
    (&[60, 61, 62], Version::new(5, 0)),
    (&[70], Version::new(6, 0)),
    (&[72], Version::new(6, 1)),
    (&[75], Version::new(6, 3)),
    (&[80], Version::new(7, 0)),
    (&[86], Version::new(7, 1)),
    (&[87], Version::new(7, 4)),
    (&[89, 90], Version::new(7, 8)),
    (&[100, 101], Version::new(8, 6)),
    (&[120], Version::new(8, 7)),
    (&[103, 121], Version::new(8, 8)),
    (&[88, 110], Version::new(9, 0)),
    (&[107], Version::new(9, 4)),
];

impl Arch {
    /// The oldest architecture that CUDA 13 supports.
    pub const SM_75: Arch = Arch::new(75, ArchSuffix::None);

    pub const fn new(number: u32, suffix: ArchSuffix) -> Self {
        Arch { number, suffix }
    }

    /// 90 for `sm_90a`.
    pub fn number(self) -> u32 {
        self.number
    }

    pub fn suffix(self) -> ArchSuffix {
        self.suffix
    }

    /// The virtual architecture's name, such as `compute_90a`.
    pub fn compute_name(self) -> String {
        self.to_string().replacen("sm_", "compute_", 1)
    }

    /// The oldest PTX version that can name this target; `None` for a target not in the table.
    pub fn first_ptx(self) -> Option<Version> {
        let (_, plain) = FIRST_PTX.iter().find(|(numbers, _)| numbers.contains(&self.number))?;
        Some(*plain.max(&match self.suffix {
            ArchSuffix::None => *plain,
            ArchSuffix::Specific => Version::new(8, 0),
            ArchSuffix::Family => Version::new(8, 8),
        }))
    }
}

/// Reads `sm_90`, `compute_90`, `90` and `9.0`, each with an optional `a` or `f`.
impl FromStr for Arch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bad = || ParseError(format!("`{text}` is not an architecture such as sm_90 or 9.0a"));
        let lower = text.trim().to_ascii_lowercase();
        let prefixes = ["sm_", "compute_", "sm"];
        let bare = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
        let (digits, suffix, oldest) = match (bare.strip_suffix('a'), bare.strip_suffix('f')) {
            (Some(digits), _) => (digits, ArchSuffix::Specific, 90),
            (_, Some(digits)) => (digits, ArchSuffix::Family, 100),
            _ => (bare, ArchSuffix::None, 20),
        };
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        let number = digits.parse().ok().filter(|number| (oldest..1000).contains(number));
        number.map(|number| Arch { number, suffix }).ok_or_else(bad)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            ArchSuffix::None => "",
            ArchSuffix::Family => "f",
            ArchSuffix::Specific => "a",
        };
        f.pad(&format!("sm_{}{suffix}", self.number))
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> String {
        arch.to_string()
    }
}

impl TryFrom<String> for Arch {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

/// An architecture to compile for, and which images a fatbin gets for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    pub arch: Arch,
    pub cubin: bool,
    pub ptx: bool,
}

impl Target {
    /// Reads a list split by commas, semicolons or spaces. `compute_90` and CMake's `90-virtual`
    /// mean PTX alone, `9.0+PTX` both kinds of image, and the other spellings a cubin.
    pub fn parse_list(text: &str) -> Result<Vec<Target>, ParseError> {
        let words = text.split([',', ';', ' ']).filter(|word| !word.is_empty());
        let targets: Vec<Target> = words.map(str::parse).collect::<Result<_, _>>()?;
        if targets.is_empty() {
            return Err(ParseError("the list of architectures is empty".into()));
        }
        Ok(Target::merged(targets))
    }

    /// One entry for each architecture, in order of first mention.
    pub fn merged(targets: impl IntoIterator<Item = Target>) -> Vec<Target> {
        let mut merged: Vec<Target> = Vec::new();
        for target in targets {
            match merged.iter_mut().find(|known| known.arch == target.arch) {
                Some(known) => {
                    known.cubin |= target.cubin;
                    known.ptx |= target.ptx;
                }
                None => merged.push(target),
            }
        }
        merged
    }
}

impl From<Arch> for Target {
    fn from(arch: Arch) -> Target {
        Target { arch, cubin: true, ptx: false }
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.to_ascii_lowercase();
        let (arch, cubin, ptx) = if let Some(arch) = lower.strip_suffix("+ptx") {
            (arch, true, true)
        } else if let Some(arch) = lower.strip_suffix("-virtual") {
            (arch, false, true)
        } else {
            let virtual_only = lower.starts_with("compute_");
            (lower.strip_suffix("-real").unwrap_or(&lower), !virtual_only, virtual_only)
        };
        Ok(Target { arch: arch.parse()?, cubin, ptx })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_arch() {
        for text in ["sm_90a", "90a", "9.0a", "compute_90a", "SM_90A"] {
            assert_eq!(text.parse::<Arch>().unwrap().to_string(), "sm_90a");
        }
        for text in ["", "sm_", "9", "9.00", "sm_80a", "sm_90f", "gfx90a"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn lists_merge_the_images_of_one_arch() {
        let list = Target::parse_list("8.0;9.0+PTX, compute_80 compute_75").unwrap();
        let seen: Vec<_> = list.iter().map(|t| (t.arch.number(), t.cubin, t.ptx)).collect();
        assert_eq!(seen, [(80, true, true), (90, true, true), (75, false, true)]);
    }
}
