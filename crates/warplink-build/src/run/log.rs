//! Turning what a tool printed into diagnostics that point at the user's own lines.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitStatus;

use itertools::{Itertools, chain};
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, SourceLine, codes, error};
use warplink_formats::depfile::include_note;
use warplink_formats::text;
use warplink_target::Gpu;

use super::{Stop, cuda_libraries};
use crate::plan::Listing;
use crate::{Action, Step};

const MOST_PLACES: usize = 5;
const MOST_LINES: usize = 200;
/// How the names of nvcc's temporary files start.
const NVCC_TEMPORARY: &str = "tmpxft_";

/// What nvcc, ptxas and clang say of a source that reaches for device code in another. nvcc only
/// warns of a variable, and gives the source a private copy.
const NEEDS_RDC: [&str; 5] = [
    "Unresolved extern function",
    "Unresolved extern variable",
    "requires separate compilation mode",
    "requires relocatable device code",
    "is treated as a static definition",
];

/// The warnings of a compiler or of ptxas, or its errors.
pub fn judge(
    step: &Step,
    status: ExitStatus,
    has_succeeded: bool,
    log: &str,
) -> Result<Diagnostics, Stop> {
    let problems = || point_out_odd_space(failure(step, status, log)).into();
    if NEEDS_RDC.iter().any(|sign| log.contains(sign)) {
        Err(Stop::NeedsRdc(problems()))
    } else if has_succeeded {
        Ok(warning(step, log).into_iter().collect())
    } else {
        Err(Stop::Failed(problems()))
    }
}

/// A tool's words, with the user's names for the files in the scratch folder.
fn in_users_names(step: &Step, text: &str) -> String {
    let plain = text.replace("\r\n", "\n");
    let mut text = step.aliases.iter().fold(plain, |text, (from, to)| text.replace(from, to));
    // What is left are the tools' own temporary files, which each stand for some form of a source.
    let scratch = Path::new(&step.output).with_file_name("");
    for start in [&*scratch.to_string_lossy(), NVCC_TEMPORARY] {
        let mut parts = text.split(start);
        let mut renamed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|c: char| c.is_whitespace() || ":,()'\"`".contains(c));
            let end = end.unwrap_or(part.len());
            renamed += &stand_in_for(step, &part[..end]);
            renamed += &part[end..];
        }
        text = renamed;
    }
    text
}

/// What to call a temporary file, such as `tmpxft_00001f2a_00000000-6_ops.cudafe1.cpp`.
fn stand_in_for(step: &Step, name: &str) -> String {
    let stem = name.split_once('-').and_then(|(_, rest)| rest.split_once('_')?.1.split('.').next());
    let sources = step.source.iter().chain(step.aliases.iter().map(|(_, source)| source));
    let is_named = |source: &&String| {
        stem.is_some() && Path::new(source).file_stem().and_then(|own| own.to_str()) == stem
    };
    match (sources.clone().find(is_named).or(step.source.as_ref()), name.ends_with(".ptx")) {
        (Some(source), true) => format!("the PTX of {source}"),
        (Some(source), false) => source.clone(),
        (None, _) => "generated code".into(),
    }
}

/// Diagnostics of Warplink's own, with the user's names for the files in the scratch folder.
pub fn renamed(step: &Step, diagnostics: Diagnostics) -> Diagnostics {
    with_texts(diagnostics, |text| in_users_names(step, text))
}

/// The diagnostics, with each of their texts and paths put through `change`.
pub fn with_texts(diagnostics: Diagnostics, change: impl Fn(&str) -> String) -> Diagnostics {
    let rename = |mut diagnostic: Diagnostic| {
        let files = diagnostic.places.iter_mut().flat_map(|place| {
            [&mut place.file].into_iter().chain(place.source.as_mut().map(|at| &mut at.file))
        });
        let texts =
            chain!(files, [&mut diagnostic.message], &mut diagnostic.notes, &mut diagnostic.help);
        texts.for_each(|text| *text = change(text));
        diagnostic
    };
    diagnostics.into_iter().map(rename).collect()
}

/// Reads `FILE:LINE:COLUMN: error: TEXT` and `FILE(LINE): error C1: TEXT`, or else `TOOL: error: TEXT`.
fn message<'a>(line: &'a str, severity: &str) -> Option<(Option<SourceLine>, &'a str)> {
    let starts = [": ", ": fatal ", ": catastrophic "].map(|start| format!("{start}{severity}"));
    let at = starts.iter().filter_map(|start| line.find(start)).min();
    let Some(at) = at else {
        let is_fatal = severity == "error" && line.split_whitespace().nth(1) == Some("fatal");
        let is_named =
            line.starts_with(severity) || line.split_whitespace().nth(1) == Some(severity);
        let text = line.split_once(": ")?.1.trim();
        return (is_fatal || is_named).then_some((None, text));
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

/// nvcc turns Windows' separators round.
fn is_same_file(one: &str, other: &str) -> bool {
    Path::new(one) == Path::new(other)
}

/// The line of `source` that includes or instantiates what a message in a header is about.
fn leading_line(log: &str, source: &str) -> Option<u32> {
    let (includes, others): (Vec<_>, Vec<_>) =
        log.lines().partition(|line| line.contains(" from /"));
    others.into_iter().chain(includes).find_map(|line| {
        let (before, after) = line.split_once(source)?;
        let digits = match after.strip_prefix([':', '(']) {
            Some(after) => after.split(|c: char| !c.is_ascii_digit()).next()?,
            None => before.strip_suffix(" of ")?.rsplit(' ').next()?,
        };
        digits.parse().ok()
    })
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
    if let Some(source) = &step.source
        && !diagnostic.places.iter().any(|place| is_same_file(&place.file, source))
    {
        let line = leading_line(log, source).map(|line| SourceLine::new(source, line));
        match line {
            Some(_) => {
                diagnostic.places.push(Place::file(source).source(line).label("reached from here"))
            }
            None if diagnostic.places.is_empty() => diagnostic.places.push(Place::file(source)),
            None => {}
        }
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

/// clang says that a precompiled header is included from the source's first line, through generated
/// files. Such a chain tells nothing.
fn without_precompiled_includes(log: &str) -> String {
    let is_include = |line: &str| line.starts_with("In file included from ");
    let lines: Vec<&str> = log.lines().collect();
    let chains = lines.chunk_by(|one, next| is_include(one) && is_include(next));
    let is_generated = |line: &&str| is_include(line) && line.contains("<precompiled>");
    let kept = chains.filter(|chain| !chain.iter().any(is_generated));
    kept.flatten().join("\n")
}

/// The log without what tools print even when all is well: on Windows, the source's name and its headers.
fn worth_showing(step: &Step, log: &str) -> String {
    let is_name =
        |line: &str| cfg!(windows) && !line.contains(": ") && Path::new(line).extension().is_some();
    let log = without_precompiled_includes(&in_users_names(step, log));
    let is_listing = |line: &str| step.listing == Listing::Notes && include_note(line).is_some();
    log.lines().filter(|line| !is_name(line) && !is_listing(line)).join("\n").trim().to_owned()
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
    let mut problem =
        describe(Diagnostic::error(code, format!("cannot {}", step.name)), step, &log);
    if code == codes::UNSUPPORTED_ARCH {
        problem.help.extend(refused_gpu(step, &log).and_then(Gpu::older_toolkit_advice));
    }
    problem.help.extend(warplink_link::Log(log.to_string()).advice_on_target());
    problem.help.extend(cuda_libraries::advice(undefined_symbols(&log)));
    match step.command() {
        Some(command) if log.is_empty() || status.code().is_none() => {
            problem.note(format!("`{}` ended with {status}", command.program))
        }
        _ => problem,
    }
}

/// Adds a line of help if the first faulty line has a space that only looks like a plain one.
fn point_out_odd_space(problem: Diagnostic) -> Diagnostic {
    let find = || {
        let at =
            problem.places.first()?.source.as_ref().filter(|at| Path::new(&at.file).is_file())?;
        let bytes = std::fs::read(&at.file).ok()?;
        let line = bytes.split(|byte| *byte == b'\n').nth((at.line as usize).checked_sub(1)?)?;
        let space =
            String::from_utf8_lossy(line).chars().find(|c| c.is_whitespace() && !c.is_ascii())?;
        Some(format!("line {} holds {}; type a plain space there", at.line, text::describe(space)))
    };
    match find() {
        Some(help) => problem.help(help),
        None => problem,
    }
}

/// nvcc and clang name the architecture that they refuse. NVRTC does not, but is given only one.
fn refused_gpu(step: &Step, log: &str) -> Option<Gpu> {
    let words = log.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let named = words.filter(|word| word.starts_with("sm_") || word.starts_with("compute_"));
    let arguments = step.command().into_iter().flat_map(|command| &command.arguments);
    let given = arguments.filter_map(|argument| argument.strip_prefix("--gpu-architecture="));
    named.chain(given).next()?.parse().ok()
}

/// The names that a linker says are undefined, in the words of GNU's linkers, lld and MSVC.
pub fn undefined_symbols(log: &str) -> impl Iterator<Item = &str> {
    log.lines().filter_map(|line| {
        let starts =
            ["undefined reference to ", "undefined symbol: ", "unresolved external symbol "];
        let rest = starts.iter().find_map(|start| line.split_once(start))?.1;
        let rest = rest.trim_start_matches(['`', '\'', '"']).trim_start_matches("__imp_");
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
    })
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
    error!(COMPILE_FAILED, "cannot {}: the tool left no output ({error})", step.name)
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
