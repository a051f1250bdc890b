//! `cargo xtask test-parts`: compares the cubins that are merged from parts with whole-program ptxas's,
//! kernel by kernel, for every case and workload, on six architectures and with each toolkit.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use warplink_testkit::case::Case;
use warplink_testkit::{Tool, root};

use super::recording::Recording;
use super::{case_arguments, cuda_tool, target_dir, warplink};
use crate::process::Run;

#[derive(clap::Args)]
pub struct Options {
    /// Compare the PTX files in this folder, in place of the cases and workloads
    #[arg(long, value_name = "DIR")]
    modules: Option<PathBuf>,
    /// The folder of each toolkit [default: the pinned CUDA 12 and 13]
    #[arg(long, value_name = "DIR")]
    toolkit: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "75,80,90,90a,100,120")]
    arch: Vec<String>,
    /// The `warplink` to test [default: a release build]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Only write the modules, to `target/parts`
    #[arg(long)]
    collect: bool,
}

/// Writes the PTX of every input, for the oldest architecture that takes it.
fn collect(folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    // A case that is an error, or whose output is no PTX, leaves no file.
    let link = |inputs: &Path, arguments: &[String], more: &[&str], name: &str| {
        let output = folder.join(format!("{name}.ptx"));
        warplink()
            .current_dir(inputs)
            .args(arguments)
            .args(more)
            .arg("-o")
            .arg(output)
            .output()
            .map(drop)
    };
    for (kind, variants) in [("ir", ["llvm", "nvvm"]), ("rust", ["release", "debug"])] {
        for case in Case::of_folder(kind).iter().filter(|case| case.all("error").is_empty()) {
            for variant in variants.into_iter().filter(|variant| case.allows(variant)) {
                let name = format!("case.{}.{variant}", case.name());
                let inputs = scratch.path().join(&name);
                link(&inputs, &case_arguments(case, variant, &inputs, "sm_75")?, &[], &name)?;
            }
        }
    }
    for case in fs::read_dir(root().join("crates/warplink/tests/numba"))?
        .flatten()
        .filter(|case| case.path().is_dir())
    {
        let inputs: Vec<_> = fs::read_dir(case.path())?
            .flatten()
            .map(|file| file.path().display().to_string())
            .collect();
        for backend in ["llvm", "nvvm"] {
            let arguments = [&["link".to_owned()], &inputs[..]].concat();
            link(
                folder,
                &arguments,
                &["--backend", backend],
                &format!("numba.{}.{backend}", case.file_name().display()),
            )?;
        }
    }
    for name in ["saxpy", "real", "many", "operations"] {
        let recording = Recording::of_crate(&root().join("gpu"), name, scratch.path().join(name))?;
        link(folder, &recording.arguments, &["--arch=sm_75"], &format!("rust.{name}"))?;
    }
    for (source, name, flags) in [
        ("features", "features", "-arch=sm_75"),
        ("features", "features.clusters", "-arch=sm_90"),
        ("features", "features.lines", "-arch=sm_75 -lineinfo"),
        ("thrust", "thrust", "-arch=sm_75"),
    ] {
        let mut nvcc = cuda_tool("nvcc");
        nvcc.arg("-ptx").args(flags.split(' ')).arg(root().join(format!("gpu/parts/{source}.cu")));
        nvcc.arg("-o").arg(folder.join(format!("cuda.{name}.ptx"))).run()?;
    }
    // CUDA 13 marks its PTX as of version 9.0 whatever it holds, and older toolkits refuse that unread.
    for module in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
        fs::write(
            &module,
            fs::read_to_string(&module)?.replacen(".version 9.0", ".version 8.0", 1),
        )?;
    }
    Ok(())
}

/// What became of one module, for one architecture and toolkit, and the details.
fn compare(
    program: &Path,
    module: &Path,
    arch: &str,
    toolkit: &Path,
) -> Result<(&'static str, String)> {
    let scratch = tempfile::tempdir()?;
    let link = |flag: &str| {
        let (mut command, cubin) =
            (Command::new(program), scratch.path().join(format!("{flag}.cubin")));
        command.env("CUDA_HOME", toolkit).arg("link").arg(module).args([
            "--no-cache",
            "-j1",
            "--time",
            "--arch",
            arch,
            flag,
        ]);
        let output = command.arg("-o").arg(&cubin).output()?;
        anyhow::Ok((fs::read(cubin).ok(), String::from_utf8_lossy(&output.stderr).into_owned()))
    };
    let ((whole, _), (merged, log)) = (link("--no-split")?, link("--split-finely")?);
    let (whole, merged) = match (whole, merged) {
        (None, None) => return Ok(("not for this architecture or toolkit", String::new())),
        (Some(whole), Some(merged)) => (whole, merged),
        _ => return Ok(("FAILED: only one links", log)),
    };
    if let Some((_, rest)) = log.split_once("was assembled whole, because ") {
        ensure!(whole == merged, "{} fell back to other bytes", module.display());
        return Ok(("assembled whole", rest.lines().next().unwrap_or_default().into()));
    }
    // A module that is one part may have sections that the comparison does not know.
    if whole == merged {
        return Ok(("the same", String::new()));
    }
    let differences = match warplink_cubin::compare(&whole, &merged) {
        Ok(differences) => differences,
        Err(problem) => return Ok(("FAILED: cannot be compared", problem.to_string())),
    };
    let mut kernels: Vec<_> = differences.iter().map(|difference| &difference.kernel).collect();
    kernels.dedup();
    let has_other_code = differences.iter().any(|difference| difference.section == ".text");
    // With function pointers ptxas orders the driver's functions by a hash, which the base cannot follow.
    let [mut one, mut other] =
        [warplink_cubin::slot_names(&whole)?, warplink_cubin::slot_names(&merged)?];
    let is_reordered = one != other && {
        one.sort();
        other.sort();
        one == other
    };
    let is_of_slots = |difference: &warplink_cubin::Difference| {
        let is_of_size = difference.facts.iter().flatten().any(|fact| fact.contains(" bytes, "));
        !is_of_size
            && [".text", ".nv.constant4", ".nv.constant.pic"]
                .iter()
                .any(|end| difference.section.ends_with(end))
    };
    Ok(match differences.first() {
        None => ("the same", String::new()),
        Some(_) if is_reordered && differences.iter().all(is_of_slots) => (
            "the same but for the order of the slots",
            module.file_name().unwrap_or_default().display().to_string(),
        ),
        Some(first) if has_other_code => (
            "DIFFERENT code",
            format!(
                "{} kernels; {}",
                kernels.len(),
                differences.iter().find(|difference| !is_of_slots(difference)).unwrap_or(first)
            ),
        ),
        Some(first) => ("DIFFERENT beside the code", first.to_string()),
    })
}

pub fn run(options: Options) -> Result<()> {
    let own = target_dir().join("parts");
    if options.program.is_none() {
        super::prepare()?;
    }
    if options.modules.is_none() {
        collect(&own)?;
    }
    if options.collect {
        return Ok(());
    }
    let program = options.program.unwrap_or(target_dir().join("release/warplink"));
    let mut toolkits = options.toolkit;
    if toolkits.is_empty() {
        toolkits = vec![Tool::Cuda12.home(), Tool::Cuda13.home()];
    }
    let mut modules: Vec<_> =
        fs::read_dir(options.modules.unwrap_or(own))?.flatten().map(|entry| entry.path()).collect();
    modules.sort_by_key(|module| module.metadata().map_or(0, |file| file.len()));
    let mut tasks = Vec::new();
    for module in &modules {
        tasks.extend(
            options
                .arch
                .iter()
                .flat_map(|arch| toolkits.iter().map(move |toolkit| (module, arch, toolkit))),
        );
    }
    let (tasks, mut outcomes) = (Mutex::new(tasks), BTreeMap::<_, BTreeMap<_, Vec<_>>>::new());
    let work = || {
        let next = std::iter::from_fn(|| tasks.lock().ok()?.pop());
        next.map(|task| Ok((task, compare(&program, task.0, task.1, task.2)?)))
            .collect::<Result<Vec<_>>>()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism()?.get()).map(|_| scope.spawn(work)).collect();
        for thread in threads {
            for ((module, arch, toolkit), (outcome, details)) in
                thread.join().ok().context("a thread panicked")??
            {
                let [module, toolkit] =
                    [module, toolkit].map(|path| path.file_name().unwrap_or_default().display());
                outcomes
                    .entry(outcome)
                    .or_default()
                    .entry(details)
                    .or_default()
                    .push(format!("{module} on {arch} with {toolkit}"));
            }
        }
        anyhow::Ok(())
    })?;
    for (outcome, by_details) in &outcomes {
        println!("{outcome}: {}", by_details.values().map(Vec::len).sum::<usize>());
        for (details, runs) in by_details.iter().filter(|(details, _)| !details.is_empty()) {
            println!("    {} such as {}: {details}", runs.len(), runs[0]);
        }
    }
    ensure!(
        !outcomes.keys().any(|outcome| outcome.starts_with(char::is_uppercase)),
        "the cubins differ"
    );
    Ok(())
}

/// Fills `target/gpu-parts` with `gpu/parts` and what its script needs, and runs that with these modes.
pub fn bundle(modes: &[&str]) -> Result<()> {
    super::prepare()?;
    let (folder, scratch) = (super::bundle::Bundle::new("gpu-parts")?.folder, tempfile::tempdir()?);
    for source in fs::read_dir(root().join("gpu/parts"))?.flatten() {
        fs::copy(source.path(), folder.join(source.file_name()))?;
    }
    fs::copy(target_dir().join("release/warplink"), folder.join("warplink"))?;
    let many = Recording::of_crate(&root().join("gpu"), "many", scratch.path().into())?;
    many.warplink(&folder.join("many.ptx")).run()?;
    if modes.is_empty() {
        println!(
            "run `python3 run.py gpu` in {}, on a machine with an sm_90 GPU",
            folder.display()
        );
        return Ok(());
    }
    let mut script = Command::new("python3");
    script.env("CUDA_HOME", Tool::Cuda13.home()).env("WARPLINK_CLANG", warplink_testkit::clang());
    script.arg(folder.join("run.py")).args(modes).run()
}
