//! Finding the installed headers that an extension's source starts with.
//!
//! The source is later compiled whole, after the precompiled headers. That means the same as the source
//! alone as long as only directives come before each header, and each header has a guard that makes the
//! second reading empty. The search goes into the project's own headers, but never precompiles them,
//! since they are edited.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::extension::Layout;
use crate::flags::Preprocessor;

/// How deep the project's own headers are followed.
const MOST_DEPTH: usize = 16;
/// How many bytes of an installed header are searched for its guard. Some have megabytes.
const GUARD_WITHIN: usize = 16 << 10;
/// The C library's headers that may be read twice. `assert.h` is not: it looks at `NDEBUG` each time.
const C_HEADERS: &str = "ctype.h errno.h float.h inttypes.h limits.h math.h stdarg.h stdbool.h \
    stddef.h stdint.h stdio.h stdlib.h string.h time.h unistd.h";

/// Macros whose place among the headers differs from the source's. That is sound only if the headers
/// turn out to leave them alone, which is checked once it is known which files those are.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Assumptions {
    /// The headers are compiled without these, and must not mention them.
    pub unseen: Vec<String>,
    /// The source sets these again after the headers, which must not define or undefine them.
    pub unchanged: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Preamble {
    /// The lines up to the framework's first header, which many sources have in common.
    pub base: String,
    /// The lines from there up to the last installed header.
    pub rest: String,
    pub assumptions: Assumptions,
}

pub struct Scanner<'a> {
    layout: &'a Layout,
    preprocessor: &'a Preprocessor,
    /// Whether a flag such as `-iquote` adds folders that only quoted names are looked for in.
    has_quote_folders: bool,
    preamble: Preamble,
    has_framework: bool,
    /// Lines and assumptions that count only if another installed header follows.
    pending: (String, Assumptions),
    /// The headers with a guard that have been entered.
    entered: Vec<PathBuf>,
    has_assert: bool,
}

/// The directives that a text starts with, each as its name and the rest of its line.
struct Directives<'a>(&'a str);

impl<'a> Directives<'a> {
    fn of(text: &'a str) -> Self {
        Directives(text.trim_start_matches('\u{feff}'))
    }

    fn line_length(&self) -> usize {
        let is_end =
            |at: &usize| !self.0[..*at].trim_end_matches([' ', '\t', '\r']).ends_with('\\');
        self.0.match_indices('\n').map(|(at, _)| at).find(is_end).unwrap_or(self.0.len())
    }

    /// Whether only space and comments are left.
    fn is_at_end(&mut self) -> bool {
        loop {
            self.0 = self.0.trim_ascii_start();
            let line = &self.0[..self.line_length()];
            if line.starts_with("//") && !line.trim_end().contains('\r') {
                self.0 = &self.0[line.len()..];
            } else if let Some((_, rest)) =
                self.0.strip_prefix("/*").and_then(|c| c.split_once("*/"))
            {
                self.0 = rest;
            } else {
                return self.0.is_empty();
            }
        }
    }
}

impl<'a> Iterator for Directives<'a> {
    type Item = (&'a str, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_at_end() {
            return None;
        }
        let length = self.line_length();
        let line = self.0[..length].strip_prefix('#')?.trim_ascii();
        // A comment or a raw string may go on past the line, and CR alone may end it early.
        let has_open_comment = line.rfind("/*").is_some_and(|at| !line[at + 2..].contains("*/"));
        if has_open_comment || line.contains("R\"") || line.replace("\r\n", "").contains('\r') {
            return None;
        }
        self.0 = &self.0[length..];
        let name = identifier(line);
        Some((name, line[name.len()..].trim_ascii()))
    }
}

/// The identifier that the text starts with.
fn identifier(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())]
}

/// The macro of the `#ifndef` and `#define` that these directives start with.
fn guard<'a>(directives: &mut Directives<'a>) -> Option<&'a str> {
    let tested = match directives.next()? {
        ("ifndef", operand) => identifier(operand),
        ("if", operand) => operand.strip_prefix("!defined")?.trim_matches([' ', '(', ')']),
        _ => return None,
    };
    let (directive, operand) = directives.next()?;
    if directive == "define" && identifier(operand) == tested { Some(tested) } else { None }
}

fn is_guarded(text: &str) -> bool {
    // From 2.10, PyTorch puts each of its headers, guard and all, inside an `#if`.
    let mut inner = Directives::of(text);
    text.lines().any(|line| line.trim_end() == "#pragma once")
        || guard(&mut Directives::of(text)).is_some()
        || (matches!(inner.next(), Some(("if", _))) && guard(&mut inner).is_some())
}

impl<'a> Scanner<'a> {
    pub fn new(layout: &'a Layout, preprocessor: &'a Preprocessor, flags: &[String]) -> Self {
        Scanner {
            layout,
            preprocessor,
            has_quote_folders: flags.iter().any(|flag| flag.starts_with("-iquote")),
            preamble: Preamble::default(),
            has_framework: false,
            pending: Default::default(),
            entered: Vec::new(),
            has_assert: false,
        }
    }

    /// `folder` is the one in which the source's quoted names are looked for first.
    pub fn scan(mut self, source: &[u8], folder: Option<&Path>) -> Preamble {
        self.file(&String::from_utf8_lossy(source), folder, 0);
        self.preamble
    }

    /// Gives `None` at the first thing that ends the preamble.
    fn file(&mut self, text: &str, folder: Option<&Path>, depth: usize) -> Option<()> {
        let (mut directives, mut is_in_guard) = (Directives::of(text), false);
        loop {
            let mut ahead = Directives(directives.0);
            if let Some(name) = guard(&mut ahead) {
                if is_in_guard || self.layout.is_cautious || self.is_set(name) {
                    return None;
                }
                self.pending.1.unseen.push(name.into());
                (directives, is_in_guard) = (ahead, true);
            }
            if directives.is_at_end() {
                return Some(());
            }
            match directives.next()? {
                ("include", operand) => self.include(operand, folder, depth)?,
                (directive @ ("define" | "undef"), operand) => self.set(directive, operand)?,
                ("endif", _) if is_in_guard => is_in_guard = false,
                ("pragma", "once") | ("line", _) => {}
                _ => return None,
            }
        }
    }

    /// Whether a flag or an earlier line may have defined the macro.
    fn is_set(&self, name: &str) -> bool {
        let by_flags = self.preprocessor.macros.iter().map(|flag| identifier(&flag[2..]));
        let by_lines = [&self.preamble.assumptions, &self.pending.1]
            .into_iter()
            .flat_map(|known| known.unseen.iter().chain(&known.unchanged));
        by_flags.chain(by_lines.map(String::as_str)).any(|known| known == name)
    }

    fn set(&mut self, directive: &str, operand: &str) -> Option<()> {
        let name = identifier(operand);
        // The lines run twice, so a macro that two of them set would be wrong in between.
        if self.layout.is_cautious
            || self.is_set(name)
            || operand.contains(char::REPLACEMENT_CHARACTER)
            || (name == "NDEBUG" && self.has_assert)
        {
            return None;
        }
        self.pending.0 += &format!("#{directive} {operand}\n");
        self.pending.1.unchanged.push(name.into());
        Some(())
    }

    fn include(&mut self, operand: &str, folder: Option<&Path>, depth: usize) -> Option<()> {
        let is_quoted = operand.starts_with('"');
        let (open, close) = if is_quoted { ('"', '"') } else { ('<', '>') };
        let (name, after) = operand.strip_prefix(open)?.split_once(close)?;
        if !Directives(after).is_at_end() || name.contains(['>', '\\']) || name.contains("..") {
            return self.own_header(&folder?.join(name), is_quoted && after.is_empty(), depth);
        }
        if is_quoted {
            match folder.map(|folder| folder.join(name)) {
                Some(beside) if beside.is_file() => return self.own_header(&beside, true, depth),
                _ if self.has_quote_folders => return None,
                _ => {}
            }
        }
        let Some(path) = self.find(name) else {
            // The compiler has it. Only the standard headers are known to bear a second reading.
            let is_assert = ["assert.h", "cassert"].contains(&name);
            self.has_assert |= is_assert;
            let is_standard = is_assert
                || !name.contains(['.', '/'])
                || C_HEADERS.split_whitespace().any(|known| known == name);
            return if is_standard { self.add(name, false) } else { None };
        };
        if !self.layout.is_installed(&path) {
            return self.own_header(&path, true, depth);
        }
        let mut start = Vec::with_capacity(GUARD_WITHIN);
        File::open(&path).ok()?.take(GUARD_WITHIN as u64).read_to_end(&mut start).ok()?;
        if !is_guarded(&String::from_utf8_lossy(&start)) {
            return None;
        }
        // The first of the framework's folders holds its own headers, and the last Python's.
        let framework = self.layout.framework_headers.first();
        self.add(name, framework.is_some_and(|folder| path.starts_with(folder)))
    }

    /// Compilers search a folder that is given in both ways only among the system's.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let Preprocessor { folders, system_folders, .. } = self.preprocessor;
        let own = folders.iter().filter(|folder| !system_folders.contains(folder));
        let paths = own.chain(system_folders).map(|folder| Path::new(folder).join(name));
        paths.into_iter().find(|path| path.is_file())
    }

    fn own_header(&mut self, path: &Path, is_plain: bool, depth: usize) -> Option<()> {
        if !is_plain || depth == MOST_DEPTH {
            return None;
        }
        let real = path.canonicalize().ok()?;
        if self.entered.contains(&real) {
            return Some(());
        }
        let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
        if Directives::of(&text).next() == Some(("pragma", "once")) {
            self.entered.push(real);
        }
        self.file(&text, path.parent(), depth + 1)
    }

    fn add(&mut self, name: &str, is_frameworks: bool) -> Option<()> {
        let line = format!("#include <{name}>\n");
        let Preamble { base, rest, assumptions } = &mut self.preamble;
        if base.contains(&line) || rest.contains(&line) {
            return Some(());
        }
        let (lines, mut more) = std::mem::take(&mut self.pending);
        *if self.has_framework { rest } else { base } += &(lines + &line);
        assumptions.unseen.append(&mut more.unseen);
        assumptions.unchanged.append(&mut more.unchanged);
        self.has_framework |= is_frameworks;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scans a source in a project that has these headers, beside a small framework.
    fn scan(source: &str, headers: &[(&str, &str)]) -> Preamble {
        let top = tempfile::tempdir().unwrap();
        let [project, framework] = ["project", "framework"].map(|name| top.path().join(name));
        let installed = [
            ("a.h", "#pragma once\n"),
            ("b.h", "#ifndef B\n#define B\n"),
            ("c.h", "#if !defined(S) && !defined(T)\n#ifndef C\n#define C\n"),
            ("x.h", "#if X\n"),
        ];
        for (folder, files) in [(&project, headers), (&framework, &installed[..])] {
            std::fs::create_dir(folder).unwrap();
            files.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
        }
        let folders = vec![framework.to_str().unwrap().to_owned()];
        let layout = Layout { framework_headers: folders.clone(), ..Layout::default() };
        let preprocessor = Preprocessor { system_folders: folders, ..Preprocessor::default() };
        Scanner::new(&layout, &preprocessor, &[]).scan(source.as_bytes(), Some(&project))
    }

    #[test]
    fn headers_are_found_behind_comments_guards_and_own_headers() {
        let own = [
            ("once.h", "/* a\n b */ #pragma once\r\n#include <vector> // c\n#include \"once.h\""),
            ("guard.h", "#ifndef G\n#define G\n#define N \\\n 1\n#include \"a.h\"\n#endif // G\n"),
        ];
        let source = "\u{feff}// \\\n#include <no>\n#include \"once.h\"\n#include \"guard.h\"\n\
                      #include<b.h>\n#include <c.h>\n#define LATE\nint a;\n#include <map>\n";
        let preamble = scan(source, &own);
        assert_eq!(preamble.base, "#include <vector>\n#define N \\\n 1\n#include <a.h>\n");
        assert_eq!(preamble.rest, "#include <b.h>\n#include <c.h>\n");
        assert_eq!(preamble.assumptions.unseen, ["G"]);
        assert_eq!(preamble.assumptions.unchanged, ["N"]);
    }

    #[test]
    fn the_search_ends_where_the_meaning_could_change() {
        for start in [
            "int a;",
            "#if 0",
            "#pragma pack(1)",
            "#include <x.h>",
            "#include <elsewhere.h>",
            "#include NAME",
            "#include \"code.h\"",
            "#include \"loop.h\"",
            "#define A /*",
            "#define A 1\n#undef A",
            "#ifndef G\n#define G\n#else",
        ] {
            let own = [("code.h", "#pragma once\nint a;\n"), ("loop.h", "#include \"loop.h\"\n")];
            let preamble = scan(&format!("{start}\n#include <a.h>\n"), &own);
            assert_eq!(preamble, Preamble::default(), "{start}");
        }
        assert_eq!(scan("#include \"a.h\"\n", &[("a.h", "int own;")]), Preamble::default());
    }
}
