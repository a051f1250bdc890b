//! `inspect`, `check` and `isolate`, and the readers under them, against NVIDIA's own tools and the
//! system's loader.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod causes;
mod collisions;
mod device_code;
mod differential;
mod foreign;
mod formats;
mod gpus;
mod inspect;
mod isolate;
mod libraries;
mod links;
mod machine;
mod packages;
mod pairs;
mod support;
