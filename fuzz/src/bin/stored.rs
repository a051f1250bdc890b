//! What users store: traces and baselines. Also the two readers that the probe's data goes through.

#![no_main]
#![allow(dead_code, reason = "the probe's files have more than their readers")]

#[path = "../../../crates/warplink-trace/src/record/log.rs"]
mod log;
#[path = "../../../crates/warplink-trace/probe/wire.rs"]
mod wire;
#[path = "../../../crates/warplink-trace/probe/x86.rs"]
mod x86;

use std::io::sink;
use std::sync::LazyLock;

use warplink_trace::{Filter, Trace};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    log::records(bytes).for_each(|record| log::strings(record.text).for_each(drop));
    x86::relocate(bytes, 0x1000, 0x2000);
    let path = FOLDER.path().join("stored");
    std::fs::write(&path, bytes).unwrap();
    let _ = warplink_check::Baseline::read(&path).map(|baseline| baseline.to_string());
    if let Ok(mut trace) = Trace::read(&path) {
        trace.summary();
        trace.write_timeline(&mut sink()).unwrap();
        trace.write_perfetto(&mut sink()).unwrap();
        trace.narrow(&Filter { kernels: vec!["k".into()], libraries: vec!["lib".into()] });
        trace.write_json(&mut sink()).unwrap();
    }
});
