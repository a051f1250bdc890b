//! How much a file may unpack to. Each limit is checked against the headers, before any work.

use warplink_diagnostic::{Diagnostic, Place, error};

use super::contents::shown;

pub struct Limit {
    most: u64,
    what: &'static str,
}

/// PyTorch's `libtorch_cuda.so` has 4.4 GiB.
pub const DEVICE_CODE: Limit = Limit { most: 64 << 30, what: "bytes of device code" };
pub const IMAGES: Limit = Limit { most: 1_000_000, what: "images" };
pub const WHEEL_SIZE: Limit = Limit { most: 32 << 30, what: "bytes when unpacked" };
pub const WHEEL_MEMBERS: Limit = Limit { most: 1_000_000, what: "files" };

impl Limit {
    pub fn check(
        &self,
        place: &Place,
        amounts: impl IntoIterator<Item = u64>,
    ) -> Result<(), Diagnostic> {
        let (Limit { most, what }, total) =
            (self, amounts.into_iter().fold(0, u64::saturating_add));
        if total <= *most {
            return Ok(());
        }
        Err(error!(TOO_LARGE, "`{}` has {total} {what}, and the limit is {most}", shown(place))
            .at(place.clone()))
    }
}
