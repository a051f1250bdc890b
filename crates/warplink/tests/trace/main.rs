//! `trace`, on the real runtimes with no GPU, and on stand-ins for the driver and CUPTI.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod collisions;
mod driver;
mod libraries;
mod program;
mod registration;
mod stored;
#[allow(dead_code, reason = "the tests of `check` use the rest")]
#[path = "../check/support.rs"]
mod support;
mod traced;
