//! Everything that the command prints, and its exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::{codes, error};

/// Raised only when a field changes its meaning or goes away; see `docs/json.md`.
const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum MessageFormat {
    #[default]
    Human,
    Json,
}

#[derive(Serialize)]
struct Record<'a, T> {
    schema: u32,
    r#type: &'a str,
    #[serde(flatten)]
    fields: &'a T,
}

/// A diagnostic's fields, and the text that people would see.
#[derive(Serialize)]
pub struct Rendered<'a> {
    #[serde(flatten)]
    diagnostic: &'a Diagnostic,
    rendered: String,
}

impl<'a> From<&'a Diagnostic> for Rendered<'a> {
    fn from(diagnostic: &'a Diagnostic) -> Self {
        Rendered { diagnostic, rendered: diagnostic.to_string() }
    }
}

pub struct Report {
    format: MessageFormat,
    lost_output: OnceLock<io::Error>,
}

impl Report {
    pub fn new(format: MessageFormat) -> Self {
        Report { format, lost_output: OnceLock::new() }
    }

    pub fn is_json(&self) -> bool {
        self.format == MessageFormat::Json
    }

    /// Prints a result on stdout: `fields` as a JSON record of this `kind`, or else `text`.
    pub fn result<T: Display>(
        &self,
        kind: &str,
        fields: &impl Serialize,
        text: impl FnOnce() -> T,
    ) {
        if self.is_json() {
            self.record(kind, fields);
        } else {
            self.say(text());
        }
    }

    /// Prints text that has no counterpart in JSON.
    pub fn say(&self, text: impl Display) {
        if !self.is_json() {
            self.print(text.to_string().trim_end());
        }
    }

    /// Prints a JSON record that has no counterpart for people.
    pub fn record(&self, kind: &str, fields: &impl Serialize) {
        if self.is_json() {
            match serde_json::to_string(&Record { schema: SCHEMA_VERSION, r#type: kind, fields }) {
                Ok(line) => self.print(&line),
                Err(error) => drop(self.lost_output.set(error.into())),
            }
        }
    }

    pub fn diagnostics(&self, all: &Diagnostics) {
        all.iter().for_each(|diagnostic| self.diagnostic(diagnostic));
    }

    pub fn diagnostic(&self, diagnostic: &Diagnostic) {
        if self.is_json() {
            return self.record("diagnostic", &Rendered::from(diagnostic));
        }
        let color = if diagnostic.is_error() { AnsiColor::Red } else { AnsiColor::Yellow };
        let (loud, bold) = (color.on_default().bold(), Style::new().bold());
        let text = diagnostic.to_string();
        let (headline, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let (label, message) = headline.split_at(headline.find(':').unwrap_or(0));
        // With stderr gone there is nowhere left to say so; the exit status still tells.
        let _ =
            writeln!(anstream::stderr(), "{loud}{label}{loud:#}{bold}{message}{bold:#}{rest}\n");
    }

    /// Prints the diagnostics of a failed command, and gives the exit status.
    pub fn finish(&self, outcome: Result<(), Diagnostics>) -> ExitCode {
        #[cfg(unix)]
        super::signals::wait_if_ending();
        let diagnostics = outcome.err().unwrap_or_default();
        let lost =
            self.lost_output.get().map(|error| error!(IO, "cannot write to stdout: {error}"));
        lost.iter().for_each(|lost| Report::new(MessageFormat::Human).diagnostic(lost));
        self.diagnostics(&diagnostics);
        if lost.is_none() && diagnostics.iter().any(|diagnostic| diagnostic.code == codes::USAGE) {
            ExitCode::from(2)
        } else if lost.is_some() || diagnostics.has_errors() {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        }
    }

    fn print(&self, line: &str) {
        match writeln!(io::stdout(), "{line}") {
            // A reader such as `head` has seen enough, which is no fault.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                drop(self.lost_output.set(error))
            }
            _ => {}
        }
    }
}
