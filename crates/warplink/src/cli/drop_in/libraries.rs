//! Finds the libraries that `-l` names.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use warplink::{Diagnostics, Input};
use warplink_diagnostic::error;
use warplink_toolchain::{Cuda, ask, entries, env};

use super::call::{Call, Named};

/// As the host linker spells a library. An archive comes first: only that can have code to link.
fn file_names(name: &str) -> Vec<String> {
    match name.strip_prefix(':') {
        Some(exact) => vec![exact.into()],
        None => vec![format!("lib{name}.a"), format!("{name}.lib"), format!("lib{name}.so")],
    }
}

fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let names = file_names(name);
    let mut files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.find(|file| file.is_file())
}

/// Whether the host link will find a library by itself, as it does `-lm`.
fn is_the_hosts(name: &str, call: &Call, toolkit: &[PathBuf]) -> bool {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut folders = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64", &multiarch]
        .map(PathBuf::from)
        .to_vec();
    folders.extend(toolkit.iter().flat_map(|folder| [folder.clone(), folder.join("stubs")]));
    // pip's wheels have `libcudart.so.13` alone.
    let is_versioned = |folder: &PathBuf| !entries(folder, &format!("lib{name}.so.")).is_empty();
    let compiler = call.host_compiler.clone().unwrap_or("gcc".into());
    let compiler = if compiler.is_dir() { compiler.join("gcc") } else { compiler };
    let compiler_has = |file: &String| {
        let answer = ask(&compiler, &[&format!("-print-file-name={file}")]);
        answer.is_ok_and(|path| Path::new(path.trim()).is_absolute())
    };
    find(name, &folders).is_some()
        || call.folders.iter().chain(toolkit).any(is_versioned)
        || (cfg!(unix) && file_names(name).iter().any(compiler_has))
}

pub fn inputs(
    call: &Call,
    cuda: Option<&Cuda>,
    allows_missing: bool,
) -> Result<Vec<Input>, Diagnostics> {
    let toolkit = cuda.map(Cuda::library_folders).unwrap_or_default();
    let folders = [&call.folders[..], &env::LIBRARY_PATH.paths(), &env::LIB.paths()].concat();
    let (mut inputs, mut problems) = (Vec::new(), Diagnostics::default());
    for named in &call.named {
        let name = match named {
            // MSVC's linker looks for a file in its folders too.
            Named::File(path) => {
                let elsewhere =
                    path.to_str().filter(|name| name.ends_with(".lib") && !path.exists());
                let found = elsewhere.and_then(|name| find(&format!(":{name}"), &folders));
                inputs.push(found.unwrap_or(path.clone()));
                continue;
            }
            Named::Library(name) => name,
        };
        // nvcc adds that library unasked, and looks for it where pip's toolkit does not have it.
        let is_runtime = name == "cudadevrt";
        match find(name, &folders).or_else(|| if is_runtime { find(name, &toolkit) } else { None })
        {
            Some(path) => inputs.push(path),
            None if is_runtime || allows_missing || is_the_hosts(name, call, &toolkit) => {}
            None => {
                let list =
                    folders.iter().map(|folder| format!("`{}`", folder.display())).join(", ");
                let searched = if folders.is_empty() {
                    "no `-L` folder was given".into()
                } else {
                    format!("looked in {list}")
                };
                let file = &file_names(name)[0];
                let problem = error!(MISSING_LINK_LIBRARY, "cannot find the library `-l{name}`")
                    .note(format!("{searched}; the system's folders have no `{file}` either"));
                problems.push(problem.help("add its folder with `-L`"));
            }
        }
    }
    problems.checkpoint()?;
    Ok(inputs.into_iter().map(Input::new).collect())
}
