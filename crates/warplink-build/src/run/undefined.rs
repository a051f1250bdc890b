//! The symbols that an extension needs and that nothing will define when it is loaded.
//!
//! The linker knows only the libraries on its command line. The loader also looks in the libraries that
//! those need, and extensions rely on it: PyTorch's bring cuBLAS, for example.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use memchr::memmem;
use memmap2::Mmap;
use warplink_diagnostic::{Diagnostic, Diagnostics, demangle, error};
use warplink_formats::host::{Dynamic, Host};

use super::cuda_libraries;

const MOST_ERRORS: usize = 10;

/// The mangled names in the warnings of a linker, and the lines of its log that say something else.
pub fn split_log(log: &str) -> (BTreeSet<&str>, String) {
    let names = super::log::undefined_symbols(log).collect();
    let is_about_them = |line: &&str| {
        let signs = ["undefined reference", "undefined symbol", ": in function ", ">>> "];
        signs.iter().any(|sign| line.contains(sign))
    };
    (names, log.lines().filter(|line| !is_about_them(line)).collect::<Vec<_>>().join("\n"))
}

/// `module` is the linked library, and `libraries` are those that it was linked with. Gives those of them
/// that the linker dropped as unused, although the loader would reach a definition through them.
pub fn resolve<'a>(
    module: &str,
    libraries: &'a [String],
    mut names: BTreeSet<&str>,
) -> Result<Vec<&'a Path>, Diagnostics> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let bytes = std::fs::read(module).unwrap_or_default();
    let needed = dynamic(&bytes).map(|table| table.needed).unwrap_or_default();
    // A library is needed by a name such as `libm.so.6`, and linked by one such as `libm.so`.
    let is_needed = |path: &&Path| {
        let file = path.file_name().unwrap_or_default().as_encoded_bytes();
        needed.iter().any(|name| name.starts_with(file))
    };
    let (kept, dropped): (Vec<&Path>, Vec<&Path>) =
        libraries.iter().map(Path::new).partition(is_needed);
    let (mut files, mut seen, mut to_keep) = (Vec::new(), HashSet::new(), Vec::new());
    for library in kept.into_iter().chain(dropped) {
        let (reached, count) = (with_its_needs(library, &mut seen), names.len());
        for name in exports(&reached) {
            names.remove(name);
        }
        if names.len() < count && !is_needed(&library) {
            to_keep.push(library);
        }
        if names.is_empty() {
            return Ok(to_keep);
        }
        files.extend(reached);
    }
    Err(explain(&bytes, &exports(&files), names))
}

fn exports(files: &[Mmap]) -> Vec<&str> {
    let symbols = files.iter().filter_map(|file| dynamic(file)).flat_map(|table| table.symbols);
    let exported = symbols.filter(|symbol| symbol.is_exported());
    exported.filter_map(|symbol| str::from_utf8(symbol.name).ok()).collect()
}

fn explain(module: &[u8], exported: &[&str], names: BTreeSet<&str>) -> Diagnostics {
    let own = Host::parse(module).map(|host| host.symbols().defined).unwrap_or_default();
    let own: Vec<&str> = own.into_iter().filter_map(|name| str::from_utf8(name).ok()).collect();
    let describe = |name: &str| {
        let problem =
            error!(UNDEFINED_SYMBOL, "`{}` is used, but nothing defines it", demangle(name));
        let advice = cuda_libraries::advice([name].into_iter());
        match near_match(name, &own, true).or_else(|| near_match(name, exported, false)) {
            Some(near) => problem.help(format!("the nearest definition is {near}")),
            None if advice.is_empty() => problem
                .help("add the source or the library that defines it, and do not make it `static`"),
            None => advice.into_iter().fold(problem, Diagnostic::help),
        }
    };
    names.into_iter().take(MOST_ERRORS).map(describe).collect()
}

/// A function's name with no scope, template arguments or parameters.
fn bare(readable: &str) -> &str {
    let start = readable.split(['(', '<', '[']).next().unwrap_or(readable);
    start.rsplit([':', ' ']).next().unwrap_or(start)
}

/// The definition of the same name with the most similar signature, or else of a similar name.
fn near_match(name: &str, definitions: &[&str], may_be_misspelt: bool) -> Option<String> {
    let wanted = demangle(name);
    let (word, finder) = (bare(&wanted), memmem::Finder::new(bare(&wanted)));
    let is_candidate = |other: &&&str| may_be_misspelt || finder.find(other.as_bytes()).is_some();
    let rate = |other: &&str| {
        let readable = demangle(other).into_owned();
        let distance = strsim::damerau_levenshtein(word, bare(&readable));
        if distance > word.len() / 4 {
            return None;
        }
        let is_c = !other.starts_with("_Z") && name.starts_with("_Z");
        let shown = format!("`{readable}`{}", if is_c { ", which is `extern \"C\"`" } else { "" });
        Some((distance, strsim::levenshtein(&wanted, &readable), shown))
    };
    Some(definitions.iter().filter(is_candidate).filter_map(rate).min()?.2)
}

fn dynamic(bytes: &[u8]) -> Option<Dynamic<'_>> {
    Host::parse(bytes).ok()?.dynamic().ok()
}

/// A library and all that it leads to through their own search paths, but for the file names in `seen`.
fn with_its_needs(library: &Path, seen: &mut HashSet<Option<OsString>>) -> Vec<Mmap> {
    let (mut files, mut pending) = (Vec::new(), vec![library.to_owned()]);
    while let Some(path) = pending.pop() {
        if !seen.insert(path.file_name().map(ToOwned::to_owned)) {
            continue;
        }
        // SAFETY: the bytes stay the same unless another program rewrites the library in place
        // meanwhile, which no linker or loader guards against either.
        #[allow(unsafe_code)]
        let Ok(file) = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) }) else {
            continue;
        };
        if let Some(table) = dynamic(&file) {
            // conda's PyTorch has links to libraries whose search paths start from their real folder.
            let path = path.canonicalize().unwrap_or(path);
            let origin = path.parent().unwrap_or(&path).to_string_lossy();
            let list = String::from_utf8_lossy(table.runpath.or(table.rpath).unwrap_or_default());
            let list = format!("{origin}:{}", list.replace("$ORIGIN", &origin));
            for name in table.needed.iter().map(|name| String::from_utf8_lossy(name)) {
                let mut paths = list.split(':').map(|folder| Path::new(folder).join(&*name));
                pending.extend(paths.find(|path| path.is_file()));
            }
        }
        files.push(file);
    }
    files
}
