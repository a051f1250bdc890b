//! `warplink build`

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::json;
use warplink::build::{self, BuildRequest, Built, Compiler, CrateRequest, Cudart, Plan, Product};
use warplink::{Diagnostic, Diagnostics, Progress, Session};
use warplink_build::Extension;
use warplink_cache::output;
use warplink_diagnostic::{codes, error, printable};

use super::link::{one_of, targets};
use super::report::MessageFormat;
use super::{Report, link_report};

const EXAMPLES: &str = "\
Examples:
  warplink build ops.cu bindings.cpp -I include --arch '8.0;9.0+PTX' -o libops.so
  warplink build ops.cu --compiler clang --std c++20 -o libops.so
  warplink build kernel.cu --compiler nvrtc --arch sm_90 -o kernel.cubin
  warplink build kernels/ --arch sm_80 -o kernels.ptx";

const PRODUCTS: &[(&str, Product)] = &[
    ("library", Product::Library),
    ("object", Product::Object),
    ("ptx", Product::Ptx),
    ("cubin", Product::Cubin),
    ("fatbin", Product::Fatbin),
];
const COMPILERS: &[(&str, Compiler)] =
    &[("nvcc", Compiler::Nvcc), ("clang", Compiler::Clang), ("nvrtc", Compiler::Nvrtc)];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// .cu, .cpp and .c sources, objects and libraries; or the folder of a Rust crate
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// From `serve`: the text of those sources that are in memory.
    #[arg(skip)]
    pub texts: BTreeMap<PathBuf, String>,
    /// From `serve`: write no OUT, and report the file in the cache.
    #[arg(skip)]
    pub leave_in_cache: bool,
    /// From `warplink.torch`: a description of the framework and the project, in JSON.
    #[arg(long, hide = true, value_name = "JSON", conflicts_with_all = ["dry_run", "compile_commands"])]
    extension: Option<String>,
    /// The output file
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to write [default: from OUT's extension]
    #[arg(long, value_name = "KIND", value_parser = one_of(PRODUCTS))]
    emit: Option<Product>,
    /// Such as sm_90, '8.0;9.0+PTX' or native [default: the environment's, else the GPUs, else 7.5+PTX]
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// What compiles .cu sources
    #[arg(long, default_value = "nvcc", value_parser = one_of(COMPILERS))]
    compiler: Compiler,
    /// The C++ standard [default: c++17]
    #[arg(long = "std", value_name = "STANDARD")]
    standard: Option<String>,
    /// Look for headers here
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Look for libraries here, when linking and when loading
    #[arg(short = 'L', value_name = "DIR")]
    library_folder: Vec<PathBuf>,
    /// Link with a library
    #[arg(short = 'l', value_name = "NAME")]
    library: Vec<String>,
    /// Let device code call across sources [default: when a source turns out to need it]
    #[arg(long)]
    rdc: bool,
    /// How to link the CUDA runtime
    #[arg(long, default_value = "shared", value_parser = one_of(&[("shared", Cudart::Shared), ("static", Cudart::Static)]))]
    cudart: Cudart,
    /// The C++ compiler [default: the first installed one that the toolkit supports]
    #[arg(long, value_name = "PROGRAM")]
    host_compiler: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    /// cargo's profile [default: release]
    #[arg(long, value_name = "NAME", help_heading = "Rust crates")]
    profile: Option<String>,
    /// One argument for cargo, such as --features=wide
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, help_heading = "Rust crates")]
    cargo_flag: Vec<String>,
    /// What `embed_with_installed` adds, with its own version.
    #[arg(long, hide = true)]
    embed_for: Option<String>,

    /// Run each compiler through this program, such as sccache
    #[arg(long, value_name = "PROGRAM", help_heading = "Speed")]
    launcher: Option<PathBuf>,
    /// The most compilers to run at once [default: all cores, within cargo's or make's jobserver]
    #[arg(short, long, value_name = "N", help_heading = "Speed")]
    jobs: Option<NonZeroUsize>,
    /// Neither read nor write the cache
    #[arg(long, help_heading = "Speed")]
    no_cache: bool,
    /// Print the plan, and compile nothing
    #[arg(long, help_heading = "Reports")]
    dry_run: bool,
    /// Show each step's time, or that it was cached, and why it was not
    #[arg(long, visible_alias = "time", help_heading = "Reports")]
    explain: bool,
    /// Write a compilation database for editors, such as compile_commands.json
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    compile_commands: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Flags for the tools (each overrides the defaults)")]
struct Flags {
    /// The optimization level of host code [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(0..=3))]
    level: Option<u8>,
    /// Debug info; device code is then not optimized
    #[arg(short = 'g')]
    debug: bool,
    /// Source lines for device code, for profilers
    #[arg(long)]
    lineinfo: bool,
    /// Quicker and less exact math in device code
    #[arg(long)]
    fast_math: bool,
    /// One argument for the compiler of .cu sources
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    cuda_flag: Vec<String>,
    /// One argument for the compiler of .cpp and .c sources
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    cxx_flag: Vec<String>,
    /// One argument for the host code of every source
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    host_flag: Vec<String>,
    /// One argument for the host link, or for a crate's `warplink link`
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    link_flag: Vec<String>,
}

impl Flags {
    fn add_to(&self, request: &mut BuildRequest) {
        let level = self.level.map(|level| match (cfg!(windows), level) {
            (true, 0) => "/Od".to_owned(),
            (true, level) => format!("/O{}", level.min(2)),
            (false, level) => format!("-O{level}"),
        });
        let debug = self.debug.then(|| if cfg!(windows) { "/Z7" } else { "-g" }.to_owned());
        request.host_flags = level.into_iter().chain(debug).chain(self.host_flag.clone()).collect();
        let switches =
            [(self.debug, "-G"), (self.lineinfo, "-lineinfo"), (self.fast_math, "--use_fast_math")];
        let switches =
            switches.into_iter().filter(|switch| switch.0).map(|switch| switch.1.to_owned());
        request.cuda_flags = switches.chain(self.cuda_flag.clone()).collect();
        request.cxx_flags.clone_from(&self.cxx_flag);
        request.link_flags.clone_from(&self.link_flag);
    }
}

impl Args {
    fn request(&self) -> Result<BuildRequest, Diagnostic> {
        let mut request = BuildRequest::new(&self.sources);
        request.product = self.emit.or(Product::from_extension(&self.output)).ok_or_else(|| {
            error!(USAGE, "the name `{}` does not say what to write", self.output.display())
                .help("end it in .so, .dll, .o, .ptx, .cubin or .fatbin, or add `--emit`")
        })?;
        for (source, name) in request.sources.iter_mut().zip(&self.sources) {
            if let Some(text) = self.texts.get(name) {
                *source = build::Source::text(name, text);
            }
        }
        request.output = (!self.leave_in_cache).then(|| self.output.clone());
        request.targets = targets(&self.arch)?;
        request.compiler = self.compiler;
        request.standard.clone_from(&self.standard);
        request.include_folders.clone_from(&self.include);
        request.defines.clone_from(&self.define);
        request.library_folders.clone_from(&self.library_folder);
        request.libraries.clone_from(&self.library);
        request.rdc = self.rdc;
        request.cudart = self.cudart;
        request.host_compiler.clone_from(&self.host_compiler);
        request.launcher.clone_from(&self.launcher);
        self.flags.add_to(&mut request);
        if let Some(text) = &self.extension {
            let mut extension: Extension = serde_json::from_str(text)
                .map_err(|error| error!(USAGE, "`--extension` is not valid: {error}"))?;
            extension.on_rejection = Some(|problems| {
                let record = json!({ "rendered": problems.to_string() });
                Report::new(MessageFormat::Json).record("rejection", &record);
            });
            request.extension = Some(extension);
        }
        Ok(request)
    }
}

/// The Python package draws the progress of an extension's build itself.
fn record_progress(progress: Progress) {
    let record = json!({ "done": progress.done, "total": progress.total });
    Report::new(MessageFormat::Json).record("progress", &record);
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let request = args.request()?;
    let bar = link_report::ProgressBar::new(report);
    let mut session =
        args.jobs.into_iter().fold(Session::new(), Session::jobs).on_progress(bar.listener());
    if args.extension.is_some() {
        session = session.on_progress(record_progress);
    }
    let session = if args.no_cache { session.without_cache() } else { session };
    if args.sources.iter().any(|source| source.is_dir() || source.ends_with("Cargo.toml")) {
        return run_crate(args, &request, &session, report);
    }
    if args.profile.is_some() || !args.cargo_flag.is_empty() {
        return Err(error!(USAGE, "`--profile` and `--cargo-flag` are for a Rust crate").into());
    }
    if args.dry_run || args.compile_commands.is_some() {
        let plan = build::plan(&session, &request)?;
        args.compile_commands.iter().try_for_each(|path| write_database(&plan, path))?;
        if args.dry_run {
            report.result("plan", &plan, || &plan);
            return Ok(());
        }
    }
    let built = build::build(&session, &request);
    drop(bar);
    print(&built?, request.product, args.explain, report);
    Ok(())
}

fn run_crate(
    args: &Args,
    general: &BuildRequest,
    session: &Session,
    report: &Report,
) -> Result<(), Diagnostics> {
    let [source] = &args.sources[..] else {
        return Err(error!(USAGE, "a Rust crate is built by itself, with no other source").into());
    };
    let flags = &args.flags;
    let cxx_flags = [&flags.cuda_flag, &flags.cxx_flag, &flags.host_flag];
    let for_cxx = [
        (args.compiler != Compiler::Nvcc || args.host_compiler.is_some(), "a C++ compiler"),
        (args.standard.is_some(), "`--std`"),
        (!(args.include.is_empty() && args.define.is_empty()), "`-I` or `-D`"),
        (!(args.library.is_empty() && args.library_folder.is_empty()), "`-L` or `-l`"),
        (args.rdc || args.cudart != Cudart::Shared, "`--rdc` or `--cudart`"),
        (cxx_flags.iter().any(|list| !list.is_empty()), "flags for C++"),
        (
            flags.level.is_some() || flags.debug || flags.lineinfo,
            "`-O`, `-g` or `--lineinfo`; its profile decides",
        ),
        (args.launcher.is_some(), "`--launcher`; set RUSTC_WRAPPER"),
        (args.compile_commands.is_some() || args.explain, "`--compile-commands` or `--explain`"),
    ];
    if let Some((_, what)) = for_cxx.iter().find(|option| option.0) {
        return Err(error!(USAGE, "a Rust crate does not take {what}").into());
    }
    let folder = if source.is_dir() { source.clone() } else { source.with_file_name(".") };
    let mut request = CrateRequest::new(folder);
    request.output.clone_from(&general.output);
    request.product = general.product;
    request.targets.clone_from(&general.targets);
    request.profile = args.profile.clone().unwrap_or(request.profile);
    request.cargo_flags.extend(args.jobs.map(|jobs| format!("--jobs={jobs}")));
    request.cargo_flags.extend_from_slice(&args.cargo_flag);
    request.link_flags.extend(flags.fast_math.then(|| "--fast-math".into()));
    request.link_flags.extend_from_slice(&flags.link_flag);
    if args.dry_run {
        let command = build::plan_crate(session, &request)?;
        report.result("command", &command, || printable(&command.to_string()).into_owned());
        return Ok(());
    }
    if let Some(wanted) = &args.embed_for {
        return embed(&request, wanted);
    }
    let built = build::build_crate(session, &request)?;
    report.diagnostics(&built.warnings);
    let output = built.path.to_string_lossy();
    report.record("built", &json!({ "output": output, "emit": request.product }));
    Ok(())
}

/// Does the work of the build script that has started this program.
fn embed(request: &CrateRequest, wanted: &str) -> Result<(), Diagnostics> {
    let own = env!("CARGO_PKG_VERSION");
    if wanted != own {
        let headline = format!("the build script is for Warplink {wanted}, but {own} is on PATH");
        return Err(Diagnostic::error(codes::USAGE, headline)
            .help("install that version, or change the one in Cargo.toml")
            .into());
    }
    build::embed_crate(request);
    if let Ok(program) = std::env::current_exe() {
        println!("cargo::rerun-if-changed={}", printable(&program.to_string_lossy()));
    }
    Ok(())
}

fn write_database(plan: &Plan, path: &Path) -> Result<(), Diagnostic> {
    let folder =
        std::env::current_dir().map_err(|error| Diagnostic::io("find", ".".as_ref(), &error))?;
    let entries = plan.steps.iter().filter_map(|step| {
        let arguments = step.for_editors()?;
        Some(json!({ "directory": folder.to_string_lossy(), "file": step.source, "arguments": arguments }))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.dedup_by(|a, b| a["file"] == b["file"]);
    output::write(path, format!("{:#}\n", json!(entries)).as_bytes())
}

fn print(built: &Built, emit: Product, explains: bool, report: &Report) {
    report.diagnostics(&built.warnings);
    let shown = if explains || report.is_json() { &built.steps[..] } else { &[] };
    for step in shown {
        report.result("step", step, || match &step.reason {
            Some(reason) => {
                format!("{:>6.2} s  {}: {}", step.seconds, printable(&step.name), printable(reason))
            }
            None => format!("  cached  {}", printable(&step.name)),
        });
    }
    let archs: Vec<_> = built.targets.iter().map(|target| target.arch).collect();
    let output = built.path.to_string_lossy();
    report.record("built", &json!({ "output": output, "emit": emit, "archs": archs }));
}
