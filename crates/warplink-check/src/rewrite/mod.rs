//! The only part of this crate that writes a binary.
//!
//! `shrink` is the table of contents of its own steps. `select` decides which images stay, `fatbins`
//! makes the smaller fatbins, `layout` fits them into the file as a list of `edits`, and `verify`
//! reads the result again.

mod edits;
mod elf;
mod fatbins;
mod isolate;
mod layout;
mod select;
mod shrink;
mod target;
mod verify;
mod wheel;

pub use isolate::{Change, Isolation, isolate};
pub use shrink::{ShrinkOptions, Shrunk, ShrunkFile, shrink};
