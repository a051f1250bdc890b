//! Shared libraries of CUDA code, for the tests of `trace` and its GPU bundle.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Tool, root};

/// What makes CUDA 13 export kernels as CUDA 12 does.
pub const OLD_VISIBILITY: &str =
    "-device-entity-has-hidden-visibility=false -static-global-template-stub=false";

/// The shared runtime of a toolkit that has nvcc.
pub fn shared_runtime(tool: Tool) -> PathBuf {
    tool.home().join(match tool {
        Tool::Nvcc12 => "targets/x86_64-linux/lib/libcudart.so.12",
        _ => "lib/libcudart.so.13",
    })
}

/// nvcc, run among the tests of `warplink` with arguments that are split at spaces. `-lcudart` there
/// stands for the shared runtime, which the wheels have under its versioned name alone.
pub fn nvcc(tool: Tool, arguments: &str) -> Command {
    let runtime = shared_runtime(tool);
    let folder = runtime.parent().unwrap_or(Path::new(""));
    let mut command = Command::new(tool.home().join("bin/nvcc"));
    command.current_dir(root().join("crates/warplink/tests"));
    command.args(["-Xcompiler", "-fPIC", "-L"]).arg(folder);
    for argument in arguments.split_whitespace() {
        match argument {
            "-lcudart" => command
                .args(["-Xlinker", "-rpath", "-Xlinker"])
                .arg(folder)
                .arg(format!("-l:{}", runtime.file_name().unwrap_or_default().display())),
            _ => command.arg(argument),
        };
    }
    command
}

/// Makes the uncompressed PTX in a file claim to be from CUDA 13.2, a later one than the tools'.
///
/// # Panics
///
/// If the file has no such PTX from CUDA 13.0.
pub fn postdate_ptx(bytes: &mut [u8]) {
    const OLD: &[u8] = b".version 9.0";
    let at = bytes.windows(OLD.len()).position(|window| window == OLD).expect("the file has PTX");
    bytes[at + OLD.len() - 1] = b'2';
}
