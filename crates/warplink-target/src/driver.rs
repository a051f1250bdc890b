//! Drivers, and the PTX that each can compile.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::{ParseError, Version};

/// Each CUDA release with the driver branch that came with it ("CUDA Toolkit and Corresponding
/// Driver Versions" in the release notes) and its PTX ("PTX Release History" in the PTX manual).
const RELEASES: &[(Version, u32, Version)] = &[
    release((10, 0), 410, (6, 3)),
    release((10, 1), 418, (6, 4)),
    release((10, 2), 440, (6, 5)),
    release((11, 0), 450, (7, 0)),
    release((11, 1), 455, (7, 1)),
    release((11, 2), 460, (7, 2)),
    release((11, 3), 465, (7, 3)),
    release((11, 4), 470, (7, 4)),
    release((11, 5), 495, (7, 5)),
    release((11, 6), 510, (7, 6)),
    release((11, 7), 515, (7, 7)),
    release((11, 8), 520, (7, 8)),
    release((12, 0), 525, (8, 0)),
    release((12, 1), 530, (8, 1)),
    release((12, 2), 535, (8, 2)),
    release((12, 3), 545, (8, 3)),
    release((12, 4), 550, (8, 4)),
    release((12, 5), 555, (8, 5)),
    release((12, 6), 560, (8, 5)),
    release((12, 7), 565, (8, 6)),
    release((12, 8), 570, (8, 7)),
    release((12, 9), 575, (8, 8)),
    release((13, 0), 580, (9, 0)),
    release((13, 1), 590, (9, 1)),
    release((13, 2), 595, (9, 2)),
    release((13, 3), 610, (9, 3)),
    release((13, 4), 615, (9, 4)),
    release((13, 5), 620, (9, 5)),
];

/// Branches are numbered in fives, and Windows builds count up from there.
const BRANCH_WIDTH: u32 = 5;

const fn release(cuda: (u32, u32), branch: u32, ptx: (u32, u32)) -> (Version, u32, Version) {
    (Version::new(cuda.0, cuda.1), branch, Version::new(ptx.0, ptx.1))
}

/// A driver, known by the CUDA release that it supports in full. Newer drivers compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Driver {
    /// One past the table for a driver newer than any in it.
    index: usize,
}

impl Driver {
    /// Any driver newer than those that are known here.
    pub const FUTURE: Driver = Driver { index: RELEASES.len() };

    /// The oldest driver that supports all of this CUDA release.
    pub fn for_cuda(cuda: Version) -> Driver {
        Driver { index: RELEASES.partition_point(|(release, ..)| *release < cuda) }
    }

    /// The oldest driver that runs this release's machine code and runtime: any of the same major
    /// version ("Minor Version Compatibility" in NVIDIA's CUDA Compatibility guide).
    pub fn for_major(major: u32) -> Driver {
        Driver::for_cuda(Version::new(major, 0))
    }

    /// The oldest driver that compiles this version of PTX.
    pub fn for_ptx(ptx: Version) -> Driver {
        Driver { index: RELEASES.partition_point(|(.., newest)| *newest < ptx) }
    }

    /// `None` for [`Driver::FUTURE`].
    pub fn cuda(self) -> Option<Version> {
        RELEASES.get(self.index).map(|(cuda, ..)| *cuda)
    }

    /// 580 for CUDA 13.0; `None` for [`Driver::FUTURE`].
    pub fn branch(self) -> Option<u32> {
        RELEASES.get(self.index).map(|(_, branch, _)| *branch)
    }
}

/// Reads a CUDA version such as `13.0`, or a driver's own, such as `580`, `R580` or `580.65.06`.
impl FromStr for Driver {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bad = || {
            ParseError(format!(
                "`{text}` is neither a CUDA version from 10.0 nor a driver version from 410"
            ))
        };
        let parts = text.trim().trim_start_matches(['r', 'R']).split('.').map(str::parse);
        let parts: Vec<u32> = parts.collect::<Result<_, _>>().map_err(|_| bad())?;
        let (newest, last_branch, _) = RELEASES[RELEASES.len() - 1];
        let cuda = Version::new(parts[0], parts.get(1).copied().unwrap_or(0));
        let position = match parts[0] {
            branch if branch >= last_branch + BRANCH_WIDTH => Some(RELEASES.len()),
            branch @ 100.. => RELEASES.iter().rposition(|(_, first, _)| *first <= branch),
            _ if cuda > newest => Some(RELEASES.len()),
            _ => RELEASES.iter().position(|(release, ..)| *release == cuda),
        };
        position.map(|index| Driver { index }).ok_or_else(bad)
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match RELEASES.get(self.index) {
            Some((cuda, branch, _)) => format!("{branch} (CUDA {cuda})"),
            None => format!("newer than {}", Driver { index: RELEASES.len() - 1 }),
        })
    }
}

impl Serialize for Driver {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields {
            branch: Option<u32>,
            cuda: Option<String>,
        }
        let cuda = self.cuda().map(|cuda| cuda.to_string());
        Fields { branch: self.branch(), cuda }.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_numberings_name_the_same_driver() {
        for text in ["13.0", "13", "13.0.2", "580", "R580", "580.65.06", "581.15"] {
            assert_eq!(text.parse::<Driver>().unwrap().to_string(), "580 (CUDA 13.0)", "{text}");
        }
        for text in ["14.0", "700.1"] {
            assert_eq!(text.parse(), Ok(Driver::FUTURE));
        }
        for text in ["", "new", "9.2", "11.9", "390.1", "13.", "-1"] {
            assert!(text.parse::<Driver>().is_err(), "{text}");
        }
    }

    #[test]
    fn ptx_versions_do_not_simply_follow_cuda_versions() {
        let branch = |major, minor| Driver::for_ptx(Version::new(major, minor)).branch();
        assert_eq!([branch(8, 5), branch(8, 7), branch(9, 9)], [Some(555), Some(570), None]);
    }
}
