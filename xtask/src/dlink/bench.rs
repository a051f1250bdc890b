//! `cargo xtask bench-dlink`: `warplink dlink` against `nvcc -dlink`, in one run.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use warplink_testkit::Tool;

use super::{nvcc, warplink};
use crate::link::{prepare, target_dir};
use crate::process::Run;

const RUNS: usize = 7;
const FILES: usize = 20;
const FUNCTIONS: usize = 100;
const FOUR: &str = "-gencode arch=compute_80,code=[sm_80,sm_86,sm_90,sm_100]";

/// Each function calls one of the next file's, down to the last, and a kernel calls ten functions.
fn source(file: usize) -> String {
    let mut text = String::new();
    for number in 0..FUNCTIONS {
        let mut call = format!("x * {number}.5f");
        if file % 4 != 3 {
            let _ = writeln!(text, "__device__ float f{}_{number}(float);", file + 1);
            call = format!("f{}_{number}({call})", file + 1);
        }
        let _ = writeln!(
            text,
            "__device__ __noinline__ float f{file}_{number}(float x) {{ return {call} + x * x; }}"
        );
    }
    for kernel in 0..FUNCTIONS / 10 {
        let calls: Vec<String> =
            (0..10).map(|call| format!("f{file}_{}(p[{call}])", kernel * 10 + call)).collect();
        let _ = writeln!(
            text,
            "__global__ void k{file}_{kernel}(float *p) {{ *p = {}; }}",
            calls.join(" + ")
        );
        let _ = writeln!(
            text,
            "void run{file}_{kernel}(float *p) {{ k{file}_{kernel}<<<1, 1>>>(p); }}"
        );
    }
    text
}

/// A module of 1,000 functions in chains of ten, which its kernel calls.
fn ptx(file: usize) -> String {
    let mut text = ".version 8.0\n.target sm_90\n.address_size 64\n".to_owned();
    for number in 0..1000 {
        let call =
            if number % 10 == 0 { String::new() } else { format!("call f{file}_{};", number - 1) };
        let _ = writeln!(text, ".visible .func f{file}_{number}() {{ {call} ret; }}");
    }
    let calls: String =
        (9..1000).step_by(10).map(|number| format!("call f{file}_{number};\n")).collect();
    text + &format!(".visible .entry k{file}() {{ {calls} ret; }}\n")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    command.read().map(|_| start.elapsed().as_secs_f64())
}

/// The two take turns.
fn compare(folder: &Path, line: &str, is_cold: bool, runs: usize) -> Result<[f64; 2]> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let dlink = || warplink(folder, &format!("dlink {line} -o warplink.o"));
    dlink().read()?;
    for _ in 0..runs {
        if is_cold {
            fs::remove_dir_all(folder.join("cache"))?;
        }
        ours.push(seconds(&mut dlink())?);
        theirs.push(seconds(&mut nvcc(folder, &format!("-dlink {line} -o nvcc.o")))?);
    }
    Ok([median(ours), median(theirs)])
}

/// The time of a link whose inputs were touched, but whose nvlink step is cached. That leaves Warplink's own.
fn own_share(folder: &Path, files: usize) -> Result<f64> {
    let inputs: Vec<String> = (0..files).map(|file| format!("{file}.cubin")).collect();
    let mut link =
        warplink(folder, &format!("dlink -arch=sm_90 {} -o warplink.o", inputs.join(" ")));
    link.read()?;
    let mut touched = || {
        fs::File::open(folder.join("0.cubin"))?.set_modified(std::time::SystemTime::now())?;
        seconds(&mut link)
    };
    Ok(median((0..RUNS).map(|_| touched()).collect::<Result<_>>()?))
}

/// The inputs take minutes to compile, so they are kept.
fn compile(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let is_new = |name: String, text: String, made: String| {
        let is_same = fs::read_to_string(folder.join(&name)).is_ok_and(|old| old == text);
        (!is_same || !folder.join(made).exists())
            .then(|| fs::write(folder.join(&name), text).map(|()| name))
            .transpose()
    };
    for file in 0..FILES {
        if let Some(name) = is_new(format!("{file}.cu"), source(file), format!("{file}.o"))? {
            nvcc(folder, &format!("-dc {FOUR} {name}")).run()?;
        }
    }
    for file in 0..50 {
        if let Some(name) = is_new(format!("{file}.ptx"), ptx(file), format!("{file}.cubin"))? {
            let mut ptxas = Command::new(Tool::Cuda13.home().join("bin/ptxas"));
            ptxas
                .current_dir(folder)
                .args(["-c", "-O0", "-arch=sm_90", &name, "-o", &format!("{file}.cubin")])
                .run()?;
        }
    }
    crate::setup::wheels(Tool::NewNvshmem, &["--no-deps", "nvidia-nvshmem-cu13==3.9.1"])?;
    for (tool, name) in [(Tool::NewNvshmem, "libnew.a"), (Tool::Nvshmem, "libold.a")] {
        fs::copy(tool.home().join("lib/libnvshmem_device.a"), folder.join(name))?;
    }
    Ok(())
}

pub fn run(only_compile: bool) -> Result<()> {
    prepare()?;
    let folder = &target_dir().join("bench-dlink");
    compile(folder)?;
    if only_compile {
        return Ok(());
    }
    let objects = (0..FILES).map(|file| format!("{file}.o")).collect::<Vec<_>>().join(" ");
    println!("| Case | Warplink | nvcc -dlink | Ratio | Target | |\n|---|---|---|---|---|---|");
    let mut missed = 0;
    let mut row = |case: &str, [ours, theirs]: [f64; 2], target: f64| {
        let verdict = if theirs / ours < target { "MISSED" } else { "met" };
        missed += usize::from(theirs / ours < target);
        println!(
            "| {case} | {ours:.3} s | {theirs:.3} s | {:.2} | {target} | {verdict} |",
            theirs / ours
        );
    };
    let (one, four) = (format!("-arch=sm_90 {objects}"), format!("{FOUR} {objects}"));
    row("2,000 functions, one architecture", compare(folder, &one, true, RUNS)?, 2.5);
    row("Four architectures", compare(folder, &four, true, 3)?, 1.5);
    row("One architecture, nothing changed", compare(folder, &one, false, RUNS)?, 10.0);
    row("Four architectures, nothing changed", compare(folder, &four, false, 3)?, 10.0);
    let unused = |inputs: &str| compare(folder, &format!("-arch=sm_100 -L. {inputs}"), true, 5);
    row("100 functions and an unused NVSHMEM 3.9, sm_100", unused("3.o -lnew")?, 5.0);
    // From sm_100 on nvlink generates the live code again, and that is most of the last one.
    for (case, inputs) in [
        ("100 functions and an unused NVSHMEM 3.4, sm_100", "3.o -lold".into()),
        ("2,000 functions and an unused NVSHMEM 3.9, sm_100", format!("{objects} -lnew")),
    ] {
        let [ours, theirs] = unused(&inputs)?;
        println!("| {case} | {ours:.3} s | {theirs:.3} s | {:.2} | | |", theirs / ours);
    }
    let [small, large] = [own_share(folder, 5)?, own_share(folder, 50)?];
    println!(
        "\nWarplink's own share: {small:.3} s for 5,000 functions and {large:.3} s for 50,000, {:.1} times as much",
        large / small
    );
    ensure!(missed == 0 && large / small <= 12.0, "a target was missed");
    Ok(())
}
