//! Running the compilers and Warplink.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/check/fixtures").join(name)
}

/// Runs a tool that must succeed, and returns its stdout.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Runs a program of a toolkit in `folder`, with arguments split at spaces.
pub fn tool(home: &Path, folder: &Path, line: &str) -> String {
    let (program, args) = line.split_once(' ').unwrap();
    run(Command::new(home.join("bin").join(program)).current_dir(folder).args(args.split(' ')))
}

/// Writes the sample kernel as `<arch>.ptx` and assembles it into `<arch>.cubin`.
pub fn assemble(home: &Path, folder: &Path, arch: &str) {
    let first = arch.parse::<warplink::Arch>().unwrap().first_ptx().unwrap();
    let ptx = fs::read_to_string(fixture("resources.ptx")).unwrap();
    let ptx = ptx.replace(".version 7.8", &format!(".version {first}"));
    fs::write(folder.join(format!("{arch}.ptx")), ptx.replace("sm_75", &format!("sm_{arch}")))
        .unwrap();
    tool(home, folder, &format!("ptxas -arch sm_{arch} {arch}.ptx -o {arch}.cubin"));
}
