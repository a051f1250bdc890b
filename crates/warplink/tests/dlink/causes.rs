//! Failures whose cause is not the first that comes to mind.

use warplink_testkit::need;

use crate::support::{Sandbox, run};

#[test]
fn a_device_function_in_a_shared_library() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let user = "__device__ int take(int); __global__ void use(int *p) { *p = take(*p); } void go() { use<<<1, 1>>>(0); }";
    let pool = "__device__ int take(int n) { return n + 1; } __global__ void own(int *p) { *p = take(*p); }";
    sandbox.compile("user", "", user).compile("pool", "-Xcompiler -fPIC,-fvisibility=hidden", pool);
    sandbox.cuda_tool("nvcc", "-c -arch=sm_90 -Xcompiler -fPIC pool.cu -o whole.o").ok();
    for object in ["pool.o", "whole.o"] {
        sandbox.host(&format!("c++ -shared -s {object} -o libpool.so")).ok();
        sandbox
            .run("dlink -arch=sm_90 user.o -L. -lpool")
            .fails("undefined-symbol")
            .says("`take(int)` is defined only in the shared library `./libpool.so`")
            .says("static library");
    }
    // A host function of that name is no device function.
    sandbox
        .write("host.cpp", "int take(int n) { return n; }")
        .host("c++ -shared host.cpp -o libhost.so")
        .ok();
    sandbox
        .run("dlink -arch=sm_90 user.o libhost.so")
        .fails("undefined-symbol")
        .says("never defined");
}

#[test]
fn a_device_function_of_one_of_nvidias_libraries() {
    need!(Cuda13);
    let items = ".extern .func nvshmem_quiet();\n.visible .entry k() { call nvshmem_quiet; ret; }";
    let sandbox = Sandbox::new();
    sandbox
        .cubin("k", "", items)
        .run("nvlink k.cubin -o out")
        .fails("undefined-symbol")
        .says("-lnvshmem_device");
}

#[test]
fn too_many_constants_of_the_compilers_own() {
    need!(Cuda13);
    let mut ptx =
        String::from(".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .f64 x;\n");
    for (function, count) in [("a", 1500), ("b", 1600), ("c", 1700), ("d", 1800), ("e", 1900)] {
        let literal = |index: u64| 0x3ff0_0000_0000_0001 + (count * 100 + index) * 0x12_3456_7891;
        let steps: String = (0..count)
            .map(|index| format!("fma.rn.f64 %a, %a, %a, 0d{:016X};\n", literal(index)))
            .collect();
        ptx += &format!(
            ".visible .func {function}() {{ .reg .f64 %a; ld.global.f64 %a, [x];\n{steps}st.global.f64 [x], %a; ret; }}\n"
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write(
        "series.ptx",
        ptx + ".visible .entry k() { call a; call b; call c; call d; call e; ret; }",
    );
    sandbox.cuda_tool("ptxas", "-c -arch=sm_80 series.ptx -o series.cubin").ok();
    sandbox
        .run("nvlink series.cubin -o out")
        .fails("memory-overflow")
        .says("series.cubin: 15200 bytes: `e`")
        .says("series.cubin: 12000 bytes: `a`")
        .says("take 68000 bytes");
}

#[test]
fn ptx_that_ptxas_rejects_goes_by_its_own_name() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write(
        "mine.ptx",
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { nonsense; }",
    );
    for line in ["nvlink mine.ptx -o out", "link mine.ptx -o out.cubin"] {
        let ran = sandbox.run(line).fails("assembler-failed").says("mine.ptx");
        assert!(!ran.stderr.contains("0.ptx"), "{}", ran.stderr);
    }
}

#[test]
fn a_missing_folder_for_temporary_files() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.cubin("k", "", ".visible .entry k() { ret; }");
    for line in ["link k.ptx -o out.cubin", "dlink k.cubin", "dlink k.cubin -keep"] {
        let mut command = sandbox.command(line.split(' '));
        run(command.env("TMPDIR", "nowhere")).fails("io").says("`nowhere`").says("TMPDIR");
    }
    // An input from a pipe stays in memory.
    let mut piped = sandbox.command(["link", "-", "-o", "out.ptx"]);
    let input =
        std::fs::File::open(sandbox.write("k.ll", crate::support::kernel("k", 0, "")).path("k.ll"));
    run(piped.env("TMPDIR", "nowhere").stdin(input.unwrap())).ok();
}

#[test]
fn a_released_repro_archive_keeps_its_options_for_nvlink() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.cubin("k", "", ".visible .entry one() { ret; }\n.visible .entry two() { ret; }");
    let manifest = r#"{"format": 1, "warplink": "0.1.0", "request": {"inputs": [{"path": "k.cubin"}], "emit": "cubin",
        "drop_in": {"options": ["--cpu-arch=X86_64", "--kernels-used=two", "--nvvmpath=/gone"]}}}"#;
    sandbox
        .write("warplink-repro.json", manifest)
        .host("tar cf old.tar warplink-repro.json k.cubin")
        .ok();
    sandbox.run("replay old.tar -o out.cubin").ok();
    assert_eq!(sandbox.kernels("out.cubin"), crate::objects::set(["two"]));
}
