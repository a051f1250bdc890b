//! A link that has PTX, cubins, LTO-IR or host objects among its inputs. Warplink resolves, prunes
//! and explains; nvlink joins the machine code.

mod explain;
mod finished;
mod join;
mod limits;
mod nvlink;
mod plan;
mod register;
mod targets;
mod unchanged;

use std::collections::BTreeSet;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_target::Target;

pub use explain::explain_log;
pub use limits::exceeded_in_ptx;
pub use targets::{want, wants_cubin};
pub use unchanged::Unchanged;

use crate::assemble::{Assembler, Failure};
use crate::load::{self, Content, DEVICE_RUNTIME, File, Native, Origin, Source, title};
use crate::package::{self, Finished};
use crate::timing::Stopwatch;
use crate::worker::{Compiled, Image};
use crate::{Emit, Input, LinkRequest, Linked, Session, jobs};
use plan::Plan;

/// What stands for all the IR of a mixed link, once that is PTX.
const COMPILED_IR: &str = "<compiled IR>";

/// The link for one architecture.
pub struct Part<'a> {
    request: &'a LinkRequest,
    target: Target,
    sources: Vec<&'a Source<'a>>,
}

/// The inputs, opened, if this is such a link.
pub fn open(request: &LinkRequest) -> Result<Option<Vec<File>>, Diagnostics> {
    // A pipe can be read only once, and so is left to the worker.
    let is_file = |input: &Input| input.path.metadata().is_ok_and(|file| file.is_file());
    if request.drop_in.is_none() && !request.inputs.iter().all(is_file) {
        return Ok(None);
    }
    let files = load::open(&request.inputs)?;
    Ok((request.drop_in.is_some() || files.iter().any(File::has_native_code)).then_some(files))
}

pub fn from_a_pipe(source: &Source<'_>) -> Diagnostic {
    let headline =
        format!("{} is not IR, so every input must be a file, not a pipe", title(&source.place));
    Diagnostic::error(codes::UNSUPPORTED_INPUT, headline).at(source.place.clone())
}

pub fn link(
    session: &Session,
    request: &LinkRequest,
    mut files: Vec<File>,
    unchanged: Option<Unchanged<'_>>,
) -> Result<Linked, Diagnostics> {
    let mut stopwatch = Stopwatch::start();
    files.iter_mut().try_for_each(File::hold)?;
    let mut request = request.clone();
    if let Some(runtime) = device_runtime(session, &request) {
        files.push(File::open(&runtime)?);
        request.inputs.push(runtime);
    }
    let sources = load::sources(&files, request.drop_in.is_some())?;
    stopwatch.lap("load");
    if let Some(linked) = finished::repackage(&request, &sources)? {
        return Ok(linked);
    }
    request.targets = targets::choose(&request, &sources)?;
    let request = &request;

    let mut compiled = compile_ir(session, request, &sources, &mut stopwatch)?;
    let mut warnings: Diagnostics =
        compiled.iter_mut().flat_map(|ir| std::mem::take(&mut ir.warnings)).collect();
    let from_ir: Vec<Source<'_>> =
        compiled.iter().map(|ir| ptx_source(&ir.images[0].code)).collect::<Result<_, _>>()?;
    let part = |(index, target): (usize, &Target)| {
        let natives = sources.iter().filter(|source| source.native().is_some());
        Part { request, target: *target, sources: natives.chain(from_ir.get(index)).collect() }
    };
    let parts: Vec<Part<'_>> = request.targets.iter().enumerate().map(part).collect();
    let mut plans = plan(session, &parts, compiled.is_empty())?;
    warnings.extend(plans.iter_mut().flat_map(|plan| std::mem::take(&mut plan.warnings)));
    stopwatch.lap("resolve");

    let symbols = match compiled.first() {
        Some(ir) => ir.whole.clone(),
        None => std::mem::take(&mut plans[0].symbols),
    };
    let assembler =
        Assembler::new(session, request, &symbols, compiled.first().map_or(&[], |ir| &ir.assembly));
    let pairs: Vec<(&Part<'_>, &Plan)> = parts.iter().zip(&plans).collect();
    let meter = session.meter("linking");
    meter.plan(pairs.len());
    // From sm_100 on nvlink generates the code again, which takes far longer.
    let weight = |pair: &(&Part<'_>, &Plan)| pair.0.target.arch.number() as usize;
    let outcomes = jobs::map(session.jobs, &pairs, weight, |(part, plan)| {
        let outcome = machine_code(session, &assembler, part, plan);
        meter.advance();
        outcome
    });
    let outcomes = gathered(outcomes)?;
    assembler.report(stopwatch.lap("link"));

    let (mut finished, mut log, mut kernels) = (Vec::new(), String::new(), BTreeSet::new());
    let mut has_runtime = false;
    for ((part, plan), outcome) in pairs.iter().zip(outcomes) {
        let Target { arch, ptx, .. } = part.target;
        let code = plan
            .joined
            .clone()
            .filter(|_| request.emit == Emit::Ptx || (ptx && request.emit.is_fatbin()));
        warnings.extend(outcome.warnings);
        log += &outcome.log;
        kernels.extend(outcome.kernels);
        has_runtime |= outcome.has_runtime;
        finished.push(Finished { arch, cubin: outcome.cubin, code: code.map(String::into_bytes) });
    }
    let registration =
        request.drop_in.is_some().then(|| register::modules(&parts[0], &plans[0], has_runtime));
    let registration = registration.transpose()?;
    let bytes = match &registration {
        Some(modules) if request.emit == Emit::Object => {
            modules.object(&package::fatbin(&finished)?)?
        }
        _ => package::package(request, finished)?,
    };
    if request.drop_in.is_none() && kernels.is_empty() {
        warnings.extend(crate::no_kernels(request));
    }
    stopwatch.lap("package");
    let linked = Linked {
        bytes,
        archs: request.targets.iter().map(|target| target.arch).collect(),
        kernels: kernels.into_iter().collect(),
        warnings: warnings.deduplicated(),
        symbols,
        timings: stopwatch.laps,
        registration: registration.map(|modules| modules.source()).unwrap_or_default(),
        log,
    };
    // Its key covers neither LLVM nor the members of a thin archive.
    let is_covered =
        compiled.is_empty() && !files.iter().any(|file| file.bytes.starts_with(b"!<thin>"));
    unchanged.iter().filter(|_| is_covered).for_each(|unchanged| unchanged.remember(&linked));
    Ok(linked)
}

/// The toolkit's libcudadevrt, unless the inputs have one. In a drop-in link, the caller decides.
fn device_runtime(session: &Session, request: &LinkRequest) -> Option<Input> {
    let is_runtime = |input: &Input| DEVICE_RUNTIME.iter().any(|name| input.path.ends_with(name));
    if request.drop_in.is_some() || request.relocatable || request.inputs.iter().any(is_runtime) {
        return None;
    }
    session.device_runtime().map(Input::new)
}

/// The IR among the inputs as PTX for each target; nothing if there is no IR.
fn compile_ir(
    session: &Session,
    request: &LinkRequest,
    sources: &[Source<'_>],
    stopwatch: &mut Stopwatch,
) -> Result<Vec<Compiled>, Diagnostics> {
    if sources.iter().all(|source| source.native().is_some()) {
        return Ok(Vec::new());
    }
    // Native code has other symbols for each architecture, so each is resolved by itself.
    let compile = |target: &Target| {
        let request = LinkRequest { targets: vec![*target], ..request.clone() };
        crate::compile_in_worker(session, &request, true, stopwatch)
    };
    request.targets.iter().map(compile).collect()
}

fn ptx_source(ptx: &[u8]) -> Result<Source<'_>, Diagnostic> {
    let native = Native::of_device(ptx).map_err(package::unwritable)?.remove(0);
    Ok(Source::generated(COMPILED_IR, Content::Native(native.into()), Origin::User))
}

fn gathered<T>(outcomes: Vec<Result<T, Diagnostics>>) -> Result<Vec<T>, Diagnostics> {
    let mut problems = Diagnostics::default();
    let all = outcomes
        .into_iter()
        .filter_map(|outcome| outcome.map_err(|more| problems.extend(more)).ok());
    let all = all.collect();
    problems.deduplicated().checkpoint().map(|()| all)
}

/// One host program registers the same objects for every architecture, so all take the same members.
fn plan(
    session: &Session,
    parts: &[Part<'_>],
    wants_symbols: bool,
) -> Result<Vec<Plan>, Diagnostics> {
    let mut members = BTreeSet::new();
    loop {
        let plan = |part: &Part<'_>| {
            let lists_symbols =
                wants_symbols && session.lists_symbols && std::ptr::eq(part, &parts[0]);
            Plan::new(part, members.iter().copied().collect(), lists_symbols)
        };
        let plans = gathered(jobs::map(session.jobs, parts, |_| 0, plan))?;
        if plans.iter().all(|plan| plan.included == plans[0].included) {
            return Ok(plans);
        }
        members.extend(plans.into_iter().flat_map(|plan| plan.included));
    }
}

/// What became of one architecture.
#[derive(Default)]
pub struct Outcome {
    cubin: Option<Vec<u8>>,
    kernels: Vec<String>,
    warnings: Diagnostics,
    /// What nvlink printed that is neither an error nor a warning.
    log: String,
    /// Whether libcudadevrt is in the result.
    has_runtime: bool,
}

fn machine_code(
    session: &Session,
    assembler: &Assembler<'_>,
    part: &Part<'_>,
    plan: &Plan,
) -> Result<Outcome, Diagnostics> {
    let mut outcome = Outcome {
        kernels: plan.kernels.clone(),
        has_runtime: plan.needs_runtime || plan.has_opaque_code,
        ..Outcome::default()
    };
    match &plan.joined {
        joined if !targets::wants_cubin(part.request, part.target) => {
            if let Some(ptx) = joined {
                let warnings = assembler.check(ptx.as_bytes(), false);
                outcome.warnings.extend(warnings.map_err(Failure::into_diagnostic)?);
            }
            return Ok(outcome);
        }
        // Assembled whole, a call from one module to another costs no registers.
        Some(ptx) if plan.is_all_ptx => {
            let image = Image {
                target: part.target,
                code: ptx.clone().into_bytes(),
                parts: Vec::new(),
                warning: None,
            };
            let cubins = assembler.run(&[&image], &mut outcome.warnings);
            let blame = |failure: Failure| {
                let problem = failure.into_diagnostic();
                match plan.linked[..] {
                    [only] if problem.places.is_empty() => problem.at(part.place(only)),
                    _ => problem,
                }
            };
            outcome.cubin = cubins.map_err(blame)?.pop();
        }
        _ => outcome = nvlink::run(session, assembler, part, plan)?,
    }
    outcome.kernels = plan.verify(part, outcome.cubin.as_deref().unwrap_or_default())?;
    Ok(outcome)
}
