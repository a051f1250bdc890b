//! Running `warplink trace`, and asking what it recorded.

use std::process::{Command, Output};

use serde_json::Value;

use crate::support::Sandbox;

pub struct Traced {
    pub output: Output,
    pub records: Vec<Value>,
    pub summary: String,
}

/// `warplink` in the sandbox. The real driver must find no GPU, wherever the tests run.
pub fn warplink(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(line);
    for inherited in ["CUDA_INJECTION64_PATH", "CUDA_MODULE_LOADING"] {
        command.env_remove(inherited);
    }
    if !line.contains("CUDA_VISIBLE_DEVICES") {
        command.env("CUDA_VISIBLE_DEVICES", "");
    }
    command
}

/// Traces a command into `trace.jsonl`. `before` holds variables, and `options` Warplink's.
pub fn trace_with(sandbox: &Sandbox, before: &str, options: &str, command: &str) -> Traced {
    let line = format!("{before} warplink trace -o trace.jsonl {options} -- {command}");
    Traced::of(sandbox, &mut warplink(sandbox, &line))
}

pub fn trace(sandbox: &Sandbox, command: &str) -> Traced {
    trace_with(sandbox, "", "", command)
}

/// A field as text, a path as its last part, and `-` for null.
pub fn field(record: &Value, name: &str) -> String {
    match name.split('.').fold(record, |value, part| &value[part]) {
        Value::String(text) if text.starts_with('/') => text.rsplit('/').next().unwrap().into(),
        Value::String(text) => text.clone(),
        Value::Null => "-".into(),
        other => other.to_string(),
    }
}

impl Traced {
    /// Runs a command that writes `trace.jsonl`.
    pub fn of(sandbox: &Sandbox, command: &mut Command) -> Traced {
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let text = String::from_utf8(sandbox.read("trace.jsonl")).unwrap();
        let records = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Traced { output, records, summary: sandbox.run("warplink trace --read trace.jsonl") }
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.records.iter().filter(move |record| record["type"] == kind)
    }

    /// For each record of a kind, some fields joined by spaces; sorted, and without repeats.
    pub fn rows(&self, kind: &str, fields: &str) -> Vec<String> {
        let row =
            |record| Vec::from_iter(fields.split(' ').map(|name| field(record, name))).join(" ");
        let mut rows: Vec<String> = self.all(kind).map(row).collect();
        rows.sort();
        rows.dedup();
        rows
    }

    /// Asserts these findings beside the lack of a GPU, and that the summary has each of `words`.
    #[track_caller]
    pub fn expect(&self, findings: &[&str], words: &[&str]) {
        let mut found = self.rows("diagnostic", "severity code");
        found.retain(|finding| finding != "warning no-gpu");
        assert_eq!(found, findings, "{}", self.summary);
        let squeezed = self.summary.split_whitespace().collect::<Vec<_>>().join(" ");
        for word in words {
            assert!(squeezed.contains(word), "no `{word}` in:\n{}", self.summary);
        }
    }
}
