//! NVRTC as a compiler process, which can be cancelled and may die like any other.
//!
//! NVRTC does not tell which headers it read, so they are found by following every `#include`,
//! whatever condition it is under. That can only name too many.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warplink_codegen::nvrtc::Nvrtc;

use crate::sources::has_only_returns;

/// The first argument. Then come the library, the source, the output, the listing and the options.
pub const NVRTC: &str = concat!("--warplink-nvrtc-", env!("CARGO_PKG_VERSION"));

/// Never returns in a process that was started to run NVRTC.
pub fn init() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != NVRTC) {
        return;
    }
    let words: Vec<String> =
        std::env::args_os().skip(2).map(|word| word.to_string_lossy().into()).collect();
    let outcome = match &words[..] {
        [library, source, output, listing, options @ ..] => {
            compile(library, source, output, listing, options)
        }
        _ => Err("error: too few arguments".into()),
    };
    let (Ok(log) | Err(log)) = &outcome;
    eprint!("{log}");
    warplink_codegen::exit_at_once(i32::from(outcome.is_err()))
}

/// Gives the log either way.
fn compile(
    library: &str,
    source: &str,
    output: &str,
    listing: &str,
    options: &[String],
) -> Result<String, String> {
    let failed =
        |path: &str, error: &dyn std::fmt::Display| format!("error: cannot use `{path}`: {error}");
    let nvrtc = Nvrtc::load(library.as_ref()).map_err(|error| failed(library, &error))?;
    let text = std::fs::read(source).map_err(|error| failed(source, &error))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let with_prefix = |prefix| options.iter().filter_map(move |option| option.strip_prefix(prefix));
    let folders: Vec<&Path> = with_prefix("-I").map(Path::new).collect();
    let forced =
        with_prefix("--pre-include=").flat_map(|name| find(name, Some(Path::new(".")), &folders));
    // With no listing, the result is not cached.
    if let Some(headers) = headers([source.into()].into_iter().chain(forced).collect(), &folders) {
        let is_misread = |path: &&PathBuf| std::fs::read(path).is_ok_and(|b| has_only_returns(&b));
        if let Some(path) = headers.iter().find(is_misread) {
            let why = "its lines end in CR alone, which NVRTC misreads; save it with LF or CRLF";
            return Err(failed(&path.to_string_lossy(), &why));
        }
        let escape = |path: &PathBuf| {
            path.to_string_lossy().replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#")
        };
        let names: Vec<String> = headers.iter().map(escape).collect();
        std::fs::write(listing, format!("x: {}", names.join(" ")))
            .map_err(|error| failed(listing, &error))?;
    }
    let (code, log) = nvrtc.compile(text, source, options, output.ends_with(".cubin"))?;
    std::fs::write(output, code).map_err(|error| failed(output, &error))?;
    Ok(log)
}

/// Every file that `name` could mean, as `#include_next` may want a later one.
fn find(name: &str, beside: Option<&Path>, folders: &[&Path]) -> Vec<PathBuf> {
    let paths = beside.iter().chain(folders).map(|folder| folder.join(name));
    paths.filter(|path| path.is_file()).collect()
}

/// `None` if a header of the user's is named by a macro.
fn headers(mut pending: Vec<PathBuf>, folders: &[&Path]) -> Option<BTreeSet<PathBuf>> {
    let toolkit: Vec<_> =
        folders.iter().filter(|folder| folder.join("cuda_runtime.h").is_file()).collect();
    let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
    while let Some(path) = pending.pop() {
        found.insert(path.clone());
        if !seen.insert(path.canonicalize().ok()?) {
            continue;
        }
        let bytes = std::fs::read(&path).ok()?;
        for at in memchr::memmem::find_iter(&bytes, b"include") {
            let Some(before) = bytes[..at].trim_ascii_end().strip_suffix(b"#") else { continue };
            let line = bytes[at + 7..].split(|byte| *byte == b'\n').next().unwrap_or_default();
            let operand = String::from_utf8_lossy(line);
            let operand = operand.trim_start_matches("_next").trim_start();
            let start =
                before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
            match operand
                .strip_prefix(['"', '<'])
                .and_then(|rest| rest.split_once(if operand.starts_with('<') { '>' } else { '"' }))
            {
                Some((name, _)) => pending.extend(find(
                    name,
                    if operand.starts_with('"') { path.parent() } else { None },
                    folders,
                )),
                None if start.starts_with(b"//") || start.starts_with(b"*") => {}
                None if toolkit.iter().any(|folder| path.starts_with(folder)) => {}
                None => return None,
            }
        }
    }
    Some(found)
}
