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
mod library;
mod limits;
mod manual;
mod parts;
mod programs;
mod random;
mod released;
mod releases;
mod round_trips;
mod rustc;
mod snapshots;
mod split;
mod workloads;
