//! The `warplink-kernel` crate with the real rustc, cargo and ptxas, all on stable Rust.

#![cfg(target_os = "linux")]

mod device;
mod other_llvm;
mod project;
#[path = "../support/mod.rs"]
mod support;
