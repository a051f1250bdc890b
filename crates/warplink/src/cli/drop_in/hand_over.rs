//! Gives a whole command line to NVIDIA's tool, when it asks for something that is not modelled.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use warplink::Diagnostic;
use warplink_diagnostic::codes;
use warplink_toolchain::{Cuda, Search, env};

use super::super::Report;
use super::Tool;

/// `reason` is the option that calls for this, and `own` are Warplink's.
pub fn run(
    tool: Tool,
    cuda: &Search<Cuda>,
    reason: &str,
    words: &[OsString],
    own: &[OsString],
    report: &Report,
) -> Result<(), Diagnostic> {
    let name = if tool == Tool::Nvcc { "nvcc" } else { "nvlink" };
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    let found = cuda.found.as_ref().and_then(|cuda| match tool {
        Tool::Nvcc => Some((cuda.ptxas.as_ref()?.with_file_name(&file), &cuda.root)),
        Tool::Nvlink => Some((cuda.nvlink.clone()?, &cuda.root)),
    });
    let (mut program, root) = found.filter(|found| found.0.is_file()).ok_or_else(|| {
        Diagnostic::error(
            codes::MISSING_TOOL,
            format!("`{reason}` needs the CUDA toolkit's {name}, which was not found"),
        )
        .help("set CUDA_HOME to a toolkit that has it")
    })?;
    let folder = tempfile::tempdir()
        .map_err(|error| Diagnostic::io("create a folder in", &std::env::temp_dir(), &error))?;
    if tool == Tool::Nvcc {
        match with_warplink_as_nvlink(root, folder.path()) {
            Ok(()) => program = folder.path().join("bin").join(&file),
            Err(error) => {
                let headline =
                    format!("nvcc makes this link by itself, unchecked, because of `{reason}`");
                let warning = Diagnostic::warning(codes::ASSEMBLER_WARNING, headline);
                report.diagnostic(&warning.note(format!("Warplink cannot be its nvlink: {error}")));
            }
        }
    }
    let mut command = Command::new(&program);
    if tool == Tool::Nvcc {
        // In quotes of the kind that each part lacks.
        let quoted = own
            .iter()
            .map(|word| format!("'{}' ", word.to_string_lossy().replace('\'', "'\"'\"'")));
        command.env(env::WARPLINK_FLAGS.0, quoted.collect::<String>());
        command.args(
            (!words.iter().any(|word| word == "-dlink" || word == "--device-link"))
                .then_some("-dlink"),
        );
    }
    let status =
        command.args(words).status().map_err(|error| Diagnostic::io("run", &program, &error))?;
    match status.success() {
        true => Ok(()),
        false => {
            Err(Diagnostic::error(codes::ASSEMBLER_FAILED, format!("{name} ended with {status}"))
                .note(format!("it was given the command line because of `{reason}`")))
        }
    }
}

/// nvcc runs the nvlink beside it, so it is run from a toolkit of links.
fn with_warplink_as_nvlink(root: &Path, folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    let symlink = |_, _| Err(io::Error::from(io::ErrorKind::Unsupported));
    let root = std::path::absolute(root)?;
    root.join("bin/nvcc.profile").metadata()?;
    std::fs::create_dir(folder.join("bin"))?;
    for (within, except) in [("", "bin"), ("bin", "nvlink")] {
        for entry in root.join(within).read_dir()? {
            let name = entry?.file_name();
            if name != except {
                symlink(root.join(within).join(&name), folder.join(within).join(&name))?;
            }
        }
    }
    symlink(std::env::current_exe()?, folder.join("bin/nvlink"))
}
