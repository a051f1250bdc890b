//! `warplink cache`

use indicatif::HumanBytes;
use serde_json::json;
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::{error, printable};

use super::Report;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Action {
    /// Show where the cache is, and how full
    Info,
    /// Remove every entry
    Clean,
}

pub fn run(action: Action, report: &Report) -> Result<(), Diagnostics> {
    let no_home = || {
        error!(IO, "there is no cache, since there is no home folder")
            .help("set WARPLINK_CACHE_DIR")
    };
    let cache = warplink_session::default_cache().ok_or_else(no_home)?;
    let folder = cache.folder().display().to_string();
    let (kind, usage) = match action {
        Action::Info => ("cache", cache.usage()),
        Action::Clean => (
            "cache-cleaned",
            cache.clean().map_err(|error| Diagnostic::io("clean", cache.folder(), &error))?,
        ),
    };
    let record = json!({ "folder": folder, "entries": usage.entries, "bytes": usage.bytes, "cap": cache.cap() });
    let (folder, entries, size) = (printable(&folder), usage.entries, HumanBytes(usage.bytes));
    report.result(kind, &record, || match action {
        Action::Info => format!(
            "folder   {folder}\nentries  {entries}\nsize     {size} of at most {}",
            HumanBytes(cache.cap())
        ),
        Action::Clean => format!("removed {entries} entries ({size}) from {folder}"),
    });
    Ok(())
}
