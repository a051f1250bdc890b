//! `Warplink.cmake` under each generator and compiler.

use std::os::unix::fs::symlink;
use std::process::Command;

use warplink_testkit::{Tool, clang, cmake, need, root};

use crate::objects::set;
use crate::support::{Sandbox, WARPLINK, run};

/// Configures the sandbox's project with no change to it, and gives Warplink's status lines.
/// It does so twice, since only the first time does CMake test the compiler.
fn configure(sandbox: &Sandbox, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Vec<String> {
    let mut command =
        sandbox.enter(cmake::configure(&sandbox.path(""), &sandbox.path("b"), WARPLINK.as_ref()));
    let module = root().join("crates/warplink/cmake/Warplink.cmake");
    command
        .arg(format!("-DCMAKE_PROJECT_INCLUDE={}", module.display()))
        .arg("-DCMAKE_CUDA_ARCHITECTURES=90");
    adjust(&mut command);
    let [first, second] = [(); 2].map(|()| {
        let log = run(&mut command).ok().stdout;
        let lines = log.lines().filter_map(|line| line.strip_prefix("-- Warplink: "));
        lines.map(String::from).collect::<Vec<_>>()
    });
    assert_eq!(first, second);
    second
}

/// A project that has CUDA only in a subdirectory, which enables it with this line.
fn project(enable: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let targets =
        "set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)\nadd_executable(app main.cu twice.cu)\n";
    let main = "__device__ int twice(int); __global__ void k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(0); }";
    sandbox
        .write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.25)\nproject(top NONE)\nadd_subdirectory(gpu)\n",
        )
        .write("gpu/CMakeLists.txt", format!("{enable}\n{targets}"))
        .write("gpu/main.cu", main)
        .write("gpu/twice.cu", "__device__ int twice(int n) { return 2 * n; }");
    sandbox
}

#[track_caller]
fn assert_status(lines: &[String], start: &str) {
    assert!(lines.len() == 1 && lines[0].starts_with(start), "{lines:?}");
}

#[test]
fn makefiles_and_link_time_optimization_in_a_subdirectory() {
    need!(Cuda13);
    need!(Cmake);
    let sandbox = project("enable_language(CUDA)");
    let flags = [
        "-GUnix Makefiles",
        "-DCMAKE_MAKE_PROGRAM=make",
        "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON",
    ];
    assert_status(&configure(&sandbox, |command| command.args(flags)), "in use");
    run(&mut sandbox.enter(cmake::build(&sandbox.path("b")))).ok().says(" dlink ").says("-dlto");
    assert_eq!(sandbox.kernels("b/gpu/app"), set(["k(int*)"]));
}

#[test]
fn ninja_multi_config_and_a_nested_project() {
    need!(Cuda13);
    need!(Cmake);
    let sandbox = project("project(inner CUDA)");
    assert_status(
        &configure(&sandbox, |command| command.args(["-G", "Ninja Multi-Config"])),
        "in use",
    );
    let mut build = sandbox.enter(cmake::build(&sandbox.path("b")));
    run(build.args(["--config", "Release"])).ok().says(" dlink ");
    assert_eq!(sandbox.kernels("b/gpu/Release/app"), set(["k(int*)"]));
}

#[test]
fn a_project_without_cuda_is_told_so() {
    need!(Cmake);
    let sandbox = project("");
    sandbox.write("gpu/CMakeLists.txt", "project(inner NONE)");
    assert_status(
        &configure(&sandbox, |command| command),
        "not in use, because the project does not enable CUDA",
    );
}

#[test]
fn with_clang_it_is_used_or_says_why_not() {
    let home = need!(Cuda13);
    need!(Cmake);
    need!(Clang);
    let tools = need!(ClangTools).join("bin");
    // CMake's test of the compiler cannot take a space in these paths.
    let helpers = tempfile::tempdir().unwrap();
    std::fs::write(helpers.path().join("curand_mtgp32_kernel.h"), "").unwrap();
    symlink(tools.join("llvm-offload-binary-22"), helpers.path().join("llvm-offload-binary"))
        .unwrap();
    for name in ["clang-linker-wrapper", "clang-nvlink-wrapper"] {
        symlink(tools.join(name), helpers.path().join(name)).unwrap();
    }
    symlink(clang(), helpers.path().join("clang")).unwrap();
    for (driver, status) in [
        ("", "not in use, because clang's offloading driver"),
        ("--no-offload-new-driver", "in use"),
    ] {
        let (sandbox, helpers) = (project("enable_language(CUDA)"), helpers.path().display());
        let lines = configure(&sandbox, |command| {
            command
                .arg(format!(
                    "-DCMAKE_CUDA_COMPILER={}",
                    clang().with_file_name("clang++-22").display()
                ))
                .arg(format!("-DCUDAToolkit_ROOT={}", home.display()))
                .arg(format!(
                    "-DCMAKE_CUDA_FLAGS=-w --cuda-path={} -I{helpers} -B{helpers} {driver}",
                    home.display()
                ))
                .env("PATH", format!("{}:{helpers}", env!("PATH")))
                .env("LD_LIBRARY_PATH", Tool::Clang.home().join("lib"))
        });
        assert_status(&lines, status);
        if status == "in use" {
            // CMake 4.1 goes on to give fatbinary an option that CUDA 13 has dropped.
            let cubin = "gpu/CMakeFiles/app.dir/sm_90.cubin";
            let mut build = sandbox.enter(cmake::build(&sandbox.path("b")));
            run(build.args(["--target", cubin])).ok().says("warplink/nvlink");
            assert_eq!(sandbox.kernels(&format!("b/{cubin}")), set(["k(int*)"]));
        }
    }
}
