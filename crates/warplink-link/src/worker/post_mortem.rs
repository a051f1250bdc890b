//! What to do about a dead worker: try a newer PTX version, or find the function that killed it.

use std::collections::BTreeSet;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes, error};
use warplink_session::{Meter, Session, ending_signal};
use warplink_target::Version;

use super::{Run, run};
use crate::ir::backend;
use crate::lower::RUNTIME_PREFIX;
use crate::model::{Compiled, Job, LiveSymbol, shown, title};

const REPRO_HELP: &str =
    "add `--repro FILE` to get one archive that replays this link, for a bug report";

/// The PTX versions since 6.0, by the last minor version of each major one.
fn ptx_versions() -> impl Iterator<Item = Version> {
    [(6, 5), (7, 8), (8, 8), (9, 4)]
        .into_iter()
        .flat_map(|(major, last)| (0..=last).map(move |minor| Version::new(major, minor)))
}

pub fn compile(session: &Session, job: &Job) -> Result<Compiled, Diagnostics> {
    let first = run(session, job, &session.meter("compiling"))?;
    if let Some(outcome) = first.outcome {
        return outcome.map(|compiled| *compiled);
    }
    if let Some(refusal) = first.testing.clone() {
        return Err(refusal.note(first.panic.clone().unwrap_or_else(|| last_words(&first))).into());
    }
    if let Some(message) = &first.panic {
        return Err(Diagnostic::panic(message).help(REPRO_HELP).into());
    }
    let again = |job: Job| run(session, &job, &Meter::default());
    if let Some(compiled) = with_newer_ptx(job, &first, &again)? {
        return Ok(compiled);
    }
    // Killed from outside, it would only be killed again.
    if let Some(signal @ (1 | 2 | 9 | 15)) = ending_signal(first.status) {
        let problem = error!(BACKEND_FAILED, "the worker process was killed by signal {signal}");
        return Err(problem.help("if memory ran out, a lower `-j` needs less").into());
    }
    Err(explain(job, first, &again)?.into())
}

type Again<'a> = &'a dyn Fn(Job) -> Result<Run, Diagnostic>;

/// LLVM says only "Cannot select" of an instruction that needs a newer PTX version, so the oldest
/// version that works is found by bisection.
fn with_newer_ptx(
    job: &Job,
    first: &Run,
    again: Again<'_>,
) -> Result<Option<Compiled>, Diagnostic> {
    let may_help = first.log.contains("Cannot select") || first.log.contains("PTX");
    let (Some(current), true) =
        (first.ptx, may_help && backend::of(&job.request).abilities.is_llvm)
    else {
        return Ok(None);
    };
    let newer: Vec<Version> = ptx_versions().filter(|version| *version > current).collect();
    let (mut range, mut best) = (&newer[..], None);
    while !range.is_empty() {
        let (older, rest) = range.split_at(range.len() / 2);
        let mut job = job.clone();
        job.request.ptx_version = Some(rest[0]);
        range = match again(job)?.outcome {
            None => &rest[1..],
            // An error here means that the version is too new for this LLVM.
            Some(outcome) => {
                best = outcome.ok().or(best);
                older
            }
        };
    }
    Ok(best.map(|compiled| *compiled))
}

fn explain(job: &Job, first: Run, again: Again<'_>) -> Result<Diagnostic, Diagnostic> {
    let abilities = backend::of(&job.request).abilities;
    let tool = abilities.name;
    if let Some(place) = &first.reading {
        return Ok(error!(DAMAGED_INPUT, "LLVM gave up reading {}", title(place))
            .at(place.clone())
            .note(last_words(&first))
            .help("build the file again; it is damaged, or it changed during the link")
            .help(REPRO_HELP));
    }
    let suspects: BTreeSet<&String> = first.compiling.values().flatten().collect();
    let suspects: Vec<String> = suspects.into_iter().cloned().collect();
    let (headline, chain, words) = match narrow(job, &suspects, again)? {
        Some((mut chain, words)) => {
            // A shim stands for an operation of the function that uses it.
            while chain.len() > 1
                && chain.last().is_some_and(|symbol| symbol.original.starts_with(RUNTIME_PREFIX))
            {
                chain.pop();
            }
            let name = chain.last().map_or(String::new(), |symbol| shown(&symbol.original));
            (format!("{tool} failed on {name}"), chain, words)
        }
        None => {
            let roots: Vec<String> =
                first.compiling.values().filter_map(|names| Some(shown(names.first()?))).collect();
            let headline = if roots.is_empty() {
                "the worker process died".to_owned()
            } else {
                format!("{tool} failed on {}, with what is inlined there", roots.join(" or "))
            };
            (headline, Vec::new(), last_words(&first))
        }
    };
    let place = chain.last().map(|symbol| symbol.place.clone());
    let mut problem = Diagnostic::error(codes::BACKEND_FAILED, headline).at_each(place);
    if chain.len() > 1 {
        let names: Vec<String> = chain.iter().map(|symbol| shown(&symbol.original)).collect();
        problem = problem.note(format!("reached from: {}", names.join(" -> ")));
    }
    if words.contains("Cannot select: intrinsic") {
        problem =
            problem.help("the target architecture may lack this instruction: try a newer `--arch`");
    }
    problem.help.extend(abilities.alternative.map(String::from));
    Ok(problem.note(words).help(REPRO_HELP))
}

/// Halves the suspects until one definition kills the back end by itself.
fn narrow(
    job: &Job,
    mut suspects: &[String],
    again: Again<'_>,
) -> Result<Option<(Vec<LiveSymbol>, String)>, Diagnostic> {
    let probe = |names: &[String]| {
        let mut job = Job { probe: Some(names.to_vec()), ..job.clone() };
        job.request.save_temps = None;
        again(job)
    };
    while suspects.len() > 1 {
        let (front, back) = suspects.split_at(suspects.len() / 2);
        suspects = if probe(front)?.outcome.is_none() { front } else { back };
    }
    if suspects.is_empty() {
        return Ok(None);
    }
    let last = probe(suspects)?;
    let words = last_words(&last);
    Ok(if last.outcome.is_none() { last.suspect.zip(Some(words)) } else { None })
}

fn last_words(run: &Run) -> String {
    let lines = run.log.lines().filter(|line| !line.trim().is_empty()).take(8);
    let lines: Vec<String> = lines.map(|line| line.chars().take(200).collect()).collect();
    if lines.is_empty() { format!("it ended with {}", run.status) } else { lines.join("\n") }
}
