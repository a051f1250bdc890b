//! What a link shows beside its output: progress, the map, `--why-live` and `--time`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressDrawTarget, ProgressStyle};
use serde_json::json;
use warplink::{Diagnostic, Emit, Linked, Progress};
use warplink_cache::output;
use warplink_diagnostic::{demangle, printable};
use warplink_link::{LiveSymbol, Root, chain};

use super::Report;
use super::link::RunArgs;

/// A bar on a terminal, which appears only once the link has proved long.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new(report: &Report) -> Self {
        const PATIENCE: Duration = Duration::from_millis(700);
        let bar = indicatif::ProgressBar::hidden();
        if let Ok(style) = ProgressStyle::with_template("{msg:10} [{bar:30}] {pos}/{len} {elapsed}")
        {
            bar.set_style(style.progress_chars("=> "));
        }
        if !report.is_json() && !ProgressDrawTarget::stderr().is_hidden() {
            let bar = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(PATIENCE);
                if let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(Duration::from_millis(200));
                }
            });
        }
        ProgressBar(bar)
    }

    /// For work whose steps are not counted.
    pub fn spinner(report: &Report, doing: &'static str) -> Self {
        let bar = ProgressBar::new(report);
        if let Ok(style) = ProgressStyle::with_template("{msg} {spinner} {elapsed}") {
            bar.0.set_style(style);
        }
        bar.0.set_message(doing);
        bar
    }

    pub fn listener(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let bar = self.0.clone();
        move |progress| {
            bar.set_message(progress.step);
            bar.set_length(progress.total as u64);
            bar.set_position(progress.done as u64);
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn write_map(linked: &Linked, args: &RunArgs) -> Result<(), Diagnostic> {
    let Some(path) = &args.map else { return Ok(()) };
    let mut symbols: Vec<&LiveSymbol> =
        linked.symbols.iter().filter(|symbol| !symbol.is_anonymous()).collect();
    symbols.sort_by_key(|symbol| (!symbol.visible, &symbol.name));
    let mut map =
        String::from("name\tkind\tscope\tname in the input\tdemangled\tdefined in\tkept by\n");
    for symbol in symbols {
        let user = symbol.used_by.map(|user| linked.symbols[user].name.clone());
        let columns: [&str; 7] = [
            &symbol.name,
            &word(symbol.kind),
            if symbol.visible { "visible" } else { "local" },
            &symbol.original,
            &demangle(&symbol.original),
            &symbol.place.to_string(),
            &user.unwrap_or_else(|| format!("({})", symbol.root.map_or("optimizer".into(), word))),
        ];
        map += &(columns.map(|column| printable(column).replace('\t', "\\t")).join("\t") + "\n");
    }
    output::write(path, map.as_bytes())
}

pub fn print(linked: &Linked, emit: Emit, path: &Path, args: &RunArgs, report: &Report) {
    args.why_live.iter().for_each(|name| why_live(&linked.symbols, name, report));
    if args.time {
        time(linked, report);
    }
    let output = path.display().to_string();
    report.record("linked", &json!({ "output": output, "emit": emit, "bytes": linked.bytes.len(), "archs": linked.archs, "kernels": linked.kernels }));
}

fn why_live(symbols: &[LiveSymbol], name: &str, report: &Report) {
    let is_named = |symbol: &LiveSymbol| {
        let shown = demangle(&symbol.original);
        let path = shown.split('(').next().unwrap_or_default();
        [&symbol.name, &symbol.original, &*shown, path].contains(&name)
            || path.strip_suffix(name).is_some_and(|outer| outer.ends_with("::"))
    };
    let chains: Vec<Vec<&LiveSymbol>> = (0..symbols.len())
        .filter(|index| is_named(&symbols[*index]))
        .map(|index| chain(symbols, index))
        .collect();
    let step = |symbol: &&LiveSymbol| json!({ "name": symbol.original, "kind": symbol.kind, "root": symbol.root, "place": symbol.place });
    let steps: Vec<Vec<_>> = chains.iter().map(|chain| chain.iter().map(step).collect()).collect();
    report.result("why-live", &json!({ "symbol": name, "chains": steps }), || {
        if chains.is_empty() {
            let why = "nothing that is kept reaches a definition of it";
            return format!("`{}` is not live: {why}", printable(name));
        }
        let mut text = String::new();
        for chain in &chains {
            let shown = |symbol: &LiveSymbol| printable(&demangle(&symbol.original)).into_owned();
            let _ = writeln!(text, "`{}` is live:", shown(chain[chain.len() - 1]));
            for symbol in chain {
                let lead = match symbol.root {
                    Some(Root::Kernel) => "kernel",
                    Some(Root::Export) => "export",
                    Some(Root::Used) => "marked used:",
                    Some(_) => "visible",
                    None => "  ->",
                };
                let _ = writeln!(text, "  {lead} `{}`  {}", shown(symbol), symbol.place);
            }
        }
        text
    });
}

fn time(linked: &Linked, report: &Report) {
    let mut text = String::new();
    for timing in &linked.timings {
        report.record("time", timing);
        let _ = write!(text, "{:10} {:8.3} s", timing.phase, timing.seconds);
        let (hits, misses) = (timing.cache_hits, timing.cache_misses);
        if hits + misses > 0 {
            text += &format!("   cache: {hits} hits, {misses} misses");
        }
        text.push('\n');
        text.extend(timing.notes.iter().map(|note| format!("           {}\n", printable(note))));
    }
    if !report.is_json() {
        let total: f64 = linked.timings.iter().map(|timing| timing.seconds).sum();
        let _ = writeln!(std::io::stderr(), "{text}{:10} {total:8.3} s", "total");
    }
}
