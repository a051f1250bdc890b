//! `warplink link` and `warplink replay`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use warplink::{
    Arch, Backend, DebugInfo, Diagnostic, Diagnostics, Emit, HostTarget, Input, LinkRequest,
    Linked, OptLevel, Precision, Session, Severity, Target, Version,
};
use warplink_cache::output;
use warplink_diagnostic::error;
use warplink_formats::summary::BuiltFor;

use super::{Report, link_report, version_script};

const EXAMPLES: &str = "\
Examples:
  warplink link kernel.ll -o kernel.ptx
  warplink link kernel.bc libhelpers.rlib --arch sm_90 -o kernel.cubin
  warplink link kernel.ll --arch '8.0;9.0+PTX' -o kernel.fatbin
  warplink link kernels.rlib helpers.o --symbol my_module -o embedded.o
  warplink link kernel.ll --backend nvvm --lineinfo --why-live helper -o kernel.ptx";

/// A parser for one of a few words, each with its value.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(|word| {
        choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or("unknown value")
    })
}

const EMITS: &[(&str, Emit)] = &[
    ("ptx", Emit::Ptx),
    ("cubin", Emit::Cubin),
    ("fatbin", Emit::Fatbin),
    ("llvm-ir", Emit::LlvmIr),
    ("lto-ir", Emit::LtoIr),
    ("object", Emit::Object),
];
const HOSTS: &[(&str, HostTarget)] = &[
    ("x86_64-linux", HostTarget::LinuxX86_64),
    ("aarch64-linux", HostTarget::LinuxAarch64),
    ("x86_64-windows", HostTarget::WindowsX86_64),
];
const LEVELS: &[(&str, OptLevel)] = &[
    ("0", OptLevel::O0),
    ("1", OptLevel::O1),
    ("2", OptLevel::O2),
    ("3", OptLevel::O3),
    ("s", OptLevel::Os),
    ("z", OptLevel::Oz),
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// IR, PTX, cubins, fatbins, host objects and archives, told apart by content; @FILE reads arguments from a file
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The output file, or - for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to write [default: from OUT's extension]
    #[arg(long, value_name = "KIND", value_parser = one_of(EMITS))]
    emit: Option<Emit>,
    /// Such as sm_90, 9.0a, '8.0;9.0+PTX' or native [default: the inputs' own, else sm_75]
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// The optimization level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "3", value_parser = one_of(LEVELS))]
    opt_level: OptLevel,
    /// The code generator: LLVM's NVPTX back end, or NVIDIA's libNVVM
    #[arg(long, default_value = "llvm", value_parser = one_of(&[("llvm", Backend::Llvm), ("nvvm", Backend::Nvvm)]))]
    backend: Backend,
    /// The oldest PTX version to write [default: what the code needs]
    #[arg(long, value_name = "VERSION")]
    ptx_version: Option<Version>,
    /// Keep this function or variable, and drop the variables that are not named or used
    #[arg(long, value_name = "SYMBOL", allow_hyphen_values = true)]
    export: Vec<String>,
    /// Take the kernels of every member of these archives
    #[arg(long, value_name = "ARCHIVE", num_args = 1..)]
    whole_archive: Vec<PathBuf>,
    #[arg(long, hide = true)]
    no_whole_archive: bool,
    /// Keep device functions and allow undefined symbols, for a later device link
    #[arg(long)]
    relocatable: bool,
    /// The name of the fatbin in an object; NAME_size is its size [default: from OUT's name]
    #[arg(long, value_name = "NAME")]
    symbol: Option<String>,
    /// The system to write an object for [default: Windows for .obj, else this one]
    #[arg(long, value_name = "SYSTEM", value_parser = one_of(HOSTS))]
    host: Option<HostTarget>,

    /// Keep all debug info that the inputs have
    #[arg(short = 'g', help_heading = "Debug info", overrides_with_all = ["lineinfo", "strip_debug"])]
    full_debug: bool,
    /// Keep source lines alone, so that ptxas still optimizes
    #[arg(long, help_heading = "Debug info", overrides_with_all = ["full_debug", "strip_debug"])]
    lineinfo: bool,
    /// Drop all debug info
    #[arg(long, help_heading = "Debug info", overrides_with_all = ["full_debug", "lineinfo"])]
    strip_debug: bool,

    #[command(flatten)]
    precision: PrecisionArgs,

    /// Accepted for older scripts: every link now assembles its kernels apart
    #[arg(long, hide = true)]
    incremental: bool,
    /// Compile and assemble each kernel by itself however small it is, to test the splitting
    #[arg(long, hide = true)]
    split_finely: bool,
    /// Optimize and assemble the program as one unit
    #[arg(long, help_heading = "Speed")]
    no_split: bool,
    /// Write one archive that replays this link elsewhere
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    repro: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    rustc: RustcArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Precision (IEEE 754 by default)")]
struct PrecisionArgs {
    /// All four below, and the hardware's approximate sin, cos, tan, exp, log and pow for f32
    #[arg(long)]
    fast_math: bool,
    /// Flush f32 subnormals to zero
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    ftz: Option<bool>,
    /// With false, approximate f32 division
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    prec_div: Option<bool>,
    /// With false, approximate f32 square roots
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    prec_sqrt: Option<bool>,
    /// Fuse multiplications and additions, as nvcc does by default
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    fma: Option<bool>,
}

/// What does not change the output.
#[derive(clap::Args)]
pub struct RunArgs {
    /// The most threads to use [default: all cores, within cargo's or make's jobserver]
    #[arg(short, long, value_name = "N", help_heading = "Speed")]
    jobs: Option<NonZeroUsize>,
    /// Neither read nor write the cache
    #[arg(long, help_heading = "Speed")]
    no_cache: bool,
    /// Show the chain that keeps a symbol in the link
    #[arg(long, value_name = "SYMBOL", help_heading = "Reports")]
    pub why_live: Vec<String>,
    /// List every live symbol, with its input and any new name
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub map: Option<PathBuf>,
    /// Keep the IR after each phase
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    save_temps: Option<PathBuf>,
    /// Show the time of each phase, with cache hits and misses
    #[arg(long, help_heading = "Reports")]
    pub time: bool,
}

/// What `rustc::translate` adds.
#[derive(clap::Args)]
struct RustcArgs {
    #[arg(long, hide = true)]
    for_rustc: bool,
    #[arg(long, hide = true)]
    only_exports: bool,
    #[arg(long, hide = true)]
    input: Vec<PathBuf>,
    #[arg(long, hide = true)]
    rustc_arch: Option<Arch>,
    #[arg(long, hide = true)]
    fallback_arch: Option<Arch>,
    #[arg(long, hide = true)]
    rustc_features: Vec<String>,
    #[arg(long, hide = true)]
    rustc_script: Vec<PathBuf>,
    /// What `warplink build` adds when rustc runs without the passes that copy calls.
    #[arg(long, hide = true)]
    calls_are_as_written: bool,
}

#[derive(clap::Args)]
pub struct Replay {
    /// An archive that `--repro` wrote
    archive: PathBuf,
    /// The output file, or - for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    run: RunArgs,
}

pub fn targets(lists: &[String]) -> Result<Vec<Target>, Diagnostic> {
    let mut targets = Vec::new();
    for list in lists {
        if list == "native" {
            let no_gpu = |why| error!(MISSING_TOOL, "`--arch native` needs a GPU, but {why}");
            let gpus = warplink_toolchain::installed_gpus()
                .map_err(|why| no_gpu(why).help("name an architecture, such as sm_80"))?;
            targets.extend(gpus.into_iter().map(Target::from));
        } else {
            targets.extend(Target::parse_list(list).map_err(|error| error!(USAGE, "{error}"))?);
        }
    }
    Ok(Target::merged(targets))
}

/// The file's stem, as a C identifier.
fn symbol_for(output: &Path) -> String {
    let stem = output.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

impl PrecisionArgs {
    fn precision(&self) -> Precision {
        let mut precision = if self.fast_math { Precision::FAST } else { Precision::default() };
        precision.ftz = self.ftz.unwrap_or(precision.ftz);
        precision.fma = self.fma.unwrap_or(precision.fma);
        precision.approximate_division =
            self.prec_div.map_or(precision.approximate_division, |precise| !precise);
        precision.approximate_sqrt =
            self.prec_sqrt.map_or(precision.approximate_sqrt, |precise| !precise);
        precision
    }
}

impl Args {
    fn request(&self) -> Result<LinkRequest, Diagnostic> {
        let rustc = &self.rustc;
        let mut request = LinkRequest::new(self.inputs.iter().chain(&rustc.input));
        request.inputs.extend(self.whole_archive.iter().map(Input::whole_archive));
        request.targets = targets(&self.arch)?;
        if self.arch.is_empty() {
            request.targets.extend(rustc.rustc_arch.map(Target::from));
        }
        request.fallback_arch = rustc.fallback_arch;
        let is_ptx_anyway =
            rustc.for_rustc || self.output == Path::new("-") || self.output.starts_with("/dev");
        let named = self.emit.or(Emit::from_extension(&self.output));
        request.emit = named.or(is_ptx_anyway.then_some(Emit::Ptx)).ok_or_else(|| {
            error!(USAGE, "the name `{}` does not say what to write", self.output.display())
                .help("end it in .ptx, .cubin, .fatbin, .o, .ll or .ltoir, or add `--emit`")
        })?;
        if request.emit == Emit::Object {
            let is_coff =
                self.output.extension().is_some_and(|end| end.eq_ignore_ascii_case("obj"));
            request.host = self.host.or(is_coff.then_some(HostTarget::WindowsX86_64));
            request.symbol = Some(self.symbol.clone().unwrap_or_else(|| symbol_for(&self.output)));
        }
        request.opt_level = self.opt_level;
        request.backend = self.backend;
        request.precision = self.precision.precision();
        request.debug_info = match self {
            Args { full_debug: true, .. } => DebugInfo::Full,
            Args { lineinfo: true, .. } => DebugInfo::Lines,
            Args { strip_debug: true, .. } => DebugInfo::Strip,
            // rustc always says `--debug`, and the `core` that rustup installs always has some.
            _ if rustc.for_rustc => DebugInfo::Kernels,
            _ => DebugInfo::Inputs,
        };
        let built_for = BuiltFor::from_attributes("", &rustc.rustc_features.join(","));
        request.ptx_version = self.ptx_version.max(built_for.ptx);
        let patterns = &mut request.export_patterns;
        for script in &rustc.rustc_script {
            patterns.extend(version_script::read(script)?);
        }
        let has_list = rustc.only_exports || patterns.iter().any(|entry| entry.is_global);
        let names =
            patterns.extract_if(.., |one| one.is_global && one.is_exact() && !one.is_demangled);
        let exports = Vec::from_iter(self.export.iter().cloned().chain(names.map(|one| one.text)));
        request.exports = (has_list || !exports.is_empty()).then_some(exports);
        request.calls_are_as_written = rustc.calls_are_as_written;
        request.relocatable = self.relocatable;
        request.incremental = self.incremental;
        request.splits_finely = self.split_finely;
        request.unsplit = self.no_split;
        Ok(request)
    }
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let mut request = args.request()?;
    read_stdin(&mut request)?;
    let outputs = [Some(&args.output), args.repro.as_ref(), args.run.map.as_ref()];
    refuse_to_overwrite(&request, &outputs)?;
    if let Some(path) = &args.repro {
        warplink_link::write_repro(&request, path)?;
    }
    link(request, &args.output, &args.run, args.rustc.for_rustc, report)
}

/// Reads stdin into memory if it is an input, since the worker's own stdin is taken.
fn read_stdin(request: &mut LinkRequest) -> Result<(), Diagnostic> {
    let is_stdin =
        |input: &Input| ["-", "/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&&*input.path);
    let Some(first) = request.inputs.iter().position(is_stdin) else { return Ok(()) };
    let Input { path, whole_archive, .. } = request.inputs[first].clone();
    let bytes = warplink_link::read_stream(std::io::stdin().lock())
        .map_err(|error| Diagnostic::io("read", &path, &error))?;
    request.inputs.retain(|input| !is_stdin(input));
    request.inputs.insert(first, Input::from_memory(path, bytes));
    request.inputs[first].whole_archive = whole_archive;
    Ok(())
}

pub fn refuse_to_overwrite(
    request: &LinkRequest,
    outputs: &[Option<&PathBuf>],
) -> Result<(), Diagnostic> {
    let outputs: Vec<PathBuf> =
        outputs.iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    let is_overwritten = |input: &&Input| {
        !outputs.is_empty() && input.path.canonicalize().is_ok_and(|path| outputs.contains(&path))
    };
    let input = request.inputs.iter().find(is_overwritten);
    input.map_or(Ok(()), |input| {
        Err(error!(USAGE, "`{}` is both an input and an output", input.path.display()))
    })
}

/// Links with a progress bar.
pub fn run_request(
    session: Session,
    request: &mut LinkRequest,
    args: &RunArgs,
    report: &Report,
) -> Result<Linked, Diagnostics> {
    request.save_temps = args.save_temps.clone();
    let bar = link_report::ProgressBar::new(report);
    let session = args.jobs.into_iter().fold(session, Session::jobs).on_progress(bar.listener());
    request.lists_symbols = args.map.is_some() || !args.why_live.is_empty();
    warplink::link(&if args.no_cache { session.without_cache() } else { session }, request)
}

pub fn replay(args: &Replay, report: &Report) -> Result<(), Diagnostics> {
    link(warplink_link::read_repro(&args.archive)?, &args.output, &args.run, false, report)
}

fn link(
    mut request: LinkRequest,
    path: &Path,
    args: &RunArgs,
    for_rustc: bool,
    report: &Report,
) -> Result<(), Diagnostics> {
    let to_stdout = path == Path::new("-");
    if to_stdout && (report.is_json() || !args.why_live.is_empty()) {
        let rivals = "`--message-format json` or `--why-live`";
        return Err(error!(USAGE, "`-o -` cannot share stdout with {rivals}").into());
    }
    let mut linked = run_request(Session::new(), &mut request, args, report)?;
    if let Some(arch) = linked.archs.iter().find(|arch| for_rustc && arch.number() == 30) {
        linked.warnings.extend(default_arch_warning(*arch));
        // rustc shows a linker's warnings only with `-W linker-messages`.
        if request.emit == Emit::Ptx {
            let hint = "// sm_30 is rustc's default. Choose a target with `-C target-cpu=sm_80` in RUSTFLAGS.\n";
            linked.bytes.splice(..0, hint.bytes());
        }
    }
    report.diagnostics(&linked.warnings);
    link_report::write_map(&linked, args)?;
    if to_stdout {
        std::io::stdout()
            .write_all(&linked.bytes)
            .map_err(|error| Diagnostic::io("write", path, &error))?;
    } else {
        output::write(path, &linked.bytes)?;
    }
    link_report::print(&linked, request.emit, path, args, report);
    Ok(())
}

/// PTX for rustc's default still loads, but CUDA 11 and later cannot assemble it for that GPU.
fn default_arch_warning(arch: Arch) -> Option<Diagnostic> {
    let ptxas = warplink_toolchain::find_cuda().found?.ptxas?;
    warplink_toolchain::ptxas_version(&ptxas).filter(|version| version.major >= 11)?;
    let mut warning = warplink_link::lacks_arch(&ptxas, arch)
        .note("sm_30 is rustc's default; the PTX was written, and a driver can still compile it");
    warning.severity = Severity::Warning;
    Some(warning)
}
