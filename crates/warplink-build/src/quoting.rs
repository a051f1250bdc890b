//! Getting text through command lines, response files and generated source unchanged.

use std::path::Path;

use warplink_diagnostic::{Diagnostic, Place, codes};

pub fn unicode(path: &Path) -> Result<String, Diagnostic> {
    path.to_str().map(String::from).ok_or_else(|| {
        let message = format!("cannot give `{}` to a compiler: it is not Unicode", path.display());
        Diagnostic::error(codes::UNSUPPORTED_INPUT, message).at(Place::file(path))
    })
}

pub fn absolute(path: &Path) -> Result<String, Diagnostic> {
    unicode(&std::path::absolute(path).map_err(|error| Diagnostic::io("find", path, &error))?)
}

/// The one spelling of a folder, with no `..` and no symbolic link in it. A compiler that is given
/// this makes the same result however the user spelled it. On Windows it is only made absolute,
/// since tools there refuse the canonical form.
pub fn real_folder(path: &Path) -> Result<String, Diagnostic> {
    match path.canonicalize() {
        Ok(real) if cfg!(unix) && real.to_str().is_some() => unicode(&real),
        _ => absolute(path),
    }
}

/// As [`real_folder`], for a file. One that is itself a link stays so: its headers are beside the link.
pub fn in_real_folder(path: &Path) -> Result<String, Diagnostic> {
    let absolute = absolute(path)?;
    match (Path::new(&absolute).parent(), path.file_name()) {
        (Some(folder), Some(name)) => unicode(&Path::new(&real_folder(folder)?).join(name)),
        _ => Ok(absolute),
    }
}

/// Whether two paths name one entry of one folder, which need not exist.
pub fn is_same_place(one: &Path, other: &str) -> bool {
    let other = Path::new(other);
    one.file_name() == other.file_name() && in_real_folder(one).ok() == in_real_folder(other).ok()
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{folder}{}{name}", std::path::MAIN_SEPARATOR)
}

/// Whether the text means itself to a shell, and to nvcc, which splits lists at commas. On Windows
/// nvcc sees only the ANSI code page.
pub fn is_plain(text: &str) -> bool {
    let own = if cfg!(windows) { "\\~" } else { "" };
    text.chars().all(|c| {
        c.is_ascii_alphanumeric()
            || "_-./=+:@".contains(c)
            || own.contains(c)
            || !(c.is_ascii() || cfg!(windows))
    })
}

/// Whether a path survives the double quotes that nvcc puts round it for its shell.
pub fn survives_nvcc(path: &str) -> bool {
    path.split([' ', '(', ')']).all(is_plain)
}

/// One word for a POSIX shell.
pub fn for_shell(word: &str) -> String {
    if !word.is_empty() && word.split(',').all(is_plain) {
        word.into()
    } else if cfg!(windows) {
        for_windows(word)
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// One word as Microsoft's C runtime reads it: backslashes are special only before a quote.
pub fn for_windows(word: &str) -> String {
    let (mut quoted, mut backslashes) = (String::from('"'), 0);
    for c in word.chars() {
        if c == '"' {
            quoted += &"\\".repeat(backslashes + 1);
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        quoted.push(c);
    }
    quoted + &"\\".repeat(backslashes) + "\""
}

/// The text of a response file for this system's compilers, one word a line.
pub fn response_file(words: &[String]) -> String {
    let for_gcc = |word: &str| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""));
    let quote = if cfg!(windows) { for_windows } else { for_gcc };
    words.iter().map(|word| quote(word) + "\n").collect()
}

/// A directive after which compilers call the text `name`.
pub fn line_directive(name: &str) -> String {
    let escaped = name.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_ascii_control() => format!("\\{:03o}", c as u8),
        c => c.to_string(),
    });
    format!("#line 1 \"{}\"\n", escaped.collect::<String>())
}

/// A directive that includes the file at an absolute path. A header's name has no escapes.
pub fn include_directive(path: &str) -> Result<String, Diagnostic> {
    let path = &path.replace(std::path::MAIN_SEPARATOR, "/");
    let fits = |end: char| !path.contains([end, '\n', '\r']);
    if fits('"') {
        Ok(format!("#include \"{path}\"\n"))
    } else if fits('>') {
        Ok(format!("#include <{path}>\n"))
    } else {
        let message = format!("this compiler cannot be given `{path}`: C++ cannot spell that name");
        Err(Diagnostic::error(codes::UNSUPPORTED_INPUT, message)
            .at(Place::file(path))
            .help("rename it so that it has no line break, and not both `\"` and `>`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_words_keep_their_quotes_and_final_backslashes() {
        assert_eq!(for_windows(r"/LIBPATH:C:\a b\"), r#""/LIBPATH:C:\a b\\""#);
        assert_eq!(for_windows(r#"/DA="x\"y""#), r#""/DA=\"x\\\"y\"""#);
    }
}
