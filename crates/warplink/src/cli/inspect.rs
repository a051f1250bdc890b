//! `warplink inspect`

use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;
use warplink::check::{
    Image, ImageKind, InspectOptions, Inspection, Parameter, Role, Total, inspect,
};
use warplink::{Arch, Diagnostics};
use warplink_diagnostic::printable;

use super::Report;
use super::table::{plural, size, table, table_of_names};

const EXAMPLES: &str = "\
Examples:
  warplink inspect libops.so --kernels --filter softmax
  warplink inspect ops.whl --arch 90 --extract images";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// PTX, cubins, fatbins, objects, archives, libraries, programs, wheels or folders
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// List each kernel with its registers, stack, shared and constant memory, and its parameters
    #[arg(long, short)]
    kernels: bool,
    /// List only kernels whose name holds this text, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Option<String>,
    /// List each image
    #[arg(long)]
    images: bool,
    /// Only images for these architectures
    #[arg(long, value_delimiter = ',', value_name = "ARCH")]
    arch: Vec<Arch>,
    /// Also a linked file's relocatable images, and those embedded in ordinary data
    #[arg(long)]
    all: bool,
    /// Write the images into this folder as .cubin and .ptx files
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    inspection: &'a Inspection,
    cubins: usize,
    ptx: usize,
    totals: Vec<Total>,
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let mut options = InspectOptions::default();
    options.kernels = args.kernels;
    options.filter.clone_from(&args.filter);
    options.archs.clone_from(&args.arch);
    options.all = args.all;
    options.extract.clone_from(&args.extract);
    let mut any = false;
    inspect(&args.files, &options, |inspection| {
        let record = Record {
            inspection: &inspection,
            cubins: count(&inspection, ImageKind::Cubin),
            ptx: count(&inspection, ImageKind::Ptx),
            totals: inspection.totals(),
        };
        let gap = if std::mem::replace(&mut any, true) { "\n" } else { "" };
        report.result("inspection", &record, || format!("{gap}{}", describe(&record, args)));
    })?;
    if !any {
        report.say("no device code");
    }
    Ok(())
}

fn count(inspection: &Inspection, kind: ImageKind) -> usize {
    inspection.images.iter().filter(|image| image.kind == kind).count()
}

fn describe(record: &Record<'_>, args: &Args) -> String {
    let inspection = record.inspection;
    let member = inspection.member.iter().map(|member| format!(", member {}", printable(member)));
    let name = format!("{}{}", printable(&inspection.file), member.format(""));
    let mut text = format!("{name} ({}, {}): ", inspection.format, size(inspection.size));
    if inspection.images.is_empty() && args.arch.is_empty() {
        return text + "no device code";
    } else if inspection.images.is_empty() {
        return text + "no images for those architectures";
    }
    text += &format!("{}, {} PTX", plural(record.cubins, "cubin"), record.ptx);
    match count(inspection, ImageKind::LtoIr) {
        0 => {}
        lto => text += &format!(", {lto} LTO-IR"),
    }
    if inspection.fatbins > 0 {
        text += &format!(" in {}", plural(inspection.fatbins, "fatbin"));
    }
    let mut parts =
        vec![text, if args.images { images(inspection) } else { totals(&record.totals) }];
    if inspection.other_images > 0 {
        let others = plural(inspection.other_images, "relocatable or embedded image");
        parts.push(format!("  and {others}, which --all lists"));
    }
    if args.kernels || args.filter.is_some() {
        parts.push(format!("\n{}", kernels(&inspection.images)));
    }
    if let Some(folder) = &args.extract {
        let written = inspection.images.iter().filter(|image| image.extracted.is_some()).count();
        let folder = folder.to_string_lossy();
        parts.push(format!("  wrote {} to {}", plural(written, "file"), printable(&folder)));
    }
    parts.join("\n")
}

fn kind(kind: ImageKind, role: Role) -> String {
    match role {
        Role::Relocatable => format!("relocatable {kind}"),
        Role::Embedded => format!("embedded {kind}"),
        Role::Linked => format!("linked {kind}"),
        _ => kind.to_string(),
    }
}

fn totals(totals: &[Total]) -> String {
    let row = |t: &Total| {
        let (arch, images) = (t.arch.to_string(), t.images.to_string());
        vec![arch, kind(t.kind, t.role), images, size(t.stored_size), size(t.size)]
    };
    let headings = ["arch", "kind", ">images", ">stored", ">size"];
    table("  ", &headings, &totals.iter().map(row).collect_vec())
}

fn images(inspection: &Inspection) -> String {
    let row = |image: &Image| {
        let version = image.ptx_version.iter().map(|version| format!(" {version}"));
        vec![
            image.fatbin.to_string(),
            image.arch.to_string(),
            kind(image.kind, image.role) + &version.collect::<String>(),
            format!("{:?}", image.compression).to_lowercase(),
            size(image.stored_size),
            size(image.size),
            printable(image.object.as_deref().unwrap_or_default()).into(),
        ]
    };
    let object =
        if inspection.images.iter().any(|image| image.object.is_some()) { "object" } else { "" };
    let headings = [">fatbin", "arch", "kind", "compression", ">stored", ">size", object];
    table("  ", &headings, &inspection.images.iter().map(row).collect::<Vec<_>>())
}

fn kernels(images: &[Image]) -> String {
    let mut all: Vec<_> =
        images.iter().flat_map(|i| i.kernels.iter().map(move |k| (i, k))).collect();
    if all.is_empty() {
        return "  no kernels".into();
    }
    all.sort_by_key(|(image, kernel)| (&kernel.name, image.kind, image.arch.number()));
    let number = |value: Option<u64>| value.map_or("-".into(), |value| value.to_string());
    let rows = all.iter().map(|(image, kernel)| {
        let unbounded = kernel.registers.is_some() && kernel.stack.is_none();
        let is_ptx = image.kind == ImageKind::Ptx;
        vec![
            if is_ptx { image.arch.compute_name() } else { image.arch.to_string() },
            number(kernel.registers.map(u64::from)),
            if unbounded { "unbounded".into() } else { number(kernel.stack.map(u64::from)) },
            number(kernel.shared),
            number(kernel.constant),
            number(kernel.code),
            kernel.name.clone(),
        ]
    });
    let headings = ["arch", ">registers", ">stack", ">shared", ">constant", ">code", "kernel"];
    let table = table_of_names("  ", &headings, rows.collect());
    // A kernel's parameters follow the last of its rows that have the same ones.
    let mut lines: Vec<String> = table.lines().map(String::from).collect();
    let mut line = 0;
    for run in all.chunk_by(|(_, one), (_, other)| {
        (&one.symbol, &one.parameters) == (&other.symbol, &other.parameters)
    }) {
        line += run.len();
        lines[line] += &parameters(&run[0].1.parameters);
    }
    lines.join("\n")
}

fn parameters(parameters: &[Parameter]) -> String {
    let each = parameters.iter().map(|one| format!("{} B at {}", one.size, one.offset)).join(", ");
    if each.is_empty() { each } else { format!("\n    parameters: {each}") }
}
