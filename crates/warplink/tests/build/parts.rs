//! Device code that Warplink finishes kernel by kernel, and jobs that wait for memory.

use warplink_formats::cubin::Cubin;
use warplink_testkit::{clang, need};

use crate::common::{LIBRARY, assert_steps, steps_run};
use crate::support::{Sandbox, run};

/// Enough code for several parts, with each kind of name that host code registers.
fn source(last: u32) -> String {
    let launches: String =
        (0..24).map(|n| format!("k<{}><<<1, 1>>>(p); ", if n == 23 { last } else { n })).collect();
    format!(
        "template <class T> __device__ T generic; static __device__ int hidden; __constant__ int bank[2];
         namespace {{ __device__ int unread; __global__ void unnamed(int* p) {{ *p = hidden + bank[1]; }} }}
         template <int N> __global__ void k(volatile int* p) {{
         #pragma unroll
         for (int i = 0; i < 100; i++) p[i * 3] = p[i] * N + 5; }}
         #ifndef __CUDACC_RTC__
         extern \"C\" void launch(int* p) {{ {launches} unnamed<<<1, 1>>>(p);
             cudaMemcpyToSymbol(generic<int>, p, 4); cudaMemcpyToSymbol(hidden, p, 4); cudaMemcpyToSymbol(unread, p, 4); }}
         extern \"C\" int value() {{ return {last}; }}
         #else
         {}
         #endif\n",
        (0..24).map(|n| format!("template __global__ void k<{n}>(volatile int*);")).collect::<String>()
    )
}

fn names(cubin: &[u8]) -> Vec<String> {
    let cubin = Cubin::parse(cubin).unwrap();
    let mut names: Vec<String> = [cubin.kernel_names(), cubin.variable_names()]
        .into_iter()
        .flat_map(Result::unwrap)
        .map(String::from)
        .collect();
    names.retain(|name| !["threadIdx", "blockIdx", "blockDim", "gridDim"].contains(&&**name));
    names.sort();
    names
}

/// `-Xptxas -O3` is ptxas's default, and makes the compiler do all the work itself.
const WHOLE: &str = "--cuda-flag=-Xptxas=-O3";

#[test]
fn nvcc_and_nvrtc_give_the_same_kernels_in_parts() {
    need!(Cuda13);
    need!(Nvrtc);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", source(99));
    for compiler in ["nvcc", "nvrtc"] {
        let build = |flags: &str| {
            steps_run(
                &mut sandbox.builder(&format!("k.cu --compiler {compiler} --arch sm_90 {flags}")),
            )
        };
        assert_steps(&build("-o parts.cubin"), &["compile k.cu", "assemble k.cu"]);
        assert_steps(&build(&format!("{WHOLE} -o whole.cubin")), &["compile k.cu"]);
        let [whole, parts] = ["whole.cubin", "parts.cubin"].map(|name| sandbox.bytes(name));
        assert_eq!(warplink_cubin::compare(&whole, &parts).unwrap(), [], "{compiler}");
    }
    sandbox.build("k.cu --arch 8.0;9.0+PTX -o k.so").ok();
    assert_eq!(sandbox.call("k.so", "value"), 99);
    let images = sandbox.cuda_tool("cuobjdump", "-lelf -lptx k.so").ok();
    assert_eq!(
        images.says("sm_80.cubin").says("sm_90.cubin").says("sm_90.ptx").stdout.lines().count(),
        3
    );
    sandbox.run("check k.so --gpu A100,H100,sm_100 --driver 13.0").ok();
}

#[test]
fn clangs_bitcode_keeps_every_name_and_an_edit_compiles_few_kernels() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    let build =
        |flags: &str| steps_run(&mut sandbox.builder(&format!("k.cu --compiler clang {flags}")));
    sandbox.write("k.cu", source(99));
    assert!(
        build("--arch sm_90 -o parts.cubin")
            .iter()
            .any(|step| step.starts_with("generate k.cu for sm_90"))
    );
    build(&format!("--arch sm_90 {WHOLE} -o whole.cubin"));
    assert_eq!(names(&sandbox.bytes("parts.cubin")), names(&sandbox.bytes("whole.cubin")));

    build("--arch 9.0+PTX -o k.so");
    let entries = || {
        sandbox.run("cache info --message-format json").ok().records()[0]["entries"]
            .as_u64()
            .unwrap()
    };
    let before = entries();
    sandbox.write("k.cu", source(98));
    assert_steps(
        &build("--arch 9.0+PTX -o k.so"),
        &["compile*sm_90", "generate", "pack", "compile*host", "embed", "link"],
    );
    // Each of those six has a record and a file. A group of kernels may leave one group and join another.
    assert!((13..=16).contains(&(entries() - before)), "{}", entries() - before);
    assert_eq!(sandbox.call("k.so", "value"), 98);
    sandbox.run("check k.so --gpu H100,sm_100 --driver 13.0").ok();
    sandbox.cuda_tool("cuobjdump", "-res-usage k.so").ok().says("_Z1kILi98EEvPVi");
}

/// A clang that notes when it starts and ends each compile, and that `before` may end early.
fn watched_clang(sandbox: &Sandbox, before: &str) -> std::path::PathBuf {
    let log = sandbox.path("log").display().to_string();
    let real = clang().display().to_string();
    let script = format!(
        "case \"$*\" in *-MF*) ;; *) exec '{real}' \"$@\";; esac\n{before}\n\
         echo start >> '{log}'; '{real}' \"$@\"; status=$?; echo end >> '{log}'; exit $status"
    );
    sandbox.script("clang", &script)
}

#[test]
fn with_little_memory_compilers_run_one_at_a_time() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", format!("#define VALUE 1\n{LIBRARY}"));
    let mut build = sandbox.builder("k.cu --compiler clang --arch 80,90 -j4 -o k.fatbin");
    run(build.env("WARPLINK_CLANG", watched_clang(&sandbox, "")).env("WARPLINK_MEMORY", "1500M"))
        .ok();
    assert_eq!(sandbox.text("log"), "start\nend\n".repeat(4));

    // Each step's peak is now known, and two of them fit.
    sandbox.write("k.cu", format!("#define VALUE 2\n{LIBRARY}")).write("log", "");
    let waits = "touch here.$$; for i in $(seq 600); do [ $(ls here.* | wc -l) -gt 1 ] && break; sleep 0.05; done";
    watched_clang(&sandbox, &format!("echo waiting >> log; {waits}"));
    run(&mut build).ok();
    assert!(sandbox.text("log").starts_with("waiting\nwaiting\n"), "{}", sandbox.text("log"));
}

#[test]
fn a_compiler_that_the_system_kills_runs_again_alone() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}\n");
    let mut build = sandbox.builder("k.cu --compiler clang --arch 90 -j2 --no-cache -o k.cubin");
    let dies_once = watched_clang(&sandbox, "[ -f killed ] || { touch killed; kill -9 $$; }");
    run(build.env("WARPLINK_CLANG", dies_once)).ok();
    assert!(
        sandbox.path("killed").exists()
            && names(&sandbox.bytes("k.cubin")).contains(&"_Z1kv".into())
    );
}
