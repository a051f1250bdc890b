//! Building CUDA C++ or a Rust crate into a library or a module of device code.
//!
//! ```no_run
//! use warplink::Session;
//! use warplink::build::{BuildRequest, Source, build};
//!
//! let mut request = BuildRequest::new(["bindings.cpp"]);
//! request.sources.push(Source::text("fill.cu", "__global__ void fill(int* p) { *p = 1; }"));
//! request.output = Some("libfill.so".into());
//! let built = build(&Session::new(), &request)?;
//! eprintln!("{}", built.warnings);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A `build.rs` that leaves a crate of kernels in `OUT_DIR/kernels.ptx`:
//!
//! ```no_run
//! warplink::init();
//! warplink::build::embed_crate(&warplink::build::CrateRequest::new("kernels"));
//! ```

// Being rustc's linker takes the command line's parser.
#[cfg(feature = "cli")]
pub use warplink_build::{BuiltCrate, CrateRequest, build_crate, embed_crate, plan_crate};

pub use warplink_build::{
    Action, BuildRequest, Built, Cancel, Command, Compiler, Content, Cudart, GeneratedFile, Image,
    Plan, Product, Source, Step, StepReport, build, plan,
};
