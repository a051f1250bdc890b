//! The link. `link_ir` and `native::link` are its tables of contents, and `compile` that of the worker's part.

mod assemble;
mod backend;
mod call_graph;
mod compile;
mod exports;
mod generate;
mod jobs;
mod join;
mod legalize;
mod load;
mod lower;
mod merge;
mod native;
mod nvvm;
mod package;
mod pipeline;
mod repair;
mod repro;
mod request;
mod resolve;
mod self_test;
mod services;
mod session;
mod split;
mod stack;
mod symbols;
mod timing;
mod tool;
mod tools;
mod verify;
mod vouch;
mod worker;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_target::Arch;

pub use assemble::{advice_on_target, lacks_arch};
pub use exports::ExportPattern;
pub use load::{MOST_PIPED_BYTES, pipe_too_long};
pub use native::explain_log;
pub use repro::{unpack_repro, write_repro};
pub use request::{
    Backend, DebugInfo, DropIn, Emit, HostInfo, HostTarget, Input, LinkRequest, OptLevel, Precision,
};
pub use resolve::Root;
pub use session::{Progress, Session, default_cache};
pub use symbols::{LiveSymbol, chain};
pub use timing::Timing;
pub use worker::{describe, init};

use assemble::{Assembler, Failure};
use package::Finished;
use timing::Stopwatch;
use worker::{Compiled, Image, Job};

/// The result of a link.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Linked {
    pub bytes: Vec<u8>,
    pub archs: Vec<Arch>,
    /// The kernels, by their names in the output.
    pub kernels: Vec<String>,
    pub warnings: Diagnostics,
    #[doc(hidden)]
    pub symbols: Vec<LiveSymbol>,
    #[doc(hidden)]
    pub timings: Vec<Timing>,
    /// Of a drop-in link: what nvlink's `--register-link-binaries` would write.
    #[doc(hidden)]
    pub registration: String,
    /// What nvlink printed on request, such as the use of resources.
    #[doc(hidden)]
    pub log: String,
}

/// Links the request's inputs into one module.
pub fn link(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    request.check()?;
    let mut unchanged = native::Unchanged::of(session, request);
    if let Some(linked) = unchanged.as_mut().and_then(native::Unchanged::recall) {
        return Ok(linked);
    }
    match native::open(request)? {
        Some(files) => native::link(session, request, files, unchanged),
        None => link_ir(session, request),
    }
}

/// Device-links a host program's objects and archives, as `nvcc -dlink` does. The result is the
/// object to add to the host link.
#[doc(hidden)]
pub fn device_link(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    let mut request = LinkRequest { emit: Emit::Object, ..request.clone() };
    request.drop_in.get_or_insert_default();
    request.inputs.extend(session.device_runtime().map(Input::new));
    link(session, &request)
}

fn link_ir(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    let mut stopwatch = Stopwatch::start();
    let mut compiled = compile_in_worker(session, request, false, &mut stopwatch)?;
    let mut warnings = std::mem::take(&mut compiled.warnings);
    warnings.extend(compiled.images.iter().filter_map(|image| image.warning.clone()));

    let wants_cubin = |image: &Image| native::wants_cubin(request, image.target);
    let to_assemble: Vec<&Image> =
        compiled.images.iter().filter(|image| wants_cubin(image)).collect();
    let assembler = Assembler::new(session, request, &compiled.symbols, &compiled.assembly);
    let is_ptx = !matches!(request.emit, Emit::LlvmIr | Emit::LtoIr);
    let checked =
        compiled.images.iter().filter(|image| is_ptx && !wants_cubin(image)).try_for_each(
            |image| {
                warnings.extend(assembler.check(&image.code, !compiled.has_module_assembly)?);
                Ok(())
            },
        );
    let cubins = match checked.and_then(|()| assembler.run(&to_assemble, &mut warnings)) {
        Ok(cubins) => cubins,
        Err(Failure::NeedsPtx(version, _))
            if Some(version) > request.ptx_version && request.backend == Backend::Llvm =>
        {
            return link(session, &LinkRequest { ptx_version: Some(version), ..request.clone() });
        }
        Err(failure) => return Err(failure.into_diagnostic().into()),
    };
    if !cubins.is_empty() {
        assembler.report(stopwatch.lap("assemble"));
    }
    cubins.iter().try_for_each(|cubin| verify::cubin(cubin, &compiled))?;
    assembler.report(stopwatch.lap("verify"));

    let kernels = compiled.symbols.iter().filter(|symbol| symbol.root == Some(Root::Kernel));
    let kernels: Vec<String> = kernels.map(|kernel| kernel.name.clone()).collect();
    warnings.extend(no_kernels(request).filter(|_| kernels.is_empty()));
    if request.emit == Emit::LlvmIr {
        let banner = "; Linked by Warplink, and optimized by LLVM (not by libNVVM).\n";
        compiled.images[0].code.splice(..0, banner.bytes());
        if request.backend == Backend::Nvvm {
            let headline = "this is the IR as LLVM optimizes it; libNVVM never shows its own";
            warnings.push(Diagnostic::warning(codes::IR_FROM_LLVM, headline));
        }
    }
    let archs = compiled.images.iter().map(|image| image.target.arch).collect();
    let mut cubins = cubins.into_iter();
    let finished = compiled.images.into_iter().map(|image| Finished {
        arch: image.target.arch,
        cubin: wants_cubin(&image).then(|| cubins.next()).flatten(),
        code: (image.target.ptx || !request.emit.is_fatbin()).then_some(image.code),
    });
    let bytes = package::package(request, finished.collect())?;
    stopwatch.lap("package");
    let (warnings, symbols, timings) = (warnings.deduplicated(), compiled.symbols, stopwatch.laps);
    Ok(Linked { bytes, archs, kernels, warnings, symbols, timings, ..Linked::default() })
}

/// Takes the IR among the inputs to PTX, and verifies that.
fn compile_in_worker(
    session: &Session,
    request: &LinkRequest,
    is_mixed: bool,
    stopwatch: &mut Stopwatch,
) -> Result<Compiled, Diagnostics> {
    let job = Job {
        request: request.clone(),
        cuda: session.cuda().clone(),
        cache: session.cache.clone(),
        jobs: session.jobs,
        is_mixed,
        probe: None,
    };
    let mut compiled = worker::compile(session, &job)?;
    stopwatch.lap_with("worker", std::mem::take(&mut compiled.timings));
    if !matches!(request.emit, Emit::LlvmIr | Emit::LtoIr) {
        for image in &compiled.images {
            let name = format!("5-linked.{}.ptx", image.target.arch);
            compile::save_temp(request, &name, || &image.code)?;
            verify::ptx(image, &compiled, request.relocatable)?;
        }
    }
    stopwatch.lap("verify");
    Ok(compiled)
}

/// The warning for an output with no kernels, unless the request asks for something else.
fn no_kernels(request: &LinkRequest) -> Option<Diagnostic> {
    (!request.relocatable && request.exports.as_ref().is_none_or(Vec::is_empty) && request.export_patterns.is_empty()).then(|| {
        Diagnostic::warning(codes::NO_KERNELS, "the output has no kernels")
            .help("an archive gives its kernels when they are named with `--export`, or it is given with `--whole-archive`")
            .help("for a library of device functions, use `--relocatable`")
    })
}
