//! `warplink shrink`

use std::collections::BTreeMap;
use std::path::PathBuf;

use warplink::Diagnostics;
use warplink::check::{ShrinkOptions, Shrunk, ShrunkFile, shrink};
use warplink_diagnostic::printable;

use super::Report;
use super::link_report::ProgressBar;
use super::machine::{DriverChoice, GpuList};
use super::table::{plural, size};

const EXAMPLES: &str = "\
NVIDIA's licences do not allow its own libraries to be altered.

Examples:
  warplink shrink libops.so -o libops.so --gpu native
  warplink shrink ops.whl -o small/ops.whl --gpu A100,H100 --compress
  warplink shrink libops.so --gpu 9.0 --dry-run";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A library, program, object, archive, fatbin or wheel
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// Where to write the result; may be FILE itself
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// The GPUs that must work: architectures, products, or `native` for this machine's
    #[arg(long, required = true, value_name = "GPU,...")]
    gpu: Vec<GpuList>,
    /// The driver that they have: a CUDA version, its own, or `native` [default: one that is new enough]
    #[arg(long, value_name = "VERSION")]
    driver: Option<DriverChoice>,
    /// Also compress the images that stay with zstd, which needs driver 550 or later
    #[arg(long)]
    compress: bool,
    /// Say what would happen, and keep no output
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let mut options = ShrinkOptions::default();
    options.gpus = GpuList::resolve(&args.gpu)?;
    options.driver = args.driver.map(DriverChoice::resolve).transpose()?;
    options.compress = args.compress;
    let output = if args.dry_run { None } else { args.output.as_deref() };
    let spinner = ProgressBar::spinner(report, "shrinking");
    let shrunk = shrink(&args.input, output, &options)?;
    drop(spinner);
    report.diagnostics(&shrunk.warnings);
    report.result("shrunk", &shrunk, || describe(&shrunk, args));
    Ok(())
}

fn describe(shrunk: &Shrunk, args: &Args) -> String {
    let mut lines = Vec::new();
    let name = args.input.to_string_lossy();
    // A wheel may have thousands of cubins, and there is the same to say of each.
    let mut alike: BTreeMap<&[String], usize> = BTreeMap::new();
    for file in &shrunk.files {
        if file.member.is_some() && file.removed + file.compressed == 0 {
            *alike.entry(&file.notes).or_default() += 1;
            continue;
        }
        let name = printable(file.member.as_deref().unwrap_or(&name));
        lines.push(format!("{name}: {}", outcome(file)));
        lines.extend(file.notes.iter().map(|note| format!("  {note}")));
    }
    for (notes, count) in alike {
        lines.push(format!("{} with nothing to remove", plural(count, "member")));
        lines.extend(notes.iter().map(|note| format!("  in each, {note}")));
    }
    if shrunk.files.is_empty() {
        lines.push(format!("{}: no device code, so nothing to remove", printable(&name)));
    }
    if shrunk.files.iter().any(|file| file.compressed > 0) {
        lines.push("the compressed images need driver 550 (CUDA 12.4) or later".into());
    }
    let share = 100.0 * shrunk.new_size as f64 / shrunk.old_size.max(1) as f64;
    let sizes = format!("{}, {share:.0}% of {}", size(shrunk.new_size), size(shrunk.old_size));
    lines.push(match &args.output {
        Some(output) if !args.dry_run => {
            format!("{} has {sizes}", printable(&output.to_string_lossy()))
        }
        _ => format!("the output would have {sizes}"),
    });
    lines.join("\n")
}

fn outcome(file: &ShrunkFile) -> String {
    if file.removed + file.compressed == 0 {
        return format!("kept {}, with nothing to remove", plural(file.kept, "image"));
    }
    let mut text = format!("kept {} of {}", file.kept, plural(file.kept + file.removed, "image"));
    if file.compressed > 0 {
        text += &format!(" and compressed {}", file.compressed);
    }
    text += &format!(", {} shorter", size(file.old_size - file.new_size));
    if file.zeroed > 0 {
        text += &format!(", {} zeroed", size(file.zeroed));
    }
    text
}
