//! Releases of LLVM that Warplink has never seen. Each is played by a small library that changes a
//! few functions of LLVM 23's C API, and leaves the rest to the real one.

#![cfg(target_os = "linux")]

use std::process::Command;

use warplink_testkit::need;

use crate::support::{Ran, Sandbox, kernel, run};

const HEAD: &str = r#"
#include <dlfcn.h>
#include <stddef.h>
#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libLLVM.so.23.1", RTLD_NOW), #name))
void LLVMGetVersion(unsigned *major, unsigned *minor, unsigned *patch) { *major = 99; *minor = *patch = 0; }
"#;

/// A kernel whose link depends on reading operands: `hook` is absent, so it stores 700.
const PROBE: &str = "  %absent = icmp eq void ()* @hook, null\n  %code = select i1 %absent, i32 700, i32 900\n  store i32 %code, i32* %p";

struct Future(Sandbox);

impl Future {
    fn new(changes: &str) -> Option<Future> {
        let (real, sandbox) = (warplink_testkit::Tool::Llvm23.find()?.join("lib"), Sandbox::new());
        sandbox.write("llvm.c", [HEAD, changes].concat());
        sandbox.write("k.ll", kernel("k", 0, PROBE) + "declare extern_weak void @hook()\n");
        let mut cc = sandbox.enter(Command::new("cc"));
        cc.args([
            "-shared",
            "-fPIC",
            "llvm.c",
            "-o",
            "libLLVM.so.99",
            "-ldl",
            "-Wl,--no-as-needed",
        ]);
        cc.arg(real.join("libLLVM.so.23.1")).arg(format!("-Wl,-rpath,{}", real.display()));
        run(&mut cc).ok();
        Some(Future(sandbox))
    }

    fn run(&self, line: &str) -> Ran {
        run(self.0.command(line.split(' ')).env("WARPLINK_LLVM", self.0.path("libLLVM.so.99")))
    }
}

#[test]
fn one_that_renumbers_its_enums_is_used() {
    let Some(future) = Future::new(
        "#define MOVED(name) unsigned name(void *v) { return 300 - REAL(name)(v); }
        MOVED(LLVMGetValueKind) MOVED(LLVMGetTypeKind) MOVED(LLVMGetInstructionOpcode)",
    ) else {
        return;
    };
    future.run("link k.ll -o k.ptx").ok();
    let ptx = future.0.text("k.ptx");
    assert!(ptx.contains("700") && !ptx.contains("900"), "{ptx}");
    future.run("doctor").says("99.0").says("passed");
}

#[test]
fn one_that_fails_the_self_test_is_refused_by_name() {
    let Some(future) = Future::new(
        "int LLVMVerifyModule(void *m, int a, char **text) { *text = NULL; return 0; }",
    ) else {
        return;
    };
    for _ in 0..2 {
        let ran = future.run("link k.ll -o k.ptx").fails("unsupported-llvm");
        ran.says("LLVM 99.0 fails Warplink's self-test at reporting errors").says("libLLVM.so.99");
    }
    assert!(!future.0.path("k.ptx").exists());
    future.run("doctor").says("reporting errors");
}

#[test]
fn one_that_dies_in_the_self_test_is_refused_too() {
    let Some(future) = Future::new("void *LLVMRunPasses(void) { __builtin_trap(); }") else {
        return;
    };
    future.run("link k.ll -o k.ptx").fails("unsupported-llvm").says("running each level's passes");
}

#[test]
fn the_self_test_runs_once_for_a_library() {
    need!(Cuda13);
    let Some(future) = Future::new(
        "#include <stdio.h>
        void *LLVMWriteBitcodeToMemoryBuffer(void *m) { fputc('x', fopen(\"runs\", \"a\")); fflush(NULL); return REAL(LLVMWriteBitcodeToMemoryBuffer)(m); }",
    ) else {
        return;
    };
    future.run("link k.ll -o k.ptx").ok();
    future.run("link k.ll -O1 -o k.ptx").ok();
    assert_eq!(future.0.text("runs"), "x");
}
