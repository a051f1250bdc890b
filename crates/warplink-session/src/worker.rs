//! Workers: copies of this program that do what may abort, and the messages that go to and from them.
//!
//! Every message, in either direction, is a *frame*: a line with a mark and a length, and then that
//! many bytes. The mark sets it apart from whatever a library in the worker prints. Between Rust
//! processes the bytes are postcard's encoding of a value.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{OnceLock, mpsc};
use std::thread::JoinHandle;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warplink_diagnostic::{Diagnostic, error};
use warplink_toolchain::env;

use crate::{ALLOCATOR_TUNING, Session, jobs};

/// The first argument of a worker. Both ends must be one version of Warplink.
const ROLE: &str = concat!("--warplink-worker-", env!("CARGO_PKG_VERSION"));
const MARK: &str = "warplink-frame ";

/// Set in a program that has agreed to be run again as a worker.
static OWN_EXECUTABLE: OnceLock<PathBuf> = OnceLock::new();

pub fn write_frame(mut pipe: impl Write, bytes: &[u8]) -> io::Result<()> {
    pipe.write_all(&[format!("\n{MARK}{}\n", bytes.len()).as_bytes(), bytes].concat())?;
    pipe.flush()
}

/// `None` once the pipe is closed, be it inside a frame.
pub fn read_frame(pipe: &mut impl BufRead) -> Option<Vec<u8>> {
    let length_in =
        |line: Vec<u8>| str::from_utf8(&line).ok()?.strip_prefix(MARK)?.parse::<u64>().ok();
    let length = pipe.split(b'\n').map_while(Result::ok).find_map(length_in)?;
    let mut bytes = Vec::new();
    (pipe.take(length).read_to_end(&mut bytes).ok()? as u64 == length).then_some(bytes)
}

/// Sends a message to the parent. If that is gone, the end of stdin ends this process.
pub fn send(message: &impl Serialize) {
    let _ = write_frame(io::stdout().lock(), &postcard::to_stdvec(message).unwrap_or_default());
}

/// In a worker, serves tasks for as long as the parent holds the pipe open, and then says so: the
/// process should end at once. Any other process only learns that it can be its own worker.
pub fn serve<T: DeserializeOwned + Send + 'static>(before: fn(), work: fn(T)) -> io::Result<bool> {
    jobs::inherit_jobserver();
    if std::env::args_os().nth(1).is_none_or(|argument| argument != ROLE) {
        let _ = std::env::current_exe().map(|path| OWN_EXECUTABLE.set(path));
        return Ok(false);
    }
    before();
    let (sender, tasks) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(jobs::STACK_SIZE)
        .spawn(move || tasks.into_iter().for_each(work))?;
    while let Some(bytes) = read_frame(&mut io::stdin().lock()) {
        let _ = sender.send(postcard::from_bytes(&bytes).map_err(io::Error::other)?);
    }
    Ok(true)
}

pub(crate) struct Worker {
    child: Child,
    tasks: ChildStdin,
    messages: BufReader<ChildStdout>,
    log: JoinHandle<String>,
}

impl Worker {
    fn start(program: &Path, llvm: Option<&Path>) -> io::Result<Worker> {
        let mut command = Command::new(program);
        command.arg(ROLE).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs(llvm.map(|llvm| (env::WARPLINK_LLVM.0, llvm)));
        jobs::share_jobserver(command.env(env::GLIBC_TUNABLES.0, ALLOCATOR_TUNING));
        let mut child = command.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((tasks, stdout), mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let log = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = stderr.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        })?;
        Ok(Worker { child, tasks, messages: BufReader::new(stdout), log })
    }
}

#[doc(hidden)]
impl Session {
    /// A program that calls `warplink::init`.
    pub fn worker_program(&self) -> Option<PathBuf> {
        let own = || OWN_EXECUTABLE.get().cloned();
        self.worker.clone().or_else(own).or_else(|| warplink_toolchain::on_path("warplink"))
    }

    /// Gives a worker a task, and `listen` its messages until that says that one was the last. Returns
    /// what the worker wrote on stderr and how it ended, unless it is kept for another task.
    pub fn in_worker<M: DeserializeOwned>(
        &self,
        task: &impl Serialize,
        may_share: bool,
        mut listen: impl FnMut(M) -> bool,
    ) -> Result<(String, ExitStatus), Diagnostic> {
        let program = self.worker_program().ok_or_else(|| {
            error!(MISSING_TOOL, "there is no `warplink` on PATH to run LLVM in")
                .help("call `warplink::init()` first in `main`, so that this program can be its own worker")
        })?;
        let idle = || if may_share { self.idle.as_ref()?.lock().ok() } else { None };
        let mut attempt = || {
            let mut kept = idle().and_then(|mut idle| idle.pop());
            kept.take_if(|worker| !matches!(worker.child.try_wait(), Ok(None)));
            let mut worker =
                kept.map_or_else(|| Worker::start(&program, self.llvm.as_deref()), Ok)?;
            // A worker that dies breaks the pipes, which the caller sees by the messages that are missing.
            let _ = write_frame(
                &mut worker.tasks,
                &postcard::to_stdvec(task).map_err(io::Error::other)?,
            );
            let messages = std::iter::from_fn(|| {
                self.cancel.check().ok()?;
                postcard::from_bytes(&read_frame(&mut worker.messages)?).ok()
            });
            if messages.into_iter().any(&mut listen)
                && let Some(mut idle) = idle()
            {
                idle.push(worker);
                return Ok(Default::default());
            }
            drop((worker.tasks, worker.messages));
            Ok((worker.log.join().unwrap_or_default(), worker.child.wait()?))
        };
        let ending = attempt().map_err(|error| Diagnostic::io("run", &program, &error));
        self.cancel.check().and(ending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_stray_output_and_a_cut_ends_them() {
        let mut pipe = b"a library says".to_vec();
        write_frame(&mut pipe, b"one\n").unwrap();
        pipe.extend(b"\xff more\n");
        write_frame(&mut pipe, b"two").unwrap();
        let mut cut = &pipe[..pipe.len() - 1];
        assert_eq!(
            (read_frame(&mut cut).unwrap(), read_frame(&mut cut)),
            (b"one\n".to_vec(), None)
        );
    }
}
