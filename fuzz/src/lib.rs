//! The readers as the seeded tests drive them.

#[path = "../../crates/warplink/tests/dlink/readers.rs"]
mod readers;

pub use readers::*;
