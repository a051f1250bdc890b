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

#[cfg(feature = "library")]
pub use warplink_build::{
    Action, BuildRequest, Built, Cancel, Command, Compiler, Content, Cudart, GeneratedFile, Image,
    Plan, Product, Source, Step, StepReport, build, plan,
};

/// Has the `warplink` on `PATH` do what `embed_crate` does. This needs no feature, and so spares a
/// build script from compiling Warplink. `flags` are those of `warplink build`.
///
/// ```no_run
/// warplink::build::embed_with_installed("kernels", &["--arch=sm_80"]);
/// ```
///
/// On failure it prints the reason and ends the process.
pub fn embed_with_installed(folder: impl AsRef<std::path::Path>, flags: &[&str]) {
    let fail = |why: String| -> ! {
        eprintln!("error: {why}");
        std::process::exit(1)
    };
    let (folder, version) = (folder.as_ref(), env!("CARGO_PKG_VERSION"));
    let real = folder
        .canonicalize()
        .unwrap_or_else(|error| fail(format!("cannot read `{}`: {error}", folder.display())));
    let mut warplink = std::process::Command::new("warplink");
    warplink.args(["build", "--embed-for", version]);
    warplink.arg(format!("--output={}.ptx", real.file_name().unwrap_or_default().display()));
    match warplink.args(flags).arg("--").arg(folder).status() {
        Ok(status) if status.success() => {}
        // It has said why.
        Ok(_) => std::process::exit(1),
        Err(error) => fail(format!(
            "cannot run `warplink`: {error}\ninstall Warplink {version} and put it on PATH, or \
             call `embed_crate` with the default features of the `warplink` crate"
        )),
    }
}
