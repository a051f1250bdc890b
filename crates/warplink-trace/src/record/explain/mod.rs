//! Tying each failure and crossing of a run to its cause and its cure.

mod blame;
mod crossings;
mod dropped;
mod failures;
mod unseen;

use std::cmp::Reverse;
use std::collections::HashSet;

use warplink_check::observed::readable;
use warplink_check::{CheckOptions, check};
use warplink_diagnostic::{Code, Diagnostic, Place, codes};

pub use unseen::unseen;

use super::decode::Run;
use super::files::File;
use super::stage::{ROOM_FOR_THREAD_LOCALS, ROOM_TUNABLE};
use super::wire::flag;
use crate::{Exit, Finding, Name, file_name};

const EXAMPLES: usize = 4;
const LOADER_GAVE_UP: i32 = 127;

pub fn findings(run: &mut Run<'_>, exit: Exit) -> Vec<Finding> {
    let (mut crossings, mut findings) = crossings::find(run);
    findings.extend(failures::explain(run, &mut crossings));
    findings.extend(dropped::explain(run, &mut crossings));
    findings.extend(crossings.into_iter().map(|crossing| crossing.finding));
    let unloadable =
        run.files.values().filter(|file| file.has(flag::DEVICE_CODE) && !file.was_ready);
    findings.extend(unloadable.filter_map(|file| predicted(file, codes::MISSING_DEVICE_LINK)));
    if exit.status == Some(LOADER_GAVE_UP) {
        findings.extend(lack_of_room(run));
    }
    findings.sort_by_key(|finding| Reverse(finding.diagnostic.severity));
    crossings::drop_unrelated_bindings(run);
    findings
}

/// What `check` finds of this kind in a file.
fn predicted(file: &File, code: Code) -> Option<Finding> {
    file.bytes()?;
    let mut found = check(&[&file.path], &CheckOptions::default()).diagnostics.into_iter();
    let diagnostic = found.find(|diagnostic| diagnostic.code == code)?;
    Some(Finding { diagnostic, symbols: Vec::new() })
}

/// The one way in which tracing itself is known to stop a program from loading.
fn lack_of_room(run: &Run<'_>) -> Option<Finding> {
    let libraries = run.files.iter().filter(|(_, file)| !file.has(flag::PROGRAM));
    let sizes: Vec<_> =
        libraries.filter_map(|(path, file)| Some((file.thread_locals()?, path))).collect();
    let (size, path) = sizes.iter().max().filter(|(size, _)| *size > ROOM_FOR_THREAD_LOCALS)?;
    let total =
        sizes.iter().fold(ROOM_FOR_THREAD_LOCALS, |sum, (size, _)| sum.saturating_add(*size));
    let message =
        format!("tracing may have left no room for the thread-locals of {}", named(Some(path)));
    let diagnostic = Diagnostic::warning(codes::CANNOT_TRACE, message)
        .at(Place::file(&***path).label(format!("needs {size} bytes in each thread")))
        .note("the loader then says \"cannot allocate memory in static TLS block\"")
        .help(format!("set GLIBC_TUNABLES={ROOM_TUNABLE}={total}"));
    Some(Finding { diagnostic, symbols: Vec::new() })
}

fn quoted(symbol: &Name) -> String {
    format!("`{}`", readable(symbol.as_bytes()))
}

fn named(library: Option<&Name>) -> String {
    library.map_or("an unknown library".into(), |path| format!("`{}`", file_name(path)))
}

/// The first few lines that differ, and how many are left.
fn first_few(lines: impl IntoIterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let mut lines: Vec<String> = lines.into_iter().filter(|l| seen.insert(l.clone())).collect();
    if lines.len() > EXAMPLES + 1 {
        let rest = lines.split_off(EXAMPLES).len();
        lines.push(format!("and {rest} more, which `--format timeline` lists"));
    }
    lines.join("\n")
}
