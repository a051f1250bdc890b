//! Choosing the compilers, or saying before anything is compiled why there is none to use.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warplink_cache::Key;
use warplink_diagnostic::{Diagnostic, codes, error};
use warplink_session::{Memo, Session};
use warplink_toolchain::{
    Family, HostCompiler, HostLimits, Kit, clang_candidates, env, fingerprint, host_candidates,
    on_path,
};

const CUDA_HELP: &str = "set CUDA_HOME, or run `pip install 'cuda-toolkit[nvcc,cudart,cccl]'`; `warplink doctor` shows where Warplink looked";
const HOST_HELP: &str = if cfg!(windows) {
    "install Visual Studio's \"Desktop development with C++\"; its installer also offers older MSVC toolsets"
} else {
    "install g++, or name a compiler with `--host-compiler`"
};
/// The first that calls the runtime and fatbinary as CUDA 12 needs.
const OLDEST_CLANG: u32 = 17;

pub fn kit(session: &Session) -> Result<Kit, Diagnostic> {
    let search = session.cuda();
    search.found.as_ref().map(Kit::of).ok_or_else(|| {
        error!(MISSING_TOOL, "a CUDA toolkit is needed, but {}", search.reason).help(CUDA_HELP)
    })
}

pub fn lacks(kit: &Kit, part: &str) -> Diagnostic {
    error!(MISSING_TOOL, "the CUDA toolkit in `{}` has no {part}", kit.root.display())
        .help(CUDA_HELP)
}

/// A path, or a name on `PATH`.
pub fn program(name: &Path, role: &str) -> Result<PathBuf, Diagnostic> {
    let found = match name.to_str() {
        Some(bare) if name.components().count() == 1 => on_path(bare.trim_end_matches(".exe")),
        _ => std::path::absolute(name).ok().filter(|path| path.is_file()),
    };
    found.ok_or_else(|| error!(MISSING_TOOL, "cannot find `{}`, {role}", name.display()))
}

/// A fact about a file, from the cache unless the file was replaced. So a build with nothing to do
/// starts no process and reads no library.
pub fn remembered<T: Serialize + DeserializeOwned, E>(
    session: &Session,
    fact: &str,
    file: &Path,
    find_out: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let key = Key::builder("build-fact").part(fact).part(file.as_os_str().as_encoded_bytes());
    Memo::new(session.cache()).get_or(&key.part(fingerprint(file)).finish(), find_out)
}

fn identify(session: &Session, program: &Path) -> Result<HostCompiler, String> {
    remembered(session, "compiler", program, || HostCompiler::identify(program))
}

fn cannot_use(program: &Path, why: &str) -> Diagnostic {
    error!(MISSING_TOOL, "cannot use `{}` as a compiler: {why}", program.display())
}

/// The compiler that the user named, else the first installed one within `limits`.
pub fn host(
    session: &Session,
    named: Option<&Path>,
    limits: Option<HostLimits>,
) -> Result<HostCompiler, Diagnostic> {
    let named = named.map(|path| (path.to_owned(), "`--host-compiler`")).or_else(|| {
        env::HOST_COMPILERS.iter().find_map(|variable| Some((variable.path()?, variable.0)))
    });
    let candidates: Box<dyn Iterator<Item = PathBuf>> = match &named {
        Some((name, by)) => {
            // nvcc's `-ccbin` may be a folder.
            let inside = name.join(if cfg!(windows) { "cl.exe" } else { "g++" });
            let name = if name.is_dir() { &inside } else { name };
            Box::new([program(name, &format!("the host compiler that {by} names"))?].into_iter())
        }
        None => host_candidates(),
    };
    let mut refused = Vec::new();
    for program in candidates {
        let compiler = match identify(session, &program) {
            Err(why) if named.is_some() => return Err(cannot_use(&program, &why)),
            Err(_) => continue,
            Ok(compiler) => compiler,
        };
        let HostCompiler { family, version, .. } = compiler;
        let why = match limits.as_ref().map(|limits| limits.of(family)) {
            _ if cfg!(windows) != (family == Family::Msvc) => "on Windows it must be MSVC".into(),
            Some(range) if version > *range.end() => {
                format!("the newest supported is {}", range.end())
            }
            Some(range) if version < *range.start() => {
                format!("the oldest supported is {}", range.start())
            }
            _ => return Ok(compiler),
        };
        refused.push(format!("`{}` is {family} {version}; {why}", program.display()));
    }
    let headline = match &named {
        _ if refused.is_empty() => {
            return Err(error!(MISSING_TOOL, "no C++ compiler is installed").help(HOST_HELP));
        }
        Some((_, by)) => {
            format!("this CUDA toolkit does not support the host compiler that {by} names")
        }
        None => "this CUDA toolkit supports none of the installed host compilers".into(),
    };
    let problem = Diagnostic::error(codes::UNSUPPORTED_HOST_COMPILER, headline);
    Err(refused.into_iter().fold(problem, Diagnostic::note).help(HOST_HELP))
}

/// `WARPLINK_CLANG`, else the newest clang on `PATH`: each CUDA release needs a recent one.
pub fn clang(session: &Session) -> Result<HostCompiler, Diagnostic> {
    let help = "install a recent clang, or name one with WARPLINK_CLANG";
    let found = match env::WARPLINK_CLANG.path() {
        Some(name) => {
            let program = program(&name, "the clang that WARPLINK_CLANG names")?;
            Some(identify(session, &program).map_err(|why| cannot_use(&program, &why))?)
        }
        None => (clang_candidates().take(2).filter_map(|path| identify(session, &path).ok()))
            .min_by_key(|clang| std::cmp::Reverse(clang.version)),
    };
    match found {
        None => {
            Err(error!(MISSING_TOOL, "`--compiler clang` needs clang, but none is on PATH")
                .help(help))
        }
        Some(clang) if clang.family == Family::Clang && clang.version >= OLDEST_CLANG => Ok(clang),
        Some(HostCompiler { program, family, version }) => {
            let why =
                format!("it is {family} {version}, and clang {OLDEST_CLANG} or later is needed");
            Err(cannot_use(&program, &why).help(help))
        }
    }
}

/// The program that runs NVRTC, and that rustc runs as its linker.
pub fn worker(session: &Session) -> Result<PathBuf, Diagnostic> {
    session.worker_program().ok_or_else(|| {
        error!(MISSING_TOOL, "there is no `warplink` on PATH to work in").help(
            "call `warplink::init()` first in `main`, so that this program can be its own worker",
        )
    })
}
