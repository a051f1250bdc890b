//! Inspecting, checking and repairing built binaries, with no toolkit and no GPU.
//!
//! ```no_run
//! use warplink::check::{CheckOptions, check};
//!
//! let mut options = CheckOptions::default();
//! options.gpus.push("H100".parse()?);
//! let report = check(&["dist/ops-1.0-cp312-cp312-linux_x86_64.whl"], &options);
//! assert!(!report.diagnostics.has_errors(), "{}", report.diagnostics);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use warplink_check::{
    Baseline, Breakdown, Change, CheckOptions, CheckReport, Compression, Coverage, CudaError,
    Doubt, Driver, Failure, FileCoverage, Format, Gpu, Growth, Image, ImageKind, InspectOptions,
    Inspection, Isolation, Jit, Kernel, KernelVerdicts, Load, Parameter, Part, Role, Saving,
    SavingKind, ShrinkOptions, Shrunk, ShrunkFile, Sizes, Support, SymbolClass, Total, Unchecked,
    Verdict, check, inspect, isolate, shrink, size,
};
