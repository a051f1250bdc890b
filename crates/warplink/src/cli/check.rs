//! `warplink check`

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;
use warplink::check::{
    Baseline, CheckOptions, CheckReport, FileCoverage, Gpu, Load, Support, Unchecked, Verdict,
    check,
};
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::{codes, demangle, printable};

use super::Report;
use super::link::one_of;
use super::machine::{DriverChoice, GpuList};
use super::table::{plural, table};

const EXAMPLES: &str = "\
Examples:
  warplink check ops.whl --gpu T4,A100,H100 --driver 12.4
  warplink check liba.so libb.so
  warplink check .venv --gpu native --driver native";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Device code, libraries and programs in the order that they are loaded, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// GPUs that must work, such as sm_90, 8.6, H100 or native [default: print a table of all]
    #[arg(long, value_name = "GPU,...")]
    gpu: Vec<GpuList>,
    /// The driver, as a CUDA version or its own: 13.0, 580.65 or native [default: one new enough]
    #[arg(long, value_name = "VERSION")]
    driver: Option<DriverChoice>,
    /// How libraries are loaded [default: local in Python packages, else global]
    #[arg(long, value_parser = one_of(&[("global", Load::Global), ("local", Load::Local)]))]
    load: Option<Load>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Deny {
    Warnings,
}

impl Args {
    fn options(&self) -> Result<CheckOptions, Diagnostic> {
        let mut options = CheckOptions::default();
        options.gpus = GpuList::resolve(&self.gpu)?;
        options.driver = self.driver.map(DriverChoice::resolve).transpose()?;
        options.jit = warplink::check::Jit::from_environment();
        options.load = self.load;
        let lists = self.library_path.iter().filter(|list| !list.is_empty());
        let folders = lists.flat_map(std::env::split_paths);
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
    for support in &checked.support {
        let mut record = json!(support);
        record["works"] = support.works().into();
        report.record("support", &record);
    }
    if !checked.files.is_empty() {
        report.say(support_table(&checked, args.gpu.is_empty()));
    }
    for unchecked in &checked.unchecked {
        report.result("unchecked", unchecked, || describe(unchecked));
    }

    let errors = checked.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let warnings = checked.diagnostics.iter().count() - errors;
    let kernels = checked.support.first().map_or(0, |support| support.total.kernels());
    let unchecked: usize = checked.unchecked.iter().map(|unchecked| unchecked.names.len()).sum();
    let summary = json!({
        "files": checked.files_read,
        "kernels": kernels,
        "errors": errors,
        "warnings": warnings,
        "unchecked": unchecked,
        "accepted": checked.accepted,
        "unused_baseline_lines": checked.unused_baseline_lines,
    });
    report.result("check", &summary, || {
        let (files, kernels) = (plural(checked.files_read, "file"), plural(kernels, "kernel"));
        let (errors, warnings) = (plural(errors, "error"), plural(warnings, "warning"));
        let mut line = format!("checked {files} with {kernels}: {errors}, {warnings}");
        if unchecked > 0 {
            line += &format!("; {unchecked} not checked");
        }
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
    if !file.kernels.is_empty() {
        report.say(&file.place);
    }
    for kernel in &file.kernels {
        let name = demangle(&kernel.symbol);
        let verdicts =
            || file.gpus.iter().map(|one| one.gpu).zip(&kernel.verdicts).zip(&kernel.traps);
        if report.is_json() {
            let verdict = |((gpu, verdict), traps): ((Gpu, &Verdict), &bool)| {
                let (error, reason) = match verdict {
                    Verdict::Fails(failure) => (Some(failure.error()), Some(failure.to_string())),
                    Verdict::Unknown(doubt) => (None, Some(doubt.to_string())),
                    _ => (None, None),
                };
                json!({ "gpu": gpu, "verdict": verdict.to_string(), "error": error, "reason": reason, "traps": traps })
            };
            let verdicts: Vec<_> = verdicts().map(verdict).collect();
            let record = json!({ "file": path, "member": member, "symbol": kernel.symbol, "name": name, "verdicts": verdicts });
            report.record("kernel", &record);
        } else {
            let verdicts = verdicts().map(|((gpu, verdict), traps)| match verdict {
                Verdict::Fails(failure) => format!("{gpu} fails ({})", failure.error().name),
                other if *traps => format!("{gpu} {other}, and can only trap"),
                other => format!("{gpu} {other}"),
            });
            report.say(format!("  {}: {}", printable(&name), verdicts.format(", ")));
        }
    }
}

/// The first few names, and how many are left.
fn first_few(names: &[String]) -> String {
    const SHOWN: usize = 6;
    let shown = names.iter().take(SHOWN).map(|name| printable(name)).join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

fn describe(unchecked: &Unchecked) -> String {
    let users = if unchecked.optional { "needed only by optional files:" } else { "needed by" };
    let (names, needed_by) = (first_few(&unchecked.names), first_few(&unchecked.needed_by));
    format!("not checked: {names}\n  {users} {needed_by}\n  {}", printable(&unchecked.help))
}

fn support_table(checked: &CheckReport, is_survey: bool) -> String {
    // A survey starts at the oldest GPU that anything works on, and no later than CUDA 13's oldest.
    let too_old = |support: &&Support| {
        is_survey && !support.total.usable && support.total.gpu < warplink::Arch::SM_75.into()
    };
    let has_unused = checked.support.iter().any(|support| support.total.unused > 0);
    let row = |support: &Support| {
        let total = &support.total;
        let mut row = vec![total.gpu.to_string(), total.gpu.examples().join(", "), support.works()];
        let (fails, unknown) = total.at_risk();
        row.extend([total.loads, total.needs_jit, fails, unknown].map(|n| n.to_string()));
        row.extend(has_unused.then(|| total.unused.to_string()));
        row.push(total.oldest_driver.map_or("-".into(), |driver| driver.to_string()));
        row
    };
    let rows: Vec<_> = checked.support.iter().skip_while(too_old).map(row).collect();
    let mut headings = vec!["GPU", "such as", "works", ">loads", ">JIT", ">fails", ">unknown"];
    headings.extend(has_unused.then_some(">unused"));
    headings.push("oldest driver");
    table("", &headings, &rows)
}
