//! Aligned columns.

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

/// "1 file", "2 files"
pub fn plural(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
