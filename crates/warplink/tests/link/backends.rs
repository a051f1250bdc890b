//! Numba's IR through both back ends, and the two generations of libNVVM.

use std::path::{Path, PathBuf};

use warplink_testkit::need;

use crate::support::{Sandbox, kernel, run};

fn tests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn numba_cases_assemble(backend: &str) {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let cases: Vec<PathBuf> =
        files(&tests().join("numba")).into_iter().filter(|case| case.is_dir()).collect();
    assert_eq!(cases.len(), 20);
    for case in cases {
        let link = |flags: &str| {
            run(sandbox
                .command(["link", "--backend", backend])
                .args(flags.split(' '))
                .args(files(&case)))
        };
        if case.ends_with("fp16") || case.ends_with("coop_groups") {
            link("-o out.ptx").fails("undefined-symbol");
            link("--relocatable -o out.cubin").ok();
        } else {
            assert_eq!(link("--arch sm_75,sm_90,sm_100 -o out.fatbin").ok().stderr, "", "{case:?}");
        }
    }
}

#[test]
fn numba_cases_assemble_through_llvm() {
    numba_cases_assemble("llvm");
}

#[test]
fn numba_cases_assemble_through_nvvm() {
    numba_cases_assemble("nvvm");
}

#[test]
fn libnvvm_12_keeps_line_info_and_needs_no_llvm() {
    let home = need!(Cuda12);
    let sandbox = Sandbox::new();
    let link = |inputs: Vec<PathBuf>, output| {
        let mut command =
            sandbox.command(["link", "--backend", "nvvm", "--arch", "sm_60", "-o", output]);
        run(command.args(inputs).env("CUDA_HOME", &home).env("WARPLINK_LLVM", "nowhere")).ok()
    };
    link(vec![tests().join("cases/ir/lineinfo_dbg_value.ll")], "out.ptx");
    assert!(
        sandbox.text("out.ptx").contains("release 12.9")
            && sandbox.text("out.ptx").contains(".loc")
    );
    link(files(&tests().join("numba/devfn_debug")), "out.cubin");
    link(files(&tests().join("numba/math_f64")), "out.cubin");
}

#[test]
fn nvlink_takes_the_lto_ir() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", kernel("from_lto", 0, "store i32 1, i32* %p"));
    sandbox.run("link k.ll -o k.ltoir").fails("usage").says("--backend nvvm");
    sandbox.run("link k.ll --backend nvvm --arch sm_90 -o k.ltoir").ok();
    sandbox
        .cuda_tool("fatbinary", "--create=k.fatbin -64 --image3=kind=nvvm,sm=90,file=k.ltoir")
        .ok();
    let mut nvlink = sandbox.enter(std::process::Command::new(
        warplink_testkit::Tool::Cuda13.home().join("bin/nvlink"),
    ));
    sandbox.write(
        "nvvm/lib64/libnvvm.so",
        std::fs::read(warplink_testkit::Tool::Cuda13.home().join("lib/libnvvm.so.4")).unwrap(),
    );
    run(nvlink.args(["-arch=sm_90", "-dlto", "-nvvmpath=nvvm", "k.fatbin", "-o", "k.cubin"])).ok();
    sandbox.cuda_tool("cuobjdump", "-symbols k.cubin").ok().says("from_lto");
}

#[test]
fn math_without_a_toolkit_is_exact_or_refused() {
    let sandbox = Sandbox::new();
    let link = |operation: &str| {
        let body = format!(
            "%q = bitcast i32* %p to float*\n%x = load float, float* %q\n%y = {operation}\nstore float %y, float* %q"
        );
        sandbox.write(
            "k.ll",
            format!("declare float @llvm.sin.f32(float)\n{}", kernel("k", 0, &body)),
        );
        run(sandbox.command(["link", "k.ll", "-o", "-"]).env("CUDA_HOME", sandbox.path("none")))
    };
    assert!(!link("frem float %x, 3.0").ok().stdout.contains("div.rn.f32"));
    link("call float @llvm.sin.f32(float %x)")
        .fails("undefined-symbol")
        .says("no CUDA toolkit was found")
        .says("kernel `k`");
}
