//! `warplink check`

use std::path::PathBuf;

use serde_json::json;
use warplink::check::{
    Baseline, CheckOptions, CheckReport, Driver, FileCoverage, Gpu, Load, Support, Verdict, check,
};
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::{codes, demangle, printable};

use super::Report;
use super::table::{plural, table};

const EXAMPLES: &str = "\
Examples:
  warplink check ops.whl --gpu T4,A100,H100 --driver 12.4
  warplink check liba.so libb.so
  warplink check .venv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Device code, libraries and programs in the order that they are loaded, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// GPUs that must work, such as sm_90, 8.6 or H100 [default: print a table of all]
    #[arg(long, value_parser = gpus, value_name = "GPU,...")]
    gpu: Vec<Gpus>,
    /// The driver, as a CUDA version or its own: 13.0 or 580.65 [default: one new enough]
    #[arg(long, value_name = "VERSION")]
    driver: Option<Driver>,
    /// How libraries are loaded [default: local in Python packages, else global]
    #[arg(long, value_enum)]
    load: Option<Mode>,
    /// Search these folders in place of LD_LIBRARY_PATH (PATH on Windows)
    #[arg(long, short = 'L', value_name = "DIR")]
    library_path: Vec<std::ffi::OsString>,
    /// Print each kernel's verdict
    #[arg(long, short)]
    kernels: bool,
    /// Fail on warnings too
    #[arg(long, value_enum, value_name = "LEVEL")]
    deny: Option<Deny>,
    /// Report only findings that are new or worse than in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept all present findings by writing them to this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
}

#[derive(Clone)]
struct Gpus(Vec<Gpu>);

/// Takes a list of architectures in any spelling, such as `TORCH_CUDA_ARCH_LIST`, or of products.
fn gpus(text: &str) -> Result<Gpus, String> {
    let mut gpus = Vec::new();
    for part in text.split([',', ';']).filter(|part| !part.trim().is_empty()) {
        match warplink::Target::parse_list(part) {
            Ok(targets) => gpus.extend(targets.iter().map(|target| Gpu::from(target.arch))),
            Err(_) => gpus.push(part.parse::<Gpu>().map_err(|error| error.to_string())?),
        }
    }
    if gpus.is_empty() { Err("the list of GPUs is empty".into()) } else { Ok(Gpus(gpus)) }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Global,
    Local,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Deny {
    Warnings,
}

impl Args {
    fn options(&self) -> Result<CheckOptions, Diagnostic> {
        let mut options = CheckOptions::default();
        options.gpus = self.gpu.iter().flat_map(|list| list.0.clone()).collect();
        options.driver = self.driver;
        options.jit = warplink::check::Jit::from_environment();
        options.load = self.load.map(|mode| match mode {
            Mode::Global => Load::Global,
            Mode::Local => Load::Local,
        });
        let folders = self
            .library_path
            .iter()
            .filter(|list| !list.is_empty())
            .flat_map(std::env::split_paths);
        options.library_path = (!self.library_path.is_empty()).then(|| folders.collect());
        options.kernels = self.kernels;
        if let Some(path) = &self.baseline {
            options.baseline = Baseline::read(path)?;
        }
        Ok(options)
    }
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let mut checked = check(&args.paths, &args.options()?);
    if let (Some(path), Some(baseline)) = (&args.write_baseline, &checked.baseline) {
        baseline.write(path)?;
        checked.accepted = std::mem::take(&mut checked.diagnostics).iter().count();
    }
    for file in &checked.files {
        print_file(file, report);
    }
    if report.is_json() {
        for support in &checked.support {
            let mut record = json!(support);
            record["works"] = works(support).into();
            report.record("support", &record);
        }
    } else if !checked.files.is_empty() {
        report.result("", &(), || support_table(&checked, args.gpu.is_empty()));
    }

    let errors = checked.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let warnings = checked.diagnostics.iter().count() - errors;
    let kernels = checked.support.first().map_or(0, |support| support.total.kernels());
    let summary = json!({
        "files": checked.files_read,
        "kernels": kernels,
        "errors": errors,
        "warnings": warnings,
        "accepted": checked.accepted,
        "unused_baseline_lines": checked.unused_baseline_lines,
    });
    report.result("check", &summary, || {
        let [files, kernels, errors, warnings] = [
            (checked.files_read, "file"),
            (kernels, "kernel"),
            (errors, "error"),
            (warnings, "warning"),
        ]
        .map(|(number, noun)| plural(number, noun));
        let mut line = format!("checked {files} with {kernels}: {errors}, {warnings}");
        if args.baseline.is_some() || checked.accepted > 0 {
            line += &format!("; the baseline accepts {}", plural(checked.accepted, "finding"));
        }
        if checked.unused_baseline_lines > 0 {
            line += &format!(" and has {} to spare", plural(checked.unused_baseline_lines, "line"));
        }
        line
    });
    if args.deny.is_some() && errors == 0 && warnings > 0 {
        let message = format!("`--deny warnings` does not allow {}", plural(warnings, "warning"));
        checked.diagnostics.push(Diagnostic::error(codes::DENIED_WARNINGS, message));
    }
    // Warnings alone leave the exit status 0.
    if checked.diagnostics.is_empty() { Ok(()) } else { Err(checked.diagnostics) }
}

fn print_file(file: &FileCoverage, report: &Report) {
    let (path, member) = (&file.place.file, &file.place.member);
    report.record("coverage", &json!({ "file": path, "member": member, "gpus": file.gpus }));
    if !file.kernels.is_empty() && !report.is_json() {
        report.result("", &(), || &file.place);
    }
    for kernel in &file.kernels {
        let name = demangle(&kernel.symbol);
        let verdicts = || file.gpus.iter().map(|coverage| coverage.gpu).zip(&kernel.verdicts);
        if report.is_json() {
            let verdict = |(gpu, verdict): (Gpu, &Verdict)| {
                let (error, reason) = match verdict {
                    Verdict::Fails(failure) => (Some(failure.error()), Some(failure.to_string())),
                    Verdict::Unknown(doubt) => (None, Some(doubt.to_string())),
                    _ => (None, None),
                };
                json!({ "gpu": gpu, "verdict": verdict.to_string(), "error": error, "reason": reason })
            };
            let verdicts: Vec<_> = verdicts().map(verdict).collect();
            let record = json!({ "file": path, "member": member, "symbol": kernel.symbol, "name": name, "verdicts": verdicts });
            report.record("kernel", &record);
        } else {
            let verdicts = verdicts().map(|(gpu, verdict)| match verdict {
                Verdict::Fails(failure) => format!("{gpu} fails ({})", failure.error().name),
                other => format!("{gpu} {other}"),
            });
            report.result("", &(), || {
                format!("  {}: {}", printable(&name), verdicts.collect::<Vec<_>>().join(", "))
            });
        }
    }
}

fn works(support: &Support) -> String {
    let total = &support.total;
    match support.unusable_files {
        _ if !total.usable => "no".into(),
        files @ 1.. => format!("not {}", plural(files, "file")),
        _ if total.fails > 0 => "in part".into(),
        _ if total.unknown > 0 => "unknown".into(),
        _ if total.needs_jit > 0 => "by JIT".into(),
        _ => "yes".into(),
    }
}

fn support_table(checked: &CheckReport, is_survey: bool) -> String {
    // A survey starts at the oldest GPU that anything works on, and no later than CUDA 13's oldest.
    let too_old = |support: &&Support| {
        is_survey && !support.total.usable && support.total.gpu < warplink::Arch::SM_75.into()
    };
    let row = |support: &Support| {
        let total = &support.total;
        let mut row = vec![total.gpu.to_string(), total.gpu.examples().join(", "), works(support)];
        row.extend(
            [total.loads, total.needs_jit, total.fails, total.unknown].map(|n| n.to_string()),
        );
        row.push(total.oldest_driver.map_or("-".into(), |driver| driver.to_string()));
        row
    };
    let rows: Vec<_> = checked.support.iter().skip_while(too_old).map(row).collect();
    table(
        "",
        &["GPU", "such as", "works", ">loads", ">JIT", ">fails", ">unknown", "oldest driver"],
        &rows,
    )
}
