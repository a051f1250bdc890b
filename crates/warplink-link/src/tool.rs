//! Running ptxas and nvlink, past the cache.

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use warplink_cache::Key;
use warplink_cache::temporary::Temporary;
use warplink_diagnostic::{Diagnostic, demangle};
use warplink_toolchain::fingerprint;

use crate::timing::CountedCache;

/// More inputs than this go in a file, since a command line has its limits.
const MOST_ARGUMENTS: usize = 200;
/// Stands in an option for the folder that the tool's files are in.
pub const FOLDER: &str = "{warplink}/";
/// A file whose text is added to the log, if the tool writes it.
pub const REPORT: &str = "report";
/// What messages call the file that ptxas is given, since the user has none of that name.
pub const GENERATED_PTX: &str = "<linked PTX>";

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
}

/// What a tool wrote, and what it printed.
pub struct Made {
    pub bytes: Vec<u8>,
    pub log: String,
}

pub enum Refusal {
    /// The tool's own words.
    Log(String),
    NotRun(Diagnostic),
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

/// A link that is killed must not leave an assembler running for minutes.
fn end_with_this_process(command: &mut Command) -> &mut Command {
    // SAFETY: `prctl` is safe after a fork, and this request takes one integer.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    unsafe {
        use std::ffi::{c_int, c_ulong};
        const SET_PARENT_DEATH_SIGNAL: c_int = 1;
        const KILL: c_ulong = 9;
        unsafe extern "C" {
            fn prctl(request: c_int, ...) -> c_int;
        }
        std::os::unix::process::CommandExt::pre_exec(command, || {
            prctl(SET_PARENT_DEATH_SIGNAL, KILL);
            Ok(())
        });
    }
    command
}

impl Invocation<'_> {
    /// The tool runs in a folder of its own, so that no path gets into its output.
    pub fn run(&self, tool: &Path, cache: &CountedCache<'_>) -> Result<Made, Refusal> {
        let mut key = Key::builder("tool").part(fingerprint(tool)).part(self.options.join("\0"));
        key = self.links.iter().fold(key, |key, link| key.part(fingerprint(link.0)));
        for input in &self.inputs {
            key = input.read.iter().fold(key.part(&input.name), |key, part| key.part(part));
        }
        let attempt =
            || match self.attempt(tool, Temporary::folder().map_err(Refusal::NotRun)?.path()) {
                Ok(outcome) => outcome.map_err(Refusal::Log),
                Err(problem) => Err(Refusal::NotRun(problem)),
            };
        let mut bytes =
            if self.has_side_effects { attempt() } else { cache.get_or(&key.finish(), attempt) }?;
        let end = bytes.iter().position(|byte| *byte == 0).map_or(0, |at| at + 1);
        let log: Vec<u8> = bytes.drain(..end).filter(|byte| *byte != 0).collect();
        Ok(Made { bytes, log: String::from_utf8_lossy(&log).into() })
    }

    /// The log, a NUL and the output; or else the log of a failure.
    fn attempt(&self, tool: &Path, folder: &Path) -> Result<Result<Vec<u8>, String>, Diagnostic> {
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
        command.arg("-o").arg(format!("{prefix}out.cubin")).stdin(Stdio::null());
        // What a killed tool leaves behind is then removed with the folder.
        command.env("TMPDIR", folder);
        self.fill(folder).map_err(no_room)?;
        let names = self.inputs.iter().filter(|input| !input.is_library);
        let names: Vec<String> = names.map(|input| format!("{prefix}{}", input.name)).collect();
        if names.len() > MOST_ARGUMENTS && prefix.is_empty() {
            std::fs::write(folder.join("inputs"), names.join(" ")).map_err(no_room)?;
            command.args(["--options-file", "inputs"]);
        } else {
            command.args(names);
        }
        let output = end_with_this_process(&mut command).output().map_err(not_run)?;
        if exceeded_file_size(output.status) {
            return Err(no_room(io::ErrorKind::FileTooLarge.into()));
        }
        let report = std::fs::read(folder.join(REPORT)).unwrap_or_default();
        let log = [output.stderr, output.stdout, report].concat();
        let mut log = String::from_utf8_lossy(&log).replace('\0', "");
        if !prefix.is_empty() {
            log = log.replace(&prefix, "");
        }
        // For a virtual architecture ptxas only checks, and writes nothing.
        let is_check = self.options.iter().any(|option| option.starts_with("-arch=compute_"));
        Ok(if output.status.success() && is_check {
            Ok([log.as_bytes(), b"\0"].concat())
        } else if output.status.success() {
            let cubin = std::fs::read(folder.join("out.cubin")).map_err(not_run)?;
            Ok([log.as_bytes(), b"\0", &cubin].concat())
        } else if log.is_empty() {
            Err(format!("it ended with {}", output.status))
        } else {
            Err(log)
        })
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
#[cfg(unix)]
fn exceeded_file_size(status: ExitStatus) -> bool {
    std::os::unix::process::ExitStatusExt::signal(&status)
        == Some(rustix::process::Signal::XFSZ.as_raw())
}

#[cfg(not(unix))]
fn exceeded_file_size(_: ExitStatus) -> bool {
    false
}

/// The first lines of a tool's log, with quoted names demangled.
pub fn readable(log: &str) -> String {
    let line = |line: &str| line.split('\'').map(demangle).collect::<Vec<_>>().join("'");
    let log = log.replace("ptxas 0.ptx", &format!("ptxas {GENERATED_PTX}"));
    log.lines()
        .filter(|line| message(line, "info").is_none() && !line.contains("bytes stack frame"))
        .take(12)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The message of a line such as `nvlink warning : message`, if it is of this severity.
pub fn message<'l>(line: &'l str, severity: &str) -> Option<&'l str> {
    let (head, message) = line.split_once(": ")?;
    head.trim_end().ends_with(severity).then(|| message.trim())
}
