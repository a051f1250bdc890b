//! A trace as JSON lines: a heading, the events, the findings, what was not seen, and the exit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warplink_diagnostic::{Diagnostic, Place, codes};

use crate::event::{Event, Exit, Finding, Trace, What};

const SCHEMA: u32 = 1;
/// No heading is longer, since it holds little more than a command line.
const LONGEST_HEADING: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Record {
    Trace { warplink: String, command: Vec<String> },
    Diagnostic(Finding),
    Unseen { message: String },
    Exit(Exit),
}

#[derive(Serialize)]
struct Line<'a, T> {
    schema: u32,
    #[serde(flatten)]
    fields: &'a T,
}

#[derive(Deserialize)]
struct Head {
    schema: u32,
    r#type: String,
    time: Option<u64>,
}

fn write_line(out: &mut dyn Write, fields: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &Line { schema: SCHEMA, fields })?;
    out.write_all(b"\n")
}

impl Trace {
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let warplink = env!("CARGO_PKG_VERSION").into();
        write_line(out, &Record::Trace { warplink, command: self.command.clone() })?;
        self.events.iter().try_for_each(|event| write_line(out, event))?;
        let findings = self.findings.iter().cloned().map(Record::Diagnostic);
        let unseen = self.unseen.iter().cloned().map(|message| Record::Unseen { message });
        let mut rest = findings.chain(unseen).chain([Record::Exit(self.exit)]);
        rest.try_for_each(|record| write_line(out, &record))
    }

    pub fn read(path: &Path) -> Result<Trace, Diagnostic> {
        let unreadable = |error| Diagnostic::io("read", path, &error);
        let bad = |code, cause: String| {
            Diagnostic::error(code, format!("cannot read `{}`: {cause}", path.display()))
                .at(Place::file(path))
        };
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let mut first = Vec::new();
        (&mut file).take(LONGEST_HEADING).read_until(b'\n', &mut first).map_err(unreadable)?;
        let command = heading(&first).map_err(|cause| {
            bad(codes::UNSUPPORTED_INPUT, cause)
                .help("`warplink trace -o FILE.jsonl -- COMMAND` stores a trace")
        })?;
        let exit = Exit { time: 0, status: None, signal: None };
        let mut trace =
            Trace { command, events: Vec::new(), findings: Vec::new(), unseen: Vec::new(), exit };
        let mut is_whole = false;
        for (line, number) in file.split(b'\n').zip(2..) {
            let line = line.map_err(unreadable)?;
            if line.trim_ascii().is_empty() {
                continue;
            }
            let added = if is_whole {
                Err("there is more after the end of the trace".into())
            } else {
                trace.add(&line).map_err(|error| without_position(&error))
            };
            is_whole = added
                .map_err(|cause| bad(codes::DAMAGED_INPUT, format!("line {number}: {cause}")))?;
        }
        if is_whole { Ok(trace) } else { Err(bad(codes::DAMAGED_INPUT, "it is cut short".into())) }
    }

    /// Returns whether the line is the last.
    fn add(&mut self, line: &[u8]) -> serde_json::Result<bool> {
        let head: Head = serde_json::from_slice(line)?;
        if matches!(&*head.r#type, "diagnostic" | "unseen" | "exit") {
            match serde_json::from_slice(line)? {
                Record::Diagnostic(finding) => self.findings.push(finding),
                Record::Unseen { message } => self.unseen.push(message),
                Record::Exit(exit) => self.exit = exit,
                Record::Trace { .. } => {}
            }
        } else if head.time.is_some() {
            let event: Event = serde_json::from_slice(line)?;
            self.events.extend(Some(event).filter(|event| !matches!(event.what, What::Unknown)));
        }
        Ok(head.r#type == "exit")
    }
}

/// The traced command.
fn heading(line: &[u8]) -> Result<Vec<String>, String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    match (serde_json::from_slice::<Head>(line), serde_json::from_slice(line)) {
        (Ok(head), _) if head.r#type == "trace" && head.schema > SCHEMA => {
            Err(format!("its format is {}, which takes a later Warplink", head.schema))
        }
        (Ok(_), Ok(Record::Trace { command, .. })) => Ok(command),
        _ if line.is_empty() => Err("it is empty".into()),
        _ if line.starts_with(crate::perfetto::START) => {
            Err("it is the form for Perfetto, which cannot be read back".into())
        }
        _ => Err("it is not a trace in JSON lines".into()),
    }
}

/// Each line is parsed alone, so the library's own "at line 1" would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).to_owned()
}
