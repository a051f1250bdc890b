//! Readers that borrow bytes, and writers. Nothing here opens a file.

#![forbid(unsafe_code)]

pub mod archive;
pub mod cubin;
mod error;
pub mod fatbin;
pub mod host;
pub mod ptx;
pub mod text;

pub use error::{Error, Result};
