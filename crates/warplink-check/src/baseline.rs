//! Findings that a project has accepted, as a text file for its repository.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use warplink_cache::output;
use warplink_diagnostic::{Code, Diagnostic, Place, Severity, SourceLine, error};
use warplink_formats::text;

use crate::finding::Finding;
use crate::input;

const MAGIC: &str = "warplink-baseline";
const VERSION: &str = "1";

/// Each line accepts one finding, while it is no more severe and covers no more than is recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline(BTreeMap<(String, &'static str), (Severity, usize)>);

impl Baseline {
    pub fn read(path: impl AsRef<Path>) -> Result<Baseline, Diagnostic> {
        let path = path.as_ref();
        let bad = |line: u32, why: &str| {
            let at = SourceLine::new(path.display().to_string(), line);
            error!(BAD_BASELINE, "cannot use `{}`: {why}", path.display())
                .at(Place::file(path).source(Some(at)))
        };
        let bytes = input::map(path)?;
        let text = text::decode(&bytes).map_err(|e| bad(e.line.unwrap_or(1), &e.message))?;
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let (number, first) = lines.next().unwrap_or((1, ""));
        match word(first) {
            (MAGIC, VERSION) => {}
            (MAGIC, other) => {
                return Err(bad(number, &format!("its format is `{other}`, not {VERSION}"))
                    .help("update Warplink, or write the file again with --write-baseline"));
            }
            _ => return Err(bad(number, &format!("it does not start with `{MAGIC} {VERSION}`"))),
        }
        let mut baseline = Baseline::default();
        for (number, line) in lines {
            let (severity, rest) = word(line);
            let (code, rest) = word(rest);
            let (count, subject) = word(rest);
            let (severity, count) = match (severity, count.parse()) {
                ("error", Ok(count)) if !subject.is_empty() => (Severity::Error, count),
                ("warning", Ok(count)) if !subject.is_empty() => (Severity::Warning, count),
                _ => return Err(bad(number, "a line is not `error|warning CODE COUNT SUBJECT`")),
            };
            let code = Code::from_name(code)
                .ok_or_else(|| bad(number, &format!("there is no code `{code}`")))?;
            baseline.insert(subject, code, severity, count);
        }
        Ok(baseline)
    }

    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Diagnostic> {
        output::write(path.as_ref(), self.to_string().as_bytes())
    }

    fn insert(&mut self, subject: &str, code: Code, severity: Severity, count: usize) {
        let known = self.0.entry((subject.into(), code.name())).or_insert((severity, count));
        *known = (known.0.max(severity), known.1.max(count));
    }

    pub(crate) fn of(findings: &[Finding]) -> Baseline {
        let mut baseline = Baseline::default();
        for Finding { diagnostic, subjects, .. } in findings {
            for (subject, count) in subjects {
                baseline.insert(subject, diagnostic.code, diagnostic.severity, *count);
            }
        }
        baseline
    }

    pub(crate) fn accepts(&self, Finding { diagnostic, subjects, .. }: &Finding) -> bool {
        subjects.iter().all(|(subject, count)| {
            let known = self.0.get(&(subject.clone(), diagnostic.code.name()));
            known.is_some_and(|known| diagnostic.severity <= known.0 && *count <= known.1)
        })
    }

    /// How many lines are about nothing in `current`.
    pub(crate) fn unused(&self, current: &Baseline) -> usize {
        self.0.keys().filter(|key| !current.0.contains_key(key)).count()
    }
}

fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{MAGIC} {VERSION}\n# severity, code, the most that it may cover, subject")?;
        self.0.iter().try_for_each(|((subject, code), (severity, count))| {
            writeln!(f, "{severity} {code} {count} {subject}")
        })
    }
}
