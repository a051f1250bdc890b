//! `warplink build`, with the real compilers.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod cache;
mod changes;
mod command;
mod common;
mod compilers;
mod inputs;
mod launcher;
mod library;
mod linking;
mod parts;
mod project;
mod rust;
mod studio;
mod windows;
