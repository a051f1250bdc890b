//! `warplink link` as a whole. What one small input can show is in `../cases`.

#[path = "../support/mod.rs"]
mod support;

mod backends;
mod cache;
mod command;
mod debug;
mod exports;
mod faults;
mod inputs;
mod limits;
mod manual;
mod programs;
mod random;
mod releases;
mod rustc;
mod split;
mod workloads;
