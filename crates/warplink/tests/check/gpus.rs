//! Verdicts for GPUs and drivers.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use warplink_formats::cubin::Preview;
use warplink_formats::fatbin::Fatbin;
use warplink_testkit::need;

use crate::support::{Sandbox, assemble, built, fixture, has_hopper, run, tool};

fn gencode(source: &str, code: &str) -> String {
    format!("-gencode arch=compute_{source},code={code}")
}

/// `one.cu` as a program, built with these flags.
fn program(home: &Path, flags: &str) -> Vec<u8> {
    let mut nvcc = Command::new(home.join("bin/nvcc"));
    nvcc.args(flags.split_whitespace()).arg("-L").arg(home.join("lib")).arg(fixture("one.cu"));
    std::fs::read(built("one", &mut nvcc)).unwrap()
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let starts: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(old)).collect();
    assert!(!starts.is_empty());
    starts.into_iter().for_each(|at| bytes[at..][..new.len()].copy_from_slice(new));
}

/// The program that the first column of `load-failures.tsv` names.
fn recorded_program(home: &Path, name: &str) -> Vec<u8> {
    if name == "lto_90" {
        // nvlink looks for `nvvm/lib64/libnvvm.so`, which the wheels lack, so links stand in.
        let whole = Path::new(env!("CARGO_TARGET_TMPDIR")).join("whole-toolkit");
        run(Command::new("cp").arg("-rsfT").arg(home.canonicalize().unwrap()).arg(&whole));
        std::fs::create_dir_all(whole.join("nvvm/lib64")).unwrap();
        let _ = std::os::unix::fs::symlink(
            home.join("lib/libnvvm.so.4"),
            whole.join("nvvm/lib64/libnvvm.so"),
        );
        return program(&whole, "-rdc=true -dlto -arch sm_90");
    }
    let images = name.replace("ptx_v9.9", "ptx_90");
    let image = |image: &str| match image.split('_').collect::<Vec<_>>()[..] {
        ["sm", arch] => gencode(arch, &format!("sm_{arch}")),
        ["ptx", arch, ..] => gencode(arch, &format!("compute_{arch}")),
        _ => String::new(),
    };
    let flags: Vec<String> = images.split('+').map(image).collect();
    let mut bytes = program(home, &format!("--no-compress {}", flags.join(" ")));
    if name.contains("v9.9") {
        replace(&mut bytes, b".version 9.0", b".version 9.9");
    }
    if name.ends_with("hdr") {
        replace(&mut bytes, b"\0\0\x09\0\x50\0\0\0", b"\x09");
    }
    bytes
}

/// The verdict on the only kernel, and the error that goes with it in the form that `one.cu` prints.
fn predict(sandbox: &Sandbox, environment: &str, arguments: &str) -> (String, String) {
    let outcome = sandbox.json(&format!("{environment} warplink check --kernels {arguments}"));
    let [kernel] = outcome.of("kernel")[..] else { panic!("{outcome:#?}") };
    let verdict = &kernel["verdicts"][0];
    let error = match verdict["error"]["name"].as_str() {
        Some(name) => format!("{name}({})", verdict["error"]["number"]),
        None => "cudaSuccess(0)".into(),
    };
    assert_eq!(outcome.status == 1, verdict["verdict"] == "fails", "{outcome:#?}");
    (verdict["verdict"].as_str().unwrap().into(), error)
}

/// Makes sure of the prediction for an H100, and where there is one, of the real outcome too.
fn confirm(sandbox: &Sandbox, on_gpu: bool, environment: &str, expected: &str) -> String {
    let (verdict, error) = predict(sandbox, environment, "one --gpu H100 --driver 580.65");
    assert_eq!(error, expected, "{environment}");
    if on_gpu {
        sandbox.run("chmod +x one");
        assert_eq!(sandbox.run(&format!("{environment} ./one")).trim(), expected);
    }
    verdict
}

#[test]
fn recorded_load_failures_are_predicted_exactly() {
    let (home, sandbox, on_gpu) = (need!(Cuda13), Sandbox::new(), has_hopper());
    let rows: Vec<&str> = include_str!("fixtures/load-failures.tsv").lines().skip(1).collect();
    assert_eq!(rows.len(), 30);
    for row in rows {
        let [name, environment, launch] = row.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        println!("{row}");
        sandbox.write("one", recorded_program(&home, name));
        let verdict = confirm(&sandbox, on_gpu, environment, launch);
        if launch == "cudaSuccess(0)" {
            let has_cubin = name.starts_with("sm_90") || name == "lto_90";
            assert_eq!(verdict, if has_cubin { "loads" } else { "needs-jit" });
        }
    }
}

#[test]
fn the_driver_links_relocatable_code_when_the_device_link_lacks_the_gpu() {
    let (home, sandbox, on_gpu) = (need!(Cuda13), Sandbox::new(), has_hopper());
    let (fine, not_found) = ("cudaSuccess(0)", "cudaErrorSymbolNotFound(500)");
    sandbox.write("one", program(&home, &format!("-rdc=true {}", gencode("80", "sm_80"))));
    confirm(&sandbox, on_gpu, "", not_found);

    let mut with_ptx = program(&home, "-rdc=true -arch sm_80 --no-compress");
    sandbox.write("one", &with_ptx);
    assert_eq!(confirm(&sandbox, on_gpu, "", fine), "needs-jit");
    let no_jit = "CUDA_DISABLE_PTX_JIT=1 CUDA_CACHE_DISABLE=1";
    confirm(&sandbox, on_gpu, no_jit, "cudaErrorJitCompilationDisabled(223)");
    replace(&mut with_ptx, b".version 9.0", b".version 9.9");
    sandbox.write("one", &with_ptx);
    confirm(&sandbox, on_gpu, "", "cudaErrorUnsupportedPtxVersion(222)");
}

#[test]
fn targets_drivers_and_compression_each_have_their_say() {
    let (new, old, sandbox) = (need!(Cuda13), need!(Cuda12), Sandbox::new());
    ["80", "90a", "100f"].into_iter().for_each(|arch| assemble(&old, sandbox.root(), arch));
    assemble(&new, sandbox.root(), "75");
    for (name, mode) in [("zstd", "size"), ("lz4", "speed")] {
        let image = "--image3=kind=elf,sm=80,file=80.cubin";
        tool(
            &new,
            sandbox.root(),
            &format!("fatbinary -64 --compress-all --compress-mode {mode} --create={name} {image}"),
        );
    }
    sandbox.write("future.ptx", ".version 9.9\n.target sm_80\n.entry k() { ret; }\n");
    sandbox.write(
        "calls.ptx",
        ".version 7.0\n.target sm_80\n.extern .func f();\n.entry k() { call f; }\n",
    );
    tool(&new, sandbox.root(), "ptxas -c -arch sm_80 calls.ptx -o calls.cubin");
    sandbox.write("one", program(&new, "-arch sm_80"));
    for (arguments, verdict, error) in [
        ("80.cubin --gpu RTX-4090", "loads", "Success"),
        ("80.cubin --gpu T4", "fails", "(209)"),
        ("80.cubin --gpu Orin", "unknown", "Success"),
        ("80.cubin --gpu A100 --driver 12.0", "loads", "Success"),
        ("80.cubin --gpu A100 --driver 11.8", "fails", "(200)"),
        ("75.cubin --gpu T4 --driver 575.51", "fails", "(200)"),
        ("90a.cubin --gpu H200", "loads", "Success"),
        ("90a.ptx --gpu B200", "fails", "(209)"),
        ("90a.ptx --gpu H100 --driver 11.8", "fails", "(222)"),
        ("100f.cubin --gpu B300", "loads", "Success"),
        ("100f.ptx --gpu B300", "needs-jit", "Success"),
        ("100f.ptx --gpu sm_120", "fails", "(209)"),
        ("80.ptx --gpu B200 --driver 12.4", "fails", "(100)"),
        ("80.ptx --gpu sm_130", "needs-jit", "Success"),
        ("zstd --gpu A100 --driver 550", "loads", "Success"),
        ("zstd --gpu A100 --driver 535", "fails", "(200)"),
        ("lz4 --gpu A100 --driver 535", "loads", "Success"),
        ("calls.ptx --gpu H100", "unknown", "Success"),
        ("calls.cubin --gpu A100", "unknown", "Success"),
        ("future.ptx --gpu H100", "unknown", "Success"),
        ("one --gpu A100 --driver 12.9", "fails", "(35)"),
    ] {
        let predicted = predict(&sandbox, "", arguments);
        assert!(
            predicted.0 == verdict && predicted.1.contains(error),
            "{arguments}: {predicted:?}"
        );
    }
    sandbox.json("warplink check one --driver 12.9").expect(&["error[driver-too-old]"], &["580"]);
    for usage in ["--gpu MI300", "--driver 9.1", "--load lazily", "--gpu ,"] {
        assert_eq!(sandbox.text(&format!("warplink check one {usage}")).0, 2, "{usage}");
    }
}

#[test]
fn the_table_gives_each_gpu_its_oldest_driver() {
    let (home, sandbox) = (need!(Cuda12), Sandbox::new());
    assemble(&home, sandbox.root(), "80");
    let images = "--image3=kind=elf,sm=80,file=80.cubin --image3=kind=ptx,sm=80,file=80.ptx";
    tool(
        &need!(Cuda13),
        sandbox.root(),
        &format!("fatbinary -64 --compress=false --create=both {images}"),
    );
    let (status, text) = sandbox.text("warplink check both");
    let row = |gpu| {
        let line =
            text.lines().find(|line| line.starts_with(gpu)).unwrap_or_else(|| panic!("{text}"));
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(status, 0);
    assert_eq!(row("sm_75"), "sm_75 T4, RTX 2080 no 0 0 1 0 -");
    assert_eq!(row("sm_86"), "sm_86 A10, RTX 3090 yes 1 0 0 0 525 (CUDA 12.0)");
    assert_eq!(row("sm_120"), "sm_120 RTX 5090, RTX PRO 6000 by JIT 0 1 0 0 570 (CUDA 12.8)");
    let listed = sandbox.json("warplink check both --gpu 8.0;9.0+PTX,A100 --gpu L4");
    let gpus: Vec<_> = listed.of("support").iter().map(|record| record["gpu"].clone()).collect();
    assert_eq!(gpus, [json!("sm_80"), json!("sm_90"), json!("sm_89")]);
}

/// A library with one kernel for sm_90, and `old` kernels for sm_80 alone.
fn partly_covered(home: &Path, sandbox: &Sandbox, old: usize) {
    let kernel = |number| format!("__global__ void old_{number}() {{}}\n");
    sandbox.write("old.cu", (0..old).map(kernel).collect::<String>());
    sandbox.write("new.cu", "__global__ void fresh() {}");
    for (name, arch) in [("old", "80"), ("new", "90")] {
        let flags = gencode(arch, &format!("sm_{arch}"));
        tool(home, sandbox.root(), &format!("nvcc -Xcompiler -fPIC -c {flags} {name}.cu"));
    }
    // nvcc's own link adds an empty fatbin for its default architecture, which must not count.
    tool(home, sandbox.root(), "nvcc -shared old.o new.o -o lib.so");
}

#[test]
fn partial_coverage_is_one_warning_that_a_baseline_can_accept() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    partly_covered(&home, &sandbox, 40);
    let check = |rest: &str| sandbox.json(&format!("warplink check lib.so --gpu H100 {rest}"));
    let warning = "warning[partial-coverage]";
    check("").expect(&[warning], &["40 of the 41 kernels", "`old_0()`", "35 more"]);
    check("--deny warnings").expect(&["error[denied-warnings]", warning], &[]);
    check("--gpu T4").expect(&["error[no-kernel-image]", warning], &["cubin for sm_80, sm_90"]);

    check("--deny warnings --write-baseline base").expect(&[], &[]);
    let written = String::from_utf8(sandbox.read("base")).unwrap();
    assert!(written.ends_with("\nwarning partial-coverage 40 lib.so sm_90\n"), "{written}");
    sandbox.write("base", format!("\u{feff}{}", written.replace('\n', "\r\n")));
    let accepted = check("--deny warnings --baseline base");
    accepted.expect(&[], &[]);
    assert_eq!(accepted.of("check")[0]["accepted"], 1);
    check("--gpu T4 --baseline base").expect(&["error[no-kernel-image]"], &[]);
    // One more kernel without an image is a new fault.
    sandbox.write("base", written.replace(" 40 ", " 39 "));
    check("--baseline base").expect(&[warning], &[]);

    for (text, why) in [
        ("", "does not start with"),
        ("warplink-baseline 2\n", "format is `2`"),
        ("warplink-baseline 1\n\nwarning partial-coverage many lib.so\n", "\"line\": 3"),
        ("warplink-baseline 1\nerror nonsense 1 lib.so\n", "no code `nonsense`"),
    ] {
        sandbox.write("base", text);
        check("--baseline base").expect(&["error[bad-baseline]"], &[why]);
    }
    // A file that cannot be read is never accepted, and the old baseline stays.
    sandbox.write("base", &written);
    check("absent.so --write-baseline base").expect(&["error[io]", warning], &[]);
    assert_eq!(sandbox.read("base"), written.as_bytes());
}

#[test]
fn a_kernel_missing_from_the_chosen_image_fails() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    assemble(&home, sandbox.root(), "80");
    sandbox.write(
        "90.ptx",
        ".version 7.8\n.target sm_90\n.address_size 64\n.entry other() { ret; }\n",
    );
    let images = "--image3=kind=elf,sm=80,file=80.cubin --image3=kind=ptx,sm=90,file=90.ptx";
    tool(&home, sandbox.root(), &format!("fatbinary -64 --create=mixed {images}"));
    let outcome = sandbox.json("warplink check mixed --gpu A100");
    outcome.expect(&["warning[partial-coverage]"], &["`other`", "cudaErrorSymbolNotFound"]);
}

/// Large cubins are only decompressed as far as their kernels' names.
#[test]
fn large_compressed_cubins_are_still_told_apart() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    // Numbers that do not compress away, so that the image has several blocks.
    let noise: Vec<String> =
        (1..=50_000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string()).collect();
    let ballast = format!(".visible .global .b64 ballast[50000] = {{{}}};", noise.join(","));
    let mut images = String::new();
    for (arch, kernels) in [(75, "a b"), (80, "a b"), (86, "a c"), (90, "a b c")] {
        let kernels: String =
            kernels.split(' ').map(|name| format!(".entry {name}() {{ ret; }}\n")).collect();
        sandbox.write(
            "k.ptx",
            format!(".version 7.8\n.target sm_{arch}\n.address_size 64\n{ballast}\n{kernels}"),
        );
        tool(&home, sandbox.root(), &format!("ptxas -arch sm_{arch} k.ptx -o {arch}.cubin"));
        images += &format!(" --image3=kind=elf,sm={arch},file={arch}.cubin");
    }
    tool(&home, sandbox.root(), &format!("fatbinary -64 --compress-all --create=big{images}"));
    let outcome = sandbox.json("warplink check big --gpu 75,80,86,90");
    let loads: Vec<_> =
        outcome.of("support").iter().map(|gpu| gpu["loads"].as_u64().unwrap()).collect();
    assert_eq!(loads, [2, 2, 2, 3]);

    let bytes = sandbox.read("big");
    let entry = &Fatbin::parse(&bytes).unwrap().entries[1];
    let (mut preview, mut block) = (Preview::default(), vec![0; entry.size as usize]);
    let start = entry.decompress_start(&mut block, |start| preview.is_complete(start)).unwrap();
    assert!(start.len() < entry.size as usize);
    let mut kernels = preview.kernel_names(start).unwrap();
    kernels.sort_unstable();
    assert_eq!(kernels, ["a", "b"]);
}

#[test]
fn loose_images_in_a_folder_are_a_set() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    for arch in ["80", "90"] {
        assemble(&home, sandbox.root(), arch);
        sandbox.copy(format!("{arch}.cubin"), &format!("set/{arch}.cubin"));
    }
    sandbox.json("warplink check set --gpu A100,H100").expect(&[], &[]);
    sandbox.json("warplink check set --gpu B200").expect(&["error[no-kernel-image]"], &[]);
    sandbox
        .json("warplink check 80.cubin 90.cubin --gpu H100")
        .expect(&["error[no-kernel-image]"], &["80.cubin"]);
}
