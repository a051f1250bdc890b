//! Links of nvcc's and clang's output, against the real nvlink.

mod causes;
mod cmake;
mod command_line;
mod damage;
mod differential;
mod errors;
mod formats;
mod manuals;
mod members;
mod mixed;
mod objects;
mod optimization;
mod readers;
mod registration;
#[path = "../support/mod.rs"]
mod support;
