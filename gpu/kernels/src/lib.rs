//! Kernels in stable Rust that use nothing but `warplink-kernel`. `../checks.rs` has their results.

#![no_std]

extern crate alloc;

pub mod features;
pub mod typical;
