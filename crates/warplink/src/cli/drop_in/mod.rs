//! `warplink nvlink` and `warplink dlink`: device links on NVIDIA's command lines.

mod call;
mod hand_over;
mod libraries;
mod options;
mod table;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Parser;
use warplink::{Diagnostic, Diagnostics, Emit, Session, Severity};
use warplink_cache::output;
use warplink_diagnostic::{codes, printable};
use warplink_formats::words::split_words;
use warplink_link::DropIn;
use warplink_toolchain::{Cuda, Search, cuda_at, env, executable, find_cuda, prefix};

use super::link::{self, RunArgs};
use super::report::MessageFormat;
use super::{Report, arguments, link_report};
use call::Call;

pub const HELP: &str = "\
Examples:
  warplink dlink -arch=sm_90 a.o b.o -L. -lfilters -o device_link.o
  warplink nvlink -arch=sm_90 a.o b.cubin -o program.cubin

An option that Warplink does not model is passed on to NVIDIA's tool.

Warplink's own, here or in WARPLINK_FLAGS:
  --keep-members             Link every archive member that has kernels, though no input calls it
  --allow-missing-libraries  Pass over a -l library that cannot be found
  --cuda-home DIR            The toolkit to use
  --no-cache, --map FILE, --why-live SYMBOL, --repro FILE, --message-format json
In WARPLINK_FLAGS alone, since NVIDIA's tools have such names too: -j N, --time";

/// Warplink's own options that may stand among NVIDIA's, and whether each takes a value.
const OWN: [(&str, bool); 8] = [
    ("--keep-members", false),
    ("--allow-missing-libraries", false),
    ("--no-cache", false),
    ("--cuda-home", true),
    ("--map", true),
    ("--why-live", true),
    ("--repro", true),
    ("--message-format", true),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Nvlink,
    Nvcc,
}

#[derive(Parser)]
#[command(name = "WARPLINK_FLAGS", no_binary_name = true, args_override_self = true)]
struct Flags {
    #[arg(long)]
    keep_members: bool,
    #[arg(long)]
    allow_missing_libraries: bool,
    #[arg(long)]
    cuda_home: Option<PathBuf>,
    #[arg(long)]
    repro: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    message_format: MessageFormat,
    #[command(flatten)]
    run: RunArgs,
}

fn is_called_nvlink(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == "nvlink")
}

/// The tool that Warplink stands in for on this command line, and the arguments for that.
pub fn recognize(program: &Path, words: &[OsString]) -> Option<(Tool, Vec<OsString>)> {
    if is_called_nvlink(program) {
        return Some((Tool::Nvlink, words.to_vec()));
    }
    let (before, rest) = arguments::split_after_format(words);
    let tool = match rest.first()?.to_str()? {
        _ if rest.len() == 1 || rest[1] == "--help" || rest[1] == "-h" => return None,
        "nvlink" => Tool::Nvlink,
        "dlink" => Tool::Nvcc,
        _ => return None,
    };
    Some((tool, [before, &rest[1..]].concat()))
}

/// Reads a command line as nvcc's and as nvlink's, and runs nothing. The fuzzer enters here.
pub fn parse_as_both_tools(mut words: Vec<OsString>) -> [Result<(), Diagnostic>; 2] {
    own_words(&mut words);
    [Tool::Nvcc, Tool::Nvlink].map(|tool| Call::parse(tool, &words).map(drop))
}

/// Takes Warplink's own options out of `words`, and adds those of the environment.
fn own_words(words: &mut Vec<OsString>) -> Vec<OsString> {
    let extra = env::WARPLINK_FLAGS.get().unwrap_or_default();
    let (mut own, mut awaits_value) = (split_words(&extra.to_string_lossy()), false);
    own.extend(words.extract_if(.., |word| {
        let word = word.to_string_lossy();
        let option = OWN.iter().find(|option| word.split('=').next() == Some(option.0));
        let is_value = std::mem::take(&mut awaits_value);
        awaits_value = !is_value && option.is_some_and(|option| option.1 && word == option.0);
        is_value || option.is_some()
    }));
    own
}

/// The toolkit of whoever runs Warplink as nvlink comes before the environment's.
fn toolkit(flags: &Flags, program: &Path) -> Search<Cuda> {
    if let Some(root) = &flags.cuda_home {
        return cuda_at(root, "--cuda-home");
    }
    let own = if is_called_nvlink(program) { program.parent() } else { None };
    let callers =
        own.into_iter().flat_map(|own| env::NVCC_HERE.path().into_iter().chain([own.to_owned()]));
    let mut programs = callers.map(|folder| folder.join(executable("ptxas")));
    let root = programs.find_map(|ptxas| prefix(ptxas.canonicalize().ok()?));
    root.map_or_else(find_cuda, |root| cuda_at(&root, "the caller's toolkit"))
}

pub fn main(tool: Tool, program: &Path, mut words: Vec<OsString>) -> std::process::ExitCode {
    #[cfg(unix)]
    super::signals::clean_up_on_signals();
    let own = own_words(&mut words);
    let report = Report::new(arguments::message_format(&own));
    let flags = Flags::try_parse_from(&own).map_err(|error| super::usage_error(&error).into());
    report.finish(flags.and_then(|flags| run(tool, program, &words, &own, &flags, &report)))
}

fn run(
    tool: Tool,
    program: &Path,
    words: &[OsString],
    own: &[OsString],
    flags: &Flags,
    report: &Report,
) -> Result<(), Diagnostics> {
    let mut call = Call::parse(tool, words)?;
    let cuda = toolkit(flags, program);
    if let Some(option) = &call.unmodelled {
        return Ok(hand_over::run(tool, &cuda, option, words, own, report)?);
    }
    let mut request = std::mem::take(&mut call.request);
    request.inputs = libraries::inputs(&call, cuda.found.as_ref(), flags.allow_missing_libraries)?;
    request.drop_in = Some(DropIn { keep_members: flags.keep_members, ..call.drop_in });
    let outputs = [&call.output, &call.registration, &flags.repro];
    link::refuse_to_overwrite(&request, &outputs.map(Option::as_ref))?;
    if let Some(path) = &flags.repro {
        warplink_link::write_repro(&request, path)?;
    }
    let mut linked =
        link::run_request(Session::new().toolkit(cuda), &mut request, &flags.run, report)?;

    let mut warnings = Vec::from_iter(std::mem::take(&mut linked.warnings));
    if call.hides_warnings {
        warnings.clear();
    } else if call.denies_warnings {
        // That one tells of no fault, and nothing in the build could cure it.
        let faults = warnings.iter_mut().filter(|one| one.code != codes::UNCHECKED_LTO_IR);
        faults.for_each(|warning| warning.severity = Severity::Error);
    }
    let mut warnings = Diagnostics::from_iter(warnings);
    warnings.checkpoint()?;
    report.diagnostics(&warnings);
    let _ =
        linked.log.lines().try_for_each(|line| writeln!(std::io::stderr(), "{}", printable(line)));
    link_report::write_map(&linked, &flags.run)?;
    let is_virtual = tool == Tool::Nvlink && request.emit != Emit::Cubin;
    let output = if is_virtual { None } else { call.output };
    let files =
        [(&output, &linked.bytes[..]), (&call.registration, linked.registration.as_bytes())];
    for (path, bytes) in files {
        path.iter().try_for_each(|path| output::write(path, bytes))?;
    }
    let shown = output.or(call.registration).unwrap_or_default();
    link_report::print(&linked, request.emit, &shown, &flags.run, report);
    Ok(())
}
