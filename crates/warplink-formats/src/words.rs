//! The words of response files, options files and variables that hold flags.

use std::ffi::OsString;

/// rustc puts a backslash before each space and backslash, or on Windows quotes the line.
pub fn unescape(line: &str) -> String {
    let line = if line.ends_with("\\ ") { line.trim_start() } else { line.trim() };
    if let Some(quoted) = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        return quoted.replace("\\\"", "\"");
    }
    let (mut word, mut chars) = (String::new(), line.chars().peekable());
    while let Some(c) = chars.next() {
        word.push(chars.next_if(|next| c == '\\' && matches!(next, '\\' | ' ')).unwrap_or(c));
    }
    word
}

/// Splits at white space, except inside quotes. Nothing else is special, so a Windows path is safe.
pub fn split_words(text: &str) -> Vec<OsString> {
    split(text, "", char::is_whitespace).map(OsString::from).collect()
}

/// As [`split_words`], for NVIDIA's options files, where a backslash may keep a character plain.
pub fn split_escaped(text: &str) -> Vec<OsString> {
    let escaped = if cfg!(windows) { "\"" } else { "\"' \\$`" };
    split(text, escaped, char::is_whitespace).map(OsString::from).collect()
}

/// Splits the value of one of nvcc's list options at commas and spaces, except inside quotes.
pub fn split_list(list: &str) -> Vec<String> {
    split(list, ",\"' ", |c| c == ',' || c == ' ').filter(|word| !word.is_empty()).collect()
}

fn split(text: &str, escaped: &str, separates: fn(char) -> bool) -> impl Iterator<Item = String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if let Some(plain) = chars.next_if(|next| c == '\\' && escaped.contains(*next)) {
            word.get_or_insert_default().push(plain);
            continue;
        }
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => {
                (quote, word) = (Some(c), Some(word.unwrap_or_default()))
            }
            None if separates(c) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.into_iter().chain(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_survive_each_way_of_writing_them() {
        assert_eq!(unescape(r"/a\ b/c\\d"), r"/a b/c\d");
        assert_eq!(unescape(r#""C:\a b\c""#), r"C:\a b\c");
        assert_eq!(unescape(r"C:\a b\c "), r"C:\a b\c");
        assert_eq!(split_words(r#" --map="C:\a b" -j 2 '' "#), [r"--map=C:\a b", "-j", "2", ""]);
    }

    #[test]
    fn lists_split_as_nvcc_and_its_shell_would() {
        assert_eq!(split_list("-Wall,-O2  /MD"), ["-Wall", "-O2", "/MD"]);
        assert_eq!(split_list(r#""/IC:\a b",-Wa\,-g"#), [r"/IC:\a b", "-Wa,-g"]);
    }
}
