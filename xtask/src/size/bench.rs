//! `size` and `shrink` on real wheels: totals against cuobjdump's, and time and heap.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;
use warplink_testkit::Tool;

use crate::check::{WHEELS, cuobjdump, peak_heap, records, warplink};
use crate::process::{Run, cargo};
use crate::setup;

const XGBOOST: &[&str] = &["--no-deps", "xgboost==3.2.0"];
const RUNS: usize = 3;

pub fn run(folders: &[PathBuf]) -> Result<()> {
    setup::all()?;
    let mut folders = folders.to_vec();
    if folders.is_empty() {
        setup::wheels(Tool::Wheels, WHEELS)?;
        setup::wheels(Tool::Xgboost, XGBOOST)?;
        folders = vec![Tool::Wheels.home(), Tool::Xgboost.home()];
    }
    cargo().args(["build", "--release", "--locked"]).run()?;
    let found =
        |name: &'static str| folders.iter().map(move |one| one.join(name)).find(|one| one.exists());
    if let Some(library) = found("torch/lib/libtorch_cuda.so") {
        measure(&library)?;
    }
    println!("\nagainst the images that cuobjdump extracts:");
    ["cupy", "xgboost", "torch"].into_iter().filter_map(found).try_for_each(|one| compare(&one))
}

fn measure(library: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("output");
    let size = || {
        let mut command = warplink();
        command.arg("size").arg(library);
        command
    };
    let shrink = || {
        let mut command = warplink();
        command.args(["shrink", "--gpu", "sm_90", "-o"]).arg(&output).arg(library);
        command
    };
    let (mut usage, mut copy) = (cuobjdump(), Command::new("cp"));
    usage.arg("-res-usage").arg(library);
    copy.arg("--reflink=never").arg(library).arg(&output);

    println!("libtorch_cuda.so, median of {RUNS} runs in turn, wall and CPU seconds:");
    for (names, mut commands) in
        [(["size", "cuobjdump -res-usage"], [size(), usage]), (["shrink", "cp"], [shrink(), copy])]
    {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            for (command, times) in commands.iter_mut().zip(&mut times) {
                times.push(seconds(command)?);
                if output.exists() {
                    fs::remove_file(&output)?;
                }
            }
        }
        let [[own, own_cpu], [peer, peer_cpu]] = times.map(|times| {
            [0, 1].map(|kind| {
                let mut times: Vec<f64> = times.iter().map(|one| one[kind]).collect();
                times.sort_by(f64::total_cmp);
                times[RUNS / 2]
            })
        });
        println!(
            "  {}: {own:.2}, {own_cpu:.2}; {}: {peer:.2}, {peer_cpu:.2}; ratios {:.2}, {:.2}",
            names[0],
            names[1],
            own / peer,
            own_cpu / peer_cpu
        );
    }
    for (name, mut command) in [("size", size()), ("shrink", shrink())] {
        println!("  peak heap of {name}: {} MB", peak_heap(&mut command)? / 1_000_000);
    }
    let (old, new) = (library.metadata()?.len(), output.metadata()?.len());
    println!("  shrunk for sm_90: {new} of {old} bytes, {:.1}%", 100.0 * new as f64 / old as f64);
    Ok(())
}

/// Wall and CPU time.
fn seconds(command: &mut Command) -> Result<[f64; 2]> {
    let start = Instant::now();
    let ended = command.stdout(Stdio::null()).spawn()?.wait4()?;
    ensure!(ended.status.success(), "{command:?} failed: {}", ended.status);
    Ok([start.elapsed(), ended.rusage.utime + ended.rusage.stime].map(|time| time.as_secs_f64()))
}

/// The count and the bytes of the images that have each name, such as `sm_90 cubin`.
type Totals = BTreeMap<String, (u64, u64)>;

fn compare(package: &Path) -> Result<()> {
    let (mut files, mut images, mut bytes, mut padding) = (0, 0, 0, 0);
    for record in records(warplink().arg("inspect").arg(package))? {
        let file = record["file"].as_str().context("a record has no file")?;
        let mut ours = Totals::new();
        for row in records(warplink().args(["size", "--by", "arch", file]))? {
            // cuobjdump does not look among ordinary data, and calls an `f` target by its number.
            let name = row["name"]
                .as_str()
                .filter(|name| name.starts_with("sm_") && !name.contains("embedded"));
            if let (Some(name), Some(count), Some(size)) =
                (name, row["count"].as_u64(), row["size"].as_u64())
            {
                let total =
                    ours.entry(name.replace("relocatable ", "").replace("f ", " ")).or_default();
                *total = (total.0 + count, total.1 + size);
            }
        }
        if ours.is_empty() {
            continue;
        }
        let theirs = extracted(file)?;
        ensure!(ours.keys().eq(theirs.keys()), "{file}: {ours:?} against {theirs:?}");
        for ((name, own), peer) in ours.iter().zip(theirs.values()) {
            // A fatbin pads each image to 8 bytes, and ends PTX with a NUL.
            let extra = own.1.abs_diff(peer.1);
            ensure!(
                own.0 == peer.0 && extra <= 8 * own.0,
                "{file}, {name}: {own:?} against {peer:?}"
            );
            (images, bytes, padding) = (images + peer.0, bytes + peer.1, padding + extra);
        }
        files += 1;
    }
    let name = package.file_name().unwrap_or_default().display();
    println!(
        "  {name}: {files} files, {images} images, {bytes} bytes; they differ by {padding} bytes"
    );
    Ok(())
}

/// Extracts one architecture at a time, since all together take gigabytes.
fn extracted(file: &str) -> Result<Totals> {
    let plain = |name: &str| {
        Some(
            name[name.rfind("sm_")?..]
                .replace("f.", ".")
                .replace(".cubin", " cubin")
                .replace(".ptx", " PTX"),
        )
    };
    let mut totals = Totals::new();
    let listing = cuobjdump().args(["-all", "-lelf", "-lptx", file]).read()?;
    let mut endings: Vec<&str> =
        listing.lines().filter_map(|line| Some(&line[line.rfind(".sm_")?..])).collect();
    endings.sort_unstable();
    endings.dedup();
    for ending in endings {
        let folder = tempfile::tempdir()?;
        let option = if ending.ends_with(".ptx") { "-xptx" } else { "-xelf" };
        cuobjdump().current_dir(&folder).args(["-all", option, ending, file]).read()?;
        let total =
            totals.entry(plain(ending).context("an image has no architecture")?).or_default();
        for image in folder.path().read_dir()? {
            *total = (total.0 + 1, total.1 + image?.metadata()?.len());
        }
    }
    Ok(totals)
}
