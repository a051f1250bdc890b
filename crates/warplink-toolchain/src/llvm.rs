//! Finding an LLVM shared library.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Search, entries, env, numbers};

/// The first whose C API has all that the linker calls.
pub const OLDEST_LLVM: u32 = 18;

/// Looks at `WARPLINK_LLVM`, the calling rustc, the default rustc, and then the system.
pub fn find_llvm() -> Search<PathBuf> {
    let mut search = Search::new();
    if let Some(path) = env::WARPLINK_LLVM.path() {
        // A wrong setting is never papered over with another LLVM.
        return match libraries_at(&path).into_iter().next() {
            Some(library) => search.end(Some(library), "WARPLINK_LLVM names it"),
            None => {
                let reason =
                    format!("WARPLINK_LLVM is `{}`, which is no LLVM library", path.display());
                search.end(None, reason)
            }
        };
    }
    type Folders = fn() -> Vec<PathBuf>;
    let sources: [(&str, Folders); 3] = [
        ("the calling rustc's own", calling_rustc),
        ("the default rustc's own", default_rustc),
        ("the system's newest", system),
    ];
    for (source, folders) in sources {
        let libraries = folders().into_iter().flat_map(|folder| libraries_at(&folder));
        match libraries.min_by_key(|library| std::cmp::Reverse(major(library))) {
            Some(old) if major(&old).is_some_and(|major| major < OLDEST_LLVM) => {
                let why = format!("{source}: {} is older than LLVM {OLDEST_LLVM}", old.display());
                search.passed_over.push(why);
            }
            Some(library) => return search.end(Some(library), format!("it is {source}")),
            None => search.passed_over.push(format!("{source}: there is none")),
        }
    }
    search
}

fn major(library: &Path) -> Option<u32> {
    numbers(library)
        .first()
        .copied()
        .or_else(|| numbers(&library.canonicalize().ok()?).first().copied())
}

/// The LLVM libraries that `path` is, or holds directly or in `lib` or `bin`.
fn libraries_at(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        // rustc's `libLLVM-22-rust-*.so` is a linker script that names the real file.
        let is_script = path.metadata().is_ok_and(|file| file.len() < 256);
        let script = is_script.then(|| std::fs::read_to_string(path).ok()).flatten();
        let named = script
            .as_deref()
            .and_then(|text| text.trim().strip_prefix("INPUT(")?.strip_suffix(')'));
        return vec![named.map_or(path.to_owned(), |name| path.with_file_name(name))];
    }
    let is_library = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_whole =
            ["libLLVM.", "libLLVM-", "LLVM-C."].iter().any(|start| name.starts_with(start));
        is_whole
            && [".so", ".dylib", ".dll"].iter().any(|kind| name.contains(kind))
            && file.is_file()
    };
    let folders = [path.to_owned(), path.join("lib"), path.join("bin")];
    let files =
        folders.iter().flat_map(|folder| [entries(folder, "libLLVM"), entries(folder, "LLVM-C")]);
    files.flatten().filter(is_library).flat_map(|file| libraries_at(&file)).collect()
}

/// rustc puts a folder of its sysroot first on its linker's `PATH`, and rustup puts the sysroot on
/// the library path, so no process has to be started to find it.
fn calling_rustc() -> Vec<PathBuf> {
    let tools = env::PATH.paths().into_iter().take(1).filter_map(|bin| {
        let rustlib = bin.ancestors().nth(2).filter(|folder| folder.ends_with("rustlib"))?;
        Some(rustlib.parent()?.to_owned())
    });
    let sysroots = tools.chain(env::LD_LIBRARY_PATH.paths());
    sysroots.filter(|lib| lib.join("rustlib").is_dir()).take(1).collect()
}

fn default_rustc() -> Vec<PathBuf> {
    let mut rustc = Command::new(env::RUSTC.get().unwrap_or("rustc".into()));
    let output = rustc.args(["--print", "sysroot"]).stdin(Stdio::null()).output();
    let text = output.ok().and_then(|output| String::from_utf8(output.stdout).ok());
    // A distribution's rustc has `/usr` as its sysroot, which the system search covers.
    let sysroot = text.map(|text| PathBuf::from(text.trim()));
    sysroot.filter(|path| path.is_absolute() && path != Path::new("/usr")).into_iter().collect()
}

fn system() -> Vec<PathBuf> {
    let mut folders = env::LD_LIBRARY_PATH.paths();
    folders.extend(env::CONDA_PREFIX.path());
    folders.extend(env::PROGRAM_FILES.path().map(|folder| folder.join("LLVM")));
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    for parent in
        ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/opt/homebrew/opt", "/usr/local/opt"]
    {
        folders.extend(entries(Path::new(parent), "llvm"));
        folders.push(parent.into());
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_linker_script_in_a_rust_sysroot() {
        let sysroot = tempfile::tempdir().unwrap();
        let lib = sysroot.path().join("lib");
        std::fs::create_dir(&lib).unwrap();
        let real = lib.join("libLLVM.so.22.1-rust-1.95.0-stable");
        std::fs::write(&real, [0; 1000]).unwrap();
        std::fs::write(lib.join("libLLVMSupport.so"), [0; 1000]).unwrap();
        let script = "INPUT(libLLVM.so.22.1-rust-1.95.0-stable)\n";
        std::fs::write(lib.join("libLLVM-22-rust-1.95.0-stable.so"), script).unwrap();
        assert_eq!(libraries_at(sysroot.path()), [real.clone(), real.clone()]);
        assert_eq!(major(&real), Some(22));
    }
}
