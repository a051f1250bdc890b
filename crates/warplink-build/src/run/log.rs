//! Turning what a tool printed into diagnostics that point at the user's own lines.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitStatus;

use warplink_diagnostic::{Diagnostic, Diagnostics, Place, SourceLine, codes};

use crate::{Action, Step};

const MOST_PLACES: usize = 5;
const MOST_LINES: usize = 200;

/// What nvcc, ptxas and clang say of a source that reaches for device code in another. nvcc only
/// warns of a variable, and gives the source a private copy.
const NEEDS_RDC: [&str; 5] = [
    "Unresolved extern function",
    "Unresolved extern variable",
    "requires separate compilation mode",
    "requires relocatable device code",
    "is treated as a static definition",
];

pub fn asks_for_rdc(log: &str) -> bool {
    NEEDS_RDC.iter().any(|sign| log.contains(sign))
}

pub fn in_users_names(step: &Step, text: &str) -> String {
    step.aliases.iter().fold(text.replace("\r\n", "\n"), |text, (from, to)| text.replace(from, to))
}

/// Reads `FILE:LINE:COLUMN: error: TEXT` and `FILE(LINE): error C1: TEXT`, or else `TOOL: error: TEXT`.
fn message<'a>(line: &'a str, severity: &str) -> Option<(Option<SourceLine>, &'a str)> {
    let starts = [": ", ": fatal ", ": catastrophic "].map(|start| format!("{start}{severity}"));
    let at = starts.iter().filter_map(|start| line.find(start)).min();
    let Some(at) = at else {
        let is_fatal = severity == "error" && line.split_whitespace().nth(1) == Some("fatal");
        let is_named =
            line.starts_with(severity) || line.split_whitespace().nth(1) == Some(severity);
        return line
            .split_once(": ")
            .filter(|_| is_fatal || is_named)
            .map(|split| (None, split.1.trim()));
    };
    let (place, text) = (line[..at].trim_end(), line[at + 2..].split_once(": ")?.1);
    let number = |text: &str| text.split(',').next()?.parse().ok();
    let numbered = |place: &'a str| {
        place.rsplit_once(':').and_then(|(file, line)| Some((file, number(line)?)))
    };
    let found = match place.strip_suffix(')').and_then(|place| place.rsplit_once('(')) {
        Some((file, line)) => number(line).map(|line| (file, line)),
        None => numbered(place).map(|last| numbered(last.0).unwrap_or(last)),
    };
    Some((found.map(|(file, line)| SourceLine::new(file, line)), text.trim()))
}

fn describe(mut diagnostic: Diagnostic, step: &Step, log: &str) -> Diagnostic {
    let severity = diagnostic.severity.to_string();
    let messages: Vec<_> = log.lines().filter_map(|line| message(line, &severity)).collect();
    let undefined =
        log.lines().find_map(|line| line.find("undefined reference").map(|at| &line[at..]));
    let first =
        messages.first().map(|message| message.1).filter(|text| !text.contains("ld returned"));
    if let Some(text) = undefined.or(first) {
        diagnostic.message += &format!(": {text}");
    }
    for at in messages.into_iter().filter_map(|message| message.0) {
        let place = Place::file(&at.file).source(Some(at));
        if !diagnostic.places.contains(&place) && diagnostic.places.len() < MOST_PLACES {
            diagnostic.places.push(place);
        }
    }
    if diagnostic.places.is_empty() {
        diagnostic.places.extend(step.source.iter().map(Place::file));
    }
    let lines: Vec<&str> = log.lines().collect();
    let left_out = lines
        .len()
        .checked_sub(MOST_LINES + 1)
        .map(|count| format!("and {} more lines", count + 1));
    diagnostic
        .note(lines[..lines.len().min(MOST_LINES)].join("\n"))
        .note(left_out.unwrap_or_default())
}

/// The log without what tools print even when all is well: on Windows, the source's name.
fn worth_showing(step: &Step, log: &str) -> String {
    let is_name =
        |line: &str| cfg!(windows) && !line.contains(": ") && Path::new(line).extension().is_some();
    let log = in_users_names(step, log);
    log.lines().filter(|line| !is_name(line)).collect::<Vec<_>>().join("\n").trim().to_owned()
}

pub fn failure(step: &Step, status: ExitStatus, log: &str) -> Diagnostic {
    let code = if matches!(step.action, Action::Link { .. }) {
        codes::HOST_LINK_FAILED
    } else {
        codes::COMPILE_FAILED
    };
    let log = worth_showing(step, log);
    let code = if log.contains("nsupported gpu architecture")
        || log.contains("nsupported CUDA gpu architecture")
        || log.contains("invalid value for --gpu-architecture")
    {
        codes::UNSUPPORTED_ARCH
    } else {
        code
    };
    let problem = describe(Diagnostic::error(code, format!("cannot {}", step.name)), step, &log);
    match step.command().filter(|_| log.is_empty() || status.code().is_none()) {
        Some(command) => problem.note(format!("`{}` ended with {status}", command.program)),
        None => problem,
    }
}

pub fn warning(step: &Step, log: &str) -> Option<Diagnostic> {
    let log = Some(worth_showing(step, log)).filter(|log| !log.is_empty())?;
    let subject = step.source.as_deref().and_then(|source| Path::new(source).file_name());
    let headline = match subject {
        Some(name) => format!("in `{}`", name.display()),
        None => format!("in the step \"{}\"", step.name),
    };
    Some(describe(Diagnostic::warning(codes::COMPILER_WARNING, headline), step, &log))
}

pub fn no_output(step: &Step, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error(
        codes::COMPILE_FAILED,
        format!("cannot {}: the tool left no output ({error})", step.name),
    )
    .help("a flag such as `-E`, `-o` or `--dryrun` keeps it from writing one")
}

/// One of each error, though every architecture and side of a source reports it.
pub fn distinct(problems: Diagnostics) -> Diagnostics {
    let mut seen = HashSet::new();
    let text =
        |problem: &Diagnostic| problem.message.split_once(": ").map(|split| split.1.to_owned());
    let is_new = |problem: &Diagnostic| {
        problem.places.is_empty() || seen.insert((text(problem), problem.places.clone()))
    };
    problems.into_iter().filter(is_new).collect::<Diagnostics>().deduplicated()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_compiler_s_errors_have_a_place() {
        for (line, file) in [
            ("/a:1 (b)/k.cu:7:3: error: no x", "/a:1 (b)/k.cu"),
            ("k.cu:7: fatal error: no x", "k.cu"),
            ("a (1)/k.cu(7): catastrophic error: no x", "a (1)/k.cu"),
            (r"C:\a b\k.cpp(7,2): error C2065: no x", r"C:\a b\k.cpp"),
        ] {
            assert_eq!(message(line, "error"), Some((Some(SourceLine::new(file, 7)), "no x")));
        }
        assert_eq!(message("ptxas fatal   : no x", "error"), Some((None, "no x")));
        assert_eq!(message("k.cu(7): warning #177-D: no x", "error"), None);
    }
}
