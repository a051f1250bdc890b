//! Reading cargo's JSON: the module, rustc's diagnostics, and inside those the link's own.

use std::path::{Path, PathBuf};

use serde_json::Value;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, SourceLine, codes, error};

use super::TARGET;
use crate::quoting::for_shell;

#[derive(Default)]
pub struct Messages {
    pub module: Option<PathBuf>,
    /// Those of the packages that are not from a registry or git.
    pub manifests: Vec<PathBuf>,
    pub diagnostics: Diagnostics,
    /// The name of the crate that was asked for.
    pub library: String,
    pub uses_kernel_crate: bool,
    lacks_target: bool,
    needs_nightly: bool,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Messages {
    pub fn read(records: &str) -> Messages {
        let mut messages = Messages::default();
        for record in records.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let manifest = Path::new(text(&record["manifest_path"]));
            match text(&record["reason"]) {
                "compiler-artifact" => {
                    if text(&record["package_id"]).starts_with("path+") {
                        messages.manifests.push(manifest.into());
                    }
                    // The crate that was asked for comes last.
                    let module =
                        items(&record["filenames"]).map(text).find(|name| name.ends_with(".ptx"));
                    messages.library = text(&record["target"]["name"]).into();
                    messages.uses_kernel_crate |= messages.library == "warplink_kernel";
                    messages.module = module.map(PathBuf::from).or(messages.module);
                }
                "compiler-message" => messages.add(&record["message"], manifest),
                _ => {}
            }
        }
        messages
    }

    fn add(&mut self, message: &Value, manifest: &Path) {
        let (headline, code) = (text(&message["message"]), text(&message["code"]["code"]));
        let rendered = text(&message["rendered"]);
        self.lacks_target |= code == "E0463" && rendered.contains("target may not be installed");
        self.needs_nightly |= code == "E0554";

        let texts =
            items(&message["children"]).map(|child| text(&child["message"])).chain([headline]);
        let records =
            texts.flat_map(str::lines).filter_map(|line| Some(&line[line.find("{\"schema\":")?..]));
        let records: Vec<&str> = records.collect();
        if !records.is_empty() {
            let own = records.iter().filter_map(|line| serde_json::from_str(line).ok());
            return self.diagnostics.extend(own);
        }
        let is_summary = headline.starts_with("aborting due to") || headline.ends_with(" emitted");
        let mut diagnostic = match text(&message["level"]) {
            "warning" if !is_summary => Diagnostic::warning(codes::COMPILER_WARNING, headline),
            level if level.starts_with("error") && !is_summary => {
                Diagnostic::error(codes::COMPILE_FAILED, headline)
            }
            _ => return,
        };
        for span in items(&message["spans"]).filter(|span| span["is_primary"] == true) {
            // The name starts at the root of the workspace.
            let name = text(&span["file_name"]);
            let mut paths = manifest.ancestors().skip(1).map(|folder| folder.join(name));
            let file = paths.find(|path| path.is_file()).unwrap_or(name.into());
            let line = span["line_start"].as_u64().and_then(|line| line.try_into().ok());
            let line = line.map(|line| SourceLine::new(file.display().to_string(), line));
            diagnostic = diagnostic.at(Place::file(file).source(line));
        }
        self.diagnostics.push(diagnostic.note(rendered.trim_end()));
    }

    /// Why cargo failed. `toolchain` gives rustup's name for the one that was used.
    pub fn failure(
        mut self,
        folder: &Path,
        log: &str,
        toolchain: impl Fn() -> Option<String>,
    ) -> Diagnostics {
        let problem = |message: &str| {
            Diagnostic::error(codes::RUST_TOOLCHAIN, message).at(Place::file(folder))
        };
        let install = |name: &str| {
            format!("run `rustup toolchain install {} --target {TARGET}`", for_shell(name))
        };
        let to_nightly = "then put `+nightly` after `cargo`, set RUSTUP_TOOLCHAIN=nightly, or give the crate a rust-toolchain.toml";
        let is_missing =
            |line: &&str| line.contains("toolchain '") && line.contains("is not installed");
        if let Some(name) = log.lines().find(is_missing).and_then(|line| line.split('\'').nth(1)) {
            let problem = problem(&format!("the Rust toolchain `{name}` is not installed"));
            return problem.help(install(name)).into();
        }
        if self.needs_nightly {
            let problem = problem("the crate needs nightly Rust");
            return problem.help(install("nightly")).help(to_nightly).into();
        }
        if self.lacks_target {
            let problem = problem(&format!("Rust's `{TARGET}` target is not installed"));
            let name = toolchain();
            let is_stable = name.as_ref().is_some_and(|name| !name.starts_with("nightly"));
            let note =
                format!("`extern \"ptx-kernel\"` also needs nightly Rust: {}", install("nightly"));
            let problem = if is_stable { problem.note(note) } else { problem };
            let help = match name.as_deref().map(for_shell) {
                Some(name) => format!("run `rustup target add {TARGET} --toolchain {name}`"),
                None => format!("install rustup, then {}", install("nightly")),
            };
            return problem.help(help).into();
        }
        if !self.diagnostics.has_errors() {
            let cause = log.lines().find_map(|line| line.strip_prefix("error: "));
            let (name, cause) = (folder.display(), cause.unwrap_or("it made no module"));
            let problem = error!(COMPILE_FAILED, "cargo cannot build `{name}`: {cause}");
            self.diagnostics.push(problem.at(Place::file(folder)).note(log.trim()));
        }
        self.diagnostics
    }
}
