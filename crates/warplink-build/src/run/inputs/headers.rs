//! The inputs of a compiler: the headers that it read, and those that it would read in their place.
//!
//! A compiler lists the files that it read and the folders that it searches, but not the names that
//! it searched for. Those come from the text of the files, and from the ends of their paths.

use std::collections::BTreeSet;
use std::path::Path;

use memchr::memmem;
use warplink_toolchain::env;

use super::record::{Recorder, outside_scratch};
use super::{Ask, flags};
use crate::plan::Listing;
use crate::{Content, Step};

/// The programs and files that gcc looks for in the folders of `-B` and `COMPILER_PATH`.
const COMPILER_PARTS: [&str; 4] = ["as", "cc1", "cc1plus", "specs"];
const CLOCK_MACROS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// What a compiler says of itself under `-v`.
#[derive(Debug, Default, PartialEq)]
struct Verbose {
    /// With those that do not exist yet.
    header_folders: BTreeSet<String>,
    program_folders: BTreeSet<String>,
    /// The programs that it runs, and its configuration files.
    parts: Vec<String>,
}

impl Verbose {
    /// `None` if the log has no list of folders.
    fn parse(log: &str) -> Option<Verbose> {
        let (mut verbose, mut is_in_list, mut has_list) = (Verbose::default(), false, false);
        for line in log.lines() {
            let after = |start: &str| line.strip_prefix(start);
            if line.ends_with("search starts here:") {
                is_in_list = true;
            } else if line == "End of search list." {
                (is_in_list, has_list) = (false, true);
            } else if let Some(rest) = after(" ") {
                if is_in_list {
                    verbose.header_folders.extend(outside_scratch(rest));
                } else {
                    let quoted = rest.strip_prefix('"').and_then(|rest| rest.split('"').next());
                    let program =
                        quoted.or(rest.split(' ').next()).filter(|path| path.contains('/'));
                    verbose.parts.extend(program.and_then(outside_scratch));
                }
            } else if let Some(rest) = after("ignoring nonexistent directory \"")
                .or(after("ignoring duplicate directory \""))
            {
                verbose.header_folders.extend(rest.strip_suffix('"').and_then(outside_scratch));
            } else if let Some(path) =
                after("Reading specs from ").or(after("Configuration file: "))
            {
                verbose.parts.push(path.into());
            } else if let Some(list) = after("COMPILER_PATH=") {
                verbose.program_folders.extend(list.split(':').filter_map(outside_scratch));
            }
        }
        has_list.then_some(verbose)
    }
}

/// What the text of one file says that it may include.
#[derive(Debug, Default, PartialEq)]
struct Mentions {
    names: BTreeSet<String>,
    /// Those of `names` that are looked for beside the file first.
    quoted: BTreeSet<String>,
    includes_by_macro: bool,
    tests_by_macro: bool,
    /// The names in `#line`, which nvcc lists as if it had read them.
    line_names: BTreeSet<String>,
}

impl Mentions {
    fn of(bytes: &[u8]) -> Mentions {
        let mut mentions = Mentions::default();
        for at in memchr::memchr_iter(b'#', bytes) {
            let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
            // Only space, a byte-order mark or the end of a comment can stand before a directive.
            if !bytes[start..at].iter().any(u8::is_ascii_alphanumeric)
                || bytes[start..at].trim_ascii_end().ends_with(b"*/")
            {
                mentions.add_directive(&String::from_utf8_lossy(logical_line(&bytes[at + 1..])));
            }
        }
        mentions
    }

    fn add_directive(&mut self, line: &str) {
        let line = line.trim_start();
        let (directive, operand) = line.split_at(
            line.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(line.len()),
        );
        match directive {
            "include" | "include_next" | "import" | "embed" => {
                self.includes_by_macro |= !self.add_name(operand)
            }
            "if" | "elif" | "define" => {
                // A macro that wraps `__has_include` is called something like it.
                for (at, test) in operand.to_ascii_lowercase().match_indices("has_include") {
                    let rest = operand[at + test.len()..].trim_start_matches("_next").trim_start();
                    if let Some(argument) = rest.strip_prefix('(') {
                        self.tests_by_macro |= !self.add_name(argument) && directive != "define";
                    }
                }
            }
            _ if directive == "line" || directive.parse::<u32>().is_ok() => {
                let name = operand.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
                self.line_names
                    .extend(name.map(|(name, _)| name.replace("\\\"", "\"").replace(r"\\", r"\")));
            }
            _ => {}
        }
    }

    /// Adds the header's name that the text starts with, and tells whether there is one.
    fn add_name(&mut self, text: &str) -> bool {
        let text = text.trim_start();
        let between = |open, close| Some(text.strip_prefix(open)?.split_once(close)?.0.to_owned());
        let (quoted, angled) = (between('"', '"'), between('<', '>'));
        self.quoted.extend(quoted.clone());
        quoted.or(angled).map(|name| self.names.insert(name)).is_some()
    }
}

/// The bytes up to the first line break that no backslash precedes.
fn logical_line(bytes: &[u8]) -> &[u8] {
    let is_end = |at: &usize| !bytes[..*at].ends_with(b"\\") && !bytes[..*at].ends_with(b"\\\r");
    &bytes[..memchr::memchr_iter(b'\n', bytes).find(is_end).unwrap_or(bytes.len())]
}

/// Whether the word stands anywhere but in a comment that takes a whole line or the end of one.
fn is_in_code(bytes: &[u8], word: &str) -> bool {
    memmem::find_iter(bytes, word).any(|at| {
        let before =
            bytes[..at].rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
        let is_comment = before.starts_with(b"* ")
            || (before.starts_with(b"/*") && memmem::find(before, b"*/").is_none());
        !is_comment && (memmem::find(before, b"//").is_none() || before.contains(&b'"'))
    })
}

/// Says why a file of the user's makes the result depend on what no compiler lists.
fn check_own_file(name: &str, bytes: &[u8], mentions: &Mentions) -> Result<(), String> {
    let reads_clock = CLOCK_MACROS.iter().find(|word| is_in_code(bytes, word));
    if let Some(word) = reads_clock
        && env::SOURCE_DATE_EPOCH.get().is_none()
    {
        Err(format!("`{name}` uses `{word}`"))
    } else if [".incbin", ".include \\\""].iter().any(|word| is_in_code(bytes, word)) {
        Err(format!("`{name}` has the assembler read a file"))
    } else if mentions.tests_by_macro {
        Err(format!("`{name}` gives `__has_include` a macro"))
    } else {
        Ok(())
    }
}

pub fn observe(
    step: &Step,
    listed: &[String],
    words: &[String],
    ask: Ask<'_>,
    recorder: &mut Recorder,
) -> Result<(), String> {
    let mut verbose = Verbose::default();
    if let Some(command) = &step.search_query {
        verbose = ask(command)
            .as_deref()
            .and_then(Verbose::parse)
            .ok_or("the compiler does not say where it looks for headers")?;
    }
    // gcc's own list leaves out the folders that do not exist yet.
    verbose.program_folders.extend(flags::values(words, &["-B"]));
    verbose
        .program_folders
        .extend(env::COMPILER_PATH.paths().iter().map(|folder| folder.to_string_lossy().into()));
    verbose.parts.iter().try_for_each(|part| recorder.fingerprint(part))?;
    recorder.fingerprint_all(&verbose.program_folders, &COMPILER_PARTS.map(String::from).into())?;
    let mut folders = verbose.header_folders;
    folders.extend(step.search.iter().cloned());

    let (mut names, mut line_names) =
        (BTreeSet::new(), BTreeSet::from_iter(step.unreal.iter().cloned()));
    let mut scan = |name: &str, bytes: &[u8]| {
        let mut mentions = Mentions::of(bytes);
        if !step.system_folders.iter().any(|folder| Path::new(name).starts_with(folder)) {
            check_own_file(name, bytes, &mentions)?;
        }
        names.append(&mut mentions.names);
        line_names.append(&mut mentions.line_names);
        Ok::<_, String>(mentions)
    };
    for file in &step.files {
        if let Content::Text(text) = &file.content {
            scan(step.source.as_deref().unwrap_or("a flag"), text.as_bytes())?;
        }
    }
    for definition in step
        .command()
        .iter()
        .flat_map(|command| &command.arguments)
        .filter(|word| word.starts_with("-D"))
    {
        scan("a flag", definition.as_bytes())?;
    }
    let (paths, mut unreadable) =
        (BTreeSet::from_iter(step.reads.iter().chain(listed)), Vec::new());
    for path in &paths {
        let Some(bytes) = recorder.read(path)? else {
            unreadable.push(*path);
            continue;
        };
        let mentions = scan(path, &bytes)?;
        let beside = Path::new(path).parent().unwrap_or("".as_ref()).to_string_lossy();
        mentions.quoted.iter().try_for_each(|name| search(recorder, &beside, name))?;
        if mentions.includes_by_macro {
            folders.insert(beside.into());
        }
    }
    // Any name that is not from `#line` may be a path that the compiler has garbled.
    if let Some(path) = unreadable.iter().find(|path| !line_names.contains(**path)) {
        return Err(format!("the compiler lists `{path}` as read, which is no file"));
    }

    // A header that a macro or a flag names is known only by its path. gcc resolves links in that.
    let real_folders: Vec<_> =
        folders.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
    for folder in folders.iter().map(Path::new).chain(real_folders.iter().map(AsRef::as_ref)) {
        let inside = paths.iter().filter_map(|path| Path::new(path).strip_prefix(folder).ok());
        names.extend(inside.map(|name| name.to_string_lossy().into_owned()));
    }
    for folder in &folders {
        names.iter().try_for_each(|name| search(recorder, folder, name))?;
    }
    // gcc takes a precompiled header for its source without a word.
    if step.listing != Listing::Notes {
        for folder in step.search.iter().filter(|folder| !step.system_folders.contains(folder)) {
            for name in &names {
                let found = recorder.search(folder, &format!("{name}.gch"))?;
                found.map_or(Ok(()), |path| {
                    Err(format!("the compiler may read `{path}`, and does not say so"))
                })?;
            }
        }
    }
    Ok(())
}

fn search(recorder: &mut Recorder, folder: &str, name: &str) -> Result<(), String> {
    let path = Path::new(name);
    match (path.parent(), path.file_name()) {
        _ if path.is_relative() => recorder.search(folder, name).map(drop),
        (Some(parent), Some(file)) if outside_scratch(name).is_some() => {
            recorder.search(&parent.to_string_lossy(), &file.to_string_lossy()).map(drop)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_name_their_headers() {
        let mentions = Mentions::of(
            b"\xef\xbb\xbf#include<a.h>\n /* x */ # include \"b.h\" // c\nputs(\"#include <no>\");\n\
              #if defined(__has_include) && \\\r\n MY_HAS_INCLUDE( <c/d.h> )\n#line 3 \"e\\\\f\"\n",
        );
        assert_eq!(Vec::from_iter(mentions.names), ["a.h", "b.h", "c/d.h"]);
        assert_eq!(Vec::from_iter(mentions.quoted), ["b.h"]);
        assert_eq!(Vec::from_iter(mentions.line_names), [r"e\f"]);
        assert!(!mentions.includes_by_macro && !mentions.tests_by_macro);
        let by_macro = Mentions::of(b"#if __has_include(NAME)\n#include NAME\n");
        assert!(by_macro.includes_by_macro && by_macro.tests_by_macro);
    }
}
