//! Compilers' lists of the files that they read.

/// The prerequisites of the first rule, as gcc and clang escape them.
pub fn make_rule(text: &str) -> Vec<String> {
    let body = text.split_once(": ").map_or("", |split| split.1);
    let (mut paths, mut path, mut chars) = (Vec::new(), String::new(), body.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.next_if_eq(&'\n').is_some() => paths.push(std::mem::take(&mut path)),
            '\\' => path.push(chars.next_if(|next| " #:\t".contains(*next)).unwrap_or(c)),
            '$' => path.push(chars.next_if_eq(&'$').unwrap_or(c)),
            ' ' => paths.push(std::mem::take(&mut path)),
            '\n' => break,
            c => path.push(c),
        }
    }
    paths.into_iter().chain([path]).filter(|path| !path.is_empty()).collect()
}

/// nvcc writes one on each line.
pub fn nvcc_rule(text: &str) -> Vec<String> {
    let body = text.split_once(" : ").map_or("", |split| split.1);
    let path = |line: &str| line.trim_start().trim_end_matches(" \\").replace("\\ ", " ");
    body.lines().take_while(|line| !line.is_empty()).map(path).collect()
}

/// The path in "Note: including file:  C:\a.h", in any of MSVC's languages.
pub fn include_note(line: &str) -> Option<&str> {
    let (first, rest) = line.split_once(": ")?;
    let path = rest.split_once(": ")?.1.trim();
    let is_absolute =
        path.starts_with(r"\\") || path.get(1..3).is_some_and(|root| root == r":\" || root == ":/");
    let is_note =
        line.starts_with("Note: including file:") || (is_absolute && !first.contains(['(', '.']));
    is_note.then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dialect_gives_the_paths_back() {
        assert_eq!(
            make_rule("/t/x.o: a.cu \\\n /a\\ $$b/\\#c\\d.h e.h\n\ne.h:\n"),
            ["a.cu", "/a $b/#c\\d.h", "e.h"]
        );
        assert_eq!(
            nvcc_rule("C:/x.obj : a.cu \\\r\n    C:/a\\ $b/#c.h\r\n"),
            ["a.cu", "C:/a $b/#c.h"]
        );
        assert_eq!(include_note(r"Hinweis: Einlesen der Datei:   C:\a b\c.h"), Some(r"C:\a b\c.h"));
        assert_eq!(include_note(r"a.cpp(3): warning C4005: C:\x"), None);
    }
}
