//! What users have from the last release: files that it wrote, and programs written against its API.
//! `../trace/stored.rs` opens its trace.

use std::num::NonZeroUsize;

use warplink_testkit::root;

use crate::support::{Sandbox, WARPLINK};

const SAXPY: [&str; 2] = ["examples/saxpy/kernel.ll", "examples/saxpy/helpers.ll"];

fn with_saxpy() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in SAXPY {
        sandbox.write(name, std::fs::read(root().join(name)).unwrap());
    }
    sandbox
}

#[test]
fn its_repro_archive_gives_what_its_command_gives_now() {
    let sandbox = with_saxpy();
    sandbox.write("repro.tar", include_bytes!("released/repro.tar"));
    sandbox.run("replay repro.tar -o replayed.ptx").ok();
    sandbox.run(&format!("link {} --arch sm_86 -O1 --fma -o linked.ptx", SAXPY.join(" "))).ok();
    assert_eq!(sandbox.text("replayed.ptx"), sandbox.text("linked.ptx"));
    assert!(sandbox.text("replayed.ptx").contains(".target sm_86"));
}

#[test]
fn its_baseline_still_accepts_its_finding() {
    let sandbox = with_saxpy();
    sandbox.run(&format!("link {} --arch sm_90 -o kernel.ptx", SAXPY.join(" "))).ok();
    sandbox.run("check kernel.ptx --gpu T4").fails("no-kernel-image");
    sandbox.write("baseline.txt", include_bytes!("released/baseline.txt"));
    sandbox.run("check kernel.ptx --gpu T4 --baseline baseline.txt").ok();
}

/// cargo-semver-checks does not follow what a crate re-exports from another, which is most of this API. So
/// this names all of it as it was released, and must never be edited to make it compile.
#[test]
#[allow(unused_imports)]
fn a_program_written_against_it_still_works() {
    use warplink::build::{
        Action, BuildRequest, Built, BuiltCrate, Cancel, Command, Compiler, Content, CrateRequest,
        Cudart, GeneratedFile, Image, Plan, Product, Source, Step, StepReport, build, build_crate,
        embed_crate, plan, plan_crate,
    };
    use warplink::check::{
        Baseline, Change, CheckOptions, CheckReport, Compression, Coverage, CudaError, Doubt,
        Driver, Failure, FileCoverage, Format, Gpu, ImageKind, InspectOptions, Inspection,
        Isolation, Jit, Kernel, KernelVerdicts, Load, Role, Support, SymbolClass, Total, Verdict,
        check, inspect, isolate,
    };
    use warplink::{
        Arch, Backend, Code, DebugInfo, Diagnostic, Diagnostics, Emit, HostTarget, Input,
        LinkRequest, Linked, OptLevel, Place, Precision, Progress, Session, Severity, SourceLine,
        Target, Version, init, link,
    };

    let session = Session::new().jobs(NonZeroUsize::MIN).without_cache().worker(WARPLINK);
    let session = session.on_progress(|progress: Progress| {
        assert!(progress.done <= progress.total, "{}", progress.step)
    });
    let mut request = LinkRequest::new([root().join(SAXPY[0])]);
    let problems: Diagnostics = link(&session, &request).unwrap_err();
    let first: &Diagnostic = problems.iter().next().unwrap();
    assert!(
        problems.has_errors()
            && first.severity == Severity::Error
            && first.places[0].file.ends_with("kernel.ll")
    );

    request.inputs.push(Input::new(root().join(SAXPY[1])));
    request.targets = Target::parse_list("sm_90").unwrap();
    (request.emit, request.opt_level, request.backend) = (Emit::Ptx, OptLevel::O2, Backend::Llvm);
    (request.debug_info, request.precision, request.exports) =
        (DebugInfo::Strip, Precision::FAST, None);
    (request.relocatable, request.incremental, request.unsplit) = (false, true, false);
    (request.fallback_arch, request.ptx_version) =
        (Some("sm_80".parse::<Arch>().unwrap()), Some(Version::new(8, 0)));
    (request.symbol, request.host, request.save_temps) =
        (None, Some(HostTarget::LinuxX86_64), None);
    let Linked { bytes, archs, kernels, warnings, .. } = link(&session, &request).unwrap();
    assert!(archs[0].number() == 90 && kernels == ["saxpy"] && warnings.is_empty());

    let sandbox = Sandbox::new();
    let mut options = CheckOptions::default();
    options.gpus.push("T4".parse::<Gpu>().unwrap());
    let report: CheckReport = check(&[sandbox.write("k.ptx", bytes).path("k.ptx")], &options);
    assert!(report.diagnostics.has_errors());

    let (mut request, cancel) = (BuildRequest::new(["absent.cpp"]), Cancel::default());
    request.sources.push(Source::text("k.cu", ""));
    (request.compiler, request.product, request.cancel) =
        (Compiler::Nvcc, Product::Library, cancel.clone());
    cancel.cancel();
    let (built, planned): (Result<Built, Diagnostics>, Result<Plan, Diagnostics>) =
        (build(&session, &request), plan(&session, &request));
    assert!(built.is_err() && planned.is_err());
}
