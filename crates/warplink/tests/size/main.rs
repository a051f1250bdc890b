//! `size` and `shrink`, against cuobjdump, the system's loader, linkers, `strip`, patchelf and pip.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod bad_input;
mod choice;
mod common;
mod formats;
mod linked;
mod page;
mod report;
#[allow(dead_code, reason = "the tests of `check` use the rest")]
#[path = "../check/support.rs"]
mod support;
mod wheels;
