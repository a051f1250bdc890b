//! Device code outside the usual sections, and kernels that load but cannot do their work.

use std::process::Command;

use serde_json::{Value, json};
use warplink_formats::fatbin::{self, Image, Kind};
use warplink_testkit::{Tool, clang, need};

use crate::support::{Sandbox, assemble, run, tool};

/// What clang needs of CUDA's headers, which take seconds to parse.
const DECLARATIONS: &str = r#"
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"#;

fn run_clang(sandbox: &Sandbox, flags: &str) {
    let common = "-x cuda --offload-arch=sm_90 -nocudainc -nocudalib -w -Bbin -O1 -fPIC \
        -Xclang -target-sdk-version=12.0 k.cu";
    run(Command::new(clang())
        .current_dir(sandbox.root())
        .env("LD_LIBRARY_PATH", Tool::Clang.home().join("lib"))
        .arg(format!("--cuda-path={}", Tool::Cuda13.home().display()))
        .args(common.split_whitespace().chain(flags.split_whitespace())));
}

fn images(sandbox: &Sandbox, file: &str) -> Vec<Value> {
    let outcome = sandbox.json(&format!("warplink inspect --all --kernels {file}"));
    outcome.of("inspection")[0]["images"].as_array().unwrap().clone()
}

#[test]
fn a_rust_program_with_bare_images() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    assemble(&home, sandbox.root(), "80");
    assemble(&home, sandbox.root(), "90");
    let source = r#"fn main() {
        std::hint::black_box((include_str!("90.ptx"), "next", include_bytes!("80.cubin")));
    }"#;
    sandbox.write("app.rs", source);
    sandbox.run("rustc -Cprefer-dynamic -Crpath app.rs");
    let (found, loose) = (images(&sandbox, "app"), ["90.ptx", "80.cubin"]);
    assert_eq!(found.len(), 2);
    for (found, file) in found.iter().zip(loose) {
        let loose = &images(&sandbox, file)[0];
        assert!(["arch", "kind", "kernels"].iter().all(|field| found[field] == loose[field]));
    }
    let check = |gpu| sandbox.json(&format!("warplink check app --gpu {gpu}"));
    assert_eq!(check("A100").expect(&[], &[]).works(), "yes");
    assert_eq!(check("B200").expect(&[], &[]).works(), "by JIT");
    check("T4").expect(&["error[no-kernel-image]"], &["build the device code for sm_75"]);
}

#[test]
fn objects_of_clangs_offloading_driver() {
    let (_, _, tools) = (need!(Cuda13), need!(Clang), need!(ClangTools));
    let sandbox = Sandbox::new();
    let packager = tools.join("bin/llvm-offload-binary-22");
    std::os::unix::fs::symlink(packager, sandbox.path("bin/llvm-offload-binary")).unwrap();
    sandbox.write("k.cu", format!("{DECLARATIONS}__global__ void fill(int *p) {{ *p = 7; }}"));
    for lto in ["-foffload-lto", ""] {
        run_clang(&sandbox, &format!("-fgpu-rdc --offload-new-driver {lto} -c"));
        assert!(images(&sandbox, "k.o").iter().any(|image| image["arch"] == "sm_90"), "{lto}");
        let outcome = sandbox.json("warplink check k.o --gpu T4");
        assert_eq!(outcome.expect(&["error[no-kernel-image]"], &[]).works(), "no");
    }
    assert_eq!(images(&sandbox, "k.o")[0]["kernels"][0]["name"], "fill(int*)");
}

#[test]
fn a_kernel_that_is_registered_and_in_no_image() {
    let (home, _, sandbox) = (need!(Cuda13), need!(Clang), Sandbox::new());
    let kernels = "__global__ void kept() {}\n#ifndef LOSE\n__global__ void dropped() {}\n#endif";
    sandbox.write("k.cu", format!("{DECLARATIONS}{kernels}"));
    let runtime = format!("-L{} -lcudart_static", home.join("lib").display());
    for (flag, findings) in [("", &[][..]), ("-DLOSE", &["warning[missing-kernel]"])] {
        run_clang(&sandbox, &format!("{flag} --cuda-device-only -c -o k.cubin"));
        let pack = "fatbinary -64 --create=k.fatbin --image3=kind=elf,sm=90,file=k.cubin";
        tool(&home, sandbox.root(), pack);
        run_clang(
            &sandbox,
            "--cuda-host-only -Xclang -fcuda-include-gpubinary -Xclang k.fatbin -c",
        );
        sandbox.run(&format!("g++ -shared k.o {runtime} -o libk.so"));
        sandbox.run("strip libk.so -o stripped.so");
        for file in ["k.o", "libk.so", "stripped.so"] {
            let outcome = sandbox.json(&format!("warplink check {file} --gpu H100"));
            outcome.expect(findings, if findings.is_empty() { &[] } else { &["`dropped()`"] });
            assert_eq!(outcome.works() == "yes", findings.is_empty());
        }
    }
}

#[test]
fn a_kernel_that_can_only_trap() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    let source = ".version 8.0\n.target sm_90\n.address_size 64\n\
        .entry hopeless() { trap; }\n\
        .entry meant_for_sm80() { trap; }\n\
        .entry guarded(.param .u32 n) {\n.reg .pred p; .reg .u32 r; ld.param.u32 r, [n];\n\
        setp.eq.u32 p, r, 0; @p trap; ret; }\n";
    sandbox.write("k.ptx", source);
    tool(&home, sandbox.root(), "ptxas -arch sm_90 k.ptx -o k.cubin");
    for file in ["k.cubin", "k.ptx"] {
        let outcome = sandbox.json(&format!("warplink check {file} --gpu H100"));
        let found = outcome.of("diagnostic");
        let trap = found.iter().find(|one| one["code"] == "trapping-kernel").unwrap().to_string();
        assert!(trap.contains("hopeless") && !trap.contains("guarded"), "{trap}");
        assert!(!trap.contains("meant_for_sm80"), "{trap}");
        assert_eq!(outcome.works(), "in part");
    }
}

#[test]
fn a_cubin_for_orin_runs_on_no_other_gpu() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    assemble(&home, sandbox.root(), "87");
    sandbox.json("warplink check 87.cubin --gpu Orin").expect(&[], &[]);
    sandbox
        .json("warplink check 87.cubin --gpu L4")
        .expect(&["error[no-kernel-image]"], &["sm_87"]);
}

/// ptxas lays the parameters out, so its cubin is the oracle for those of the PTX.
#[test]
fn parameters_of_ptx_and_cubins_agree() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    let source = ".version 8.1\n.target sm_90\n.address_size 64\n\
        .entry a(.param .u8 c, .param .u64 .ptr .global .align 16 p, .param .f32 x,\n\
        .param .align 16 .b8 s[48], .param .u16 h) { ret; }\n\
        .entry b(.param .u32 n, .param .align 8 .b8 large[8000]) { ret; }\n\
        .entry none() { ret; }\n";
    sandbox.write("k.ptx", source);
    tool(&home, sandbox.root(), "ptxas -arch sm_90 k.ptx -o k.cubin");
    let [ptx, cubin] = ["k.ptx", "k.cubin"].map(|file| {
        let mut kernels = images(&sandbox, file)[0]["kernels"].as_array().unwrap().clone();
        kernels.sort_by_key(|kernel| kernel["name"].to_string());
        Vec::from_iter(kernels.iter().map(|kernel| kernel["parameters"].clone()))
    });
    assert_eq!(ptx, cubin);
    assert_eq!(cubin[1], json!([{"offset": 0, "size": 4}, {"offset": 8, "size": 8000}]));
}

#[test]
fn kernels_that_fail_for_two_reasons_are_one_warning() {
    let sandbox = Sandbox::new();
    let fatbin = |images: &[(&str, &str)]| {
        let text =
            |(arch, kernel)| format!(".version 8.7\n.target sm_{arch}\n.entry {kernel}() {{}}");
        let texts: Vec<String> = images.iter().copied().map(text).collect();
        let images = images.iter().zip(&texts).map(|((arch, _), text)| Image {
            kind: Kind::Ptx,
            arch: arch.parse().unwrap(),
            bytes: text.as_bytes(),
        });
        fatbin::write(&Vec::from_iter(images)).unwrap()
    };
    let fatbins = [fatbin(&[("80", "older"), ("90", "works")]), fatbin(&[("120", "newer")])];
    sandbox.write("k.fatbin", fatbins.concat());
    sandbox.write("k.s", ".section .nv_fatbin, \"a\"\n.incbin \"k.fatbin\"\n");
    sandbox.run("as k.s -o k.o");
    let findings = ["warning[needs-jit]", "warning[partial-coverage]"];
    let words = ["2 of the 3 kernels", "`older`", "(500)", "`newer`", "(209)"];
    sandbox.json("warplink check k.o --gpu H100").expect(&findings, &words);
}

/// cuFFT's archive has 300 MB, so a stand-in has its layout: fatbins in `.ldata`, strings in `.lrodata`.
#[test]
fn a_static_cuffts_kernels_for_other_gpus_are_no_finding() {
    let sandbox = Sandbox::new();
    sandbox.kernel_object("90");
    let bytes = b".version 8.7\n.target sm_120\n.entry vector_fft() { ret; }";
    let image = Image { kind: Kind::Ptx, arch: "120".parse().unwrap(), bytes };
    sandbox.write("fft.fatbin", fatbin::write(&[image]).unwrap());
    for (string, verdict) in [("CUFFT_USE_64_BIT_KERNELS", "by JIT"), ("other", "in part")] {
        let source = format!(
            ".section .ldata, \"awl\"\n.balign 8\n.incbin \"fft.fatbin\"\n\
            .section .lrodata, \"al\"\n.asciz \"{string}\"\n"
        );
        sandbox.write("fft.s", source);
        sandbox.run("gcc -shared -s -z noexecstack kernel.o fft.s -o libk.so");
        assert_eq!(sandbox.json("warplink check libk.so --gpu H100").works(), verdict);
    }
}
