//! Says why ptxas or nvlink failed, with what the resolver knows of callers, places and sizes.

use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes, error};
use warplink_formats::ptx;
use warplink_formats::summary::Binding;
use warplink_target::Arch;

use super::limits::Limits;
use crate::input::{Objects, Source};
use crate::model::{LiveSymbol, Options, shown};
use crate::nvidia::{Complaint, Level, Log};
use crate::resolve::{self, Plan, Unusable};

/// `assembly` has the inline assembly of the inputs, to blame for what ptxas rejects.
pub fn of_ptxas(
    log: &Log,
    source: &str,
    arch: Arch,
    symbols: &[LiveSymbol],
    assembly: &[(String, Place)],
) -> Diagnostic {
    let exceeded = || {
        let (source, options) = (Source::of_ptx(source.as_bytes()).ok()?, Options::default());
        let (objects, walk) =
            Plan::new(&options, arch.into(), vec![&source]).walk(&[].into()).ok()?;
        log.complaints().find_map(|complaint| {
            Limits { objects: &objects, walk: &walk, symbols }.explain(complaint)
        })
    };
    if let Some(problem) = exceeded() {
        return problem;
    }
    let mut problem =
        error!(ASSEMBLER_FAILED, "ptxas rejected the code for {arch}").note(log.readable());
    let number = log.messages().find_map(|message| message.line);
    if let Some(line) = number.and_then(|number| source.lines().nth(number.checked_sub(1)?)) {
        let items = ptx::Module::parse(source).map(|module| module.items).unwrap_or_default();
        let holder =
            items.iter().find(|item| item.text.as_bytes().as_ptr_range().contains(&line.as_ptr()));
        let within = holder.map(|item| format!(" in {}", shown(item.name))).unwrap_or_default();
        problem = problem.note(format!("the line{within}: {}", line.trim()));
        let mut words: Vec<&str> = ptx::Tokens::new(line).map(|range| &line[range]).collect();
        words
            .retain(|word| word.starts_with(|c: char| c.is_ascii_alphabetic() || "._".contains(c)));
        let sources = assembly
            .iter()
            .filter(|(text, _)| !words.is_empty() && words.iter().all(|word| text.contains(word)));
        problem.places.extend(sources.take(3).map(|(_, place)| place.clone()));
    }
    let otherwise = if log.has(Complaint::NewerPtx) {
        "this ptxas is older than the PTX that the code needs: set CUDA_HOME to a newer toolkit"
    } else {
        "check inline assembly and the target architecture; `--emit ptx` shows what ptxas was given"
    };
    problem.help(log.advice_on_target().unwrap_or(otherwise.into()))
}

pub fn of_nvlink(log: &Log, plan: &Plan<'_>) -> Diagnostics {
    let (objects, mut walk) = match plan.walk(&plan.included) {
        Ok(resolved) => resolved,
        Err(problems) => return problems,
    };
    let names = log.complaints().filter_map(|complaint| {
        if let Complaint::Undefined(name) = complaint { Some(name) } else { None }
    });
    let names: foldhash::HashSet<&str> = names.collect();
    walk.undefined.retain(|name, _| names.contains(&**name));
    let mut problems: Diagnostics = resolve::undefined(&objects, &walk).into_iter().collect();
    let (unusable, limits) =
        (Unusable::new(&objects), Limits { objects: &objects, walk: &walk, symbols: &[] });
    for message in log.messages() {
        problems.extend(match message.complaint {
            Some(Complaint::LeftOut) => {
                Some(Diagnostic::error(codes::WRONG_ARCH, message.readable()))
            }
            _ if message.level != Level::Error => None,
            Some(Complaint::Undefined(name)) if !walk.undefined.contains_key(name) => {
                Some(unusable.explain(name, unreached(&objects, plan, name, &message.readable())))
            }
            Some(Complaint::NeedsDeviceRuntime) => Some(
                error!(
                    MISSING_LINK_LIBRARY,
                    "nvlink needs libcudadevrt for link-time optimization, and the link has none"
                )
                .help("leave out `-cudadevrt none`; with nvlink's arguments, add `-lcudadevrt`"),
            ),
            Some(Complaint::Plain(code)) => Some(Diagnostic::error(code, message.readable())),
            other => other.and_then(|complaint| limits.explain(complaint)),
        });
    }
    if problems.is_empty() {
        let headline = format!("nvlink could not link the code for {}", plan.target.arch);
        problems.push(Diagnostic::error(codes::ASSEMBLER_FAILED, headline).note(log.readable()));
    }
    problems.deduplicated()
}

/// An undefined name whose user is hidden in LTO-IR, or is reached by no kernel.
fn unreached(objects: &Objects<'_>, plan: &Plan<'_>, name: &str, text: &str) -> Diagnostic {
    let problem = error!(UNDEFINED_SYMBOL, "{} is used but never defined", shown(name));
    let uses = |object: &&usize| {
        let mut symbols = objects.summary(**object).symbols().iter();
        symbols.any(|symbol| symbol.name == name && symbol.binding == Binding::Undefined)
    };
    let users = plan.linked.iter().filter(uses).take(3);
    let place = |object: &usize| objects.all[*object].source.place.clone();
    let hidden = plan.linked.iter().filter(|object| objects.is_opaque(**object)).take(3);
    let hidden = hidden.map(|object| place(object).label("LTO-IR, which may use it"));
    let problem = problem.at_each(users.map(place).chain(hidden));
    match (problem.places.is_empty(), plan.has_opaque_code) {
        (true, _) | (_, true) => problem.note(format!("nvlink says: {text}")),
        _ => problem.note("no kernel reaches the use, but a link with `-G` keeps every function"),
    }
    .help("add the input that defines it")
}

/// All that a link makes of a log, were it nvlink's or ptxas's of this PTX. The fuzzer enters here.
#[doc(hidden)]
pub fn explain_log(ptx: &str, log: &str) -> Result<Diagnostics, Diagnostics> {
    let (source, options, log) =
        (Source::of_ptx(ptx.as_bytes())?, Options::default(), Log(log.into()));
    let plan = Plan::new(&options, Arch::SM_75.into(), vec![&source]).decide(&[].into(), false)?;
    let mut problems = of_nvlink(&log, &plan);
    problems.extend(log.warnings().chain([of_ptxas(&log, ptx, Arch::SM_75, &[], &[])]));
    Ok(problems)
}
