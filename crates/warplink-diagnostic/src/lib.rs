//! Diagnostics as data: a stable code, a headline, every place involved, and the cure.

pub mod codes;
mod names;
mod render;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use codes::Code;
pub use names::{demangle, printable};

/// An error with the code that a constant of [`codes`] names, and a headline as for `format!`.
#[macro_export]
macro_rules! error {
    ($code:ident, $($headline:tt)+) => {
        $crate::Diagnostic::error($crate::codes::$code, format!($($headline)+))
    };
}

/// The same as [`error!`], for a warning.
#[macro_export]
macro_rules! warning {
    ($code:ident, $($headline:tt)+) => {
        $crate::Diagnostic::warning($crate::codes::$code, format!($($headline)+))
    };
}

/// Whether a diagnostic stops the job.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    Warning,
    Error,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        SourceLine { file: file.into(), line }
    }
}

/// An input that a diagnostic is about, and what part it plays.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    pub file: String,
    /// The member, when `file` is an archive.
    pub member: Option<String>,
    /// Known when the input has debug info.
    pub source: Option<SourceLine>,
    pub label: Option<String>,
}

impl Place {
    pub fn file(path: impl AsRef<Path>) -> Self {
        Place { file: path.as_ref().display().to_string(), member: None, source: None, label: None }
    }

    pub fn member(self, member: impl Into<String>) -> Self {
        Place { member: Some(member.into()), ..self }
    }

    pub fn source(self, source: Option<SourceLine>) -> Self {
        Place { source, ..self }
    }

    pub fn label(self, label: impl Into<String>) -> Self {
        Place { label: Some(label.into()), ..self }
    }
}

/// One problem. `Display` gives the text that the command line prints.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub places: Vec<Place>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
}

impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Diagnostic {
            severity: Severity::Error,
            code,
            message: message.into(),
            places: Vec::new(),
            notes: Vec::new(),
            help: Vec::new(),
        }
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Diagnostic { severity: Severity::Warning, ..Self::error(code, message) }
    }

    /// A failure to `action` ("read", "write") a file.
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        let headline = format!("cannot {action} `{}`: {error}", path.display());
        let problem = Self::error(codes::IO, headline).at(Place::file(path));
        let is_missing = error.kind() == std::io::ErrorKind::NotFound;
        if is_missing && path.to_string_lossy().contains('\u{a0}') {
            return problem
                .help("the name holds a no-break space, at which a shell does not split");
        }
        problem
    }

    /// Reports a panic in Warplink's own code.
    #[doc(hidden)]
    pub fn panic(message: &str) -> Self {
        Self::error(codes::INTERNAL_ERROR, "Warplink failed through a fault of its own")
            .note(message)
            .help("the input is not to blame; please report this")
    }

    pub fn at(mut self, place: Place) -> Self {
        self.places.push(place);
        self
    }

    #[doc(hidden)]
    pub fn at_each(self, places: impl IntoIterator<Item = Place>) -> Self {
        places.into_iter().fold(self, Self::at)
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.extend(Some(note.into()).filter(|note| !note.is_empty()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl std::error::Error for Diagnostic {}

/// Everything found up to a checkpoint, in the order found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All the values, or else the problems of every outcome that failed.
    #[doc(hidden)]
    pub fn gather<T>(outcomes: Vec<Result<T, Diagnostics>>) -> Result<Vec<T>, Diagnostics> {
        let mut problems = Diagnostics::default();
        let values = outcomes
            .into_iter()
            .filter_map(|outcome| outcome.map_err(|more| problems.extend(more)).ok());
        let values = values.collect();
        problems.deduplicated().checkpoint().map(|()| values)
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(Diagnostic::is_error)
    }

    /// Fails with everything collected if any of it is an error; warnings alone stay in `self`.
    pub fn checkpoint(&mut self) -> Result<(), Diagnostics> {
        if self.has_errors() { Err(std::mem::take(self)) } else { Ok(()) }
    }

    /// Drops repeats, such as the same fault found once for each architecture.
    pub fn deduplicated(mut self) -> Self {
        let mut seen = std::collections::HashSet::new();
        self.0.retain(|diagnostic| seen.insert(diagnostic.clone()));
        self
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Diagnostics(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(items: I) -> Self {
        Diagnostics(items.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl std::error::Error for Diagnostics {}
