//! Tying each failure and crossing of a run to its cause and its cure.

mod blame;
mod crossings;
mod dropped;
mod failures;
mod opened;
mod unseen;

use std::cmp::Reverse;

use itertools::Itertools;
use warplink_check::observed::readable;
use warplink_check::{CheckOptions, check};
use warplink_diagnostic::{Code, codes};

pub use unseen::unseen;

use super::decode::Run;
use super::files::File;
use super::wire::flag;
use crate::{Finding, Name, file_name};

const EXAMPLES: usize = 4;

pub fn findings(run: &mut Run<'_>) -> Vec<Finding> {
    let (mut crossings, mut findings) = crossings::find(run);
    findings.extend(failures::explain(run, &mut crossings));
    findings.extend(dropped::explain(run, &mut crossings));
    findings.extend(crossings.into_iter().map(|crossing| crossing.finding));
    let unloadable =
        run.files.values().filter(|file| file.has(flag::DEVICE_CODE) && !file.was_ready);
    findings.extend(unloadable.filter_map(|file| predicted(file, codes::MISSING_DEVICE_LINK)));
    findings.extend(opened::missing_builtins(run));
    // A registration that was taken is the root of whatever else went wrong.
    findings.sort_by_key(|Finding { diagnostic, .. }| {
        Reverse((diagnostic.severity, diagnostic.code == codes::CROSSING_REGISTRATION))
    });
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

fn quoted(symbol: &Name) -> String {
    format!("`{}`", readable(symbol.as_bytes()))
}

fn named(library: Option<&Name>) -> String {
    library.map_or("an unknown library".into(), |path| format!("`{}`", file_name(path)))
}

/// The first few lines that differ, and how many are left.
fn first_few(lines: impl IntoIterator<Item = String>) -> String {
    let mut lines = lines.into_iter().unique().collect_vec();
    if lines.len() > EXAMPLES + 1 {
        let rest = lines.split_off(EXAMPLES).len();
        lines.push(format!("and {rest} more, which `--format timeline` lists"));
    }
    lines.join("\n")
}
