//! Running a worker, and keeping track of what it was doing in case it dies.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes};
use warplink_target::Version;

use super::{Compiled, Described, Event, MARKER, OWN_EXECUTABLE, Suspect, Task};
use crate::session::{Meter, Session};
use crate::{Backend, Emit, LinkRequest, jobs};

/// For a program that is its own worker, and so has glibc's allocator. That would give back LLVM's
/// many small blocks after each unit, and fault them in again.
const ALLOCATOR_TUNING: &str = "glibc.malloc.tcache_count=500:glibc.malloc.top_pad=4194304:\
    glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=16777216";

/// What a worker said before it ended.
#[derive(Default)]
pub struct Run {
    pub outcome: Option<Result<Box<Compiled>, Diagnostics>>,
    pub described: Option<Described>,
    pub panic: Option<String>,
    pub testing: Option<Diagnostic>,
    pub reading: Option<Place>,
    /// The definitions of each unit that the back end had started and not finished.
    pub compiling: BTreeMap<usize, Vec<String>>,
    pub ptx: Option<Version>,
    pub suspect: Option<Suspect>,
    pub log: String,
    pub status: ExitStatus,
}

/// A worker process. It ends when its stdin is closed.
pub struct Worker {
    child: Child,
    tasks: ChildStdin,
    events: BufReader<ChildStdout>,
    log: JoinHandle<String>,
}

impl Worker {
    fn start(program: &Path) -> io::Result<Worker> {
        let mut command = Command::new(program);
        command.arg(MARKER).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("GLIBC_TUNABLES", ALLOCATOR_TUNING);
        jobs::share_jobserver(&mut command);
        let mut child = command.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((tasks, stdout), mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let log = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = stderr.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        })?;
        Ok(Worker { child, tasks, events: BufReader::new(stdout), log })
    }

    fn if_alive(mut self) -> Option<Worker> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    /// What it wrote on stderr, and how it ended.
    fn end(mut self) -> io::Result<(String, ExitStatus)> {
        drop((self.tasks, self.events));
        Ok((self.log.join().unwrap_or_default(), self.child.wait()?))
    }
}

pub(super) fn run(session: &Session, task: &Task, meter: &Meter<'_>) -> Result<Run, Diagnostic> {
    let program = session
        .worker
        .clone()
        .or_else(|| OWN_EXECUTABLE.get().cloned())
        .or_else(|| warplink_toolchain::on_path("warplink"));
    let program = program.ok_or_else(|| {
        Diagnostic::error(codes::MISSING_TOOL, "there is no `warplink` on PATH to run LLVM in")
            .help("call `warplink::init()` first in `main`, so that this program can be its own worker")
    })?;
    let avoids_llvm =
        |request: &LinkRequest| request.backend == Backend::Nvvm && request.emit != Emit::LlvmIr;
    let may_share = matches!(task, Task::Link(job) if avoids_llvm(&job.request));
    let idle = || session.idle.as_ref().filter(|_| may_share)?.lock().ok();
    let attempt = || {
        let line = serde_json::to_string(task)? + "\n";
        let kept = idle().and_then(|mut idle| idle.pop()).and_then(Worker::if_alive);
        let mut worker = kept.map_or_else(|| Worker::start(&program), Ok)?;
        let mut run = Run::default();
        // A worker that dies breaks these pipes, and is reported by what is missing from `run`.
        let _ = (worker.tasks.write_all(line.as_bytes()))
            .and_then(|()| listen(&mut worker.events, &mut run, meter));
        match run.outcome.as_ref().and_then(|_| idle()) {
            Some(mut idle) => idle.push(worker),
            None => (run.log, run.status) = worker.end()?,
        }
        Ok(run)
    };
    attempt().map_err(|error| Diagnostic::io("run", &program, &error))
}

fn listen(mut events: impl BufRead, run: &mut Run, meter: &Meter<'_>) -> io::Result<()> {
    let mut line = Vec::new();
    while events.read_until(b'\n', &mut line)? > 0 {
        // A library in the worker may print lines of its own.
        match serde_json::from_slice(&line) {
            Ok(Event::Panicked(message)) => run.panic = Some(message),
            Ok(Event::Testing(refusal)) => run.testing = refusal,
            Ok(Event::Reading(place)) => run.reading = Some(place),
            Ok(Event::Merged) => run.reading = None,
            Ok(Event::Planned(count)) => meter.plan(count),
            Ok(Event::Advanced) => meter.advance(),
            Ok(Event::Compiling { task, ptx, definitions }) => {
                run.ptx = Some(run.ptx.map_or(ptx, |known| known.min(ptx)));
                run.compiling.insert(task, definitions);
            }
            Ok(Event::Compiled { task }) => drop(run.compiling.remove(&task)),
            Ok(Event::Suspect(suspect)) => run.suspect = Some(suspect),
            Ok(Event::Described(described)) => {
                run.described = Some(described);
                break;
            }
            Ok(Event::Done(mut outcome, lengths)) => {
                for (image, length) in
                    outcome.iter_mut().flat_map(|compiled| &mut compiled.images).zip(lengths)
                {
                    image.code.resize(length, 0);
                    events.read_exact(&mut image.code)?;
                }
                run.outcome = Some(outcome);
                break;
            }
            Err(_) => {}
        }
        line.clear();
    }
    Ok(())
}

/// Loads the libraries in a worker, and reports on them.
pub fn describe(session: &Session) -> Described {
    let run = run(
        session,
        &Task::Describe(session.cuda().clone(), session.cache.clone()),
        &Meter::silent(),
    );
    let described = run.map_err(|problem| problem.message).and_then(|run| {
        run.described.ok_or_else(|| {
            let died = || {
                format!(
                    "the worker died loading the libraries ({}): {}",
                    run.status,
                    run.log.trim()
                )
            };
            run.testing.map_or_else(died, |refusal| refusal.message)
        })
    });
    described.unwrap_or_else(|why| Described {
        llvm: Err(why.clone()),
        self_test: None,
        libnvvm: Err(why),
    })
}
