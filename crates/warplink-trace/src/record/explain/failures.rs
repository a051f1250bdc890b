//! The findings for failing calls, one for each cause.

use std::collections::{BTreeMap, HashSet};

use warplink_diagnostic::{Diagnostic, Place, Severity, codes, error, warning};

use super::blame::{Blame, Judge};
use super::crossings::Crossing;
use super::{first_few, named, predicted, quoted};
use crate::event::{Call, Subject, What};
use crate::record::decode::Run;
use crate::record::errors;
use crate::record::wire::flag;
use crate::{Finding, Name};

/// Calls that failed because of a crossing are added to its finding.
pub fn explain(run: &mut Run<'_>, crossings: &mut [Crossing]) -> Vec<Finding> {
    let mut judge = Judge::new(run);
    let mut groups: BTreeMap<Blame, Vec<&Call>> = BTreeMap::new();
    let (mut explained, mut seen) = (Vec::new(), HashSet::new());
    for (index, event) in run.events.iter().enumerate() {
        if matches!(event.what, What::DroppedLaunch(_)) {
            seen.insert((event.pid, errors::MISSING_CONFIGURATION));
        }
        let What::Call(call) = &event.what else { continue };
        let (Some(error), false) = (&call.error, call.nested) else { continue };
        let is_new = seen.insert((event.pid, error.number));
        if call.function.ends_with("LastError") && !is_new {
            explained.push(index);
        } else if let Some(blame) = judge.blame(index, call, crossings) {
            groups.entry(blame).or_default().push(call);
            explained.push(index);
        }
    }
    let mut findings = Vec::new();
    for (blame, mut calls) in groups {
        calls.sort_by_key(|call| !call.is_launch);
        if let Blame::Crossing(index) = blame {
            let finding = &mut crossings[index].finding;
            finding.diagnostic.severity = Severity::Error;
            // What was seen takes the place of what was predicted.
            finding.diagnostic.notes.retain(|note| !note.starts_with("its launches return"));
            add_calls(finding, &calls);
        } else {
            let diagnostic = describe(&blame, &calls, &judge, run);
            let mut finding = Finding { diagnostic, symbols: Vec::new() };
            add_calls(&mut finding, &calls);
            findings.push(finding);
        }
    }
    for index in explained {
        if let What::Call(call) = &mut run.events[index].what {
            call.explained = true;
        }
    }
    findings
}

/// Puts what was seen before the finding's other notes.
fn add_calls(finding: &mut Finding, calls: &[&Call]) {
    // CUDA 13 looks a kernel up before its first launch, which is the same failure.
    let launched: HashSet<_> =
        calls.iter().filter(|c| c.is_launch).map(|c| &c.subject.symbol).collect();
    let shown = calls.iter().filter(|call| {
        !matches!(&*call.function, "__cudaGetKernel" | "cuKernelGetName")
            || !launched.contains(&call.subject.symbol)
    });
    finding.diagnostic.notes.insert(0, first_few(shown.map(|call| line(call))));
    finding.symbols.extend(calls.iter().filter_map(|call| call.subject.symbol.clone()));
    finding.symbols.sort_unstable();
    finding.symbols.dedup();
}

fn line(call: &Call) -> String {
    let mut line = if call.is_launch { "the launch".into() } else { call.function.to_string() };
    line.extend(call.subject.symbol.as_ref().map(|symbol| format!(" of {}", quoted(symbol))));
    if call.caller.is_some() && call.caller != call.subject.library {
        line += &format!(" by {}", named(call.caller.as_ref()));
    }
    line.extend(call.error.as_ref().map(|error| format!(" returned {error}")));
    line.extend((call.count > 1).then(|| format!(", {} times", call.count)));
    line
}

/// Without the lines that repeat the error, and the advice for callers of the driver.
fn driver_log(call: &Call) -> Option<String> {
    let lines = call.driver_log.iter().filter(|line| !line.starts_with("Returning "));
    let lines: Vec<_> =
        lines.filter_map(|line| line.split(", to get more information").next()).collect();
    (!lines.is_empty()).then(|| format!("the driver's log says: {}", lines.join("\n")))
}

fn at(diagnostic: Diagnostic, path: Option<&Name>) -> Diagnostic {
    diagnostic.at_each(path.map(|path| Place::file(&**path)))
}

fn describe(blame: &Blame, calls: &[&Call], judge: &Judge<'_>, run: &Run<'_>) -> Diagnostic {
    let what = calls.iter().find_map(|call| call.subject.symbol.as_ref());
    let what = what.map_or("device code".into(), quoted);
    let owner = named(calls[0].subject.library.as_ref());
    let log = calls.iter().find_map(|call| driver_log(call)).unwrap_or_default();
    match blame {
        Blame::Image(index) => {
            let (library, gpu, cause) = &judge.causes[*index];
            let Subject { symbol, library: owner_path, fatbin } = &calls[0].subject;
            let is_in_memory = !calls[0].is_launch
                && (symbol, fatbin) == (&None, &None)
                && *owner_path == calls[0].caller;
            let code = if is_in_memory {
                format!("an image in memory, passed by {owner},")
            } else {
                format!("{what} of {owner}")
            };
            let message = format!("{code} cannot load on {gpu}: {}", cause.failure);
            at(Diagnostic::error(cause.code, message), library.as_ref())
                .note(cause.images.replacen("the file has", "its code is", 1))
                .note(log)
                .help(&cause.cure)
        }
        Blame::Foreign { runtime, registered_with } => {
            error!(FOREIGN_KERNEL, "{what} of {owner} was passed to another library's CUDA runtime")
                .at(Place::file(&**registered_with).label("this runtime knows it"))
                .at(Place::file(&**runtime).label("this one was called"))
                .help(format!("link both with `-cudart shared`, or make the call from {owner}"))
        }
        Blame::NotRegistered(library) => {
            let file = library.as_ref().and_then(|path| run.files.get(path));
            let repeated = file.and_then(|file| predicted(file, codes::DUPLICATE_DEVICE_LINK));
            repeated.map(|finding| finding.diagnostic).unwrap_or_else(|| {
                at(error!(NOT_REGISTERED, "{what} of {owner} was not registered with any CUDA runtime"), library.as_ref())
                    .help("pass a `__global__` function or a device variable, after its library's constructors have run")
            })
        }
        Blame::NoStart(number) => no_start(*number, calls, run),
        Blame::Unknown(library, number) => {
            let message = format!("a call for {what} of {} failed", named(library.as_ref()));
            let new = if calls[0].is_launch { Diagnostic::error } else { Diagnostic::warning };
            let diagnostic = at(new(codes::FAILED_CALL, message), library.as_ref()).note(log);
            if errors::is_sticky(*number) {
                diagnostic
                    .note("a kernel faulted as it ran, and may be an earlier one")
                    .help("CUDA_LAUNCH_BLOCKING=1 shows which, and `compute-sanitizer` where")
            } else {
                diagnostic.note("no fault of the binaries is known to explain it")
            }
        }
        Blame::Crossing(_) => unreachable!("a crossing has its own finding"),
    }
}

fn no_start(number: u32, calls: &[&Call], run: &Run<'_>) -> Diagnostic {
    let driver = run.files.iter().find(|(_, file)| file.has(flag::DRIVER)).map(|(path, _)| path);
    let version = run.events.iter().find_map(|event| match &event.what {
        What::Driver { cuda, .. } => cuda.as_ref(),
        _ => None,
    });
    let runtime = calls.iter().find_map(|call| call.runtime.as_ref());
    let diagnostic = match (driver, number) {
        (None, _) => warning!(NO_GPU, "CUDA did not start: no driver was found").help(
            "install NVIDIA's driver, or put the folder of `libcuda.so.1` in LD_LIBRARY_PATH",
        ),
        (_, errors::STUB_LIBRARY) => {
            error!(STUB_LIBRARY, "CUDA did not start: the driver is a stub for linking")
                .help("take its folder out of LD_LIBRARY_PATH and the RPATH")
        }
        (_, errors::DRIVER_MISMATCH | errors::COMPATIBILITY_UNSUPPORTED) => {
            super::opened::mismatched_driver(run, number)
        }
        (_, errors::INSUFFICIENT_DRIVER) => {
            let note = version.map(|cuda| format!("the driver is for CUDA {cuda}"));
            error!(DRIVER_TOO_OLD, "CUDA did not start: the driver is older than the runtime")
                .note(note.unwrap_or_default())
                .help("update the driver, or build with an older CUDA")
        }
        _ => warning!(NO_GPU, "CUDA did not start: the driver sees no GPU"),
    };
    at(at(diagnostic, driver), runtime)
}
