//! Gives a whole command line to NVIDIA's tool, when it asks for something that is not modelled.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use warplink::Diagnostic;
use warplink_cache::temporary::Temporary;
use warplink_diagnostic::{codes, error};
use warplink_toolchain::{Cuda, Search, env, executable};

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
    let file = executable(name);
    let found = cuda.found.as_ref().and_then(|cuda| match tool {
        Tool::Nvcc => Some((cuda.ptxas.as_ref()?.with_file_name(&file), cuda)),
        Tool::Nvlink => Some((cuda.nvlink.clone()?, cuda)),
    });
    let (mut program, cuda) = found.filter(|found| found.0.is_file()).ok_or_else(|| {
        error!(MISSING_TOOL, "`{reason}` needs the CUDA toolkit's {name}, which was not found")
            .help("set CUDA_HOME to a toolkit that has it")
    })?;
    let folder = Temporary::folder()?;
    if tool == Tool::Nvcc {
        match with_warplink_as_nvlink(cuda, folder.path()) {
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
    // What an interrupted tool leaves behind is then removed with the folder.
    command.env("TMPDIR", folder.path());
    if tool == Tool::Nvcc {
        // In quotes of the kind that each part lacks.
        let quoted = own
            .iter()
            .map(|word| format!("'{}' ", word.to_string_lossy().replace('\'', "'\"'\"'")));
        command.env(env::WARPLINK_FLAGS.0, quoted.collect::<String>());
        let is_asked = words.iter().any(|word| word == "-dlink" || word == "--device-link");
        command.args((!is_asked).then_some("-dlink"));
    }
    let status =
        command.args(words).status().map_err(|error| Diagnostic::io("run", &program, &error))?;
    if status.success() {
        return Ok(());
    }
    Err(error!(ASSEMBLER_FAILED, "{name} ended with {status}")
        .note(format!("it was given the command line because of `{reason}`")))
}

/// nvcc runs the nvlink beside it, so it is run from a toolkit of links.
fn with_warplink_as_nvlink(cuda: &Cuda, folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    let symlink = |_, _| Err(io::Error::from(io::ErrorKind::Unsupported));
    let root = std::path::absolute(&cuda.root)?;
    root.join("bin/nvcc.profile").metadata()?;
    // Each folder is rebuilt of links, less the entries that are made here.
    for (within, except) in [("", &["bin", "nvvm"][..]), ("bin", &["nvlink"]), ("nvvm", &["lib64"])]
    {
        std::fs::create_dir_all(folder.join(within))?;
        for entry in root.join(within).read_dir().into_iter().flatten() {
            let name = entry?.file_name();
            if !except.iter().any(|made| name == *made) {
                symlink(root.join(within).join(&name), folder.join(within).join(&name))?;
            }
        }
    }
    // nvcc has nvlink load libNVVM from here, and pip's toolkit keeps it elsewhere.
    if let Some(libnvvm) = &cuda.libnvvm {
        std::fs::create_dir(folder.join("nvvm/lib64"))?;
        symlink(std::path::absolute(libnvvm)?, folder.join("nvvm/lib64/libnvvm.so"))?;
    }
    symlink(std::env::current_exe()?, folder.join("bin/nvlink"))
}
