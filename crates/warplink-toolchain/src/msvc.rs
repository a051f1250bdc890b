//! Visual Studio's toolsets, and the environment that each needs outside a developer prompt.
//!
//! A toolset is `VC/Tools/MSVC/<version>`, with the compiler in `bin/Hostx64/x64`. One Visual Studio
//! may have several, and its default is often too new for CUDA.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{entries, env, numbers, on_path};

fn toolset(compiler: &Path) -> Option<&Path> {
    compiler.ancestors().nth(4)
}

/// `_MSC_VER`: 1944 for the toolset 14.44.
pub fn version(compiler: &Path) -> Option<u32> {
    match numbers(toolset(compiler)?)[..] {
        [14, minor, ..] => Some(1900 + minor),
        _ => None,
    }
}

/// The developer prompt's compiler, then every toolset's, newest first.
pub fn candidates() -> impl Iterator<Item = PathBuf> {
    on_path("cl").into_iter().chain(std::iter::once_with(installed).flatten())
}

fn installed() -> Vec<PathBuf> {
    let programs = [env::PROGRAM_FILES, env::PROGRAM_FILES_X86].map(env::Variable::path);
    let years = (programs.into_iter().flatten())
        .flat_map(|folder| entries(&folder.join("Microsoft Visual Studio"), ""));
    let studios = years.flat_map(|year| entries(&year, "")).chain(env::VSINSTALLDIR.path());
    let mut toolsets: Vec<PathBuf> = studios
        .map(|studio| studio.join(r"VC\Tools\MSVC"))
        .chain(system::default_compiler().and_then(|cl| Some(toolset(&cl)?.parent()?.to_owned())))
        .flat_map(|folder| entries(&folder, "14."))
        .collect();
    toolsets.sort_by_cached_key(|toolset| (std::cmp::Reverse(numbers(toolset)), toolset.clone()));
    toolsets.dedup();
    let compilers = toolsets.iter().map(|toolset| toolset.join(r"bin\Hostx64\x64\cl.exe"));
    compilers.filter(|compiler| compiler.is_file()).collect()
}

/// The folders of the Windows SDK.
#[derive(Default)]
struct Sdk {
    programs: Vec<PathBuf>,
    headers: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
}

/// The toolset's own folders come first, so that they win over another's developer prompt.
pub fn environment(compiler: &Path) -> Result<Vec<(&'static str, OsString)>, String> {
    let toolset = toolset(compiler).ok_or("it is not in a toolset")?;
    let sdk = system::sdk()
        .or_else(|| env::INCLUDE.get().and(env::LIB.get()).map(|_| Sdk::default()))
        .ok_or("no Windows SDK is installed")?;
    let lists = [
        (env::PATH, compiler.parent().unwrap_or(toolset).to_owned(), sdk.programs),
        (env::INCLUDE, toolset.join("include"), sdk.headers),
        (env::LIB, toolset.join(r"lib\x64"), sdk.libraries),
    ];
    let joined = lists.into_iter().map(|(variable, own, sdk)| {
        let folders = [own].into_iter().chain(variable.paths()).chain(sdk);
        Ok((variable.0, std::env::join_paths(folders).map_err(|error| error.to_string())?))
    });
    joined.collect()
}

#[cfg(windows)]
mod system {
    use std::path::PathBuf;

    /// From Visual Studio's own register, which also knows installations in other folders.
    pub fn default_compiler() -> Option<PathBuf> {
        Some(find_msvc_tools::find_tool("x64", "cl.exe")?.path().to_owned())
    }

    pub fn sdk() -> Option<super::Sdk> {
        let sdk = find_msvc_tools::find_windows_sdk("x64")?;
        Some(super::Sdk {
            programs: sdk.path().map(PathBuf::from).collect(),
            headers: sdk.include().map(PathBuf::from).collect(),
            libraries: sdk.libs().map(PathBuf::from).collect(),
        })
    }
}

#[cfg(not(windows))]
mod system {
    pub fn default_compiler() -> Option<std::path::PathBuf> {
        None
    }

    pub fn sdk() -> Option<super::Sdk> {
        None
    }
}
