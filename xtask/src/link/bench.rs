//! `cargo xtask bench`: link times and memory, as ratios to the peers in the same run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;
use warplink_testkit::{Tool, root};

use super::peers::{Peer, Peers, ptxas};
use super::recording::Recording;
use crate::process::Run;

const RUNS: usize = 5;
/// One kernel of each algorithm, as it is and as it is edited.
const EDITS: [(&str, &str); 5] = [
    ("f32, 8, 8;", "f32, 8, 999;"),
    ("f64, 8, 58;", "f64, 8, 999;"),
    ("i32, 8, 108;", "i32, 8, 999;"),
    ("f32, 8, 128;", "f32, 8, 999;"),
    ("u64, 8, 198;", "u64, 8, 999;"),
];

#[derive(Clone, Copy, Default)]
struct Cost {
    seconds: f64,
    /// The peak resident size of the largest process.
    megabytes: f64,
}

fn measure(commands: impl IntoIterator<Item = Command>) -> Result<Cost> {
    let mut cost = Cost::default();
    for mut command in commands {
        let start = Instant::now();
        let usage = command.stderr(Stdio::null()).spawn()?.wait4()?;
        ensure!(usage.status.success(), "{command:?} failed: {}", usage.status);
        cost.seconds += start.elapsed().as_secs_f64();
        cost.megabytes = cost.megabytes.max(usage.rusage.maxrss as f64 / 1e6);
    }
    Ok(cost)
}

fn median(runs: usize, mut run: impl FnMut(usize) -> Result<Cost>) -> Result<Cost> {
    let mut costs = (0..runs).map(&mut run).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(costs[runs / 2])
}

struct Bench {
    scratch: PathBuf,
    peers: Peers,
    /// rustc gives its linker the way to its own LLVM like this.
    library_path: PathBuf,
    missed: usize,
}

impl Bench {
    fn peer(&self, peer: Peer, recording: &Recording) -> Result<Cost> {
        let output =
            recording.folder.join(if peer == Peer::Stock { "stock.ptx" } else { "reordered.ptx" });
        median(if peer == Peer::Stock { 1 } else { 3 }, |_| {
            measure(self.peers.commands(peer, recording, &output)?)
        })
    }

    fn link(&self, recording: &Recording, output: &str, other: Option<&Path>) -> Result<Cost> {
        let mut command = recording.warplink(&self.scratch.join(output));
        if let Some(other) = other {
            let own = std::mem::replace(&mut command, Command::new(other));
            command.args(own.get_args()).env("CUDA_HOME", Tool::Cuda13.home());
        }
        command
            .env("WARPLINK_CACHE_DIR", self.scratch.join("cache"))
            .env("LD_LIBRARY_PATH", &self.library_path)
            .envs(self.peers.library.iter().map(|library| ("WARPLINK_LLVM", library)));
        measure([command])
    }

    fn cold(&self, recording: &Recording, output: &str, other: Option<&Path>) -> Result<Cost> {
        if self.scratch.join("cache").exists() {
            fs::remove_dir_all(self.scratch.join("cache"))?;
        }
        self.link(recording, output, other)
    }

    fn row(&mut self, case: &str, [ours, theirs]: [f64; 2], unit: &str, peer: &str, at_least: f64) {
        let ratio = theirs / ours;
        self.missed += usize::from(ratio < at_least);
        let verdict = if ratio < at_least { "MISSED" } else { "met" };
        let digits = if unit == "s" { 2 } else { 0 };
        println!(
            "| {case} | {ours:.digits$} {unit} | {peer}: {theirs:.digits$} {unit} | {ratio:.2} | {at_least:.2} | {verdict} |"
        );
    }

    /// A build of `many` whose `file` has been through `edit`.
    fn variant(&self, name: &str, file: &str, edit: impl Fn(&str) -> String) -> Result<Recording> {
        let workspace = self.scratch.join("gpu");
        let path = workspace.join("many/src").join(file);
        let original = fs::read_to_string(&path)?;
        ensure!(edit(&original) != original, "the edit `{name}` changes nothing");
        fs::write(&path, edit(&original))?;
        let recording = Recording::of_crate(&workspace, "many", self.scratch.join(name));
        fs::write(&path, original)?;
        recording
    }
}

fn copy_sources(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        } else if entry.file_name() != "target" {
            copy_sources(&entry.path(), &to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// Ten times the kernels, each with a constant of its own.
fn tenfold(list: &str) -> String {
    let kernels: Vec<_> =
        list.lines().filter_map(|line| line.trim().strip_suffix(';')?.rsplit_once(", ")).collect();
    let copies =
        (0..10).flat_map(|copy| kernels.iter().map(move |kernel| (copy, kernel.0))).zip(3..);
    let lines = copies.map(|((copy, head), constant)| {
        format!("{}, {constant};\n", head.replacen(':', &format!("_{copy}:"), 1))
    });
    format!("list! {{\n{}}}\n", lines.collect::<String>())
}

/// `released` is an earlier release of Warplink, to compare the cold link to a cubin with.
pub fn run(on_llvm_23: bool, released: Option<&Path>) -> Result<()> {
    super::prepare()?;
    let scratch = tempfile::tempdir()?;
    let library_path =
        PathBuf::from(Command::new("rustc").args(["--print", "sysroot"]).read()?).join("lib");
    let peers = if on_llvm_23 { Peers::of_llvm_23() } else { Peers::find()? };
    let mut bench = Bench { scratch: scratch.path().into(), peers, library_path, missed: 0 };
    copy_sources(&root().join("gpu"), &bench.scratch.join("gpu"))?;
    // That workspace depends on `warplink-kernel`, which inherits from the root's manifest.
    for name in ["crates", "Cargo.toml"] {
        std::os::unix::fs::symlink(root().join(name), bench.scratch.join(name))?;
    }
    let record = |name: &str| {
        Recording::of_crate(&bench.scratch.join("gpu"), name, bench.scratch.join(name))
    };
    let (saxpy, real, many) = (record("saxpy")?, record("real")?, record("many")?);
    let edit = |(index, (old, new)): (usize, &(&str, &str))| {
        bench.variant(&format!("edit{index}"), "list.rs", |text| text.replacen(old, new, 1))
    };
    let edits = EDITS.iter().enumerate().map(edit).collect::<Result<Vec<_>>>()?;
    let add = |(index, (old, _)): (usize, &(&str, &str))| {
        bench.variant(&format!("addition{index}"), "list.rs", |text| {
            let line = text.lines().find(|line| line.contains(old)).unwrap_or_default();
            let new = line.replacen(':', "_added:", 1).replace(old, &old.replace(';', "7;"));
            text.replacen(line, &format!("{line}\n{new}"), 1)
        })
    };
    let additions = EDITS.iter().enumerate().map(add).collect::<Result<Vec<_>>>()?;
    let commented =
        bench.variant("comment", "lib.rs", |text| format!("// A new first line.\n{text}"))?;
    let large = bench.variant("large", "list.rs", tenfold)?;

    println!("{} cores; {}\n", std::thread::available_parallelism()?, bench.peers.describe());
    println!("| Case | Warplink | Peer | Ratio | Target | |\n|---|---|---|---|---|---|");
    for (name, recording, over_stock, over_reordered) in
        [("saxpy", &saxpy, 100.0, None), ("real", &real, 15.0, Some(2.0))]
    {
        let (stock, ours) = (
            bench.peer(Peer::Stock, recording)?,
            median(RUNS, |_| bench.cold(recording, "out.ptx", None))?,
        );
        bench.row(
            &format!("{name}, cold"),
            [ours.seconds, stock.seconds],
            "s",
            "stock",
            over_stock,
        );
        if let Some(target) = over_reordered {
            bench.row(
                &format!("{name}, cold"),
                [ours.seconds, bench.peer(Peer::Reordered, recording)?.seconds],
                "s",
                "reordered",
                target,
            );
        }
        bench.row(
            &format!("{name}, peak memory"),
            [ours.megabytes, stock.megabytes],
            "MB",
            "stock",
            1.0,
        );
    }

    // Runs take turns where a ratio is close to its bound, since the machine's speed drifts.
    let (stock, mut turns) = (bench.peer(Peer::Stock, &many)?, Vec::new());
    let cold = median(RUNS, |_| {
        let output = many.folder.join("reordered.ptx");
        turns.push(measure(bench.peers.commands(Peer::Reordered, &many, &output)?)?);
        bench.cold(&many, "out.ptx", None)
    })?;
    let reordered = median(RUNS, |run| Ok(turns[run]))?.seconds;
    bench.row("many, cold", [cold.seconds, reordered], "s", "reordered", 3.0);
    bench.row("many, peak memory", [cold.megabytes, stock.megabytes], "MB", "stock", 1.0);
    let edited = median(edits.len(), |run| bench.link(&edits[run], "out.ptx", None))?;
    bench.row("many, one kernel edited", [edited.seconds, reordered], "s", "reordered", 25.0);
    let comment = median(3, |_| {
        bench.cold(&many, "out.ptx", None).and(bench.link(&commented, "out.ptx", None))
    })?;
    bench.row("many, one comment inserted", [comment.seconds, reordered], "s", "reordered", 10.0);

    let assembled = stock.seconds
        + measure([ptxas(&many.folder.join("stock.ptx"), &bench.scratch.join("stock.cubin"))])?
            .seconds;
    let mut turns = Vec::new();
    let to_cubin = median(3, |_| {
        turns.extend(released.map(|released| bench.cold(&many, "out.cubin", Some(released))));
        bench.cold(&many, "out.cubin", None)
    })?;
    bench.row("many, cold, to a cubin", [to_cubin.seconds, assembled], "s", "stock and ptxas", 3.0);
    if released.is_some() {
        let theirs = median(3, |_| turns.pop().context("a turn is missing")?)?;
        bench.row(
            "many, cold, to a cubin",
            [to_cubin.seconds, theirs.seconds],
            "s",
            "released",
            1.0,
        );
    }
    for (case, variants) in [("edited", &edits), ("added", &additions)] {
        let ours = median(variants.len(), |run| bench.link(&variants[run], "out.cubin", None))?;
        bench.row(
            &format!("many, one kernel {case}, to a cubin"),
            [ours.seconds, assembled],
            "s",
            "stock and ptxas",
            80.0,
        );
    }

    let (large, small) = (bench.cold(&large, "out.cubin", None)?, to_cubin);
    bench.row(
        "2,000 kernels, cold, to a cubin",
        [large.seconds, small.seconds * 11.0],
        "s",
        "11 times 200 kernels",
        1.0,
    );
    bench.row(
        "2,000 kernels, peak memory",
        [large.megabytes, small.megabytes * 11.0],
        "MB",
        "11 times 200 kernels",
        1.0,
    );
    ensure!(bench.missed == 0, "{} targets were missed", bench.missed);
    Ok(())
}
