//! Reading the sources, and telling their languages apart.

use std::path::Path;

use warplink_cache::Digest;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes, error};
use warplink_formats::text;

use crate::plan::is_shared;
use crate::quoting::{absolute, in_real_folder};
use crate::{BuildRequest, Source};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    Cuda,
    Cxx,
    C,
    /// An object or a library.
    Binary,
}

#[derive(Default)]
pub struct Unit {
    /// As the user wrote it.
    pub name: String,
    pub language: Language,
    /// The absolute path, unless the source is in memory.
    pub path: Option<String>,
    pub bytes: Vec<u8>,
    /// Whether a compiler can read the file at `path` as it is.
    pub is_readable: bool,
    /// For an extension, `path` in a form that stays the same when its folder moves.
    pub portable_path: Option<String>,
    /// For a source in memory, the folder in which its own headers are.
    pub text_folder: Option<String>,
}

impl Unit {
    /// Tells this source's files from those of others, whatever else is in the build.
    pub fn identity(&self) -> String {
        let digest = match self.portable_path.as_ref().or(self.path.as_ref()) {
            Some(path) => Digest::of(path),
            None => Digest::of([self.name.as_bytes(), &self.bytes].concat()),
        };
        format!("{digest:.12}")
    }

    /// What compilers are to call it.
    pub fn shown(&self) -> &str {
        self.path.as_deref().unwrap_or(&self.name)
    }
}

pub fn read(request: &BuildRequest) -> Result<Vec<Unit>, Diagnostics> {
    if request.sources.is_empty() {
        let problem = error!(USAGE, "there are no sources");
        return Err(problem.help("name at least one .cu or .cpp file").into());
    }
    let (mut units, mut problems) = (Vec::<Unit>::new(), Diagnostics::default());
    let output = request.output.as_ref().and_then(|output| output.canonicalize().ok());
    for source in &request.sources {
        if output.is_some() && source.text.is_none() && source.path.canonicalize().ok() == output {
            let message = format!("`{}` is both a source and the output", source.path.display());
            problems.push(Diagnostic::error(codes::USAGE, message));
        }
        match unit(source) {
            Ok(unit) if units.iter().any(|known| known.identity() == unit.identity()) => {}
            Ok(unit) => units.push(unit),
            Err(problem) => problems.push(problem),
        }
    }
    problems.checkpoint()?;
    Ok(units)
}

fn language(path: &Path) -> Option<Language> {
    let extension = path.extension()?.to_str()?;
    match extension.to_ascii_lowercase().as_str() {
        "cu" => Some(Language::Cuda),
        "c" if extension == "c" || cfg!(windows) => Some(Language::C),
        "c" | "cpp" | "cc" | "cxx" | "c++" => Some(Language::Cxx),
        "o" | "obj" | "a" | "lib" | "so" => Some(Language::Binary),
        _ => path.file_name()?.to_str()?.contains(".so.").then_some(Language::Binary),
    }
}

fn unit(source: &Source) -> Result<Unit, Diagnostic> {
    let name = source.path.display().to_string();
    let refuse = |code, why: &str| {
        Diagnostic::error(code, format!("cannot build `{name}`: {why}")).at(Place::file(&name))
    };
    let unreadable = |error| Diagnostic::io("read", &source.path, &error);
    if source.text.is_none() && !source.path.metadata().map_err(unreadable)?.is_file() {
        return Err(refuse(codes::UNSUPPORTED_INPUT, "it is not a file"));
    }
    let language = language(&source.path)
        .filter(|language| *language != Language::Binary || source.text.is_none())
        .ok_or_else(|| {
            refuse(codes::UNSUPPORTED_INPUT, "its extension names no language")
                .help("sources end in .cu, .cpp, .cc, .cxx or .c; `warplink link` takes IR and PTX")
        })?;
    let decode = |bytes: &[u8]| match text::decode(bytes) {
        Ok(text) => Ok(text.into_owned().into_bytes()),
        Err(error) => Err(refuse(codes::DAMAGED_INPUT, &error.to_string())),
    };
    if let Some(text) = &source.text {
        return Ok(Unit { bytes: decode(text.as_bytes())?, name, language, ..Unit::default() });
    }
    let mut bytes = match language {
        Language::Binary => Vec::new(),
        _ => std::fs::read(&source.path).map_err(unreadable)?,
    };
    // Compilers read any encoding that extends ASCII by themselves. UTF-16 has NULs, and is not UTF-8.
    let is_wide = bytes.contains(&0) && str::from_utf8(&bytes).is_err();
    let is_readable = !is_wide && !has_only_returns(&bytes);
    if !is_readable {
        bytes = decode(&bytes)?;
    }
    if bytes.contains(&0) {
        return Err(refuse(codes::DAMAGED_INPUT, "it holds NUL bytes, so it is not source text"));
    }
    // The result records the folder of a shared library as it is spelled, since a link may be moved on.
    let path =
        if is_shared(&name) { absolute(&source.path) } else { in_real_folder(&source.path) }?;
    Ok(Unit { name, language, path: Some(path), bytes, is_readable, ..Unit::default() })
}

/// To NVRTC a lone CR ends no line, so a first comment would swallow the whole file.
pub fn has_only_returns(bytes: &[u8]) -> bool {
    !bytes.contains(&b'\n') && bytes.contains(&b'\r')
}
