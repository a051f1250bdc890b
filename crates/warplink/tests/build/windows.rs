//! warplink.exe and NVIDIA's nvcc.exe under wine. Each known fault is first shown with the flags that
//! cause it.

use warplink_testkit::need;
use warplink_testkit::windows::TOOLSETS;

use crate::studio::{Studio, toolkit, toolset, windows_path};
use crate::support::Ran;

const KERNEL: &str = "__global__ void fill(int* p) { *p = 1; }\n\
    extern \"C\" __declspec(dllexport) void launch(int* p) { fill<<<1, 1>>>(p); }\n";

fn nvcc(studio: &mut Studio, source: &str, flags: &[&str]) -> Ran {
    let object = windows_path(studio.path("naive.obj"));
    let arguments = [&["--use-local-env", "-c", source, "-o", &object], flags].concat();
    studio.naively(toolkit().join("bin/nvcc.exe"), &arguments)
}

#[track_caller]
fn assert_fails(ran: Ran, text: &str) {
    assert_ne!(ran.says(text).status, Some(0));
}

#[test]
fn each_host_flag_is_forwarded_by_itself() {
    need!(Windows);
    let mut studio = Studio::new();
    let source = studio.write("k.cu", KERNEL);
    let flags = ["-Xcompiler", "/std:c++17", "/O1"];
    assert_fails(nvcc(&mut studio, &source, &flags), "nvcc fatal");

    let flags = flags.map(|flag| format!("--cuda-flag={flag}"));
    studio.warplink(&["build", "k.cu", &flags[0], &flags[1], &flags[2], "-o", "k.obj"]).ok();
    let last = &studio.calls.last().unwrap().line;
    assert!(last.contains(" /O1 ") && last.contains(" /MD ") && !last.contains("/O2"), "{last}");
}

#[test]
fn the_users_standard_reaches_both_sides() {
    need!(Windows);
    let mut studio = Studio::new();
    let guard = "#if __cplusplus < 202002L\n#error too old\n#endif\n";
    let source = studio.write("k.cu", &format!("{guard}{KERNEL}"));
    studio.write("b.cpp", guard);
    let overridden = ["-std=c++20", "-Xcompiler", "/std:c++17,/Zc:__cplusplus"];
    assert_fails(nvcc(&mut studio, &source, &overridden), "too old");
    assert_fails(nvcc(&mut studio, &source, &["-std=c++20"]), "too old");

    let old = "--cuda-flag=-Xcompiler=/std:c++17";
    studio.warplink(&["build", "k.cu", "b.cpp", "--std=c++20", old, "-o", "k.dll"]).ok();
}

#[test]
fn the_runtime_is_linked_from_a_folder_with_spaces() {
    need!(Windows);
    let mut studio = Studio::new();
    let source = studio.write("k.cu", KERNEL);
    nvcc(&mut studio, &source, &["-Xcompiler", "/MD"]).ok();
    let [object, dll] = ["naive.obj", "naive.dll"].map(|name| windows_path(studio.path(name)));
    let mut link = |words: String| {
        let file = studio.write("link.rsp", &format!("/DLL \"/OUT:{dll}\" \"{object}\" {words}"));
        let linker = toolset(TOOLSETS[1]) + r"\bin\Hostx64\x64\link.exe";
        studio.naively(linker, &[&format!("@{file}")])
    };
    let root = windows_path(toolkit());
    assert_fails(link(String::new()), "undefined symbol: __cuda");
    assert_fails(link(format!(r#""/LIBPATH:{root}\lib64" cudart.lib"#)), "'cudart.lib'");
    assert_fails(link(format!(r"/LIBPATH:{root}\lib\x64 cudart.lib")), "could not open 'Files");
    link(format!(r#""/LIBPATH:{root}\lib\x64" cudart.lib"#)).ok();

    let ran = studio.warplink(&["build", "k.cu", "--arch=sm_90", "-o", "my ops.dll"]).ok();
    assert_eq!(ran.stderr, "");
    studio.warplink(&["inspect", "--kernels", "my ops.dll"]).ok().says("fill(int*)");
    studio.warplink(&["check", "my ops.dll", "--gpu=H100"]).ok();
    studio.warplink(&["check", "my ops.dll", "--gpu=A100"]).fails("no-kernel-image");
}

#[test]
fn the_newest_supported_msvc_is_found_with_no_prompt() {
    need!(Windows);
    let mut studio = Studio::new();
    studio.write("k.cu", KERNEL);
    studio.warplink(&["build", "k.cu", "-o", "k.dll", "--dry-run"]).ok().says(TOOLSETS[1]);

    let newest = toolset(TOOLSETS[2]) + r"\bin\Hostx64\x64\cl.exe";
    let ran = studio.warplink(&["build", "k.cu", "-o", "k.dll", "--host-compiler", &newest]);
    ran.fails("unsupported-host-compiler").says("MSVC 1950; the newest supported is 1949");
    assert!(studio.calls.is_empty());
}

#[test]
fn a_device_link_over_awkward_paths_is_cached_until_a_header_changes() {
    need!(Windows);
    let mut studio = Studio::new();
    let caller = "#include <n.h>\n__device__ int twice(int);\n\
        static_assert(sizeof(TEXT) == 7, \"\");\n\
        __global__ void fill(int* p) { *p = twice(N); }\n";
    studio.write("a, b.cu", caller);
    studio.write("twice.cu", "__device__ int twice(int x) { return 2 * x; }\n");
    studio.write("host.cpp", "#include <n.h>\nint number() { return N; }\n");
    studio.write("R&D, 100%/n.h", "#define N 1\n");
    let arguments = [
        &["build", "a, b.cu", "twice.cu", "host.cpp", "-I", "R&D, 100%", "-DTEXT=\"a, %b%\""][..],
        &["--rdc", "--cudart=static", "-o", "k.dll"],
    ]
    .concat();
    studio.warplink(&arguments).ok();
    assert!(studio.calls.iter().all(|call| call.program.contains(TOOLSETS[1])));
    studio.warplink(&arguments).ok();
    assert!(studio.calls.is_empty());

    studio.write("R&D, 100%/n.h", "#error edited\n");
    let ran = studio.warplink(&arguments).fails("compile-failed");
    ran.says("cannot compile a, b.cu: edited").says("cannot compile host.cpp: edited");
}
