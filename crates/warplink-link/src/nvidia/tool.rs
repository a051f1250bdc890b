//! Running ptxas and nvlink, past the cache.

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};

use serde::{Deserialize, Serialize};
use warplink_cache::Key;
use warplink_cache::temporary::Temporary;
use warplink_diagnostic::Diagnostic;
use warplink_session::{Memo, Session, memory};
use warplink_target::Version;
use warplink_toolchain::{fingerprint, ptxas_version};

use super::Log;

/// More inputs than this go in a file, since a command line has its limits.
const MOST_ARGUMENTS: usize = 200;
/// Stands in an option for the folder that the tool's files are in.
pub const FOLDER: &str = "{warplink}/";
/// A file whose text is added to the log, if the tool writes it.
pub const REPORT: &str = "report";

pub struct ToolInput<'a> {
    pub name: String,
    pub bytes: &'a [u8],
    /// The parts of `bytes` that affect the result.
    pub read: Vec<&'a [u8]>,
    /// An option names it, so it is no argument.
    pub is_library: bool,
}

impl<'a> ToolInput<'a> {
    pub fn new(name: String, bytes: &'a [u8]) -> Self {
        ToolInput { name, bytes, read: vec![bytes], is_library: false }
    }

    /// A generous guess at the bytes of memory that a tool takes for it. PTX has to be compiled.
    fn memory(&self) -> u64 {
        let size = self.read.iter().map(|part| part.len() as u64).sum::<u64>();
        if self.name.ends_with(".ptx") { (32 << 20) + size * 200 } else { size * 20 }
    }
}

/// What a tool wrote, and what it printed.
#[derive(Serialize, Deserialize)]
pub struct ToolOutput {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub log: Log,
}

pub enum Refusal {
    Log(Log),
    NotRun(Diagnostic),
}

impl From<Diagnostic> for Refusal {
    fn from(problem: Diagnostic) -> Self {
        Refusal::NotRun(problem)
    }
}

/// The session's toolkit, with a count of what the cache spared it.
pub struct Tools<'s> {
    pub session: &'s Session,
    pub memo: Memo<'s>,
}

impl Tools<'_> {
    /// The CUDA release that ptxas or nvlink is from.
    pub fn release(&self, tool: &Path) -> Option<Version> {
        let key = Key::builder("release").part(fingerprint(tool)).finish();
        Memo::new(self.session.cache()).get_or(&key, || ptxas_version(tool).ok_or(())).ok()
    }
}

#[derive(Default)]
pub struct Invocation<'a> {
    pub options: Vec<String>,
    pub inputs: Vec<ToolInput<'a>>,
    /// Files of the toolkit, each with where the tool expects it in its folder.
    pub links: Vec<(&'a Path, &'a str)>,
    /// Run in the working folder, and past no cache.
    pub has_side_effects: bool,
}

impl Invocation<'_> {
    /// The tool runs in a folder of its own, so that no path gets into its output.
    pub fn run(&self, tool: &Path, tools: &Tools<'_>) -> Result<ToolOutput, Refusal> {
        let mut key = Key::builder("tool").part(fingerprint(tool)).value(&self.options);
        key = self.links.iter().fold(key, |key, link| key.part(fingerprint(link.0)));
        for input in &self.inputs {
            key = input.read.iter().fold(key.part(&input.name), |key, part| key.part(part));
        }
        let attempt = || self.attempt(tool, tools.session, Temporary::folder()?.path());
        if self.has_side_effects { attempt() } else { tools.memo.get_or(&key.finish(), attempt) }
    }

    fn attempt(
        &self,
        tool: &Path,
        session: &Session,
        folder: &Path,
    ) -> Result<ToolOutput, Refusal> {
        let not_run = |error| Diagnostic::io("run", tool, &error);
        let no_room =
            |error| Diagnostic::io("write temporary files in", &std::env::temp_dir(), &error);
        let mut command = Command::new(std::path::absolute(tool).map_err(not_run)?);
        let mut prefix = String::new();
        if self.has_side_effects {
            prefix = format!("{}/", folder.display());
        } else {
            command.current_dir(folder);
        }
        command.args(self.options.iter().map(|option| option.replace(FOLDER, &prefix)));
        // What a killed tool leaves behind is then removed with the folder.
        command.arg("-o").arg(format!("{prefix}out.cubin")).env("TMPDIR", folder);
        self.fill(folder).map_err(no_room)?;
        let names = self.inputs.iter().filter(|input| !input.is_library);
        let names: Vec<String> = names.map(|input| format!("{prefix}{}", input.name)).collect();
        if names.len() > MOST_ARGUMENTS && prefix.is_empty() {
            std::fs::write(folder.join("inputs"), names.join(" ")).map_err(no_room)?;
            command.args(["--options-file", "inputs"]);
        } else {
            command.args(names);
        }
        let share = memory::reserve(self.inputs.iter().map(ToolInput::memory).sum());
        let output = session.run_tool(&mut command).map_err(not_run)?;
        drop(share);
        if exceeded_file_size(output.status) {
            return Err(no_room(io::ErrorKind::FileTooLarge.into()).into());
        }
        let report = std::fs::read(folder.join(REPORT)).unwrap_or_default();
        let log = String::from_utf8_lossy(&[output.stderr, output.stdout, report].concat())
            .replace(&prefix, "");
        if !output.status.success() {
            return Err(Refusal::Log(Log(if log.is_empty() {
                format!("it ended with {}", output.status)
            } else {
                log
            })));
        }
        // For a virtual architecture ptxas only checks, and writes nothing.
        let is_check = self.options.iter().any(|option| option.starts_with("-arch=compute_"));
        let bytes = if is_check {
            Vec::new()
        } else {
            std::fs::read(folder.join("out.cubin")).map_err(not_run)?
        };
        Ok(ToolOutput { bytes, log: Log(log) })
    }

    /// Puts the inputs and the toolkit's files in the tool's folder.
    fn fill(&self, folder: &Path) -> io::Result<()> {
        for input in &self.inputs {
            std::fs::write(folder.join(&input.name), input.bytes)?;
        }
        for (real, name) in &self.links {
            let link = folder.join(name);
            std::fs::create_dir_all(link.parent().unwrap_or(&link))?;
            #[cfg(unix)]
            std::os::unix::fs::symlink(std::path::absolute(real)?, link)?;
            #[cfg(not(unix))]
            std::fs::copy(real, link)?;
        }
        Ok(())
    }
}

/// Whether the system ended the tool for writing past `ulimit -f`.
fn exceeded_file_size(status: ExitStatus) -> bool {
    /// `SIGXFSZ`, on Linux and macOS alike.
    const FILE_SIZE_EXCEEDED: i32 = 25;
    warplink_session::ending_signal(status) == Some(FILE_SIZE_EXCEEDED)
}
