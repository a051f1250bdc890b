//! A diagnostic, with what a baseline knows it by.

use itertools::Itertools;
use warplink_diagnostic::{Diagnostic, Severity, demangle, printable};
use warplink_target::Gpu;

const EXAMPLES: usize = 5;
/// Template instances can run to thousands of characters.
const LONGEST_NAME: usize = 140;

#[derive(Clone, Debug)]
pub struct Finding {
    pub diagnostic: Diagnostic,
    /// What it is about, in words that stay the same from one build to the next, and how many
    /// kernels, symbols or files of that it covers.
    pub subjects: Vec<(String, usize)>,
    /// The GPU that it is about, if it is about one alone.
    pub gpu: Option<Gpu>,
    /// Whether it is a failure that is a warning only because it is not certain.
    pub may_not_load: bool,
}

impl Finding {
    pub fn new(diagnostic: Diagnostic, about: &[&str], count: usize) -> Finding {
        let about = about.iter().map(|name| printable(&stable(name)).into_owned()).join(" ");
        let subjects = vec![(about.trim().to_owned(), count)];
        Finding { diagnostic, subjects, gpu: None, may_not_load: false }
    }

    /// One finding that stands for several. A baseline still knows each by its own subject.
    pub fn joined(diagnostic: Diagnostic, parts: Vec<Finding>) -> Finding {
        let may_not_load = parts.iter().any(|part| part.may_not_load);
        let subjects = parts.into_iter().flat_map(|part| part.subjects).collect();
        Finding { diagnostic, subjects, gpu: None, may_not_load }
    }

    /// Makes the finding a warning unless the failure is `certain`.
    pub fn certain(mut self, certain: bool) -> Finding {
        if !certain {
            self.diagnostic.severity = Severity::Warning;
            self.may_not_load = true;
        }
        self
    }
}

/// A file's name without the hash that auditwheel or delvewheel adds after a `-`.
pub fn without_hash(name: &str) -> String {
    let is_hash = |part: &str| part.len() >= 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let plain = |part: &str| match part.rsplit_once('-') {
        Some((stem, hash)) if is_hash(hash) => stem.to_owned(),
        _ => part.to_owned(),
    };
    name.split('.').map(plain).join(".")
}

/// Also without the tag of a Python version, and a wheel's version.
fn stable(name: &str) -> String {
    if name.ends_with(".whl") {
        return name.split('-').next().unwrap_or(name).to_owned();
    }
    let is_tag = |part: &str| {
        part.starts_with("cpython-") || (part.starts_with("cp3") && part.contains("-win"))
    };
    without_hash(name).split('.').filter(|part| !is_tag(part)).join(".")
}

/// "kernel", "2 kernels"
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 { noun.to_owned() } else { format!("{number} {noun}s") }
}

/// "a", "a and b", "a, b and c"
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(items)[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        all => all.concat(),
    }
}

/// The shortest few symbols, demangled, one to a line. `option` is how to see the rest, if any.
pub fn examples(symbols: &[impl AsRef<[u8]>], option: &str) -> String {
    let mut symbols: Vec<&[u8]> = symbols.iter().map(AsRef::as_ref).collect();
    symbols.sort_unstable_by_key(|symbol| (symbol.len(), *symbol));
    let shown = symbols.iter().take(EXAMPLES).map(|symbol| format!("`{}`", readable(symbol)));
    let mut lines: Vec<String> = shown.collect();
    lines.dedup();
    match symbols.len() - lines.len() {
        _ if symbols.len() <= EXAMPLES => {}
        more if option.is_empty() => lines.push(format!("and {more} more")),
        more => lines.push(format!("and {more} more, which `{option}` lists")),
    }
    lines.join("\n")
}

pub fn readable(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let name = demangle(&symbol);
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", printable(&name[..end])),
        None => printable(&name).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn subjects_survive_a_rebuild() {
        assert_eq!(stable("pkg/_C.cpython-311-x86_64-linux-gnu.so"), "pkg/_C.so");
        assert_eq!(stable("pkg/_C.cp312-win_amd64.pyd"), "pkg/_C.pyd");
        assert_eq!(stable("pkg.libs/libcudart-d0da41ae.so.12.1"), "pkg.libs/libcudart.so.12.1");
        assert_eq!(stable("pkg-1.0-py3-none-any.whl"), "pkg");
    }
}
