//! `warplink size`

use std::path::PathBuf;

use serde_json::json;
use warplink::check::{Breakdown, Growth, Part, Sizes};
use warplink::{Diagnostic, Diagnostics};
use warplink_cache::output;
use warplink_diagnostic::error;

use super::Report;
use super::link_report::ProgressBar;
use super::table::{plural, size, table, table_of_names};

const EXAMPLES: &str = "\
Examples:
  warplink size libops.so
  warplink size libops.so --by kernel --top 50
  warplink size ops.whl --diff old.whl --max 100MB
  warplink size ops.whl --html size.html";

const SHARING: &str = "\
Stored bytes are those on disk. A compressed image's are shared out among its kernels in
proportion to their code.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// PTX, cubins, fatbins, objects, archives, libraries, programs, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show this breakdown alone
    #[arg(long, value_enum, value_name = "WHAT")]
    by: Option<By>,
    /// Show at most this many rows of each table, or all with 0
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show what has changed since this earlier build
    #[arg(long, value_name = "OLD")]
    diff: Option<PathBuf>,
    /// Also write a web page with a treemap
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Fail if the inputs together are larger, such as 500MB; the units are powers of 1024
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// Architectures and kinds of image
    Arch,
    /// Binaries, and the objects or source files in them
    File,
    /// Kernels
    Kernel,
    /// Kernels without their template arguments
    Template,
}

fn parse_limit(text: &str) -> Result<u64, &'static str> {
    warplink_cache::parse_size(text).ok_or("give a size such as 500MB or 1.5GiB")
}

/// How one breakdown is shown.
struct View {
    by: Breakdown,
    /// The heading of the names, which is also `by` in a JSON record.
    name: &'static str,
    counted: &'static str,
    /// How many rows the overview has room for.
    rows: usize,
}

const ARCHS: View = View { by: Breakdown::Arch, name: "arch", counted: ">images", rows: 16 };
const FILES: View = View { by: Breakdown::File, name: "file", counted: ">images", rows: 5 };
const OBJECTS: View = View { by: Breakdown::Object, name: "object", counted: ">images", rows: 5 };
const TEMPLATES: View =
    View { by: Breakdown::Template, name: "template", counted: ">instances", rows: 6 };
const KERNELS: View = View { by: Breakdown::Kernel, name: "kernel", counted: ">images", rows: 6 };
/// How many rows a breakdown that was asked for has.
const ROWS_ALONE: usize = 25;

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let (sizes, old) = {
        let _spinner = ProgressBar::spinner(report, "measuring");
        let sizes = warplink::check::size(&args.paths)?;
        let old = args.diff.as_ref().map(|old| warplink::check::size(&[old])).transpose()?;
        if let Some(page) = &args.html {
            refuse_to_replace_an_input(page, args)?;
            output::write_with(page, |file| sizes.write_html(file))?;
        }
        (sizes, old)
    };
    let files = sizes.parts(Breakdown::File).len();
    let views = match args.by {
        Some(By::Arch) => vec![ARCHS],
        Some(By::File) => vec![FILES, OBJECTS],
        Some(By::Kernel) => vec![KERNELS],
        Some(By::Template) => vec![TEMPLATES],
        None if report.is_json() => vec![ARCHS, FILES, OBJECTS, TEMPLATES],
        None if files > 1 => vec![ARCHS, FILES, TEMPLATES],
        None => vec![ARCHS, OBJECTS, TEMPLATES],
    };
    report.result("size", &sizes, || summary(&sizes, files));
    if let Some(old) = &old {
        report.result("old-size", old, || changes(&sizes, old));
    }
    for view in views {
        let most = match args.top {
            Some(0) => usize::MAX,
            Some(top) => top,
            None if report.is_json() => usize::MAX,
            None if args.by.is_some() => ROWS_ALONE,
            None => view.rows,
        };
        match &old {
            Some(old) => {
                show(report, "size-growth", &view, most, &sizes.growth(old, view.by), growth)
            }
            None => {
                let describe = |view: &View, rows: &[Part], most| parts(view, rows, most, &sizes);
                show(report, "size-part", &view, most, &sizes.parts(view.by), describe);
            }
        }
    }
    if old.is_none() && args.by.is_none() && !sizes.savings.is_empty() {
        report.say(format!("\n{}", savings(&sizes)));
    }
    if old.is_none() && sizes.device > 0 {
        report.say(format!("\n{SHARING}"));
    }
    match args.max {
        Some(max) if sizes.total > max => Err(too_large(sizes.total, max).into()),
        _ => Ok(()),
    }
}

fn refuse_to_replace_an_input(page: &std::path::Path, args: &Args) -> Result<(), Diagnostic> {
    let mut inputs =
        args.paths.iter().chain(&args.diff).filter_map(|path| path.canonicalize().ok());
    if page.canonicalize().is_ok_and(|page| inputs.any(|input| input == page)) {
        return Err(error!(USAGE, "`--html` would replace the input `{}`", page.display()));
    }
    Ok(())
}

fn too_large(total: u64, max: u64) -> Diagnostic {
    error!(SIZE_LIMIT, "the size is {}, and `--max` allows {}", size(total), size(max))
        .note(format!("{total} bytes is {} more than {max}", total - max))
}

/// Prints a record for each of the first `most` rows, or else the table that `describe` makes.
fn show<Row: serde::Serialize>(
    report: &Report,
    kind: &str,
    view: &View,
    most: usize,
    rows: &[Row],
    describe: impl Fn(&View, &[Row], usize) -> String,
) {
    if report.is_json() {
        for row in rows.iter().take(most) {
            let mut record = json!(row);
            record["by"] = view.name.into();
            report.record(kind, &record);
        }
    } else if !rows.is_empty() {
        report.say(format!("\n{}", describe(view, rows, most.min(rows.len()))));
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn summary(sizes: &Sizes, files: usize) -> String {
    let kinds =
        [(sizes.device, "device code"), (sizes.host, "host code"), (sizes.other, "other files")];
    let present = kinds.into_iter().filter(|(bytes, _)| *bytes > 0);
    let shares = present.map(|(bytes, kind)| {
        format!("{} of {kind} ({})", size(bytes), percent(bytes, sizes.total))
    });
    let mut shares: Vec<String> = shares.collect();
    if sizes.device == 0 {
        shares.push("no device code".into());
    }
    let binaries = plural(files, "binary").replace("ys", "ies");
    format!("{} with {binaries}: {}", size(sizes.total), shares.join(", "))
}

/// A row for each of the first `most` items, and one that adds up the rest.
fn rows_and_rest<T>(
    items: &[T],
    most: usize,
    name: fn(&T) -> &String,
    row: impl Fn(&[T], String) -> Vec<String>,
) -> Vec<Vec<String>> {
    let (shown, rest) = items.split_at(most);
    let rest = (!rest.is_empty()).then(|| row(rest, format!("and {} more", rest.len())));
    shown.chunks(1).map(|one| row(one, name(&one[0]).clone())).chain(rest).collect()
}

fn parts(view: &View, parts: &[Part], most: usize, sizes: &Sizes) -> String {
    let is_files = view.by == Breakdown::File;
    let row = |parts: &[Part], name: String| {
        let sum = |field: fn(&Part) -> u64| parts.iter().map(field).sum::<u64>();
        let (stored, count) = (sum(|part| part.stored), sum(|part| part.count as u64));
        let other = if is_files { sum(|part| part.device) } else { sum(|part| part.size) };
        let count = if count == 0 { "-".into() } else { count.to_string() };
        vec![size(stored), percent(stored, sizes.total), size(other), count, name]
    };
    let rows = rows_and_rest(parts, most, |part| &part.name, row);
    let other = if is_files { ">device" } else { ">unpacked" };
    table_of_names("  ", &[">stored", ">share", other, view.counted, view.name], rows)
}

fn savings(sizes: &Sizes) -> String {
    let mut rows = Vec::new();
    for saving in &sizes.savings {
        let about = if saving.is_estimate { "~" } else { "" };
        rows.push(vec![format!("{about}{}", size(saving.bytes)), saving.what.clone()]);
        rows.push(vec![String::new(), format!("  {}", saving.how)]);
    }
    table("  ", &[">saving", "what, and how (savings may overlap)"], &rows)
}

fn change(old: u64, new: u64) -> String {
    format!("{}{}", if new < old { '-' } else { '+' }, size(new.abs_diff(old)))
}

fn changes(new: &Sizes, old: &Sizes) -> String {
    let other = if old.other == new.other {
        String::new()
    } else {
        format!(", other files {}", change(old.other, new.other))
    };
    format!(
        "{} since the old {}: device code {}, host code {}{other}",
        change(old.total, new.total),
        size(old.total),
        change(old.device, new.device),
        change(old.host, new.host)
    )
}

fn growth(view: &View, changes: &[Growth], most: usize) -> String {
    let row = |rows: &[Growth], name: String| {
        let sum = |field: fn(&Growth) -> u64| rows.iter().map(field).sum::<u64>();
        let (old, new) = (sum(|row| row.old), sum(|row| row.new));
        let counts =
            format!("{} -> {}", sum(|row| row.old_count as u64), sum(|row| row.new_count as u64));
        vec![change(old, new), size(old), size(new), counts, name]
    };
    let rows = rows_and_rest(changes, most, |change| &change.name, row);
    table_of_names("  ", &[">change", ">old", ">new", view.counted, view.name], rows)
}
