//! The inputs of a compiler: the headers that it read, and those that it would read in their place.
//!
//! A compiler lists the files that it read and the folders that it searches, but not the names that
//! it searched for. Those come from the text of the files, and from the ends of their paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use memchr::memmem;
use warplink_toolchain::env;

use super::record::{Recorder, outside_scratch};
use super::{Ask, flags};
use crate::plan::Listing;
use crate::{Content, Step};

/// The programs and files that gcc looks for in the folders of `-B` and `COMPILER_PATH`.
const COMPILER_PARTS: [&str; 4] = ["as", "cc1", "cc1plus", "specs"];
/// The macros that tell a time. `SOURCE_DATE_EPOCH` fixes all but the first, which is a file's.
const CLOCK_MACROS: [&str; 3] = ["__TIMESTAMP__", "__DATE__", "__TIME__"];
/// gcc and clang take a file with such an ending in place of the header beside it.
const PRECOMPILED_ENDINGS: [&str; 2] = [".gch", ".pch"];

/// What a compiler says of itself under `-v`.
#[derive(Debug, Default, PartialEq)]
pub struct Verbose {
    /// With those that do not exist yet.
    header_folders: BTreeSet<String>,
    program_folders: BTreeSet<String>,
    /// The programs that it runs, and its configuration files.
    parts: Vec<String>,
}

impl Verbose {
    /// `None` if the log has no list of folders.
    pub fn parse(log: &str) -> Option<Verbose> {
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
pub struct Mentions {
    names: BTreeSet<String>,
    /// Those of `names` that are looked for beside the file first.
    quoted: BTreeSet<String>,
    includes_by_macro: bool,
    /// The macros whose definitions give `__has_include` something other than a header's name.
    test_wrappers: BTreeSet<String>,
    /// What the conditions call with something other than a header's name.
    called_with_macros: BTreeSet<String>,
    /// The names in `#line`, which nvcc lists as if it had read them.
    line_names: BTreeSet<String>,
}

impl Mentions {
    pub fn of(bytes: &[u8]) -> Mentions {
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
        let (directive, operand) =
            line.split_at(line.find(|c| !is_in_identifier(c)).unwrap_or(line.len()));
        match directive {
            "include" | "include_next" | "import" | "embed" => {
                self.includes_by_macro |= !self.add_name(operand)
            }
            // Any macro may stand for `__has_include`, so every call's argument counts.
            "if" | "elif" => {
                for (callee, argument) in calls(operand) {
                    if !self.add_name(argument) {
                        self.called_with_macros.insert(callee.into());
                    }
                }
            }
            "define" => {
                let name = operand.trim_start().split(|c| !is_in_identifier(c)).next();
                for (callee, argument) in calls(operand) {
                    if is_header_test(callee) && !self.add_name(argument) {
                        self.test_wrappers.extend(name.map(String::from));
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

fn is_in_identifier(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether a name is `__has_include`, one of its relatives, or a macro that is named after it.
fn is_header_test(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains("has_include") || name.contains("has_embed")
}

/// The name before each opening parenthesis, and all the text after that parenthesis.
fn calls(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('(').filter_map(|(at, _)| {
        let callee = text[..at].trim_end().rsplit(|c| !is_in_identifier(c)).next()?;
        Some((callee, &text[at + 1..]))
    })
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
fn check_own_file(name: &str, bytes: &[u8]) -> Result<(), String> {
    let is_clock_fixed = env::SOURCE_DATE_EPOCH.get().is_some();
    let clocks = if is_clock_fixed { &CLOCK_MACROS[..1] } else { &CLOCK_MACROS };
    if let Some(word) = clocks.iter().find(|word| is_in_code(bytes, word)) {
        Err(format!("`{name}` uses `{word}`"))
    } else if [".incbin", ".include \\\""].iter().any(|word| is_in_code(bytes, word)) {
        Err(format!("`{name}` has the assembler read a file"))
    } else {
        Ok(())
    }
}

/// What all the files of one step mention.
#[derive(Default)]
struct Survey {
    names: BTreeSet<String>,
    line_names: BTreeSet<String>,
    test_wrappers: BTreeSet<String>,
    /// What the user's conditions call with a macro, and a file that does so.
    called_with_macros: BTreeMap<String, String>,
}

impl Survey {
    /// Takes in a file, and gives the mentions that concern its own folder.
    fn add(&mut self, step: &Step, name: &str, bytes: &[u8]) -> Result<Mentions, String> {
        let mut mentions = Mentions::of(bytes);
        if !step.is_in_system_folder(name) {
            check_own_file(name, bytes)?;
            let callees = mentions.called_with_macros.iter();
            self.called_with_macros.extend(callees.map(|callee| (callee.clone(), name.into())));
        }
        self.names.append(&mut mentions.names);
        self.line_names.append(&mut mentions.line_names);
        self.test_wrappers.append(&mut mentions.test_wrappers);
        Ok(mentions)
    }

    /// A header that is tested for and absent is in no list, so its name must stand in the test.
    fn check_header_tests(&self) -> Result<(), String> {
        for (callee, file) in &self.called_with_macros {
            if is_header_test(callee) || self.test_wrappers.contains(callee) {
                return Err(format!("`{file}` gives `{callee}` a macro"));
            }
        }
        Ok(())
    }
}

/// Records the programs that the compiler runs, and gives the folders in which it looks for headers.
fn ask_compiler(
    step: &Step,
    words: &[String],
    ask: Ask<'_>,
    recorder: &mut Recorder,
) -> Result<BTreeSet<String>, String> {
    let mut verbose = Verbose::default();
    if let Some(command) = &step.search_query {
        let answer = ask(command).and_then(|log| Verbose::parse(&log));
        verbose = answer.ok_or("the compiler does not say where it looks for headers")?;
    }
    // gcc's own list leaves out the folders that do not exist yet.
    verbose.program_folders.extend(flags::values(words, &["-B"]));
    verbose.program_folders.extend(env::COMPILER_PATH.folders());
    verbose.parts.iter().try_for_each(|part| recorder.fingerprint(part))?;
    recorder.fingerprint_all(&verbose.program_folders, &COMPILER_PARTS.map(String::from).into())?;
    verbose.header_folders.extend(step.search.iter().cloned());
    Ok(verbose.header_folders)
}

pub fn observe(
    step: &Step,
    listed: &[String],
    words: &[String],
    ask: Ask<'_>,
    recorder: &mut Recorder,
) -> Result<(), String> {
    let mut folders = ask_compiler(step, words, ask, recorder)?;
    let mut survey = Survey::default();
    for file in &step.files {
        if let Content::Text(text) = &file.content
            && !file.path.ends_with(".overlay")
        {
            survey.add(step, step.source.as_deref().unwrap_or("a flag"), text.as_bytes())?;
        }
    }
    let arguments = step.command().map_or(&[][..], |command| &command.arguments);
    let all_words = [arguments, words].concat();
    for definition in flags::values(&all_words, &["-D"]) {
        let line = format!("#define {}", definition.replacen('=', " ", 1));
        survey.add(step, "a flag", line.as_bytes())?;
    }
    // A header that a flag forces is looked for in the current folder first.
    for forced in flags::values(&all_words, &["-include", "-imacros", "--pre-include"]) {
        if !forced.starts_with('-') {
            search(step, recorder, ".", &forced)?;
            survey.names.insert(forced);
        }
    }
    let (paths, mut unreadable) =
        (BTreeSet::from_iter(step.reads.iter().chain(listed)), Vec::new());
    for path in &paths {
        let Some(bytes) = recorder.read(path)? else {
            unreadable.push(*path);
            continue;
        };
        let mentions = survey.add(step, path, &bytes)?;
        let beside = Path::new(path).parent().unwrap_or("".as_ref()).to_string_lossy();
        mentions.quoted.iter().try_for_each(|name| search(step, recorder, &beside, name))?;
        if mentions.includes_by_macro {
            folders.insert(beside.into());
        }
    }
    survey.check_header_tests()?;
    // Any name that is not from `#line` may be a path that the compiler has garbled.
    let is_from_line =
        |path: &String| survey.line_names.contains(path) || step.unreal.contains(path);
    if let Some(path) = unreadable.iter().find(|path| !is_from_line(path)) {
        return Err(format!("the compiler lists `{path}` as read, which is no file"));
    }

    // A header that a macro names is known only by its path. gcc resolves links in that.
    let real_folders: Vec<_> =
        folders.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
    for folder in folders.iter().map(Path::new).chain(real_folders.iter().map(AsRef::as_ref)) {
        let inside = paths.iter().filter_map(|path| Path::new(path).strip_prefix(folder).ok());
        survey.names.extend(inside.map(|name| name.to_string_lossy().into_owned()));
    }
    for folder in &folders {
        survey.names.iter().try_for_each(|name| search(step, recorder, folder, name))?;
    }
    Ok(())
}

/// Records what the compiler finds when it looks for a header in a folder.
fn search(step: &Step, recorder: &mut Recorder, folder: &str, name: &str) -> Result<(), String> {
    let path = Path::new(name);
    if path.is_absolute() {
        let (Some(parent), Some(file)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if outside_scratch(name).is_none() {
            return Ok(());
        }
        recorder.depend_on_paths();
        return search(step, recorder, &parent.to_string_lossy(), &file.to_string_lossy());
    }
    recorder.search(folder, name)?;
    // Only a compiler that lists for make reads precompiled headers: nvcc preprocesses first.
    if step.listing == Listing::Make && !step.is_in_system_folder(folder) {
        for ending in PRECOMPILED_ENDINGS {
            if let Some(path) = recorder.search(folder, &format!("{name}{ending}"))? {
                return Err(format!("the compiler may read `{path}`, and does not say so"));
            }
        }
    }
    Ok(())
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
        assert!(!mentions.includes_by_macro);
        assert_eq!(Vec::from_iter(mentions.called_with_macros), ["defined"]);
        let by_macro = Mentions::of(b"#if __has_include(NAME)\n#include NAME\n");
        assert!(by_macro.includes_by_macro);
        assert_eq!(Vec::from_iter(by_macro.called_with_macros), ["__has_include"]);
    }
}
