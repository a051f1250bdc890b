//! Aligned columns, and what goes into them.

use warplink_diagnostic::printable;
use warplink_toolchain::env;

/// A name is never cut to less than this, however narrow the terminal.
const SHORTEST_NAME: usize = 24;

/// Lays out rows under `headings`. A heading that starts with `>` has its column right-aligned.
pub fn table(indent: &str, headings: &[&str], rows: &[Vec<String>]) -> String {
    let first: Vec<String> = headings.iter().map(|h| h.trim_start_matches('>').into()).collect();
    let all = || [&first].into_iter().chain(rows);
    // The last column is never padded, however long its names are.
    let width = |column: usize| {
        if column + 1 == headings.len() && !headings[column].starts_with('>') {
            0
        } else {
            all().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200)
        }
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(headings).zip(&widths).map(|((cell, heading), &width)| {
            if heading.starts_with('>') {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        format!("{indent}{}", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    all().map(line).collect::<Vec<_>>().join("\n")
}

/// As `table`, with names in the last column. They are shortened to the terminal's width, or to
/// `COLUMNS`. With neither they stay whole, for `grep`.
pub fn table_of_names(indent: &str, headings: &[&str], mut rows: Vec<Vec<String>>) -> String {
    let given = env::COLUMNS.get().and_then(|width| width.to_str()?.parse().ok());
    let terminal = || Some(terminal_size::terminal_size_of(std::io::stdout())?.0.0.into());
    let width: Option<usize> = given.filter(|width| *width > 0).or_else(terminal);
    let last = headings.len() - 1;
    let column = |index: usize| {
        let cells = rows.iter().map(|row| row[index].chars().count());
        cells.fold(headings[index].trim_start_matches('>').len(), usize::max) + 2
    };
    let used = indent.len() + (0..last).map(column).sum::<usize>();
    let room = width.map_or(usize::MAX, |width| width.saturating_sub(used).max(SHORTEST_NAME));
    rows.iter_mut().for_each(|row| row[last] = shorten(&printable(&row[last]), room));
    table(indent, headings, &rows)
}

/// Gives up what tells least about a kernel until its name fits: the return type and the
/// parameters, then the namespaces within template arguments, and at last the middle.
fn shorten(name: &str, room: usize) -> String {
    let fits = |name: &str| name.chars().nth(room).is_none();
    if fits(name) {
        return name.into();
    }
    let mut name = without_parameters(name.strip_prefix("void ").unwrap_or(name));
    if !fits(&name) {
        name = without_inner_namespaces(&name);
    }
    if fits(&name) {
        return name;
    }
    let characters: Vec<char> = name.chars().collect();
    // The end of a path is its file's name, while a kernel is known by its start.
    let tail = if name.contains('<') { room / 4 } else { room * 2 / 3 };
    let (head, tail) = (&characters[..room - tail - 1], &characters[characters.len() - tail..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

fn without_parameters(name: &str) -> String {
    let mut depth = 0;
    let opening = name.char_indices().rev().find(|(_, c)| {
        depth += i32::from(*c == ')') - i32::from(*c == '(');
        depth <= 0
    });
    match opening {
        // A path may end with an archive's member, also in parentheses.
        Some((at @ 1.., '(')) if name.ends_with(')') && !name[..at].contains('.') => {
            format!("{}(…)", &name[..at])
        }
        _ => name.into(),
    }
}

fn without_inner_namespaces(name: &str) -> String {
    let (own, arguments) = name.split_at(name.find('<').unwrap_or(name.len()));
    let mut short = String::from(own);
    for part in arguments.replace("(anonymous namespace)::", "").split_inclusive("::") {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let before = part.strip_suffix("::").filter(|before| before.ends_with(is_name));
        short += before.map_or(part, |before| before.trim_end_matches(is_name));
    }
    short
}

/// "512 B", "1.5 KiB", "130.0 MiB"
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

/// "1 file", "2 files"
pub fn plural(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_loses_what_tells_least_first() {
        let name = "void at::fill<at::native::Add<float>, 4>(at::Tensor, int)";
        for (room, short) in [
            (57, name),
            (56, "at::fill<at::native::Add<float>, 4>(…)"),
            (30, "at::fill<Add<float>, 4>(…)"),
            (24, "at::fill<Add<floa… 4>(…)"),
        ] {
            assert_eq!(super::shorten(name, room), short);
        }
        assert_eq!(super::shorten(&"é/".repeat(20), 24).chars().count(), 24);
    }
}
