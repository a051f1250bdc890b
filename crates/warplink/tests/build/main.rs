//! `warplink build`, with the real compilers.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod cache;
mod command;
mod common;
mod compilers;
mod launcher;
mod library;
mod rust;
mod studio;
mod windows;
