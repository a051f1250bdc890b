//! Loading the tools that were found, or saying why they are missing.

use std::path::{Path, PathBuf};

use warplink_cache::{Cache, Key};
use warplink_codegen::llvm::{Llvm, NEWEST_KNOWN};
use warplink_codegen::nvvm::Nvvm;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_target::Version;
use warplink_toolchain::{Cuda, OLDEST_LLVM, Search, find_llvm, fingerprint};

use crate::self_test;
use crate::worker::{Event, send};

const LLVM_HELP: &str = "install Rust with rustup, whose LLVM is used; or run `apt install libllvm22` or \
    `conda install -c conda-forge libllvm23`; or set WARPLINK_LLVM to an LLVM shared library";
pub const CUDA_HELP: &str = "set CUDA_HOME, or run `pip install 'cuda-toolkit[nvcc,nvvm]'`; `warplink doctor` shows where Warplink looked";

pub struct LoadedLlvm {
    pub llvm: Llvm,
    pub version: Version,
    pub path: PathBuf,
    pub reason: String,
}

/// Loads LLVM into this process, which must be a worker, and sees that it passes the self-test.
pub fn load_llvm(options: &[String], cache: Option<&Cache>) -> Result<LoadedLlvm, Diagnostic> {
    let Search { found, reason, passed_over } = find_llvm();
    let missing =
        |headline: String| Diagnostic::error(codes::MISSING_TOOL, headline).help(LLVM_HELP);
    let Some(path) = found else {
        let problem = missing(format!("LLVM is needed, but {reason}"))
            .help("for IR in LLVM 7's dialect, `--backend nvvm` needs none");
        return Err(passed_over.into_iter().fold(problem, Diagnostic::note));
    };
    let llvm = Llvm::load(&path, options).map_err(|error| {
        if let Some(limit) = crate::jobs::address_space_limit()
            && error.contains("failed to map")
        {
            let headline = format!(
                "LLVM does not fit in the {} MB that `ulimit -v` allows",
                limit / 1_000_000
            );
            return Diagnostic::error(codes::IO, headline).note(error).help("raise the limit");
        }
        missing(format!("cannot use `{}` as LLVM: {error}", path.display()))
            .note(format!("it was chosen because {reason}"))
            .note(format!("LLVM {OLDEST_LLVM} or later, built with the NVPTX target, is needed"))
    })?;
    let loaded = LoadedLlvm { llvm, version: llvm.release().version, path, reason };
    let own = fingerprint(&std::env::current_exe().unwrap_or_default());
    let key = Key::builder("self-test").part(fingerprint(&loaded.path)).part(own).finish();
    if cache.and_then(|cache| cache.get(&key)).is_none() {
        for (subject, check) in self_test::CHECKS {
            // LLVM may abort in a check, and then the parent gives this report.
            let refusal = loaded.refusal(subject);
            send(&Event::Testing(Some(refusal.clone())));
            check(llvm).map_err(|why| refusal.note(why))?;
        }
        send(&Event::Testing(None));
        cache.iter().for_each(|cache| cache.put(&key, b"passed"));
    }
    Ok(loaded)
}

impl LoadedLlvm {
    fn refusal(&self, subject: &str) -> Diagnostic {
        let headline = format!("LLVM {} fails Warplink's self-test at {subject}", self.version);
        Diagnostic::error(codes::UNSUPPORTED_LLVM, headline)
            .note(format!("using {}: {}", self.path.display(), self.reason))
            .help(format!("set WARPLINK_LLVM to a build of LLVM {OLDEST_LLVM} to {NEWEST_KNOWN}, or upgrade Warplink"))
    }
}

/// A part of the toolkit.
pub fn cuda_part<'a>(
    search: &'a Search<Cuda>,
    name: &str,
    part: fn(&Cuda) -> &Option<PathBuf>,
) -> Result<&'a Path, Diagnostic> {
    if let Some(path) = search.found.as_ref().and_then(|cuda| part(cuda).as_deref()) {
        return Ok(path);
    }
    let why = match &search.found {
        Some(cuda) => format!("the toolkit in `{}` has none", cuda.root.display()),
        None => search.reason.clone(),
    };
    Err(Diagnostic::error(
        codes::MISSING_TOOL,
        format!("the CUDA toolkit's {name} is needed, but {why}"),
    )
    .help(CUDA_HELP))
}

/// Loads libNVVM into this process, which must be a worker.
pub fn load_nvvm(search: &Search<Cuda>) -> Result<(Nvvm, &Path), Diagnostic> {
    let path = cuda_part(search, "libNVVM", |cuda| &cuda.libnvvm)?;
    let unusable = |error| {
        Diagnostic::error(
            codes::MISSING_TOOL,
            format!("cannot use `{}` as libNVVM: {error}", path.display()),
        )
        .help(CUDA_HELP)
    };
    Ok((Nvvm::load(path).map_err(unusable)?, path))
}
