//! Readers that borrow bytes, and writers. Nothing here opens a file.

#![forbid(unsafe_code)]

pub mod archive;
pub mod bitcode;
pub mod cubin;
pub mod depfile;
pub mod emit;
mod error;
pub mod fatbin;
pub mod host;
pub mod ir;
pub mod launch;
pub mod native;
pub mod ptx;
pub mod summary;
pub mod text;
pub mod types;
pub mod words;

pub use error::{Error, Result};
