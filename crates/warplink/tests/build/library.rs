//! Libraries that load, and keep to their own kernels.

use std::process::Command;

use warplink_testkit::{Tool, need};

use crate::common::{LIBRARY, assert_steps, steps_run};
use crate::support::{Sandbox, run};

const CALLER: &str = "__device__ int twice(int);\n\
    __global__ void fill(int* p) { *p = twice(*p); }\n\
    extern \"C\" void launch(int* p) { fill<<<1, 1>>>(p); }\n\
    extern \"C\" int value() { return 1; }\n";
const CALLEE: &str = "__device__ int twice(int x) { return 2 * x; }\n";

#[test]
fn awkward_text_arrives_intact() {
    let toolkit = need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    let folder = "a $HOME (it's), `b` #c;d&e*";
    let source = format!("{folder}/k $x.cu");
    let text = "\u{feff}#include <far.h>\r\n#include \"near.h\"\r\n\
        static_assert(sizeof(TEXT) == 17 && PAIR(1, 2) == 3 && HOST == ' ', \"\");\r\n";
    sandbox.write(&source, format!("{text}{LIBRARY}"));
    sandbox.write(&format!("{folder}/near.h"), "#define VALUE FAR\n");
    let header = format!("{folder}/inc/far.h");
    let home = sandbox.path(format!("{folder}/cuda"));
    std::os::unix::fs::symlink(toolkit, &home).unwrap();
    let host = sandbox.script(&format!("{folder}/g++"), "exec c++ \"$@\"");
    let output = format!("{folder}/k.so");
    for compiler in ["nvcc", "clang"] {
        let steps = || {
            let mut command = sandbox.builder(&format!("--arch 90 --compiler {compiler}"));
            command.args([&source, "-I", &format!("{folder}/inc"), "-o", &output]);
            command.args([
                r#"-DTEXT="$(id), `id` 'a'\\""#,
                "-DPAIR(a,b)=(a+b)",
                "--host-flag=-DHOST=' '",
            ]);
            command.args(["--host-flag=-ffile-prefix-map=/a b,$c=d", "--host-compiler"]).arg(&host);
            command.env("CUDA_HOME", &home).env("TMPDIR", sandbox.path(folder));
            steps_run(command.env("WARPLINK_CACHE_DIR", sandbox.path(folder).join("cache")))
        };
        sandbox.write(&header, "#define FAR 5\n");
        steps();
        assert_eq!(sandbox.call(&output, "value"), 5);
        assert_steps(&steps(), &[]);
        sandbox.write(&header, "#define FAR 6\n");
        assert!(steps()[0].contains("far.h` changed"));
        assert_eq!(sandbox.call(&output, "value"), 6);
    }
}

#[test]
fn the_users_flags_override_the_defaults() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let guard =
        "#if defined(__OPTIMIZE__) || __cplusplus != 202002L || VALUE != 2\n#error\n#endif\n";
    sandbox.write("k.cu", format!("{guard}{LIBRARY}")).write("b.cpp", guard);
    sandbox.write("c.c", "int class = VALUE;");
    let flags = "--cuda-flag=-std=c++20 --cxx-flag=-std=c++20 -O0 --host-flag=-DVALUE=2 \
        --cuda-flag=-gencode=arch=compute_90,code=sm_90 --cuda-flag=-cudart=static";
    let ran =
        sandbox.build(&format!("k.cu b.cpp c.c --std 17 -DVALUE=1 --arch 80 {flags} -o k.so"));
    assert_eq!(ran.ok().stderr, "");
    assert_eq!(sandbox.call("k.so", "value"), 2);
    sandbox.run("check k.so --gpu sm_90").ok();
    assert!(!String::from_utf8_lossy(&sandbox.bytes("k.so")).contains("libcudart.so"));
}

#[test]
fn a_library_of_the_users_is_found_when_loading_even_with_only_a_versioned_name() {
    let sandbox = Sandbox::new();
    sandbox.write("inner.cpp", "int inner() { return 3; }").write("lib/.keep", "");
    sandbox.write("a.cpp", "int inner();\nextern \"C\" int value() { return inner(); }");
    sandbox.build("inner.cpp -o lib/libinner.so.2").ok();
    let ran = sandbox.build("a.cpp -o a.so").fails("host-link-failed");
    ran.says("undefined reference to `inner()'").says("a.cpp");
    assert_eq!(sandbox.build("a.cpp -o lib/libopen.so --link-flag=-Wl,-z,undefs").ok().stderr, "");
    // The program that loads this one may define what its library lacks.
    sandbox.write("b.cpp", "extern \"C\" int value();\nint outer() { return value(); }");
    let ran = sandbox.build("b.cpp -L lib -l open -o b.so").ok();
    assert!(!ran.stderr.contains("module.so"), "{}", ran.stderr);
    sandbox.build("a.cpp -L lib -l inner -o a.so").ok();
    assert_eq!(sandbox.call("a.so", "value"), 3);

    sandbox.build("inner.cpp -o lib/libinner.so.2 --link-flag=-Wl,-soname,libinner.so.2").ok();
    sandbox.write("links/.keep", "");
    std::os::unix::fs::symlink("../lib/libinner.so.2", sandbox.path("links/libinner.so")).unwrap();
    sandbox.build("a.cpp -L links -l inner -o b.so").ok();
    assert_eq!(sandbox.call("b.so", "value"), 3);
}

#[test]
fn device_code_is_linked_when_it_needs_that() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    sandbox.write("caller.cu", CALLER).write("callee.cu", CALLEE);
    for line in ["--compiler nvcc", "--compiler clang --rdc"] {
        let line = format!("caller.cu callee.cu --arch 90 {line} -o k.so");
        let steps = steps_run(&mut sandbox.builder(&line));
        assert!(steps.iter().any(|step| step.starts_with("link device code")), "{steps:?}");
        assert_eq!(sandbox.call("k.so", "value"), 1);
        sandbox.run("check k.so --gpu sm_90").ok();
        assert_steps(&steps_run(&mut sandbox.builder(&line)), &[]);
    }
    sandbox.build("caller.cu callee.cu --arch 90 -o k.so").ok().says("warning[needs-rdc]");
    let ran = sandbox.build("caller.cu --arch 90 -o k.so").fails("undefined-symbol");
    ran.says("`twice(int)`").says("caller.cu");

    // Someone else's relocatable object, in a build that has only host code.
    sandbox.write("both.cu", format!("{CALLER}{CALLEE}")).write("a.cpp", "");
    sandbox.cuda_tool("nvcc", "-dc -arch=sm_90 -Xcompiler=-fPIC both.cu").ok();
    sandbox.build("a.cpp both.o --arch 90 -o a.so").ok();
    assert_eq!(sandbox.call("a.so", "value"), 1);
}

#[test]
fn an_extern_device_variable_is_not_given_a_private_copy() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "extern __device__ int count;\n__global__ void add() { count++; }\n");
    sandbox.build("k.cu --arch 90 -o k.cubin").fails("undefined-symbol").says("`count`");
}

/// CUDA 12.1 exports kernels and their inline launchers, so two copies of this collide.
#[test]
fn kernels_cross_neither_way_with_a_plainly_built_library() {
    let toolkit = need!(Nvcc12);
    let sandbox = Sandbox::new();
    let source = "__global__ void fill(int* p) { *p = 1; }\n\
        __attribute__((noinline)) inline void start(int* p) { fill<<<1, 1>>>(p); }\n\
        extern \"C\" void NAME(int* p) { start(p); }\n";
    sandbox.write("k.cu", source);
    let mut nvcc = sandbox.enter(Command::new(toolkit.join("bin/nvcc")));
    run(nvcc.args("-shared -arch=sm_90 -Xcompiler=-fPIC -DNAME=theirs k.cu -o plain.so".split(' '))).ok();
    std::fs::copy(sandbox.path("plain.so"), sandbox.path("copy.so")).unwrap();
    sandbox.run("check plain.so copy.so").says("crossing-kernel");

    run(sandbox
        .builder("k.cu -DNAME=ours --arch 90 -o ours.so")
        .env("CUDA_HOME", Tool::Nvcc12.home()))
    .ok();
    for order in ["ours.so plain.so", "plain.so ours.so"] {
        let ran = sandbox.run(&format!("check {order} --gpu sm_90")).ok();
        assert!(!ran.stderr.contains("crossing"), "{}", ran.stderr);
    }
}
