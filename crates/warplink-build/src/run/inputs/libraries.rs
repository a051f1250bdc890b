//! The inputs of a link: the files that the linker read, and those that it would read in their place.

use std::collections::BTreeSet;
use std::path::Path;

use warplink_formats::archive;
use warplink_formats::words::split_escaped;
use warplink_toolchain::{env, on_path};

use super::record::{Recorder, outside_scratch, thin_members};
use super::{Ask, flags};
use crate::plan::{Listing, is_shared};
use crate::{Command, Step};

/// The programs that a compiler may run to link, from its own folders or from `PATH`.
pub const LINKER_PROGRAMS: [&str; 6] = ["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", "collect2"];
const FOLDER_FLAGS: [&str; 3] = ["-L", "--library-path", "/LIBPATH:"];
/// A shared library below this size is known by its content, and so is a script in the place of one.
const SMALL_LIBRARY: u64 = 64 << 10;

/// `words` are those of the step's flags, with response files and `-Wl,` lists taken apart.
pub fn observe(
    step: &Step,
    listed: &[String],
    words: &[String],
    ask: Ask<'_>,
    recorder: &mut Recorder,
) -> Result<(), String> {
    let mut folders = BTreeSet::from_iter(step.search.iter().cloned());
    let mut paths = BTreeSet::from_iter(step.reads.iter().chain(listed).cloned());
    // GNU ld lists a thin archive, and not its members.
    paths.extend(paths.iter().flat_map(|path| thin_members(path)).collect::<Vec<_>>());
    for path in &paths {
        if is_shared(path)
            && Path::new(path).metadata().is_ok_and(|file| file.len() > SMALL_LIBRARY)
        {
            recorder.fingerprint(path)?;
            continue;
        }
        let bytes = recorder
            .read(path)?
            .ok_or_else(|| format!("the linker lists `{path}` as read, which is no file"))?;
        if !archive::is_archive(&bytes) && !bytes.contains(&0) {
            // A script's inputs are looked for beside it, in the current folder, and where it says.
            let script = String::from_utf8_lossy(&bytes);
            folders.extend(script_folders(&script));
            folders.extend(Path::new(path).parent().map(|folder| folder.to_string_lossy().into()));
            for name in script.split(|c: char| c.is_whitespace() || "(),\"".contains(c)) {
                if paths.iter().any(|path| Path::new(path).ends_with(name))
                    && Path::new(name).is_relative()
                {
                    recorder.search(".", name)?;
                }
            }
        }
    }
    let Some(command) = step.command() else { return Ok(()) };
    if step.listing == Listing::Linker {
        let programs = ask_driver(command, ask, &mut folders)
            .ok_or("the compiler does not say where it looks for libraries")?;
        recorder.fingerprint_all(&programs, &LINKER_PROGRAMS.map(String::from).into())?;
    }
    // When gcc is given a response file, it shows none of these flags on the linker's command line.
    folders.extend(flags::values(&[&command.arguments, words].concat(), &FOLDER_FLAGS));
    folders.extend(env::LIB.folders());

    let mut names = BTreeSet::new();
    for path in paths.iter().map(Path::new) {
        let inside = folders.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        let inside = inside.filter(|name| name.is_relative() && !name.starts_with(".."));
        for name in inside.chain(path.file_name().map(Path::new)).map(Path::to_string_lossy) {
            // `-l` takes whichever of the two it finds first.
            let stem = name.strip_suffix(".a").or(name.strip_suffix(".so"));
            names.extend(
                stem.iter().flat_map(|stem| ["a", "so"].map(|end| format!("{stem}.{end}"))),
            );
            names.insert(name.into_owned());
        }
    }
    // A file that the linker passed over, as one for another machine, may be replaced by one that fits.
    let folders = folders.iter().filter_map(|folder| outside_scratch(folder)).collect();
    recorder.fingerprint_all(&folders, &names)
}

/// Adds the folders in which the compiler and its linker look for libraries, and gives those in which
/// the compiler looks for programs.
fn ask_driver(
    link: &Command,
    ask: Ask<'_>,
    folders: &mut BTreeSet<String>,
) -> Option<BTreeSet<String>> {
    let ask_with = |flag: &str| {
        let mut command = link.clone();
        command.arguments.push(flag.into());
        ask(&command)
    };
    // This has the folders that do not exist yet, which the linker's command line leaves out.
    let lists = ask_with("-print-search-dirs")?;
    let list = |title: &str| {
        let list = lists.lines().find_map(|line| line.strip_prefix(title))?;
        Some(list.trim_start_matches('=').split(':').map(String::from))
    };
    folders.extend(list("libraries: ")?);
    if let Some(list) = env::LIBRARY_PATH.get() {
        folders.extend(list.to_string_lossy().split(':').map(String::from));
    }
    let commands = ask_with("-###")?;
    let lines: String = commands.lines().filter(|line| line.starts_with(' ')).collect();
    let words = Vec::from_iter(split_escaped(&lines).iter().map(|word| word.display().to_string()));
    folders.extend(flags::values(&words, &FOLDER_FLAGS));
    // GNU ld has more folders in its built-in script. The other linkers have no such script.
    let linker = ask_with("-print-prog-name=ld")?;
    let linker =
        on_path(linker.trim()).map_or(linker.trim().into(), |path| path.to_string_lossy().into());
    let script = ask(&Command::new(linker, vec!["--verbose".into()]));
    folders.extend(script_folders(&script.unwrap_or_default()));
    Some(list("programs: ")?.filter_map(|folder| outside_scratch(&folder)).collect())
}

/// The folders in a linker script's `SEARCH_DIR` commands.
pub fn script_folders(script: &str) -> Vec<String> {
    let folder = |rest: &str| {
        let argument = rest.trim_start().strip_prefix('(')?.split(')').next()?;
        Some(argument.trim().trim_matches('"').trim_start_matches('=').to_owned())
    };
    script.split("SEARCH_DIR").skip(1).filter_map(folder).collect()
}
