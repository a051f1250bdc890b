//! Finding an LLVM shared library.

use std::path::{Path, PathBuf};

use crate::{Search, ask, entries, env, executable, numbers};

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
        ("the calling rustc's own", || calling_rustc().into_iter().collect()),
        ("the default rustc's own", default_rustc),
        ("the system's newest", system),
    ];
    let mut oldest = OLDEST_LLVM;
    for (index, (source, folders)) in sources.into_iter().enumerate() {
        // The calling rustc has no library, so any other has to be new enough for its bitcode.
        if index == 1 {
            oldest = oldest.max(calling_rustcs_llvm().unwrap_or(0));
        }
        let libraries = folders().into_iter().flat_map(|folder| libraries_at(&folder));
        // One whose version is unknown may do, which one that is too old cannot.
        let rank = |library: &PathBuf| {
            let major = major(library);
            std::cmp::Reverse((major.is_none_or(|major| major >= oldest), major))
        };
        match libraries.min_by_key(rank) {
            Some(old) if major(&old).is_some_and(|major| major < oldest) => {
                let why = format!("{source}: {} is older than LLVM {oldest}", old.display());
                search.passed_over.push(why);
            }
            Some(library) => return search.end(Some(library), format!("it is {source}")),
            None => search.passed_over.push(format!("{source}: there is none")),
        }
    }
    search
}

/// The major version of the LLVM in the rustc that calls Warplink, or else in the default one.
pub fn rustcs_llvm() -> Option<u32> {
    calling_rustcs_llvm().or_else(|| llvm_in(env::RUSTC.path().unwrap_or("rustc".into())))
}

fn calling_rustcs_llvm() -> Option<u32> {
    llvm_in(calling_rustc()?.with_file_name("bin").join(executable("rustc")))
}

fn llvm_in(rustc: PathBuf) -> Option<u32> {
    ask(rustc, &["-vV"]).ok()?.split_once("LLVM version: ")?.1.split('.').next()?.parse().ok()
}

/// The commands that install this release of LLVM, or a later one, where [`find_llvm`] finds it.
pub fn install_llvm(major: u32) -> String {
    commands_for(std::env::consts::OS, major)
}

fn commands_for(system: &str, major: u32) -> String {
    let (own, in_conda) = match system {
        "macos" => (format!("brew install llvm@{major}"), "libllvm"),
        "windows" => ("winget install --id LLVM.LLVM".into(), "libllvm-c"),
        _ => (format!("apt install libllvm{major}"), "libllvm"),
    };
    format!("run `{own}` or `conda install -c conda-forge {in_conda}{major}`")
}

/// A library's major version. `LLVM-C.dll` and Homebrew's `libLLVM.dylib` have none in their names,
/// but each installation has clang's folder, or conda's record, of the same version.
fn major(library: &Path) -> Option<u32> {
    let first = |path: &Path| numbers(path).first().copied();
    let real = library.canonicalize().unwrap_or_else(|_| library.into());
    first(library).or_else(|| first(&real)).or_else(|| {
        let root = real.parent()?.parent()?;
        let conda = root.with_file_name("conda-meta");
        let records =
            if root.ends_with("Library") { entries(&conda, "libllvm-c") } else { Vec::new() };
        records
            .into_iter()
            .chain(entries(&root.join("lib/clang"), ""))
            .find_map(|path| first(&path))
    })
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
/// the library path, so no process has to be started to find it. This gives the sysroot's `lib`.
fn calling_rustc() -> Option<PathBuf> {
    let tools = env::PATH.paths().into_iter().take(1).filter_map(|bin| {
        let rustlib = bin.ancestors().nth(2).filter(|folder| folder.ends_with("rustlib"))?;
        Some(rustlib.parent()?.to_owned())
    });
    tools.chain(env::LD_LIBRARY_PATH.paths()).find(|lib| lib.join("rustlib").is_dir())
}

fn default_rustc() -> Vec<PathBuf> {
    let text = ask(env::RUSTC.path().unwrap_or("rustc".into()), &["--print", "sysroot"]).ok();
    // A distribution's rustc has `/usr` as its sysroot, which the system search covers.
    let sysroot = text.map(|text| PathBuf::from(text.trim()));
    sysroot.filter(|path| path.is_absolute() && path != Path::new("/usr")).into_iter().collect()
}

fn system() -> Vec<PathBuf> {
    let mut folders = env::LD_LIBRARY_PATH.paths();
    // On Windows conda keeps libraries under `Library`, and other installers add theirs to `PATH`.
    folders.extend(env::CONDA_PREFIX.path().into_iter().flat_map(|own| [own.join("Library"), own]));
    folders.extend(env::PROGRAM_FILES.path().map(|folder| folder.join("LLVM")));
    if cfg!(windows) {
        folders.extend(env::PATH.paths());
        return folders;
    }
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    // Homebrew links each release into `opt`, and MacPorts keeps them in `libexec`.
    let homebrew = env::HOMEBREW_PREFIX.path().map(|prefix| prefix.join("opt"));
    let usual =
        "/usr/lib /usr/lib64 /usr/local/lib /opt/homebrew/opt /usr/local/opt /opt/local/libexec";
    for parent in homebrew.into_iter().chain(usual.split(' ').map(PathBuf::from)) {
        folders.extend(entries(&parent, "llvm"));
        folders.push(parent);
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

    #[test]
    fn a_library_with_no_number_has_its_installations_version() {
        let folder = tempfile::tempdir().unwrap();
        for (root, library, witness, version) in [
            ("LLVM", "bin/LLVM-C.dll", "lib/clang/21/include/stddef.h", 21),
            ("llvm", "lib/libLLVM.dylib", "lib/clang/23/include/stddef.h", 23),
            ("conda/Library", "bin/LLVM-C.dll", "../conda-meta/libllvm-c22-22.1.5-0.json", 22),
        ] {
            let root = folder.path().join(root);
            for file in [library, witness].map(|name| root.join(name)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, [0; 1000]).unwrap();
            }
            assert_eq!(libraries_at(&root), [root.join(library)]);
            assert_eq!(major(&root.join(library)), Some(version));
        }
    }

    #[test]
    fn each_system_gets_its_own_command() {
        assert!(commands_for("macos", 22).starts_with("run `brew install llvm@22` or"));
        assert!(commands_for("windows", 22).ends_with("conda-forge libllvm-c22`"));
    }
}
