//! Building CUDA C++ into a library or a module of device code.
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

pub use warplink_build::{
    Action, BuildRequest, Built, Cancel, Command, Compiler, Content, Cudart, GeneratedFile, Image,
    Plan, Product, Source, Step, StepReport, build, plan,
};
