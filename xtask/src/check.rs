//! The long measurements of `inspect`, `check` and `isolate`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use warplink_testkit::{Tool, root};

use crate::process::{Run, cargo};
use crate::setup;

const CUDA_11: &[&str] =
    &["nvidia-cuda-cccl-cu11==11.8.89.post1", "nvidia-cuda-runtime-cu11==11.7.99"];
/// PyTorch brings cuSPARSE and NCCL.
pub const WHEELS: &[&str] = &["torch==2.11.0", "cupy-cuda13x==14.2.0"];
const RUNS: usize = 5;

pub fn collisions() -> Result<()> {
    setup::all()?;
    setup::wheels(Tool::Cuda11, CUDA_11)?;
    cargo().args(["test", "--test", "check", "--", "--ignored", "--nocapture", "every_row"]).run()
}

pub fn loader() -> Result<()> {
    cargo().args(["test", "--test", "check", "--", "--ignored", "--nocapture", "more_sets"]).run()
}

pub fn real_wheels(names: &[String]) -> Result<()> {
    setup::all()?;
    cargo().args(["build", "--release", "--locked"]).run()?;
    Command::new("python3")
        .arg(root().join("python/scripts/real_wheels.py"))
        .args([warplink().get_program(), cuobjdump().get_program()])
        .arg(root().join(".tools/real-wheels"))
        .args(names)
        .run()
}

pub fn bench() -> Result<()> {
    setup::all()?;
    setup::wheels(Tool::Wheels, WHEELS)?;
    cargo().args(["build", "--release", "--locked"]).run()?;
    let site = Tool::Wheels.home();
    compare_counts(&site)?;

    let checked =
        records(warplink().args(["check", "--gpu", "H100", "--driver", "580.65"]).arg(&site))?;
    let summary = checked.iter().find(|record| record["type"] == "check").context("no summary")?;
    println!("the whole installation: {summary}");

    let cusparse = site.join("nvidia/cu13/lib/libcusparse.so.12");
    println!("\nlibcusparse, median of {RUNS} runs in turn:");
    race(&cusparse, &["inspect"], &["-lelf", "-lptx"])?;
    race(&cusparse, &["check", "--gpu", "sm_90", "--kernels"], &["-symbols"])?;
    race(&cusparse, &["check", "--kernels"], &["-symbols"])?;

    println!("\npeak heap of `check --gpu sm_90 --kernels`:");
    let large = ["nvidia/nccl/lib/libnccl.so.2", "torch/lib/libtorch_cuda.so", ""];
    for path in [cusparse].into_iter().chain(large.map(|name| site.join(name))) {
        let heap = peak_heap(warplink().args(["check", "--gpu", "sm_90", "--kernels"]).arg(&path))?;
        println!("  {} MB  {}", heap / 1_000_000, path.strip_prefix(root())?.display());
    }
    Ok(())
}

pub fn warplink() -> Command {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from);
    Command::new(target.join("release/warplink"))
}

pub fn cuobjdump() -> Command {
    Command::new(Tool::Cuda13.home().join("bin/cuobjdump"))
}

/// The JSON records of a command that must find no error.
pub fn records(command: &mut Command) -> Result<Vec<Value>> {
    let text = command.arg("--message-format=json").read()?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn compare_counts(site: &Path) -> Result<()> {
    let (mut files, mut cubins, mut ptx) = (0, 0, 0);
    for record in records(warplink().arg("inspect").arg(site))? {
        let file = record["file"].as_str().context("a record has no file")?;
        let listing = cuobjdump().args(["-lelf", "-lptx", file]).output()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let theirs = ["ELF file", "PTX file"]
            .map(|start| listing.lines().filter(|l| l.starts_with(start)).count());
        // cuobjdump does not look for fatbins among ordinary data.
        let images = record["images"].as_array().context("a record has no images")?;
        let listed = || images.iter().filter(|image| image["role"] != "embedded");
        let ours =
            ["cubin", "ptx"].map(|kind| listed().filter(|image| image["kind"] == kind).count());
        ensure!(ours == theirs, "{file}: inspect counts {ours:?}, and cuobjdump {theirs:?}");
        (files, cubins, ptx) = (files + 1, cubins + ours[0], ptx + ours[1]);
    }
    println!("the counts equal cuobjdump's: {files} files, {cubins} cubins, {ptx} PTX");
    Ok(())
}

fn race(file: &Path, ours: &[&str], theirs: &[&str]) -> Result<()> {
    let time = |command: &mut Command| -> Result<f64> {
        let start = Instant::now();
        command.arg(file).stdout(Stdio::null()).stderr(Stdio::null()).run()?;
        Ok(start.elapsed().as_secs_f64())
    };
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        times[0].push(time(warplink().args(ours))?);
        times[1].push(time(cuobjdump().args(theirs))?);
    }
    let [own, peer] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    });
    let (ours, theirs, ratio) = (ours.join(" "), theirs.join(" "), peer / own);
    println!("  {ours}: {own:.3} s; cuobjdump {theirs}: {peer:.3} s; {ratio:.1} times as fast");
    Ok(())
}

/// The most anonymous memory seen, in bytes. That is the heap and the stacks, without mapped files.
pub fn peak_heap(command: &mut Command) -> Result<u64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed: {status}");
            return Ok(peak * 1024);
        }
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        peak =
            peak.max(line.and_then(|l| l.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(1));
    }
}
