//! Readers that borrow bytes, and writers. Nothing here opens a file.

#![forbid(unsafe_code)]

pub mod archive;
mod error;
pub mod ptx;
pub mod text;

pub use error::{Error, Result};
