//! Running the real `warplink` and ptxas in a folder of their own.

#![allow(dead_code, reason = "each test program uses a part")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use warplink_testkit::{Tool, device_rustc};

pub const WARPLINK: &str = env!("CARGO_BIN_EXE_warplink");

pub struct Sandbox {
    folder: tempfile::TempDir,
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { status: output.status.code(), stdout, stderr }
    }
}

pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, code: &str) -> Ran {
        assert_eq!(self.status, Some(if code == "usage" { 2 } else { 1 }), "{}", self.stderr);
        self.says(&format!("error[{code}]"))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "no `{text}` in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox { folder: tempfile::Builder::new().prefix("wärp link ").tempdir().unwrap() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Sandbox {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// An archive with no index.
    pub fn archive(&self, name: &str, members: &[(&str, &str)]) -> &Sandbox {
        self.write(name, warplink_testkit::case::archive(members))
    }

    /// Gives a command this folder, its own cache, and CUDA 13.
    pub fn enter(&self, mut command: Command) -> Command {
        command
            .current_dir(&self.folder)
            .env("WARPLINK_CACHE_DIR", self.path("cache"))
            .env("CUDA_HOME", Tool::Cuda13.home());
        for variable in [
            "WARPLINK_LLVM",
            "WARPLINK_FLAGS",
            "WARPLINK_CACHE_SIZE",
            "CARGO_INCREMENTAL",
            "CARGO_MAKEFLAGS",
            "CARGO_PROFILE_DEV_DEBUG",
            "MAKEFLAGS",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn command<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.enter(Command::new(WARPLINK));
        command.args(arguments);
        command
    }

    /// Runs Warplink with arguments that have no spaces in them.
    pub fn run(&self, line: &str) -> Ran {
        run(&mut self.command(line.split_whitespace()))
    }

    /// rustc for the GPU, with Warplink as its linker.
    pub fn rustc(&self, line: &str) -> Command {
        let mut rustc = self.enter(device_rustc(WARPLINK.as_ref()));
        rustc
            .args(["-Awarnings"].into_iter().filter(|_| !line.contains("linker-messages")))
            .args(line.split_whitespace());
        rustc
    }

    pub fn cuda_tool(&self, name: &str, line: &str) -> Ran {
        run(self
            .enter(Command::new(Tool::Cuda13.home().join("bin").join(name)))
            .args(line.split_whitespace()))
    }

    /// Asserts that ptxas accepts a PTX file, for the file's own target.
    #[track_caller]
    pub fn assemble(&self, name: &str, flags: &str) {
        let text = self.text(name);
        let arch = warplink_formats::ptx::Module::parse(&text).unwrap().arch;
        // CUDA 13 reads PTX for the architectures that it has dropped.
        let arch = if arch.number() < 75 { warplink_target::Arch::SM_75 } else { arch };
        self.cuda_tool("ptxas", &format!("-arch={arch} {flags} {name} -o {name}.cubin")).ok();
    }
}

/// IR for a kernel `name(i32* %p)` in the dialect that both back ends read.
pub fn kernel(name: &str, number: usize, body: &str) -> String {
    format!(
        "define void @{name}(i32* %p) {{\n{body}\n  ret void\n}}\n\
         !nvvm.annotations = !{{!{number}}}\n!{number} = !{{void (i32*)* @{name}, !\"kernel\", i32 1}}\n"
    )
}
