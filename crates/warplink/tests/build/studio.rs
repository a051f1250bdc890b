//! The Linux side of the make-believe MSVC: each call of cl.exe or link.exe under wine is recorded,
//! and carried out by clang or lld-link.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use warplink_formats::text;
use warplink_testkit::windows::{self, SDK, SDK_VERSION, STUDIO, TOOLSETS};
use warplink_testkit::{Tool, clang};

use crate::support::{Ran, run};

/// What cl.exe or link.exe was asked, with response files read.
pub struct Call {
    pub program: String,
    pub line: String,
}

pub struct Studio {
    folder: tempfile::TempDir,
    pub calls: Vec<Call>,
}

/// As Windows programs see it.
pub fn windows_path(path: impl AsRef<Path>) -> String {
    format!("Z:{}", path.as_ref().display()).replace('/', r"\")
}

pub fn toolkit() -> PathBuf {
    Tool::Windows.home().join("Program Files/nvidia/cu13")
}

pub fn toolset(version: &str) -> String {
    format!("C:/{STUDIO}/VC/Tools/MSVC/{version}").replace('/', r"\")
}

pub fn warplink() -> PathBuf {
    static BUILT: OnceLock<Ran> = OnceLock::new();
    let built = BUILT.get_or_init(|| run(&mut windows::cargo("build")));
    assert_eq!(built.status, Some(0), "{}", built.stderr);
    windows::executable()
}

/// A backslash before a quote is an escape, and any other a separator.
fn slashed(text: &str) -> String {
    text.split("\\\"").map(|part| part.replace('\\', "/")).collect::<Vec<_>>().join("\\\"")
}

impl Studio {
    pub fn new() -> Studio {
        let folder = tempfile::Builder::new().prefix("my project ").tempdir().unwrap();
        let relay = folder.path().join("relay");
        fs::create_dir(&relay).unwrap();
        // Run in that folder, Linux programs can open `Z:/a/b`.
        std::os::unix::fs::symlink("/", relay.join("Z:")).unwrap();
        let drive = Tool::Windows.home().join("prefix/drive_c");
        std::os::unix::fs::symlink(drive, relay.join("C:")).unwrap();
        Studio { folder, calls: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Gives the file's path on Windows.
    pub fn write(&self, name: &str, text: &str) -> String {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        windows_path(self.path(name))
    }

    /// A Windows program, with no developer prompt.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = windows::wine(program);
        command.current_dir(&self.folder).env("CUDA_PATH", windows_path(toolkit()));
        command.env("RELAY", windows_path(self.path("relay")));
        command.env("WARPLINK_CACHE_DIR", windows_path(self.path("cache")));
        command
    }

    /// A tool as a library's own build script runs it: from a developer prompt.
    pub fn naively(&mut self, program: impl AsRef<Path>, arguments: &[&str]) -> Ran {
        let (toolset, sdk) = (toolset(TOOLSETS[1]), format!("C:/{SDK}"));
        let mut command = self.command(program);
        command.env("WINEPATH", format!(r"{toolset}\bin\Hostx64\x64"));
        command.env("INCLUDE", format!("{toolset}/include;{sdk}/include/{SDK_VERSION}/ucrt"));
        command.env("LIB", format!("{toolset}/lib/x64;{sdk}/lib/{SDK_VERSION}/ucrt/x64"));
        self.run(command.args(arguments))
    }

    pub fn warplink(&mut self, arguments: &[&str]) -> Ran {
        self.run(self.command(warplink()).args(arguments))
    }

    pub fn run(&mut self, command: &mut Command) -> Ran {
        self.calls.clear();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.path(name));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child = command.spawn().unwrap();
        let status = loop {
            let files = self.path("relay").read_dir().unwrap().map(|entry| entry.unwrap().path());
            for call in files.filter(|file| file.extension().is_some_and(|end| end == "call")) {
                self.answer(&call);
            }
            match child.try_wait().unwrap() {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let [stdout, stderr] = [stdout, stderr].map(|file| fs::read(file).unwrap());
        std::process::Output { status, stdout, stderr }.into()
    }

    fn answer(&mut self, call: &Path) {
        let (request, relay) = (slashed(&fs::read_to_string(call).unwrap()), self.path("relay"));
        fs::remove_file(call).unwrap();
        let words: Vec<&str> = request.split('\0').collect();
        let [include, lib, implied, program, arguments @ ..] = &words[..] else {
            panic!("{request}")
        };
        let (mut line, mut passed) = (String::new(), Vec::new());
        for argument in arguments {
            let Some(file) = argument.strip_prefix('@') else {
                line += &format!("{argument} ");
                passed.push((*argument).to_owned());
                continue;
            };
            let content = slashed(&text::decode(&fs::read(relay.join(file)).unwrap()).unwrap());
            let copy = call.with_extension(format!("{}.rsp", passed.len()));
            fs::write(&copy, &content).unwrap();
            line += &format!("{content} ");
            passed.push(format!("@{}", copy.display()));
        }
        let mut command = if program.ends_with("link.exe") {
            let mut link = Command::new(windows::lld_link());
            link.env("LIB", lib);
            link
        } else {
            let version = program.split('/').find_map(|part| part.strip_prefix("14.")).unwrap();
            let mut cl = Command::new(clang());
            // To clang on Linux, `#include "Z:/a"` is relative.
            cl.env("CL", implied).arg("-imsvc.");
            cl.args(["--driver-mode=cl", "--target=x86_64-pc-windows-msvc", "-w", "-nobuiltininc"]);
            // nvcc registers device code through a static that nothing names, which MSVC keeps.
            cl.arg("/clang:-fkeep-persistent-storage-variables");
            cl.arg(format!("-fms-compatibility-version=19.{version}"));
            cl.args(
                include
                    .split(';')
                    .filter(|folder| !folder.is_empty())
                    .map(|folder| format!("-imsvc{folder}")),
            );
            // CUDA's headers must take it for MSVC, whose `__cplusplus` is this unless it is asked.
            cl.args(["-U__clang__", "-Xclang", "-fuse-line-directives"]);
            cl.args((!line.contains("Zc:__cplusplus")).then_some("-D__cplusplus=199711L"));
            cl
        };
        let output = command.args(passed).current_dir(&relay).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).replace("./Z:/", "Z:/");
        fs::write(call.with_extension("out"), printed).unwrap();
        fs::write(call.with_extension("err"), output.stderr).unwrap();
        fs::write(call, if output.status.success() { "ok" } else { "failed" }).unwrap();
        fs::rename(call, call.with_extension("done")).unwrap();
        self.calls.push(Call { program: (*program).into(), line });
    }
}
