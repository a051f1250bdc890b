//! The worker: a second process for the passes that touch LLVM and libNVVM, which abort on some inputs.

mod post_mortem;

use std::collections::BTreeMap;
use std::process::ExitStatus;

use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_session::{Meter, Session, Stopwatch};
use warplink_target::Version;

use crate::input::Source;
use crate::ir::{self, backend, self_test};
use crate::model::{Compiled, Described, Event, Job, LiveSymbol, Options, give_up};
use crate::request::LinkRequest;

/// Lets this program be its own worker, and joins cargo's or make's jobserver. Call it first in
/// `main`: in a worker it does the work and never returns. A program that does not call it is never
/// run again, and needs a `warplink` of the same version on `PATH`.
pub fn init() {
    let report_panics = || {
        std::panic::set_hook(Box::new(|panic| {
            Event::Panicked(panic.to_string()).send();
            give_up("")
        }))
    };
    match warplink_session::worker::serve(report_panics, work) {
        Ok(false) => {}
        Ok(true) => warplink_codegen::exit_at_once(0),
        Err(error) => give_up(&format!("the worker cannot take its task: {error}")),
    }
}

fn work(job: Job) {
    if !job.request.inputs.is_empty() {
        return Event::Done(ir::compile(&job).map(Box::new)).send();
    }
    let llvm = self_test::load_llvm(&[], job.cache.as_ref());
    let self_test = llvm.as_ref().ok().map(|loaded| {
        if loaded.llvm.release().is_known() {
            "passed"
        } else {
            "passed, though newer than this Warplink"
        }
        .into()
    });
    let libnvvm = backend::load_nvvm(&job.cuda)
        .map(|(nvvm, _)| format!("IR {}.{}", nvvm.ir_version()[0], nvvm.ir_version()[1]));
    let [llvm, libnvvm] = [llvm.map(|llvm| llvm.version.to_string()), libnvvm]
        .map(|result| result.map_err(|problem| problem.message));
    Event::Described(Described { llvm, self_test, libnvvm }).send();
}

fn job(session: &Session, request: LinkRequest, has_native_code: bool) -> Job {
    let (cuda, cache) = (session.cuda().clone(), session.cache().cloned());
    Job { request, has_native_code, cuda, cache, jobs: session.job_limit(), probe: None }
}

/// Takes the IR among the inputs to PTX for each target. `sources` are those of a link with native code.
pub fn compile(
    session: &Session,
    options: &Options,
    sources: &[Source<'_>],
    stopwatch: &mut Stopwatch,
) -> Result<Compiled, Diagnostics> {
    let mut compile = |targets: &[_]| {
        let request = LinkRequest { targets: targets.to_vec(), ..options.request.clone() };
        let mut compiled =
            post_mortem::compile(session, &job(session, request, options.has_native_code))?;
        stopwatch.lap_with("worker", std::mem::take(&mut compiled.timings));
        Ok::<_, Diagnostics>(compiled)
    };
    if !options.has_native_code {
        return compile(&options.targets);
    } else if sources.iter().all(|source| source.native().is_some()) {
        return Ok(Compiled::default());
    }
    // Native code has other symbols for each architecture, so each is resolved by itself.
    let mut all = compile(&options.targets[..1])?;
    for target in &options.targets[1..] {
        let more = compile(&[*target])?;
        all.images.extend(more.images);
        all.warnings.extend(more.warnings);
    }
    Ok(all)
}

/// Loads the libraries in a worker, and reports on them.
pub fn describe(session: &Session) -> Described {
    let why = match run(session, &job(session, LinkRequest::default(), false), &Meter::default()) {
        Ok(Run { described: Some(described), .. }) => return described,
        Ok(Run { testing: Some(problem), .. }) | Err(problem) => problem.message,
        Ok(run) => {
            format!("the worker died loading the libraries ({}): {}", run.status, run.log.trim())
        }
    };
    Described { llvm: Err(why.clone()), self_test: None, libnvvm: Err(why) }
}

/// What a worker said before it ended.
#[derive(Default)]
struct Run {
    outcome: Option<Result<Box<Compiled>, Diagnostics>>,
    described: Option<Described>,
    panic: Option<String>,
    testing: Option<Diagnostic>,
    reading: Option<Place>,
    /// The definitions of each unit that the back end had started and not finished.
    compiling: BTreeMap<usize, Vec<String>>,
    ptx: Option<Version>,
    suspect: Option<Vec<LiveSymbol>>,
    log: String,
    status: ExitStatus,
}

fn run(session: &Session, job: &Job, meter: &Meter<'_>) -> Result<Run, Diagnostic> {
    let mut run = Run::default();
    let listen = |event| {
        match event {
            Event::Panicked(message) => run.panic = Some(message),
            Event::Testing(refusal) => run.testing = refusal,
            Event::Reading(place) => run.reading = Some(place),
            Event::Merged => run.reading = None,
            Event::Planned(count) => meter.plan(count),
            Event::Advanced => meter.advance(),
            Event::Compiling { task, ptx, definitions } => {
                run.ptx = Some(run.ptx.map_or(ptx, |known| known.min(ptx)));
                run.compiling.insert(task, definitions);
            }
            Event::Compiled { task } => drop(run.compiling.remove(&task)),
            Event::Suspect(chain) => run.suspect = Some(chain),
            Event::Described(described) => run.described = Some(described),
            Event::Done(outcome) => run.outcome = Some(outcome),
        }
        run.outcome.is_some() || run.described.is_some()
    };
    // A process can set LLVM up only once.
    let may_share = !backend::of(&job.request).abilities.is_llvm;
    (run.log, run.status) = session.in_worker(job, may_share, listen)?;
    Ok(run)
}
