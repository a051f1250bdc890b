//! Running a plan: find out what the cache has, then run the steps that the result still needs.

mod actions;
mod cuda_libraries;
mod device;
mod host_link;
mod inputs;
mod log;
mod memo;

use std::path::{Path, PathBuf};
use std::time::Instant;

use warplink_cache::{Digest, output};
use warplink_diagnostic::{Diagnostic, Diagnostics};
use warplink_session::Session;

use crate::{BuildRequest, Built, Plan, Step, StepReport};
use actions::Workshop;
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
    done: Vec<Option<Done>>,
}

pub fn run(session: &Session, request: &BuildRequest, plan: Plan) -> Result<Built, Stop> {
    request.cancel.check()?;
    let mut runner = Runner { session, request, plan: &plan, done: Vec::new() };
    runner.recall()?;
    let waves = runner.waves();
    let workshop =
        (!waves.is_empty()).then(|| Workshop::open(session, request, &plan)).transpose()?;
    if let Some(workshop) = &workshop {
        runner.run_waves(workshop, &waves)?;
    }
    let path = runner.deliver()?;
    let done = plan.steps.iter().zip(runner.done).filter_map(|(step, done)| Some((step, done?)));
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
        let inputs = step.needs.iter().map(|need| Some(self.done[*need].as_ref()?.digest));
        Some(Memo::new(self.session.cache(), self.plan, step, inputs.collect::<Option<_>>()?))
    }

    fn stored(&self, step: &Step, digest: Digest) -> Option<PathBuf> {
        self.session.cache()?.file(digest, step.extension())
    }

    /// Learns the hash of each output that the cache knows, without reading any.
    fn recall(&mut self) -> Result<(), Stop> {
        for step in &self.plan.steps {
            let outcome = self.memo(step).and_then(|memo| memo.recall().ok());
            self.done.push(outcome.map(Done::recalled).transpose()?);
        }
        Ok(())
    }

    /// The steps to run, in groups that need only earlier groups.
    fn waves(&mut self) -> Vec<Vec<usize>> {
        let steps = &self.plan.steps;
        let mut is_needed = vec![false; steps.len()];
        is_needed[steps.len() - 1] = true;
        for (index, step) in steps.iter().enumerate().rev() {
            if is_needed[index] {
                self.done[index] = self.done[index].take().and_then(|done| {
                    Some(Done { file: Some(self.stored(step, done.digest)?), ..done })
                });
                is_needed[index] = self.done[index].is_none();
                step.needs.iter().for_each(|need| is_needed[*need] |= self.done[index].is_none());
            }
        }
        let (mut waves, mut depths) = (Vec::<Vec<usize>>::new(), vec![0; steps.len()]);
        for index in (0..steps.len()).filter(|index| is_needed[*index]) {
            let depth = steps[index].needs.iter().map(|need| depths[*need]).max().unwrap_or(0);
            depths[index] = depth + 1;
            waves.resize(waves.len().max(depth + 1), Vec::new());
            waves[depth].push(index);
        }
        waves
    }

    fn run_waves(&mut self, workshop: &Workshop<'_>, waves: &[Vec<usize>]) -> Result<(), Stop> {
        let steps = &self.plan.steps;
        for (step, done) in steps.iter().zip(&self.done) {
            done.iter()
                .filter_map(|done| done.file.as_ref())
                .try_for_each(|file| fetch(file, step))?;
        }
        let meter = self.session.meter("building");
        meter.plan(waves.iter().map(Vec::len).sum());
        for wave in waves {
            wave.iter().try_for_each(|index| workshop.prepare(&steps[*index]))?;
            let is_cuda = |index: &usize| {
                steps[*index].source.as_ref().is_none_or(|name| name.ends_with(".cu"))
            };
            let results = warplink_session::jobs::map_nested(
                self.session.job_limit(),
                wave,
                |index| usize::from(is_cuda(index)),
                |index| {
                    let result = self.obtain(workshop, &steps[*index]);
                    meter.advance();
                    result
                },
            );
            self.request.cancel.check()?;
            let (mut problems, mut needs_rdc) = (Diagnostics::default(), true);
            for (index, result) in wave.iter().zip(results) {
                needs_rdc &= !matches!(result, Err(Stop::Failed(_)));
                match result {
                    Ok(done) => self.done[*index] = Some(done),
                    Err(Stop::Failed(more) | Stop::NeedsRdc(more)) => problems.extend(more),
                }
            }
            if !problems.is_empty() {
                return Err(if needs_rdc { Stop::NeedsRdc } else { Stop::Failed }(log::distinct(
                    problems,
                )));
            }
        }
        Ok(())
    }

    /// Runs a step, unless another build has run it meanwhile or its inputs came out as before.
    fn obtain(&self, workshop: &Workshop<'_>, step: &Step) -> Result<Done, Stop> {
        let memo = self.memo(step).expect("a step's inputs are in earlier waves");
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
        let done = self.done.last().and_then(|done| done.as_ref()?.file.as_ref());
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
