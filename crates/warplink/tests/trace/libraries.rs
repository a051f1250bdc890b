//! Building the traced libraries and programs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use warplink_testkit::Tool;
use warplink_testkit::library::{OLD_VISIBILITY, nvcc};

use crate::support::{self, Sandbox};

pub const SM_90: &str = "-gencode arch=compute_90,code=sm_90";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace/fixtures").join(name)
}

/// As [`support::built`], and until one of these tests' own fixtures changes.
pub fn built(name: &str, command: &mut Command) -> PathBuf {
    static FIXTURES: LazyLock<u64> = LazyLock::new(|| {
        let paths = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
        let mut contents: Vec<_> = paths.map(|path| fs::read(path).unwrap()).collect();
        contents.sort();
        let mut hasher = DefaultHasher::new();
        contents.hash(&mut hasher);
        hasher.finish()
    });
    support::built(name, command.env("FIXTURES", FIXTURES.to_string()))
}

/// `pair.cu`, for the library `a` or `b`, with its kernels exported.
pub fn object(tool: Tool, side: &str, flags: &str) -> PathBuf {
    let old = if tool == Tool::Cuda13 { OLD_VISIBILITY } else { "" };
    built(
        "pair.o",
        &mut nvcc(tool, &format!("-c trace/fixtures/pair.cu -DLIB={side} {old} {flags}")),
    )
}

/// The objects of a library with relocatable code: its own, and one that the other library has too.
pub fn relocatable(side: &str) -> [PathBuf; 2] {
    let common = &mut nvcc(Tool::Cuda13, &format!("{SM_90} -dc check/fixtures/common.cu"));
    [object(Tool::Cuda13, side, &format!("{SM_90} -rdc=true")), built("common.o", common)]
}

pub fn link(tool: Tool, objects: &[PathBuf], flags: &str) -> PathBuf {
    built("lib.so", nvcc(tool, &format!("-shared {SM_90} {flags}")).args(objects))
}

/// A sandbox with `liba.so`, `libb.so`, and the programs `main` and `host`.
pub fn sandbox(library: impl Fn(&str) -> PathBuf) -> Sandbox {
    let sandbox = Sandbox::new();
    for side in ["a", "b"] {
        sandbox.copy(library(side), &format!("lib{side}.so"));
    }
    for (name, source) in [("main", support::fixture("main.c")), ("host", fixture("host.c"))] {
        sandbox.copy(built(name, Command::new("gcc").arg(source).args(["-ldl", "-pthread"])), name);
    }
    sandbox
}

/// Two libraries of whole programs, each with these flags in its link.
pub fn pair(tool: Tool, flags: &str) -> Sandbox {
    sandbox(|side| link(tool, &[object(tool, side, SM_90)], flags))
}
