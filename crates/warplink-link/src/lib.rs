//! The link. [`link`] is its table of contents, and `compile` that of the worker's part.

mod assemble;
mod backend;
mod compile;
mod generate;
mod jobs;
mod join;
mod legalize;
mod load;
mod lower;
mod merge;
mod nvvm;
pub mod output;
mod pipeline;
mod repro;
mod request;
mod resolve;
mod session;
mod split;
mod symbols;
mod timing;
mod tools;
mod verify;
mod worker;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::fatbin;
use warplink_target::Arch;

pub use assemble::lacks_arch;
pub use repro::{unpack_repro, write_repro};
pub use request::{Backend, DebugInfo, Emit, Input, LinkRequest, OptLevel, Precision};
pub use resolve::Root;
pub use session::{Progress, Session, default_cache};
pub use symbols::{LiveSymbol, chain};
pub use timing::Timing;
pub use worker::{describe, init};

use assemble::{Assembler, Failure};
use timing::Stopwatch;
use worker::{Compiled, Image, Job};

/// The result of a link.
#[derive(Debug)]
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
}

/// Links the request's inputs into one module.
pub fn link(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    request.check()?;
    let mut stopwatch = Stopwatch::start();
    let job = Job {
        request: request.clone(),
        cuda: session.cuda().clone(),
        cache: session.cache.clone(),
        jobs: session.jobs,
        probe: None,
    };
    let mut compiled = worker::compile(session, &job)?;
    let inside: f64 = compiled.timings.iter().map(|timing| timing.seconds).sum();
    stopwatch.lap("worker").seconds -= inside;
    stopwatch.laps.append(&mut compiled.timings);
    let mut warnings = std::mem::take(&mut compiled.warnings);
    warnings.extend(compiled.images.iter().filter_map(|image| image.warning.clone()));

    if !matches!(request.emit, Emit::LlvmIr | Emit::LtoIr) {
        for image in &compiled.images {
            compile::save_temp(request, &format!("5-linked.{}.ptx", image.target.arch), || {
                &image.code
            })?;
            verify::ptx(image, &compiled)?;
        }
    }
    stopwatch.lap("verify");

    let wants_cubin = |image: &&Image| {
        request.emit == Emit::Cubin || (request.emit == Emit::Fatbin && image.target.cubin)
    };
    let to_assemble: Vec<&Image> = compiled.images.iter().filter(wants_cubin).collect();
    let assembler = Assembler::new(session, request);
    let cubins = match assembler.run(&to_assemble, &mut warnings) {
        Ok(cubins) => cubins,
        Err(Failure::NeedsPtx(version, _))
            if Some(version) > request.ptx_version && request.backend == Backend::Llvm =>
        {
            return link(session, &LinkRequest { ptx_version: Some(version), ..request.clone() });
        }
        Err(Failure::NeedsPtx(_, problem) | Failure::Other(problem)) => return Err(problem.into()),
    };
    if !cubins.is_empty() {
        assembler.report(stopwatch.lap("assemble"));
    }
    cubins.iter().try_for_each(|cubin| verify::cubin(cubin, &compiled))?;
    stopwatch.lap("verify");

    let bytes = package(request, &mut compiled, cubins, &mut warnings)?;
    stopwatch.lap("package");
    let kernels = compiled.symbols.iter().filter(|symbol| symbol.root == Some(Root::Kernel));
    Ok(Linked {
        bytes,
        archs: compiled.images.iter().map(|image| image.target.arch).collect(),
        kernels: kernels.map(|kernel| kernel.name.clone()).collect(),
        warnings: warnings.deduplicated(),
        symbols: compiled.symbols,
        timings: stopwatch.laps,
    })
}

fn package(
    request: &LinkRequest,
    compiled: &mut Compiled,
    mut cubins: Vec<Vec<u8>>,
    warnings: &mut Diagnostics,
) -> Result<Vec<u8>, Diagnostic> {
    if !compiled.symbols.iter().any(|symbol| symbol.kind == warplink_formats::summary::Kind::Kernel)
        && !request.relocatable
        && request.exports.as_ref().is_none_or(Vec::is_empty)
    {
        warnings.push(
            Diagnostic::warning(codes::NO_KERNELS, "the output has no kernels")
                .help("an archive gives its kernels when they are named with `--export`, or it is given with `--whole-archive`")
                .help("for a library of device functions, use `--relocatable`"),
        );
    }
    match request.emit {
        Emit::Cubin => Ok(cubins.remove(0)),
        Emit::Fatbin => {
            let (mut cubins, mut images) = (cubins.iter(), Vec::new());
            for Image { target, code, .. } in &compiled.images {
                let image = |kind, bytes| fatbin::Image { kind, arch: target.arch, bytes };
                images.extend(
                    target
                        .cubin
                        .then(|| cubins.next())
                        .flatten()
                        .map(|cubin| image(fatbin::Kind::Cubin, &cubin[..])),
                );
                images.extend(target.ptx.then(|| image(fatbin::Kind::Ptx, code)));
            }
            fatbin::write(&images)
                .map_err(|error| Diagnostic::error(codes::VERIFY_FAILED, error.message))
        }
        Emit::LlvmIr => {
            if request.backend == Backend::Nvvm {
                let headline = "this is the IR as LLVM optimizes it; libNVVM never shows its own";
                warnings.push(Diagnostic::warning(codes::IR_FROM_LLVM, headline));
            }
            Ok([
                b"; Linked by Warplink, and optimized by LLVM (not by libNVVM).\n",
                &compiled.images[0].code[..],
            ]
            .concat())
        }
        Emit::Ptx | Emit::LtoIr => Ok(std::mem::take(&mut compiled.images[0].code)),
    }
}
