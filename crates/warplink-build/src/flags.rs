//! Takes out of the user's flags what Warplink has a default for or must spell itself, so that each
//! choice is made once and the user's wins.

use std::path::{Path, PathBuf};

use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::words::split_list;
use warplink_target::Target;

use crate::extension::Layout;
use crate::quoting::{in_real_folder, real_folder};
use crate::{BuildRequest, Compiler, Cudart, targets};

const DEFAULT_STANDARD: &str = "c++17";

#[derive(Clone, Default)]
pub struct Preprocessor {
    pub folders: Vec<String>,
    pub system_folders: Vec<String>,
    /// Each starts with `-D` or `-U`.
    pub macros: Vec<String>,
    pub forced_headers: Vec<String>,
}

#[derive(Default)]
pub struct Settings {
    pub targets: Vec<Target>,
    pub why_targets: String,
    pub rdc: bool,
    /// Whether the device link optimizes the whole program.
    pub lto: bool,
    pub cudart: Cudart,
    pub host_compiler: Option<PathBuf>,
    pub cuda_standard: String,
    pub cuda_preprocessor: Preprocessor,
    /// For the host side of `.cu` sources.
    pub host_flags: Vec<String>,
    /// The rest of the flags for `.cu` sources.
    pub cuda_flags: Vec<String>,
    pub cxx_standard: String,
    pub cxx_preprocessor: Preprocessor,
    pub cxx_flags: Vec<String>,
    pub extension: Option<Layout>,
}

/// Reads flags from the front of a list.
pub struct Words<'a>(pub &'a [String]);

impl<'a> Words<'a> {
    pub fn any(&mut self) -> Option<&'a String> {
        self.0.split_off_first()
    }

    /// The value of the next flag if it has one of these names, as `-x V`, `-x=V` or, for a name of
    /// one letter, `-xV`.
    pub fn value(&mut self, names: &[&str]) -> Option<&'a str> {
        let (word, rest) = self.0.split_first()?;
        let (value, rest) = names.iter().find_map(|name| match word.strip_prefix(name)? {
            "" => rest.split_first().map(|(value, rest)| (value.as_str(), rest)),
            joined => {
                Some((joined.strip_prefix('=').or((name.len() == 2).then_some(joined))?, rest))
            }
        })?;
        self.0 = rest;
        Some(value)
    }

    /// The next two words, if the first hands the second to another tool, as `-Xclang` does.
    pub fn forwarded(&mut self) -> Option<&'a [String]> {
        let is_prefix =
            |word: &String| (word.starts_with("-X") && !word.contains('=')) || word == "-mllvm";
        self.0.first().filter(|word| is_prefix(word)).and_then(|_| self.0.split_off(..2))
    }

    pub fn switch(&mut self, names: &[&str]) -> bool {
        let is_named = self.0.first().is_some_and(|word| names.contains(&word.as_str()));
        is_named && self.any().is_some()
    }
}

impl Preprocessor {
    /// Takes the next flag if it is for the preprocessor.
    fn take(&mut self, words: &mut Words<'_>) -> Result<bool, Diagnostic> {
        if let Some(folder) = words.value(&["-I", "--include-path"]) {
            self.folders.push(real_folder(Path::new(folder))?);
        } else if let Some(folder) = words.value(&["-isystem", "--system-include"]) {
            self.system_folders.push(real_folder(Path::new(folder))?);
        } else if let Some(definition) = words.value(&["-D", "--define-macro"]) {
            self.set_macro("-D", definition)?;
        } else if let Some(name) = words.value(&["-U", "--undefine-macro"]) {
            self.set_macro("-U", name)?;
        } else if let Some(header) = words.value(&["-include", "--pre-include"]) {
            let path = Path::new(header);
            let header = if path.is_file() { in_real_folder(path)? } else { header.into() };
            self.forced_headers.push(header);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn set_macro(&mut self, flag: &str, definition: &str) -> Result<(), Diagnostic> {
        let name = macro_name(definition);
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c == '_' || c.is_alphanumeric());
        if !is_name || definition.contains(['\n', '\r']) {
            return Err(error!(
                USAGE,
                "`{definition}` is not a macro's NAME or NAME=VALUE on one line"
            ));
        }
        self.macros.retain(|known| macro_name(&known[2..]) != name);
        self.macros.push(format!("{flag}{definition}"));
        Ok(())
    }

    /// The user's folders of headers.
    pub fn search_path(&self) -> Vec<String> {
        self.folders.iter().chain(&self.system_folders).cloned().collect()
    }

    /// As gcc and clang take them, and MSVC too but for the last two kinds.
    pub fn flags(&self) -> Vec<String> {
        let (system, forced) = if cfg!(windows) { ("-I", "-FI") } else { ("-isystem", "-include") };
        let paired = |flag: &str, values: &[String]| -> Vec<String> {
            values.iter().flat_map(|value| [flag.to_owned(), value.clone()]).collect()
        };
        let folders = self.folders.iter().map(|folder| format!("-I{folder}")).collect();
        let system = paired(system, &self.system_folders);
        [folders, system, self.macros.clone(), paired(forced, &self.forced_headers)].concat()
    }
}

fn macro_name(definition: &str) -> &str {
    definition.split(['=', '(']).next().unwrap_or_default()
}

/// Removes the flags that choose a C++ standard, and gives the last one's.
fn take_standard(flags: &mut Vec<String>) -> Option<String> {
    let standard = |flag: &str| {
        let prefixes = ["-std=", "--std=", "/std:", "-std:"];
        let value = prefixes.iter().find_map(|prefix| flag.strip_prefix(prefix))?;
        value.contains("++").then(|| value.to_owned())
    };
    let last = flags.iter().rev().find_map(|flag| standard(flag));
    flags.retain(|flag| standard(flag).is_none());
    last
}

/// `20` and `c++20` are the same.
fn standard(text: &str) -> Result<String, Diagnostic> {
    let year = ["c++", "gnu++"].iter().find_map(|prefix| text.strip_prefix(prefix));
    match year {
        None if text.len() == 2 && text.parse::<u8>().is_ok() => Ok(format!("c++{text}")),
        Some(year) if !year.is_empty() && year.chars().all(char::is_alphanumeric) => {
            Ok(text.into())
        }
        _ => Err(error!(USAGE, "`{text}` is not a language standard such as c++20")),
    }
}

/// The images of `-gencode arch=compute_90,code=[sm_90,compute_90]`.
fn generated_code(value: &str) -> Result<Vec<Target>, Diagnostic> {
    let bad = || error!(USAGE, "`-gencode {value}` lacks `arch=` or `code=`");
    let (Some((_, code)), true) = (value.split_once("code="), value.contains("arch=")) else {
        return Err(bad());
    };
    let code = code.split(",arch=").next().unwrap_or(code);
    targets::parse(&code.replace(['[', ']', '"', '\\'], "").replace("lto_", "sm_"))
}

impl Settings {
    pub fn of(request: &BuildRequest) -> Result<Settings, Diagnostic> {
        let folders = request.include_folders.iter().map(|folder| real_folder(folder));
        let folders = folders.collect::<Result<_, _>>()?;
        let mut common = Preprocessor { folders, ..Preprocessor::default() };
        request.defines.iter().try_for_each(|definition| common.set_macro("-D", definition))?;
        let mut settings = Settings {
            rdc: request.rdc,
            cudart: request.cudart,
            host_compiler: request.host_compiler.clone(),
            cuda_preprocessor: common.clone(),
            cxx_preprocessor: common,
            host_flags: request.host_flags.clone(),
            ..Settings::default()
        };
        let cuda_standard = settings.read_cuda_flags(request)?;
        settings.rdc |= settings.lto;
        let mut cxx_flags = request.cxx_flags.clone();
        let mut shared_flags = request.host_flags.clone();
        let (cxx_standard, shared_standard) =
            (take_standard(&mut cxx_flags), take_standard(&mut shared_flags));
        // Host and device code must agree, so a host flag only counts when nothing else chooses.
        let host_standard = take_standard(&mut settings.host_flags);
        let chosen = |choices: [&Option<String>; 3]| {
            standard(choices.into_iter().flatten().next().map_or(DEFAULT_STANDARD, String::as_str))
        };
        settings.cuda_standard = chosen([&cuda_standard, &request.standard, &host_standard])?;
        settings.cxx_standard = chosen([&cxx_standard, &request.standard, &shared_standard])?;
        shared_flags.append(&mut cxx_flags);
        settings.cxx_flags = sift(&shared_flags, &mut settings.cxx_preprocessor)?;
        settings.host_flags = sift(&settings.host_flags, &mut settings.cuda_preprocessor)?;

        (settings.targets, settings.why_targets) =
            match (&settings.targets[..], &request.targets[..]) {
                ([], []) => targets::default()?,
                ([], asked) | (asked, _) => {
                    (Target::merged(asked.iter().copied()), "they were asked for".into())
                }
            };
        Ok(settings)
    }

    /// Gives the standard that they choose.
    fn read_cuda_flags(&mut self, request: &BuildRequest) -> Result<Option<String>, Diagnostic> {
        let (mut words, mut standard) = (Words(&request.cuda_flags), None);
        let (mut arch, mut code) = (None, Vec::new());
        while !words.0.is_empty() {
            if self.cuda_preprocessor.take(&mut words)? {
            } else if let Some(list) = words.value(&["-Xcompiler", "--compiler-options"]) {
                self.host_flags.extend(split_list(list));
            } else if let Some(value) = words.value(&["-std", "--std"]) {
                standard = Some(value.to_owned());
            } else if let Some(value) = words.value(&["-rdc", "--relocatable-device-code"]) {
                self.rdc = value == "true";
            } else if words.switch(&["-dc", "--device-c", "-fgpu-rdc"]) {
                self.rdc = true;
            } else if let Some(value) = words.value(&["-cudart", "--cudart"]) {
                self.cudart = if value == "static" { Cudart::Static } else { Cudart::Shared };
            } else if let Some(program) = words.value(&["-ccbin", "--compiler-bindir"]) {
                self.host_compiler = Some(program.into());
            } else if let Some(value) = words.value(&["-gencode", "--generate-code"]) {
                self.lto |= value.contains("lto_");
                self.targets.extend(generated_code(value)?);
            } else if words.switch(&["-dlto", "--dlink-time-opt", "-lto", "--lto"]) {
                self.lto = true;
            } else if let Some(list) = words.value(&["--offload-arch", "--cuda-gpu-arch"]) {
                self.targets.extend(targets::parse(list)?);
            } else if let Some(value) = words.value(&["-arch", "--gpu-architecture"]) {
                arch = Some(value);
            } else if let Some(list) = words.value(&["-code", "--gpu-code"]) {
                code.extend(targets::parse(&list.replace('"', ""))?);
            } else if let Some(list) = words.value(&["-Xptxas", "--ptxas-options"]) {
                // Joined, so that a value such as `-O1` is not taken for a flag of nvcc's.
                self.cuda_flags.push(format!("-Xptxas={list}"));
            } else if let Some(pair) = words.forwarded() {
                self.cuda_flags.extend_from_slice(pair);
            } else if let Some(flag) = words.any() {
                // nvcc would take MSVC's `/O2` for a file.
                let is_msvcs =
                    cfg!(windows) && request.compiler == Compiler::Nvcc && flag.starts_with('/');
                if is_msvcs { &mut self.host_flags } else { &mut self.cuda_flags }
                    .push(flag.clone());
            }
        }
        self.targets.extend(match arch {
            Some("native") => targets::native()
                .map_err(|why| error!(MISSING_TOOL, "`-arch=native` needs a GPU, but {why}"))?,
            // To nvcc, `-arch=sm_90` alone means both kinds of image.
            Some(arch) if code.is_empty() && arch.starts_with("sm_") => {
                targets::parse(&format!("{arch}+PTX"))?
            }
            Some(arch) if code.is_empty() => targets::parse(arch)?,
            _ => code,
        });
        Ok(standard)
    }
}

/// Moves the preprocessor's flags into `preprocessor`, and gives the others.
fn sift(flags: &[String], preprocessor: &mut Preprocessor) -> Result<Vec<String>, Diagnostic> {
    let dashed = |flag: &String| match flag.strip_prefix('/') {
        Some(rest) if cfg!(windows) && rest.starts_with(['I', 'D', 'U']) => format!("-{rest}"),
        _ => flag.clone(),
    };
    let flags: Vec<String> = flags.iter().map(dashed).collect();
    let (mut words, mut rest) = (Words(&flags), Vec::new());
    while !words.0.is_empty() {
        if let Some(pair) = words.forwarded() {
            rest.extend_from_slice(pair);
        } else if !preprocessor.take(&mut words)? {
            rest.extend(words.any().filter(|flag| !flag.is_empty()).cloned());
        }
    }
    Ok(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(standard: Option<&str>, cuda_flags: &str) -> Settings {
        let mut request = BuildRequest::new(["a.cu"]);
        request.targets = targets::parse("80").unwrap();
        request.standard = standard.map(String::from);
        request.defines.push("N=1".into());
        request.cuda_flags = cuda_flags.split(' ').map(String::from).collect();
        Settings::of(&request).unwrap()
    }

    #[test]
    fn one_standard_is_chosen_for_host_and_device() {
        let chosen = |standard, flags| {
            let settings = settings(standard, flags);
            (settings.cuda_standard, settings.host_flags)
        };
        assert_eq!(
            chosen(Some("20"), "-Xcompiler /std:c++17,/O2"),
            ("c++20".into(), vec!["/O2".into()])
        );
        assert_eq!(chosen(None, "-Xcompiler=/std:c++20"), ("c++20".into(), vec![]));
        assert_eq!(chosen(Some("c++20"), "-std=c++14").0, "c++14");
    }

    #[test]
    fn flags_override_the_request() {
        let seen =
            settings(None, "-gencode arch=compute_90,code=[sm_90,compute_90] -DN=2 -rdc=true -G");
        assert_eq!(seen.targets, targets::parse("90+PTX").unwrap());
        assert_eq!(seen.cuda_preprocessor.macros, ["-DN=2"]);
        assert_eq!(seen.cxx_preprocessor.macros, ["-DN=1"]);
        assert!(seen.rdc && seen.cuda_flags == ["-G"]);
    }
}
