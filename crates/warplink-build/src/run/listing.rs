//! Reading a compiler's list of the files that it read.

use std::path::Path;

use crate::Step;
use crate::plan::{Listing, WORK_PREFIX};

/// The files, but for generated ones, or why they are not known. MSVC's are taken out of `log`.
pub fn read(step: &Step, log: &mut String) -> Result<Vec<String>, String> {
    let rule = || match std::fs::read(step.listing_path()) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(_) => Err("it is not known which headers it reads"),
    };
    let paths = match step.listing {
        Listing::None => Vec::new(),
        Listing::Make => make_rule(&rule()?),
        Listing::Nvcc => nvcc_rule(&rule()?),
        Listing::Notes => {
            let paths = log.lines().filter_map(include_note).map(String::from).collect();
            *log = log
                .lines()
                .filter(|line| include_note(line).is_none())
                .collect::<Vec<_>>()
                .join("\n");
            paths
        }
    };
    let is_generated = |path: &String| {
        path.contains(WORK_PREFIX) || step.files.iter().any(|file| file.path == *path)
    };
    // The scratch folder may hold a link to the toolkit.
    let real = |path: String| match is_generated(&path) {
        true => Path::new(&path)
            .canonicalize()
            .ok()?
            .to_str()
            .map(String::from)
            .filter(|real| !is_generated(real)),
        false => Some(path),
    };
    Ok(paths.into_iter().filter_map(real).collect())
}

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
fn nvcc_rule(text: &str) -> Vec<String> {
    let body = text.split_once(" : ").map_or("", |split| split.1);
    let path = |line: &str| line.trim_start().trim_end_matches(" \\").replace("\\ ", " ");
    body.lines().take_while(|line| !line.is_empty()).map(path).collect()
}

/// The path in "Note: including file:  C:\a.h", in any of MSVC's languages.
fn include_note(line: &str) -> Option<&str> {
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
