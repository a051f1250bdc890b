//! What a GPU adds: module loads, JIT and failing calls. The libraries are nvcc's, and the runtime,
//! the driver and CUPTI are the stand-ins of `fixtures/mock.h`.

use std::path::PathBuf;
use std::process::Command;

use warplink_testkit::library::{nvcc, postdate_ptx};
use warplink_testkit::{Tool, need};

use crate::libraries::{self, SM_90, built, fixture, object, relocatable};
use crate::support::Sandbox;
use crate::traced::{Traced, trace_with};

const SM_80: &str = "-gencode arch=compute_80,code=sm_80";
const SM_80_AND_PTX: &str = "-gencode arch=compute_80,code=[sm_80,compute_80] --compress-mode=none";
const LOCAL: &str = "./main local ./liba.so ./libb.so";

fn compiler() -> Command {
    let mut command = Command::new("g++");
    for tool in [Tool::Cuda13, Tool::Cupti] {
        command.arg("-I").arg(tool.home().join("include"));
    }
    command.args(["-fPIC", "-std=c++17"]);
    command
}

fn driver() -> PathBuf {
    let source = fixture("mock_driver.cpp");
    built("libcuda.so.1", compiler().args(["-shared", "-Wl,-soname,libcuda.so.1"]).arg(source))
}

/// Libraries of these objects, each with a static runtime, and the stand-ins beside them.
fn mocked(objects: impl Fn(&str) -> Vec<PathBuf>) -> Sandbox {
    let source = fixture("mock_runtime.cpp");
    let runtime = built("runtime.o", compiler().args(["-c", "-fvisibility=hidden"]).arg(source));
    let sandbox = libraries::sandbox(|side| {
        built("lib.so", compiler().arg("-shared").args(objects(side)).arg(&runtime).arg(driver()))
    });
    let cupti =
        built("cupti.so", compiler().arg("-shared").arg(fixture("mock_cupti.cpp")).arg(driver()));
    sandbox.copy(driver(), "libcuda.so.1");
    sandbox.copy(cupti, "libcupti.so.13");
    sandbox
}

/// `liba.so` has these images, and `libb.so` a cubin for the GPU.
fn with_images(flags: &str) -> Sandbox {
    let sandbox =
        mocked(|side| vec![object(Tool::Cuda13, side, if side == "a" { flags } else { SM_90 })]);
    let source = "-cubin -arch sm_90 -DLIB=a trace/fixtures/pair.cu";
    sandbox.copy(built("a.cubin", &mut nvcc(Tool::Cuda13, source)), "a.cubin");
    sandbox
}

fn trace(sandbox: &Sandbox, variables: &str, command: &str) -> Traced {
    let variables = format!("LD_LIBRARY_PATH=. WARPLINK_CUPTI=libcupti.so.13 {variables}");
    trace_with(sandbox, &variables, "", command)
}

const ONLY_A: &str = "./host crash ./liba.so";

#[test]
fn a_module_shows_its_image_and_its_compilation() {
    let _ = (need!(Cuda13), need!(Cupti));
    let fields = "library symbol image images kernels jit_duration jit_cached";
    let traced = trace(&with_images(SM_90), "MOCK_CUBIN=a.cubin", ONLY_A);
    assert_eq!(
        traced.rows("module", fields),
        [r#"liba.so _Z5own_av cubin sm_90 ["cubin sm_90"] 2 - false"#]
    );
    traced.expect(&[], &["Mock (sm_90)", "for CUDA 13.0", "liba.so static 1 2 1 4 cubin sm_90"]);
    assert!(!traced.summary.contains("not seen"), "{}", traced.summary);

    let sandbox = with_images(SM_80_AND_PTX);
    for (operation, cached, total) in
        [(3, false, "1 compilation in 2.00 ms"), (1, true, "1 from the cache")]
    {
        let traced = trace(&sandbox, &format!("MOCK_CUBIN=a.cubin MOCK_JIT={operation}"), ONLY_A);
        let expected = format!("PTX compute_80 2000000 {cached}");
        assert_eq!(traced.rows("module", "image jit_duration jit_cached"), [expected]);
        assert_eq!(traced.rows("jit", "library"), ["liba.so"]);
        traced.expect(&[], &[total]);
    }
}

#[test]
fn a_missing_image_is_explained_however_little_is_seen() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = with_images(SM_80);
    let words = [
        "`own_a()` of `liba.so` cannot load on sm_90",
        "the launch of `void same<int>(int*)` returned cudaErrorNoKernelImageForDevice (209), 3 times",
        "cubin for sm_80",
        "The mock was told to fail",
        "-gencode arch=compute_90,code=sm_90",
    ];
    let expect = |traced: Traced, unseen| {
        traced.expect(&["error no-kernel-image"], &[&words[..], &[unseen]].concat());
        assert!(!traced.summary.contains("failed:"), "{}", traced.summary);
    };
    expect(trace(&sandbox, "MOCK_ERROR=209", ONLY_A), "");
    expect(trace(&sandbox, "MOCK_ERROR=209 MOCK_TAKEN=1", ONLY_A), "took CUPTI for itself");
    expect(trace(&sandbox, "MOCK_ERROR=209 WARPLINK_CUPTI=a.cubin", ONLY_A), "CUPTI was not found");
    let without = trace_with(&sandbox, "LD_LIBRARY_PATH=. MOCK_ERROR=209", "--no-cupti", ONLY_A);
    expect(without, "CUPTI was turned off");
    sandbox.run("strip liba.so");
    expect(trace(&sandbox, "MOCK_ERROR=209", ONLY_A), "in liba.so: stripped");
}

#[test]
fn too_new_ptx_is_explained_in_a_file_and_in_memory() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = with_images(SM_80_AND_PTX);
    let mut library = sandbox.read("liba.so");
    postdate_ptx(&mut library);
    sandbox.write("liba.so", library);
    let words = ["of `liba.so` cannot load on sm_90: PTX 9.2 needs driver", "update the driver"];
    trace(&sandbox, "MOCK_ERROR=222", ONLY_A).expect(&["error driver-too-old"], &words);

    let line = "MOCK_ERROR=222 WARPLINK_CUPTI=libcupti.so.13 warplink trace -o trace.jsonl -- \
        ./host memory ./libcuda.so.1";
    let ptx = ".version 9.2\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n";
    let traced = Traced::of(&sandbox, crate::traced::warplink(&sandbox, line).arg(ptx));
    traced.expect(
        &["error driver-too-old"],
        &["in memory, passed by `host`", "PTX 9.2 needs driver"],
    );
}

#[test]
fn a_program_that_profiles_itself_gets_cupti() {
    let _ = (need!(Cuda13), need!(Cupti));
    let traced =
        trace(&with_images(SM_80), "MOCK_ERROR=209", "./host profile ./liba.so ./libcupti.so.13");
    assert!(traced.output.status.success());
    assert_eq!(traced.rows("cupti", "library"), ["libcupti.so.13"]);
    traced.expect(&["error no-kernel-image"], &["took CUPTI for itself", "(209), 6 times"]);
}

#[test]
fn a_failure_that_the_images_do_not_explain_says_so() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = with_images(SM_90);
    let unknown = "no fault of the binaries";
    for (error, note) in [(701, unknown), (209, unknown), (700, "a kernel faulted")] {
        let traced = trace(&sandbox, &format!("MOCK_ERROR={error}"), LOCAL);
        let words = ["`own_b()` of `libb.so`", "told to fail", note];
        traced.expect(&["error failed-call"], &words);
    }
}

#[test]
fn a_failed_launch_is_tied_to_the_crossing_that_caused_it() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = mocked(|side| {
        let mut link = nvcc(Tool::Cuda13, &format!("{SM_90} -dlink"));
        let linked = built("link.o", link.args(relocatable(side)));
        relocatable(side).into_iter().chain([linked]).collect()
    });
    let traced = trace(&sandbox, "", "./main global ./liba.so ./libb.so");
    let failure = "the launch of `own_b()` returned cudaErrorInvalidResourceHandle (400)";
    traced.expect(&["error crossing-registration", "error dropped-launch"], &[failure]);
    let filtered = sandbox.run("warplink trace --read trace.jsonl --kernel own_b");
    assert!(filtered.contains("crossing-registration") && !filtered.contains("same"), "{filtered}");
}

#[test]
fn an_address_that_the_runtime_does_not_know_is_explained() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = with_images(SM_90);
    let foreign =
        ["`own_b()` of `libb.so` was passed to another", "by `liba.so`", "-cudart shared"];
    trace(&sandbox, "", "./host foreign ./liba.so ./libb.so")
        .expect(&["error foreign-kernel"], &foreign);
    let function = ["`a_run` of `liba.so` was not registered"];
    trace(&sandbox, "", "./host function ./liba.so ./libb.so")
        .expect(&["error not-registered"], &function);
}

#[test]
fn a_compatibility_driver_that_does_not_fit_is_named() {
    let _ = (need!(Cuda13), need!(Cupti));
    let sandbox = with_images(SM_90);
    let finding = ["error shadowed-library"];
    trace(&sandbox, "MOCK_ERROR=803", ONLY_A).expect(&finding, &["not the one of the kernel's"]);
    sandbox.copy(driver(), "compat/libcuda.so.1");
    trace(&sandbox, "LD_LIBRARY_PATH=compat:. MOCK_ERROR=803", ONLY_A)
        .expect(&finding, &["a compatibility package's"]);
}
