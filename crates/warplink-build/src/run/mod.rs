//! Running a plan: find out what the cache has, then run the steps that the result still needs.

mod actions;
mod assumptions;
mod cuda_libraries;
mod device;
mod host_link;
mod inputs;
mod log;
mod memo;
mod order;
mod recall;
mod undefined;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use warplink_cache::{Digest, output};
use warplink_diagnostic::{Diagnostic, Diagnostics};
use warplink_session::Session;

use crate::{BuildRequest, Built, Plan, Step, StepReport};
use actions::Workshop;
pub use assumptions::{is_cached, precompiled_headers_fit};
pub use inputs::thin_members;
use memo::{Memo, Outcome};

/// Why a build ended with no result.
pub enum Stop {
    Failed(Diagnostics),
    /// A source refers to device code in another. These are the errors if that is no cure.
    NeedsRdc(Diagnostics),
}

impl From<Diagnostic> for Stop {
    fn from(problem: Diagnostic) -> Stop {
        Stop::Failed(problem.into())
    }
}

/// A step whose result is known.
#[derive(Clone)]
struct Done {
    digest: Digest,
    warnings: Diagnostics,
    /// Where the output is: in the cache or the scratch folder. `None` until something needs it.
    file: Option<PathBuf>,
    /// Why it ran, and for how long.
    ran: Option<(String, f64)>,
}

struct Runner<'a> {
    session: &'a Session,
    request: &'a BuildRequest,
    plan: &'a Plan,
    done: Vec<OnceLock<Done>>,
}

pub fn run(session: &Session, request: &BuildRequest, plan: &Plan) -> Result<Built, Stop> {
    request.cancel.check()?;
    let known = |outcome: Option<Outcome>| match outcome {
        Some(outcome) => Done::recalled(outcome).map(OnceLock::from),
        None => Ok(OnceLock::new()),
    };
    let done = recall::outcomes(session, plan).into_iter().map(known).collect::<Result<_, _>>()?;
    let mut runner = Runner { session, request, plan, done };
    let needed = runner.needed();
    let workshop =
        (!needed.is_empty()).then(|| Workshop::open(session, request, plan)).transpose()?;
    if let Some(workshop) = &workshop {
        runner.run_steps(workshop, &needed)?;
    }
    let path = runner.deliver()?;
    if let (Some(_), Some(cache)) = (&workshop, session.cache()) {
        recall::survey(cache, plan);
    }
    let done = plan
        .steps
        .iter()
        .zip(runner.done)
        .filter_map(|(step, done)| Some((step, done.into_inner()?)));
    let (mut steps, mut warnings) = (Vec::new(), Diagnostics::default());
    for (step, done) in done {
        let (reason, seconds) = done.ran.unzip();
        let name = step.name.clone();
        steps.push(StepReport {
            name,
            cached: reason.is_none(),
            reason,
            seconds: seconds.unwrap_or(0.0),
        });
        warnings.extend(done.warnings);
    }
    Ok(Built { path, targets: plan.targets.clone(), steps, warnings: warnings.deduplicated() })
}

impl Done {
    fn recalled(outcome: Outcome) -> Result<Done, Stop> {
        match outcome {
            Outcome::Made(digest, warnings) => Ok(Done { digest, warnings, file: None, ran: None }),
            Outcome::NeedsRdc(problems) => Err(Stop::NeedsRdc(problems)),
        }
    }
}

impl Runner<'_> {
    /// `None` until the step's inputs are known.
    fn memo<'s>(&'s self, step: &'s Step) -> Option<Memo<'s>> {
        let inputs = step.needs.iter().map(|need| Some(self.done[*need].get()?.digest));
        Some(Memo::new(self.session.cache(), self.plan, step, inputs.collect::<Option<_>>()?))
    }

    fn stored(&self, step: &Step, digest: Digest) -> Option<PathBuf> {
        self.session.cache()?.file(digest, step.extension())
    }

    /// The steps to run.
    fn needed(&mut self) -> Vec<usize> {
        let steps = &self.plan.steps;
        let mut is_needed = vec![false; steps.len()];
        is_needed[steps.len() - 1] = true;
        for (index, step) in steps.iter().enumerate().rev() {
            if !is_needed[index] {
                continue;
            }
            let with_file =
                |done: Done| Some(Done { file: Some(self.stored(step, done.digest)?), ..done });
            match self.done[index].get().cloned().and_then(with_file) {
                Some(done) => (self.done[index], is_needed[index]) = (done.into(), false),
                None => {
                    self.done[index].take();
                    step.needs.iter().for_each(|need| is_needed[*need] = true);
                }
            }
        }
        (0..steps.len()).filter(|index| is_needed[*index]).collect()
    }

    fn run_steps(&self, workshop: &Workshop<'_>, needed: &[usize]) -> Result<(), Stop> {
        let steps = &self.plan.steps;
        for (step, done) in steps.iter().zip(&self.done) {
            done.get()
                .and_then(|done| done.file.as_ref())
                .map_or(Ok(()), |file| fetch(file, step))?;
        }
        needed.iter().try_for_each(|index| workshop.prepare(&steps[*index]))?;
        let meter = self.session.meter("building");
        meter.plan(needed.len());
        let failures = order::run(self.session.job_limit(), steps, needed, |index| {
            let done = self.obtain(workshop, &steps[index]);
            meter.advance();
            done.map(|done| drop(self.done[index].set(done)))
        });
        self.request.cancel.check()?;
        let needs_rdc = failures.iter().all(|stop| matches!(stop, Stop::NeedsRdc(_)));
        let problems = failures
            .into_iter()
            .flat_map(|(Stop::Failed(problems) | Stop::NeedsRdc(problems))| problems);
        match log::distinct(problems.collect()) {
            problems if problems.is_empty() => Ok(()),
            problems if needs_rdc => Err(Stop::NeedsRdc(problems)),
            problems => Err(Stop::Failed(problems)),
        }
    }

    /// Runs a step, unless another build has run it meanwhile or its inputs came out as before.
    fn obtain(&self, workshop: &Workshop<'_>, step: &Step) -> Result<Done, Stop> {
        let memo = self.memo(step).expect("a step runs after those that it needs");
        let _lock = memo.lock(|| self.request.cancel.check().is_ok());
        self.request.cancel.check()?;
        let mut reason = match memo.recall() {
            Err(reason) => reason,
            Ok(outcome) => {
                let done = Done::recalled(outcome)?;
                if let Some(file) = self.stored(step, done.digest) {
                    fetch(&file, step)?;
                    return Ok(Done { file: Some(file), ..done });
                }
                "its result is gone from the cache, or damaged".into()
            }
        };
        let start = Instant::now();
        let mut peak = memo.expected_peak();
        let (result, printed) = workshop.perform(step, &mut peak);
        memo.remember_peak(peak);
        let mut remember = |outcome| {
            if self.session.cache().is_some() {
                match workshop.observe(step, &printed) {
                    Ok(inputs) => memo.remember(inputs, outcome),
                    Err(why) => reason += &format!("; it cannot be cached, since {why}"),
                }
            }
        };
        let warnings = result.inspect_err(|stop| {
            if let Stop::NeedsRdc(problems) = stop {
                remember(Outcome::NeedsRdc(problems.clone()));
            }
        })?;
        let bytes = std::fs::read(&step.output).map_err(|error| log::no_output(step, &error))?;
        let digest = Digest::of(&bytes);
        let stored =
            self.session.cache().and_then(|cache| cache.put_file(digest, step.extension(), &bytes));
        // A precompiled header serves other sources too, which its warnings do not name.
        let kept =
            if step.extension() == "pch" { Diagnostics::default() } else { warnings.clone() };
        remember(Outcome::Made(digest, kept));
        let file = Some(stored.unwrap_or_else(|| step.output.clone().into()));
        Ok(Done { digest, warnings, file, ran: Some((reason, start.elapsed().as_secs_f64())) })
    }

    /// Puts the last step's output where it is wanted.
    fn deliver(&self) -> Result<PathBuf, Diagnostic> {
        let done = self.done.last().and_then(|done| done.get()?.file.as_ref());
        let file = done.expect("the last step was recalled or has run");
        let path = match &self.request.output {
            Some(path) => path.clone(),
            None if !file.starts_with(&self.plan.work) => return Ok(file.clone()),
            // There is no cache to keep it in.
            None => format!("{}.{}", self.plan.work, self.request.product.extension()).into(),
        };
        output::write(
            &path,
            &std::fs::read(file).map_err(|error| Diagnostic::io("read", file, &error))?,
        )?;
        Ok(path)
    }
}

/// Brings a cached output into the scratch folder, where eviction cannot take it.
fn fetch(file: &Path, step: &Step) -> Result<(), Diagnostic> {
    let copy = |_| std::fs::copy(file, &step.output).map(drop);
    std::fs::hard_link(file, &step.output)
        .or_else(copy)
        .map_err(|error| Diagnostic::io("copy", file, &error))
}

/// Reads a text as each kind of output of a compiler or a linker. The fuzzer enters here.
#[doc(hidden)]
pub fn read_tool_output(text: &str) -> Diagnostics {
    let mut step = Step::new("compile k.cu".into(), "/scratch/k.o".into());
    step.source = Some("/k.cu".into());
    inputs::parse_in_every_way(text);
    let failure = log::failure(&step, std::process::ExitStatus::default(), text);
    log::distinct([failure].into_iter().chain(log::warning(&step, text)).collect())
}
