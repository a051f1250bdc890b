//! `warplink build`, with the real compilers.

#[path = "../support/mod.rs"]
mod support;

mod studio;
mod windows;
