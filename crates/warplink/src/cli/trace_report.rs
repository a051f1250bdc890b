//! The summary of a trace, for people. Without findings it fits one screen, however large the program.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use warplink_diagnostic::printable;
use warplink_trace::{LibraryUse, Summary, Trace, duration, file_name};

use super::table::{plural, table};

const ROWS: usize = 8;
const COLUMNS: usize = 100;
const LINES: usize = 3;
const LONGEST_COMMAND: usize = 48;

pub fn write(out: &mut dyn Write, trace: &Trace, is_match: bool) -> io::Result<()> {
    let summary = trace.summary();
    let facts = [headline(trace, &summary)].into_iter().chain(facts(&summary));
    facts.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line)))?;
    match &summary.libraries[..] {
        _ if !is_match => writeln!(out, "\nnothing matches the filter")?,
        [] => writeln!(out, "\nno device code was loaded")?,
        libraries => writeln!(out, "\n{}", library_table(libraries))?,
    }
    for finding in &trace.findings {
        writeln!(out, "\n{}", finding.diagnostic)?;
    }
    let failures = summary.other_failures.iter().map(|((function, error), count)| {
        let times = if *count > 1 { format!(", {count} times") } else { String::new() };
        format!("{function} returned {error}{times}")
    });
    let unseen = trace.unseen.iter().map(|text| format!("not seen: {text}"));
    let errors = trace.findings.iter().filter(|finding| finding.diagnostic.is_error()).count();
    let totals = [plural(errors, "error"), plural(trace.findings.len() - errors, "warning")];
    writeln!(out)?;
    let mut last = few("failed: ", failures.collect()).chain(unseen).chain([totals.join(", ")]);
    last.try_for_each(|line| writeln!(out, "{}", wrapped(&printable(&line))))
}

fn wrapped(line: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for word in line.split(' ') {
        let width = word.chars().count();
        if column + 1 + width > COLUMNS && column > 0 {
            (text, column) = (text + "\n ", 1);
        }
        let gap = if column > 0 { " " } else { "" };
        (text, column) = (text + gap + word, column + gap.len() + width);
    }
    text
}

fn headline(trace: &Trace, summary: &Summary) -> String {
    let mut command = trace.command.join(" ");
    if let Some((end, _)) = command.char_indices().nth(LONGEST_COMMAND) {
        command.replace_range(end.., "...");
    }
    let end = match (trace.exit.status, trace.exit.signal) {
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        (Some(status), None) => format!("exited with {status}"),
        (None, None) => "ended".into(),
    };
    let processes = match summary.processes {
        0 | 1 => String::new(),
        many => format!(", in {many} processes"),
    };
    format!("`{command}` {end} after {}{processes}", duration(trace.exit.time))
}

/// The first few lines, each after the label.
fn few(label: &str, mut lines: Vec<String>) -> impl Iterator<Item = String> {
    if lines.len() > LINES {
        let rest = lines.split_off(LINES - 1).len();
        lines.push(format!("{rest} more, which `--format timeline` lists"));
    }
    lines.into_iter().map(move |line| format!("{label}{line}"))
}

fn facts(summary: &Summary) -> impl Iterator<Item = String> {
    let gpus = summary.gpus.iter().map(|(kind, indices)| match indices.len() {
        1 => kind.clone(),
        many => format!("{many} of {kind}"),
    });
    let drivers = summary.drivers.iter().map(|(path, cuda)| match cuda {
        Some(cuda) => format!("{path}, for CUDA {cuda}"),
        None => path.to_string(),
    });
    let switches = summary.switches.iter().join(" ");
    let jit = (summary.compilations + summary.cache_hits > 0).then(|| {
        let (compiled, time) =
            (plural(summary.compilations, "compilation"), duration(summary.compile_time));
        format!("JIT      {compiled} in {time}, and {} from the cache", summary.cache_hits)
    });
    few("GPU      ", gpus.collect())
        .chain(few("driver   ", drivers.collect()))
        .chain((!switches.is_empty()).then(|| format!("with     {switches}")))
        .chain(few("runtime  ", summary.runtimes.keys().map(ToString::to_string).collect()))
        .chain(jit)
}

fn library_table(libraries: &[LibraryUse]) -> String {
    // Those whose code was used come first, and then the largest.
    let mut ranked: Vec<(usize, &LibraryUse)> = libraries.iter().enumerate().collect();
    ranked.sort_by_key(|(_, library)| {
        Reverse((library.launches, library.images.len(), library.registered.map(|all| all[1])))
    });
    let rest = ranked.split_off(if ranked.len() > ROWS { ROWS - 1 } else { ranked.len() });
    ranked.sort_by_key(|(order, _)| *order);
    let rows: Vec<_> = ranked.iter().map(|(_, library)| row(library, libraries)).collect();
    let headings =
        ["library", "runtime", ">fatbins", ">kernels", ">variables", ">launches", "loaded"];
    let mut text = table("", &headings, &rows);
    if !rest.is_empty() {
        let kernels = rest.iter().filter_map(|(_, library)| library.registered).map(|all| all[1]);
        let kernels = match kernels.sum() {
            0 => String::new(),
            sum => format!(", with {} seen", plural(sum, "kernel")),
        };
        text += &format!("\nand {} more{kernels}; `--library NAME` shows one", rest.len());
    }
    text
}

/// Such as `4x cubin sm_90 sm_90a, PTX compute_80`.
fn loaded(library: &LibraryUse) -> String {
    let mut kinds: BTreeMap<&str, (usize, String)> = BTreeMap::new();
    for (image, count) in &library.images {
        let (kind, arch) = image.split_at(image.find(' ').unwrap_or(image.len()));
        let (total, archs) = kinds.entry(kind).or_default();
        *total += count;
        *archs += arch;
    }
    let mut kinds = kinds.into_iter().map(|(kind, (total, archs))| match total {
        1 => format!("{kind}{archs}"),
        many => format!("{many}x {kind}{archs}"),
    });
    kinds.join(", ")
}

fn row(library: &LibraryUse, all: &[LibraryUse]) -> Vec<String> {
    let name = library.path.as_deref().map_or("(unknown)", |path| {
        let paths = all.iter().filter_map(|other| other.path.as_deref());
        let namesakes = paths.filter(|other| file_name(other) == file_name(path)).count();
        if namesakes > 1 { path } else { file_name(path) }
    });
    let runtime = match &library.runtime {
        Some(_) if library.runtime == library.path => "static",
        Some(path) => file_name(path),
        None => "-",
    };
    let unseen = if library.runtime.is_some() { "?" } else { "-" };
    let registered =
        library.registered.map_or([unseen; 3].map(String::from), |all| all.map(|n| n.to_string()));
    let last = [library.launches.to_string(), loaded(library)];
    let cells = [name, runtime].map(String::from).into_iter().chain(registered).chain(last);
    cells.map(|cell| printable(&cell).into_owned()).collect()
}
