//! Set-up, the benchmark and the GPU bundle of `warplink build`.

pub mod setup;
