//! A trace in Chrome's Trace Event Format, which Perfetto opens.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use warplink_diagnostic::demangle;

use crate::event::{Event, Trace, What, file_name};

pub const START: &[u8] = b"{\"traceEvents\":[";

impl Trace {
    pub fn write_perfetto(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(START)?;
        let mut separator = "\n";
        let mut write = |entry: Value| {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            serde_json::to_writer(&mut *out, &entry).map_err(io::Error::from)
        };
        let mut spans: HashMap<u32, Vec<(u64, u64)>> = HashMap::new();
        for event in &self.events {
            if let What::Process { command, .. } = &event.what {
                let name = json!({ "name": command.first().map(|program| file_name(program)) });
                let pid = event.pid;
                write(json!({ "ph": "M", "name": "process_name", "pid": pid, "args": name }))?;
            }
            write(entry(event, nest(spans.entry(event.thread).or_default(), event))?)?;
        }
        let findings = self.findings.iter().map(|finding| &finding.diagnostic);
        let findings =
            findings.map(|one| (format!("{}[{}]", one.severity, one.code), one.to_string()));
        let unseen = self.unseen.iter().map(|text| ("not seen".into(), text.clone()));
        for (name, text) in findings.chain(unseen) {
            let (end, args) = (microseconds(self.exit.time), json!({ "text": text }));
            write(json!({ "ph": "i", "s": "g", "name": name, "ts": end, "args": args }))?;
        }
        out.write_all(b"\n]}\n")
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

/// The event's start, moved if need be so that it holds its thread's earlier spans whole or not at
/// all. Perfetto drops spans that overlap in part.
fn nest(earlier: &mut Vec<(u64, u64)>, event: &Event) -> u64 {
    let mut start = event.time.saturating_sub(event.what.duration());
    while let Some((_, end)) = earlier.last().filter(|(_, end)| *end > start) {
        if earlier.last().is_some_and(|(from, _)| *from < start) {
            start = event.time.min(*end);
            break;
        }
        earlier.pop();
    }
    earlier.extend((start < event.time).then_some((start, event.time)));
    start
}

fn entry(event: &Event, start: u64) -> io::Result<Value> {
    let mut args = serde_json::to_value(&event.what)?;
    let category = args["type"].take();
    if let Some(fields) = args.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let name = match &event.what {
        What::Kernel(own) => {
            format!("register {}", demangle(own.subject.symbol.as_deref().unwrap_or("")))
        }
        other => other.describe(),
    };
    let mut entry = json!({
        "name": name.trim_start(),
        "cat": category,
        "pid": event.pid,
        "tid": event.thread,
        "ts": microseconds(start),
        "ph": if start < event.time { "X" } else { "i" },
        "args": args,
    });
    if start < event.time {
        entry["dur"] = microseconds(event.time - start).into();
    }
    Ok(entry)
}
