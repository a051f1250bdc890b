//! Building in a sandbox with the pinned compilers, and looking at what came out.

use std::process::Command;

use warplink_testkit::{Tool, clang};

use crate::support::{Ran, Sandbox, run};

/// A kernel, a function that launches it, and one that tells `VALUE` with no GPU.
pub const LIBRARY: &str = "__global__ void fill(int* p) { *p = VALUE; }\n\
    extern \"C\" void launch(int* p) { fill<<<1, 1>>>(p); }\n\
    extern \"C\" int value() { return VALUE; }\n";

const CHOICES: &str = "LD_LIBRARY_PATH CXX CUDAHOSTCXX NVCC_CCBIN TVM_FFI_CUDA_ARCH_LIST \
    TORCH_CUDA_ARCH_LIST CUDAARCHS";

impl Sandbox {
    /// `warplink build`, with arguments that have no spaces in them, as on a machine with no GPU.
    pub fn builder(&self, line: &str) -> Command {
        let mut command = self.command(["build"].into_iter().chain(line.split_whitespace()));
        command.env("WARPLINK_CLANG", clang()).env("WARPLINK_NVRTC", Tool::Nvrtc.home());
        for variable in CHOICES.split_whitespace() {
            command.env_remove(variable);
        }
        command.env("CUDA_VISIBLE_DEVICES", "-1");
        command
    }

    pub fn build(&self, line: &str) -> Ran {
        run(&mut self.builder(line))
    }

    /// Loads a library in a new process, and calls a function of it that returns an `int`.
    #[track_caller]
    pub fn call(&self, library: &str, function: &str) -> i32 {
        let script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1])[sys.argv[2]]())";
        let mut python = Command::new("python3");
        python.env_remove("LD_LIBRARY_PATH").args(["-c", script]).arg(self.path(library));
        run(python.arg(function)).ok().stdout.trim().parse().unwrap()
    }

    /// Writes a shell script that can be run.
    pub fn script(&self, name: &str, body: &str) -> std::path::PathBuf {
        self.write("script", format!("#!/bin/sh\n{body}\n"));
        // Were it written here, a child that another test is starting could hold it open.
        run(self.enter(Command::new("install")).args(["-D", "script", name])).ok();
        self.path(name)
    }
}

/// A value for `PATH` under which `-fuse-ld=lld` finds the pinned lld.
pub fn path_with_lld() -> String {
    format!("{}:{}", env!("PATH"), clang().with_file_name("").display())
}

/// Builds, and gives each step that ran as "name: reason".
#[track_caller]
pub fn steps_run(command: &mut Command) -> Vec<String> {
    let records = run(command.arg("--message-format=json")).ok().records();
    let ran = records.iter().filter(|record| record["cached"] == false);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    ran.map(|step| format!("{}: {}", text(&step["name"]), text(&step["reason"]))).collect()
}

/// Asserts that the steps are as many as the patterns, and that each has its pattern's parts.
#[track_caller]
pub fn assert_steps(steps: &[String], patterns: &[&str]) {
    let fits =
        |(step, pattern): (&String, &&str)| pattern.split('*').all(|part| step.contains(part));
    assert!(steps.len() == patterns.len() && steps.iter().zip(patterns).all(fits), "{steps:#?}");
}
