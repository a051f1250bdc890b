//! `--gpu native`, `--driver native` and `doctor`, on a stand-in for the driver.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use warplink_testkit::{Tool, need};

use crate::libraries::library;
use crate::support::{Outcome, Sandbox};

/// Writes `driver/libcuda.so.1`, which supports this CUDA version and has one GPU.
fn driver(sandbox: &Sandbox, cuda: u32, gpu: u32) {
    let source = format!(
        "int cuInit(unsigned flags) {{ return 0; }}
        int cuDriverGetVersion(int *version) {{ *version = {cuda}; return 0; }}
        int cuDeviceGetAttribute(int *value, int which, int device) {{
            *value = which == 75 ? {gpu} / 10 : {gpu} % 10;
            return device == 0 ? 0 : 101;
        }}"
    );
    sandbox.write("driver.c", source);
    sandbox.path("driver/libcuda.so.1");
    sandbox.run("gcc -shared -fPIC driver.c -Wl,-soname,libcuda.so.1 -o driver/libcuda.so.1");
}

/// Makes `kit` a toolkit of links into `home`, and puts `changes` in place of some of its files.
fn toolkit(sandbox: &Sandbox, home: &Path, changes: &[(&str, &Path)]) {
    sandbox.run("rm -rf kit");
    for folder in ["bin", "include", "lib", "nvvm"] {
        for entry in home.join(folder).read_dir().unwrap().map(Result::unwrap) {
            let name = format!("{folder}/{}", entry.file_name().display());
            let change = changes.iter().find(|(own, _)| *own == name);
            let target = change.map_or(entry.path(), |(_, path)| path.into());
            symlink(target, sandbox.path(&format!("kit/{name}"))).unwrap();
        }
    }
}

fn doctor(sandbox: &Sandbox, variables: &str, options: &str) -> Outcome {
    let kit = sandbox.root().join("kit");
    let variables = format!("CUDA_HOME={} LD_LIBRARY_PATH=driver {variables}", kit.display());
    sandbox.json(&format!("{variables} warplink doctor {options}"))
}

#[test]
fn native_is_what_the_driver_says() {
    let sandbox = Sandbox::new();
    sandbox.kernel_object("89");
    let line = "warplink check kernel.o --gpu native --driver native";
    for (cuda, gpu, finding, words) in [
        (12040, 89, "warning[needs-jit]", "sm_89"),
        (12040, 86, "error[no-kernel-image]", "sm_86 with driver 550"),
    ] {
        driver(&sandbox, cuda, gpu);
        sandbox.json(&format!("LD_LIBRARY_PATH=driver {line}")).expect(&[finding], &[words]);
    }
    library(&sandbox, "stubs/libcuda.so.1", &["cuInit", "cuDeviceGetAttribute"], 34, "");
    let hidden = sandbox.json(&format!("LD_LIBRARY_PATH=stubs:driver {line}"));
    hidden.expect(&["error[stub-library]"], &["the driver that it hides"]);
}

#[test]
fn doctor_holds_the_toolkit_against_the_driver_and_the_gpu() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    toolkit(&sandbox, &home, &[]);
    driver(&sandbox, 13000, 90);
    let healthy = doctor(&sandbox, "", "");
    healthy.expect(&[], &[]);
    for name in ["headers", "nvcc", "libNVVM", "ptxas", "nvlink", "nvJitLink"] {
        let tool = healthy.of("tool").into_iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["release"], "13.0", "{tool}");
    }
    doctor(&sandbox, "", "--driver 12.4")
        .expect(&["warning[driver-too-old]"], &["(35)", "update the driver to 580"]);

    driver(&sandbox, 12020, 61);
    let pascal = doctor(&sandbox, "", "");
    pascal.expect(&["warning[driver-too-old]", "warning[unsupported-arch]"], &["use CUDA 12.2"]);
    assert!(pascal.of("diagnostic").iter().all(|one| !one.to_string().contains("update the")));

    library(&sandbox, "stubs/libcuda.so.1", &["cuInit"], 34, "");
    doctor(&sandbox, "LD_LIBRARY_PATH=stubs:driver", "").expect(&["warning[stub-library]"], &[]);
}

/// Each mixture is also given to nvcc, which must fail in the words that `doctor` foretells.
#[test]
fn doctor_foretells_how_a_mixed_toolkit_fails() {
    let (home, old, sandbox) = (need!(Cuda13), need!(Cuda12), Sandbox::new());
    driver(&sandbox, 13000, 90);
    sandbox.write("k.cu", "__global__ void k() {}");
    let nvcc = |flags: &str| sandbox.text(&format!("./kit/bin/nvcc -arch sm_90 {flags} k.cu")).1;
    let as_own = |changes: &[(&str, &Path)]| {
        toolkit(&sandbox, &home, changes);
        // nvcc finds its parts from where it really is.
        sandbox.run("rm kit/bin/nvcc");
        sandbox.copy(home.join("bin/nvcc"), "kit/bin/nvcc");
    };

    as_own(&[("bin/ptxas", &old.join("bin/ptxas"))]);
    assert!(nvcc("-cubin").contains("Unsupported .version"));
    let mismatches = ["warning[mismatched-tools]"; 2];
    doctor(&sandbox, "", "").expect(&mismatches, &["Unsupported .version", "cuda-version=13.0"]);

    let header = std::fs::read_to_string(home.join("include/cuda_runtime_api.h")).unwrap();
    sandbox.write("older.h", header.replace("CUDART_VERSION  13000", "CUDART_VERSION  12020"));
    as_own(&[("include/cuda_runtime_api.h", &sandbox.path("older.h"))]);
    let words = "CUDA compiler and CUDA toolkit headers are incompatible";
    assert!(nvcc("-E -o k.ii -include cuda/std/type_traits").contains(words));
    doctor(&sandbox, "", "").expect(&mismatches[..1], &[words]);
}

#[test]
fn doctor_names_a_host_compiler_or_glibc_that_is_too_new() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    toolkit(&sandbox, &home, &[]);
    driver(&sandbox, 13000, 90);
    for (name, disguise, finding, words) in [
        ("gcc", "-U__GNUC__ -D__GNUC__=40", "warning[unsupported-host-compiler]", "g++-15"),
        ("glibc", "-isystem newer", "warning[mismatched-tools]", "glibc 2.42"),
    ] {
        let features =
            "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 42\n";
        sandbox.write("newer/features.h", features);
        let compiler = sandbox.path(&format!("{name}/g++"));
        std::fs::write(&compiler, format!("#!/bin/sh\nexec g++ {disguise} \"$@\"\n")).unwrap();
        std::fs::set_permissions(&compiler, std::fs::Permissions::from_mode(0o755)).unwrap();
        let choice = format!("NVCC_CCBIN={}", compiler.display());
        doctor(&sandbox, &choice, "").expect(&[finding], &[words]);
    }
}

#[test]
fn doctor_misses_nvrtcs_builtins() {
    let (home, _, sandbox) = (need!(Cuda13), need!(Nvrtc), Sandbox::new());
    toolkit(&sandbox, &home, &[]);
    driver(&sandbox, 13000, 90);
    let whole = Tool::Nvrtc.home().join("lib/libnvrtc.so.13");
    doctor(&sandbox, &format!("WARPLINK_NVRTC={}", whole.display()), "").expect(&[], &[]);
    sandbox.copy(whole, "alone/libnvrtc.so.13");
    doctor(&sandbox, "WARPLINK_NVRTC=alone/libnvrtc.so.13", "")
        .expect(&["warning[missing-library]"], &["libnvrtc-builtins.so.13.0"]);
}

#[test]
fn nvrtc_is_found_wherever_pip_puts_its_wheel() {
    let (home, nvrtc, sandbox) = (need!(Cuda13), need!(Nvrtc), Sandbox::new());
    toolkit(&sandbox, &home, &[]);
    driver(&sandbox, 13000, 90);
    for (variable, packages) in [
        ("HOME=user", "user/.local/lib/python3.12/site-packages"),
        ("VIRTUAL_ENV=debian", "debian/lib/python3.11/dist-packages"),
    ] {
        symlink(&nvrtc, sandbox.path(&format!("{packages}/nvidia/cuda_nvrtc"))).unwrap();
        let words = format!("CUDA_HOME=kit {variable} warplink doctor");
        let printed = sandbox.run(&words);
        assert!(printed.contains(&format!("{packages}/nvidia/cuda_nvrtc/lib/libnvrtc.so")));
    }
}
