//! `warplink doctor`

mod compare;
mod installation;

use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;
use warplink::check::Gpu;
use warplink::{Diagnostic, Diagnostics, Session};
use warplink_build::tools;
use warplink_diagnostic::printable;
use warplink_toolchain::{
    Cuda, HostCompiler, Kit, env, find_cuda, find_llvm, find_nvrtc, installed_gpus, ptxas_version,
};

use super::Report;
use super::machine::{DriverChoice, GpuList};
use installation::Installation;

#[derive(clap::Args)]
pub struct Args {
    /// GPUs that the tools must serve, such as sm_90 or H100 [default: this machine's]
    #[arg(long, value_name = "GPU,...")]
    gpu: Vec<GpuList>,
    /// The driver, as a CUDA version or its own: 13.0 or 580.65 [default: this machine's]
    #[arg(long, value_name = "VERSION")]
    driver: Option<DriverChoice>,
}

#[derive(Default, Serialize)]
struct Tool {
    name: &'static str,
    /// What does not work without it.
    needed_for: &'static str,
    path: Option<String>,
    version: Option<String>,
    /// The CUDA release that it comes from.
    release: Option<String>,
    /// Why this one was chosen.
    reason: Option<String>,
    /// Why it cannot be used.
    problem: Option<String>,
    passed_over: Vec<String>,
    /// How LLVM did in Warplink's self-test, if it passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    self_test: Option<String>,
}

impl Tool {
    fn new(name: &'static str, needed_for: &'static str, path: Option<&PathBuf>) -> Tool {
        let problem = path.is_none().then(|| "not found".into());
        let path = path.map(|path| path.display().to_string());
        Tool { name, needed_for, path, problem, ..Tool::default() }
    }

    fn loaded(self, outcome: Result<String, String>) -> Tool {
        match outcome {
            Ok(version) => Tool { version: Some(version), problem: None, ..self },
            Err(problem) if self.path.is_some() => Tool { problem: Some(problem), ..self },
            Err(_) => self,
        }
    }

    fn searched(self, reason: String, passed_over: Vec<String>) -> Tool {
        match self.path {
            Some(_) => Tool { reason: Some(reason), passed_over, ..self },
            None => Tool { problem: Some(reason), passed_over, ..self },
        }
    }

    fn text(&self) -> String {
        let found =
            [&self.release, &self.version, &self.path].into_iter().flatten().dedup().join("  ");
        let needed_for = self.needed_for;
        let mut lines = Vec::from_iter((!found.is_empty()).then_some(found));
        lines.extend(self.problem.iter().map(|why| format!("{why} (needed for {needed_for})")));
        lines.extend(self.self_test.iter().map(|result| format!("self-test {result}")));
        lines.extend(self.reason.iter().map(|reason| format!("because {reason}")));
        lines.extend(self.passed_over.iter().map(|place| format!("passed over {place}")));
        let lines = lines.iter().map(|line| printable(line)).join("\n           ");
        format!("{:10} {lines}", self.name)
    }
}

/// The compilers of `build`.
fn compilers(cuda: Option<&Cuda>) -> [Tool; 4] {
    let (session, kit) = (Session::new(), cuda.map(Kit::of));
    let nvrtc = find_nvrtc(kit.as_ref());
    let chosen = |name, needed_for, outcome: Result<HostCompiler, Diagnostic>| match outcome {
        Ok(found) => Tool::new(name, needed_for, Some(&found.program))
            .loaded(Ok(format!("{} {}", found.family, found.version))),
        Err(problem) => Tool::new(name, needed_for, None).searched(problem.message, problem.notes),
    };
    [
        Tool::new("nvcc", "build", kit.as_ref().and_then(|kit| kit.nvcc.as_ref())),
        chosen("C++", "build", tools::host(&session, None, kit.as_ref().map(Kit::limits))),
        chosen("clang", "build --compiler clang", tools::clang(&session)),
        Tool::new("NVRTC", "build --compiler nvrtc", nvrtc.found.as_ref())
            .searched(nvrtc.reason, nvrtc.passed_over),
    ]
}

/// The rows for the parts that only other programs use, and for the machine.
fn surveyed(found: &Installation) -> [Tool; 5] {
    let path = |name| found.part(name).map(|part| &part.path);
    let known = |tool: Tool, version: Option<String>| match version {
        Some(_) => Tool { version, problem: None, ..tool },
        None => tool,
    };
    let builtins = found.builtins.as_ref().and_then(|builtins| builtins.path.as_ref());
    let driver = found.driver_library.as_ref().map(|(path, _)| path);
    [
        Tool::new("builtins", "NVRTC", builtins),
        Tool::new("headers", "build", path("headers")),
        Tool::new("nvJitLink", "LTO-IR", path("nvJitLink")),
        known(Tool::new("glibc", "build on Linux", None), found.glibc.map(|one| one.to_string())),
        known(
            Tool::new("driver", "running kernels", driver),
            found.driver.map(|one| one.to_string()),
        ),
    ]
}

/// A missing tool is no failure: most jobs need only some.
pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let (llvm, search, described) =
        (find_llvm(), find_cuda(), warplink_link::describe(&Session::new()));
    let root = search.found.as_ref().map(|cuda| &cuda.root);
    let mut tools = vec![
        Tool::new("LLVM", "the default back end", llvm.found.as_ref())
            .searched(llvm.reason, llvm.passed_over)
            .loaded(described.llvm),
        Tool::new("CUDA", "cubins, libdevice and --backend nvvm", root)
            .searched(search.reason, search.passed_over),
    ];
    tools[0].self_test = described.self_test;
    if let Some(cuda) = &search.found {
        let release =
            cuda.ptxas.as_deref().and_then(ptxas_version).map(|version| version.to_string());
        tools.extend([
            Tool::new("ptxas", "cubins and fatbins", cuda.ptxas.as_ref())
                .loaded(release.ok_or("it does not run".into())),
            Tool::new("nvlink", "device links", cuda.nvlink.as_ref()),
            Tool::new("libNVVM", "--backend nvvm", cuda.libnvvm.as_ref()).loaded(described.libnvvm),
            Tool::new("libdevice", "__nv_ functions", cuda.libdevice.as_ref()),
        ]);
    }
    tools.extend(compilers(search.found.as_ref()));
    let (installed, mut gpus) = (installed_gpus(), GpuList::resolve(&args.gpu)?);
    if gpus.is_empty() {
        gpus.extend(installed.iter().flatten().map(|arch| Gpu::from(*arch)));
    }
    let limits = search.found.as_ref().map(|cuda| Kit::of(cuda).limits());
    let compiler = tools::host(&Session::new(), None, limits);
    let driver = args.driver.map(DriverChoice::resolve).transpose()?;
    let found = Installation::survey(search.found.as_ref(), compiler, gpus, driver);
    tools.extend(surveyed(&found));
    for tool in &mut tools {
        tool.release = found.dated(tool.name).map(|(_, release)| release.to_string());
    }
    let gpus = installed.map(|archs| archs.iter().join(", "));
    tools.push(Tool::new("GPU", "--arch native", None).loaded(gpus));
    tools.push(Tool::new("cache", "quick relinks", env::cache_folder().as_ref()));
    tools.iter().for_each(|tool| report.result("tool", tool, || tool.text()));
    // Warnings alone leave the exit status 0.
    let mismatches = Diagnostics::from_iter(found.mismatches());
    if mismatches.is_empty() { Ok(()) } else { Err(mismatches.deduplicated()) }
}
