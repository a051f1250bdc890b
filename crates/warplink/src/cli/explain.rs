//! `warplink explain`

use serde_json::json;
use warplink::{Code, Diagnostics};
use warplink_diagnostic::error;

use super::Report;

#[derive(clap::Args)]
pub struct Args {
    /// A code such as `undefined-symbol`
    code: Option<String>,
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let record = |code: Code| json!({ "code": code, "text": code.explanation() });
    let Some(name) = &args.code else {
        let mut all: Vec<Code> = Code::all().collect();
        all.sort_by_key(|code| code.name());
        for code in all {
            let summary = code.explanation().lines().next().unwrap_or_default();
            report.result("explanation", &record(code), || format!("{code:26} {summary}"));
        }
        return Ok(());
    };
    let code = Code::from_name(name).ok_or_else(|| {
        error!(USAGE, "there is no code `{name}`").help("`warplink explain` lists them all")
    })?;
    report.result("explanation", &record(code), || code.explanation());
    Ok(())
}
