//! `cargo xtask differ`: bundles generated programs, linked in several ways, with the results that
//! the CPU gives. The bundle's runner compares the GPU with those, and names the seed of each failure.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use warplink_testkit::programs::Sources;
use warplink_testkit::{Tool, device_rustc};

use super::bundle::Bundle;
use super::recording::Recording;
use crate::process::Run;

/// The programs that share a crate, and so a module.
const BATCH: u64 = 20;
/// The seeds of the data for each driver of the standard library.
const LIBRARY_SEEDS: u64 = 20;
/// Beside the default link with each LLVM, a batch gets the next of these, on each LLVM in turn.
const OTHER_LINKS: [&[&str]; 9] = [
    &["--split-finely"],
    &["--split-finely", "-O1"],
    &["--no-split"],
    &["-O1"],
    &["-O2", "--no-split"],
    &["-Os"],
    &["-O0"],
    &["-Oz", "--no-split"],
    &["-O2"],
];
/// rustc's level, for each batch in turn.
const RUSTC_LEVELS: [&str; 5] = ["3", "2", "3", "s", "1"];

#[derive(clap::Args)]
pub struct Options {
    /// How many programs to generate
    #[arg(long, default_value_t = 2000)]
    programs: u64,
    /// The seed of the first program; the others count up from it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Leave out the drivers of the standard library
    #[arg(long)]
    no_library: bool,
    /// Test this executable in place of a new build
    #[arg(long, value_name = "FILE")]
    warplink: Option<PathBuf>,
}

enum Part {
    Library,
    Generated(Range<u64>),
}

pub fn run(options: &Options) -> Result<()> {
    if options.warplink.is_none() {
        super::prepare()?;
    }
    let bundle = Bundle::new("differ-bundle")?;
    let end = options.seed + options.programs;
    let starts = (options.seed..end).step_by(BATCH as usize);
    let batches = starts.map(|start| Part::Generated(start..end.min(start + BATCH)));
    let library = if options.no_library { None } else { Some(Part::Library) };
    let parts = Mutex::new(library.into_iter().chain(batches));
    let next = || parts.lock().ok()?.next();
    let work = || std::iter::from_fn(next).try_for_each(|part| add(&bundle, options, &part));
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism()?.get()).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().ok().context("a thread panicked")?)
    })?;
    println!(
        "a seed that fails is rebuilt alone by `cargo xtask differ --no-library --programs 1 --seed SEED`"
    );
    bundle.finish(&[])
}

fn add(bundle: &Bundle, options: &Options, part: &Part) -> Result<()> {
    let (name, sources, arguments, turn) = match part {
        Part::Library => {
            let seeds = (options.seed..options.seed + LIBRARY_SEEDS).map(|seed| seed.to_string());
            ("library".into(), Sources::library(), seeds.collect(), 0)
        }
        Part::Generated(seeds) => {
            let turn = (seeds.start / BATCH) as usize;
            (format!("seeds{}", seeds.start), Sources::generated(seeds.clone()), Vec::new(), turn)
        }
    };
    // The sources are kept, for whoever has to trace a failure.
    let folder = super::target_dir().join("differ").join(&name);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("main.rs"), sources.main)?;
    fs::write(folder.join("tables.rs"), sources.tables)?;
    let plan = on_the_cpu(&folder, &arguments).with_context(|| folder.display().to_string())?;
    bundle.plan(&name, &plan)?;
    let recording = for_the_gpu(&folder, RUSTC_LEVELS[turn % RUSTC_LEVELS.len()])?;

    let is_newest = |round: usize| round % 2 == 1;
    let mut links = vec![(false, &[][..]), (true, &[][..])];
    match part {
        Part::Library => {
            links.extend(OTHER_LINKS.iter().enumerate().map(|(at, flags)| (is_newest(at), *flags)))
        }
        Part::Generated(_) => links.push((is_newest(turn), OTHER_LINKS[turn % OTHER_LINKS.len()])),
    }
    for (is_newest, flags) in links {
        let mut link = options.warplink.as_ref().map_or_else(super::warplink, Command::new);
        link.args(&recording.arguments).args(flags).arg("--no-cache");
        if is_newest {
            link.env("WARPLINK_LLVM", Tool::Llvm23.home());
        }
        let llvm = if is_newest { "llvm23" } else { "rustc" };
        bundle.link(&mut link, &format!("{name}.{llvm}{}.ptx", flags.concat()))?;
    }
    Ok(())
}

/// Runs the programs unoptimized, so that the oracle shares no pass with the code under test.
fn on_the_cpu(folder: &Path, arguments: &[String]) -> Result<String> {
    let rustc = |words: &str| {
        Command::new("rustc").current_dir(folder).arg("--edition=2021").args(words.split(' ')).run()
    };
    rustc("tables.rs --crate-type=rlib -o libhost_tables.rlib")?;
    rustc("main.rs --extern=tables=libhost_tables.rlib -o host")?;
    let plan = Command::new(folder.join("host")).args(arguments).read()?;
    fs::remove_file(folder.join("host"))?;
    Ok(plan)
}

fn for_the_gpu(folder: &Path, level: &str) -> Result<Recording> {
    let rustc = |words: &str| -> Result<Command> {
        let mut rustc = device_rustc(&std::env::current_exe()?);
        rustc.current_dir(folder).arg(format!("-Copt-level={level}"));
        rustc.arg("-Ctarget-cpu=sm_90").args(words.split(' '));
        Ok(rustc)
    };
    rustc("tables.rs --crate-type=rlib")?.run()?;
    let tables = folder.join("libtables.rlib");
    let mut main = rustc("main.rs --crate-type=cdylib")?;
    Recording::of(main.arg(format!("--extern=tables={}", tables.display())), folder.join("objects"))
}
