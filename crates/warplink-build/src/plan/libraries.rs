//! The libraries of a link, found as the linker would find them: the cache must know the files, and
//! the loader their folders.

use std::path::{Path, PathBuf};

use warplink_diagnostic::{Diagnostic, codes};
use warplink_toolchain::{Kit, env};

use super::files_named;
use crate::flags::Words;
use crate::quoting::{absolute, in_real_folder, is_same_place, unicode};
use crate::{BuildRequest, Cudart};

#[derive(Default)]
pub struct Libraries {
    /// The user's folders, then the toolkit's.
    pub folders: Vec<String>,
    /// The user's link flags, with each library spelled so that the linker finds it.
    pub flags: Vec<String>,
    /// Every file that those name.
    pub files: Vec<String>,
}

fn file_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

pub fn is_shared(path: &str) -> bool {
    path.ends_with(".so") || file_name(path).contains(".so.")
}

/// Whether a flag or a path names the CUDA runtime.
pub fn is_runtime(word: &str) -> bool {
    let name = file_name(word).trim_start_matches("-l").trim_start_matches(':');
    name.trim_start_matches("lib").starts_with("cudart")
}

/// `libNAME.so.N`: wheels and containers lack the link that `-l` looks for.
fn versioned(folder: &Path, name: &str) -> Option<PathBuf> {
    let prefix = format!("lib{name}.so.");
    let version =
        |path: &PathBuf| path.file_name()?.to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok();
    let files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    files.filter(|path| version(path).is_some()).max_by_key(version)
}

/// The file that a link leads to, if that is in another folder. The loader asks for its name there.
fn elsewhere(link: &str) -> Option<String> {
    let real = Path::new(link).canonicalize().ok()?;
    let folder = Path::new(link).parent()?.canonicalize().ok()?;
    (real.parent()? != folder).then(|| real.to_str().map(String::from))?
}

/// The folders that the loader searches unasked.
fn system_folders() -> [PathBuf; 3] {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [&multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from)
}

impl Libraries {
    /// `binaries` are the objects and libraries among the sources.
    pub fn find(
        request: &BuildRequest,
        kit: Option<&Kit>,
        binaries: &[String],
    ) -> Result<Libraries, Diagnostic> {
        let (mut folders, mut rest) = (request.library_folders.clone(), Vec::new());
        let mut words = Words(&request.link_flags);
        while let Some(flag) = words.0.first() {
            if let Some(pair) = words.forwarded() {
                rest.extend_from_slice(pair);
            } else if let Some(folder) = words.value(&["-L"]) {
                folders.push(folder.into());
            } else if flag.get(1..9).is_some_and(|name| name.eq_ignore_ascii_case("LIBPATH:")) {
                folders.extend(words.any().map(|flag| flag[9..].trim_matches('"').into()));
            } else {
                rest.extend(words.any().filter(|flag| !flag.is_empty()).cloned());
            }
        }
        let toolkit = kit.iter().flat_map(|kit| &kit.library_folders);
        let stubs = toolkit.clone().map(|folder| folder.join("stubs"));
        folders.extend(toolkit.cloned().chain(stubs.filter(|stubs| stubs.is_dir())));

        let mut libraries = Libraries {
            folders: folders.iter().map(|folder| absolute(folder)).collect::<Result<_, _>>()?,
            flags: binaries.to_vec(),
            files: binaries.to_vec(),
        };
        for file in files_named(&rest) {
            // `-soname` may name the output, which is no input.
            if !request.output.as_deref().is_some_and(|output| is_same_place(output, &file)) {
                libraries.files.push(absolute(file.as_ref())?);
            }
        }
        let mut words = Words(&rest);
        while let Some(flag) = words.0.first() {
            let is_bare =
                cfg!(windows) && flag.ends_with(".lib") && !flag.contains(['/', '\\', ':']);
            let name = if is_bare { words.any().map(String::as_str) } else { words.value(&["-l"]) };
            match name {
                Some(name) => drop(libraries.add(name)?),
                None => libraries.flags.extend(words.any().cloned()),
            }
        }
        request.libraries.iter().try_for_each(|name| libraries.add(name).map(drop))?;
        Ok(libraries)
    }

    /// Adds a library by its name after `-l`, and tells whether it was found.
    fn add(&mut self, name: &str) -> Result<bool, Diagnostic> {
        let mode =
            self.flags.iter().rfind(|flag| flag.contains("-Bstatic") || flag.contains("-Bdynamic"));
        let is_static = mode.is_some_and(|flag| flag.rfind("-Bstatic") > flag.rfind("-Bdynamic"));
        let names = match name.strip_prefix(':') {
            Some(file) => vec![file.to_owned()],
            None if cfg!(windows) => vec![format!("{}.lib", name.trim_end_matches(".lib"))],
            None if is_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let plain =
            |folder: &Path| names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        let numbered = |folder: &Path| if is_static { None } else { versioned(folder, name) };
        let list =
            if cfg!(windows) { env::LIB } else { env::LIBRARY_PATH }.get().unwrap_or_default();
        let mut others: Vec<PathBuf> = std::env::split_paths(&list)
            .filter_map(|folder| std::path::absolute(folder).ok())
            .collect();
        others.extend(system_folders().into_iter().chain(["/usr/local/lib".into()]));
        // The compiler's own folder may have it, except for the driver's library.
        let for_driver = if name == "cuda" { &others[..] } else { &[] };
        let found = (self.folders.iter().map(Path::new))
            .find_map(|folder| plain(folder).or_else(|| numbered(folder)))
            .or_else(|| others.iter().find_map(|folder| plain(folder)))
            .or_else(|| for_driver.iter().find_map(|folder| numbered(folder)));
        let found = found.as_deref().map(unicode).transpose()?;
        self.flags.push(match found.as_deref().map(file_name) {
            _ if cfg!(windows) => names[0].clone(),
            Some(file) if !names.iter().any(|name| name == file) => format!("-l:{file}"),
            _ => format!("-l{name}"),
        });
        self.files.extend(found.clone());
        Ok(found.is_some())
    }

    /// Adds the CUDA runtime unless the user has, and tells whether there is one.
    pub fn add_runtime(&mut self, cudart: Cudart) -> Result<bool, Diagnostic> {
        if self.flags.iter().any(|flag| is_runtime(flag)) {
            return Ok(true);
        }
        // A library with no device code should not need the runtime in order to load.
        self.flags.extend(cfg!(unix).then(|| "-Wl,--as-needed".into()));
        let is_found =
            self.add(if cudart == Cudart::Static { "cudart_static" } else { "cudart" })?;
        self.flags.pop_if(|_| !is_found);
        Ok(is_found)
    }

    /// Adds libcudadevrt before the runtime, which it calls.
    pub fn add_device_runtime(&mut self, path: String) {
        let runtime = self.flags.iter().position(|flag| is_runtime(flag));
        self.flags.insert(runtime.unwrap_or(self.flags.len()), path.clone());
        self.files.push(path);
    }

    /// The objects and archives that may hold the user's device code.
    pub fn linkable(&self) -> Result<Vec<String>, Diagnostic> {
        let is_linkable = |file: &&String| {
            let name = file_name(file).to_ascii_lowercase();
            [".a", ".o", ".lib", ".obj"].iter().any(|end| name.ends_with(end))
                && !is_runtime(&name)
                && !name.contains("cudadevrt")
        };
        self.files.iter().filter(is_linkable).map(|file| in_real_folder(file.as_ref())).collect()
    }

    /// Where the loader must look, so that the library needs no `LD_LIBRARY_PATH`.
    pub fn run_path(&self) -> Result<Vec<String>, Diagnostic> {
        let (mut folders, system) = (Vec::<String>::new(), system_folders());
        let shared = || self.files.iter().filter(|file| is_shared(file));
        for file in shared().cloned().chain(shared().filter_map(|file| elsewhere(file))) {
            let folder = Path::new(&file).parent().and_then(Path::to_str).unwrap_or_default();
            let is_known = system.iter().any(|known| known == Path::new(folder))
                || folders.iter().any(|known| known == folder);
            if is_known || folder.ends_with("/stubs") {
                continue;
            }
            if let Some(mark) =
                [":", "$ORIGIN", "$LIB", "$PLATFORM"].iter().find(|mark| folder.contains(*mark))
            {
                let message = format!("the library could not find `{file}` when it is loaded");
                return Err(Diagnostic::error(codes::MISSING_LIBRARY, message)
                    .note(format!("the loader does not take `{mark}` as part of a folder's name"))
                    .help("rename the folder, or link statically, as `--cudart static` does"));
            }
            folders.push(folder.into());
        }
        Ok(folders)
    }
}
