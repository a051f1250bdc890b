//! Runs the kernels of a bundle on the GPU, and compares their results with the CPU's.
//! `cargo xtask gpu` makes the bundle, with this program in it.

#![feature(f128)]

mod compare;
mod driver;
mod math;
mod numba;
mod operations;
mod plan;
mod timing;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Mutex;

use anyhow::{bail, ensure, Context, Result};

use driver::{Buffer, Grid, Module};

fn main() -> Result<ExitCode> {
    let program = std::env::current_exe()?;
    let bundle = program.parent().context("the runner is in no folder")?;
    if let Err(error) = driver::start() {
        println!("skipped: there is no GPU ({error})");
        return Ok(ExitCode::SUCCESS);
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => return check_all(&program, bundle),
        ["check", path] => println!("{}", check(&program, Path::new(path))?),
        ["time"] => timing::run(bundle, None)?,
        ["time", first] => timing::run(bundle, Some(first))?,
        ["fault", path] => {
            let word = Buffer::new(vec![0u32])?;
            Module::load(Path::new(path))?.kernel("fault")?.launch(Grid::of(1), &[word.address])?;
        }
        _ => bail!("usage: runner [time [VARIANT]]"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Each module gets a process of its own, since a fault spoils the CUDA context.
fn check_all(program: &Path, bundle: &Path) -> Result<ExitCode> {
    let paths = std::fs::read_dir(bundle)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<PathBuf>>>()?;
    let is_note = |path: &Path| path.extension().is_some_and(|end| end == "plan" || end == "stack");
    paths.retain(|path| path != program && !is_note(path) && !name(path).starts_with("typical."));
    paths.sort();
    let (pending, failed) = (Mutex::new(paths.iter()), AtomicUsize::new(0));
    let crowded_out = Mutex::new(Vec::new());
    let try_one = |path: &Path, is_alone: bool| {
        let mut command = Command::new(program);
        let (verdict, text) =
            match command.arg("check").arg(path).env("RUST_BACKTRACE", "0").output() {
                Ok(output) if output.status.success() => ("ok", output.stdout),
                Ok(output) => ("FAILED", output.stderr),
                Err(error) => ("FAILED", error.to_string().into()),
            };
        let text = String::from_utf8_lossy(&text);
        // A stack for every thread that the GPU can hold takes gigabytes, which other processes may have.
        if !is_alone && text.trim().ends_with("gave CUDA error 2") {
            return crowded_out.lock().into_iter().for_each(|mut all| all.push(path.to_owned()));
        }
        println!("{verdict:6} {} {}", name(path), text.trim());
        failed.fetch_add(usize::from(verdict != "ok"), Ordering::Relaxed);
    };
    let work = || {
        while let Some(path) = pending.lock().ok().and_then(|mut pending| pending.next()) {
            try_one(path, false);
        }
    };
    let threads = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let again = crowded_out.lock().ok().context("a thread panicked")?.clone();
    again.iter().for_each(|path| try_one(path, true));
    let failed = failed.into_inner();
    println!("{} passed, {failed} failed", paths.len() - failed);
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A module's name starts with what it holds.
fn check(program: &Path, path: &Path) -> Result<String> {
    let module = || Module::load(path);
    let (name, plan) = (name(path), |stem| path.with_file_name(format!("{stem}.plan")));
    match name.split('.').next().unwrap_or_default() {
        stem if plan(stem).exists() => plan::check(&module()?, &plan(stem)),
        "saxpy" => workloads::saxpy(&module()?),
        "real" => workloads::real(&module()?),
        "many" => workloads::many(&module()?),
        "kernel_named_memcpy" => workloads::memcpy(&module()?, true),
        "own_memcpy" => workloads::memcpy(&module()?, false),
        "operations" => Ok(operations::wide(&module()?)? + &operations::state(&module()?)?),
        "warp" => operations::warp(&module()?),
        "math" => math::check(&module()?, None),
        "frem" => math::check(&module()?, Some("frem")),
        "numba" => numba::agree(path),
        "fault" => {
            let output =
                Command::new("compute-sanitizer").arg(program).arg("fault").arg(path).output();
            let report = String::from_utf8(output.context("cannot run compute-sanitizer")?.stdout)?;
            let line = report.lines().find(|line| line.contains(" at ")).unwrap_or(&report);
            ensure!(line.contains("leaf.py:42"), "the wrong line is blamed: {report}");
            Ok(line.trim_start_matches(['=', ' ']).into())
        }
        other => bail!("no check is called {other}"),
    }
}
