//! rustc's three ways of calling a linker, translated to `warplink link`: llvm-bitcode-linker's,
//! ptx-linker's, and the GNU style that came before it.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::CommandFactory;
use warplink::{Diagnostic, Place};
use warplink_diagnostic::error;
use warplink_formats::words::split_words;
use warplink_toolchain::env;

use super::arguments;

/// GNU ld's flags that make no difference to device code.
const IGNORED: &str = "--debug --start-group --end-group -( -) -Bstatic -Bdynamic -shared -static --gc-sections \
    --no-gc-sections --as-needed --no-as-needed --eh-frame-hdr --no-undefined --no-undefined-version -nodefaultlibs \
    -nostartfiles -nostdlib -m64 -pie -no-pie --lto";

/// Whether the command line is a linker's, with no command of Warplink's first.
pub fn is_calling(words: &[OsString]) -> bool {
    let first = arguments::split_after_format(words).1.first();
    let first = first.map(|word| word.to_string_lossy()).unwrap_or_default();
    let is_command = super::Cli::command().find_subcommand(&*first).is_some();
    let is_mistyped_command = first.chars().all(|c| c.is_ascii_alphabetic());
    !is_command && !is_mistyped_command && words.iter().any(|word| word == "-o")
}

pub fn translate(words: Vec<OsString>) -> Result<Vec<OsString>, Diagnostic> {
    let has = |flags: &[&str]| words.iter().any(|word| flags.iter().any(|flag| word == flag));
    let is_gnu = has(&["--start-group", "-Bstatic", "-Bdynamic", "-shared", "--whole-archive"]);
    // Only llvm-bitcode-linker's style has an export list, which may be empty.
    let has_export_list = !is_gnu && !has(&["--bitcode", "--rlib", "--fallback-arch"]);
    let mut link: Vec<OsString> = ["link", "--for-rustc"].map(OsString::from).into();
    link.extend(has_export_list.then(|| "--only-exports".into()));
    // Newer rustc leaves `--debug` out when `strip` is set. Any flag of the user's comes later, and wins.
    if has_export_list && has(&["--target"]) && !has(&["--debug"]) {
        link.push("--strip-debug".into());
    }
    let (mut folders, mut libraries, mut whole) = (Vec::new(), Vec::new(), false);
    let mut words = words.into_iter().flat_map(unwrap_gcc_flag);
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (flag, attached) = match text.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') => (flag, Some(value)),
            _ if text.len() > 2 && (text.starts_with("-L") || text.starts_with("-l")) => {
                (&text[..2], Some(&text[2..]))
            }
            _ => (text.as_str(), None),
        };
        let missing = || error!(USAGE, "`{flag}` needs a value");
        let mut value =
            || attached.map(OsString::from).or_else(|| words.next()).ok_or_else(missing);
        match flag {
            "--export-symbol" => link.push(option("--export", value()?)),
            "--target-cpu" => link.push(option("--rustc-arch", value()?)),
            "--target-feature" => link.push(option("--rustc-features", value()?)),
            "--target" => check_target(&value()?.to_string_lossy())?,
            "--version-script" => link.push(option("--rustc-script", value()?)),
            "--bitcode" => link.push(option("--input", value()?)),
            // With no export list, this is the one way to find the kernels of a dependency.
            "--rlib" => link.push(option("--whole-archive", value()?)),
            "--whole-archive" | "--no-whole-archive" => whole = flag == "--whole-archive",
            "--emit" => match value()? {
                kind if kind == "asm" => link.push("--emit=ptx".into()),
                kind => link.push(option("--emit", kind)),
            },
            "-o" => link.push(option("--output", value()?)),
            "-L" => folders.push(PathBuf::from(value()?)),
            "-l" => libraries.push((value()?, whole)),
            "-z" | "-soname" | "-flavor" | "-m" => drop(value()?),
            "-Olto" => link.push("-O3".into()),
            // To GNU ld this says only that the build is optimized.
            "-O1" if is_gnu => link.push("-O3".into()),
            "-S" | "-s" | "--strip-all" => link.push("--strip-debug".into()),
            _ if IGNORED.split_whitespace().any(|known| known == flag) => {}
            _ if whole && !flag.starts_with('-') => link.push(option("--whole-archive", word)),
            _ => link.push(word),
        }
    }
    for (name, whole) in libraries {
        let library = find_library(&name.to_string_lossy(), &folders)?;
        link.push(option(if whole { "--whole-archive" } else { "--input" }, library));
    }
    let extra = env::WARPLINK_FLAGS.get().unwrap_or_default();
    link.extend(arguments::expand(split_words(&extra.to_string_lossy()))?);
    Ok(link)
}

fn option(flag: &str, value: impl Into<OsString>) -> OsString {
    OsString::from_iter([flag.into(), "=".into(), value.into()])
}

/// `-Wl,a,b` is how gcc is told to give `a b` to its linker.
fn unwrap_gcc_flag(word: OsString) -> Vec<OsString> {
    match word.to_str().and_then(|word| word.strip_prefix("-Wl,")) {
        Some(list) => list.split(',').map(OsString::from).collect(),
        None => vec![word],
    }
}

fn check_target(triple: &str) -> Result<(), Diagnostic> {
    if triple.starts_with("nvptx64") {
        return Ok(());
    }
    Err(error!(WRONG_TARGET, "rustc is linking for {triple}, and Warplink links for nvptx64 alone")
        .help("set `linker = \"warplink\"` under `[target.nvptx64-nvidia-cuda]` only"))
}

fn find_library(name: &str, folders: &[PathBuf]) -> Result<PathBuf, Diagnostic> {
    let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.a"), String::from);
    folders.iter().map(|folder| folder.join(&file)).find(|path| path.is_file()).ok_or_else(|| {
        error!(IO, "cannot find `{file}` for `-l{name}`")
            .at_each(folders.iter().map(|folder| Place::file(folder).label("searched")))
    })
}
