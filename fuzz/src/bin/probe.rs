//! The decoder of the probe's log, and all that explains and shows its events.
//!
//! Random bytes would seldom be records that refer to each other. So the input is a list of short
//! records, whose numbers are single bytes, and it is spelled out in the probe's format.

#![no_main]

#[allow(dead_code, reason = "the probe uses the rest")]
#[path = "../../../crates/warplink-trace/probe/wire.rs"]
mod wire;

use std::io::sink;

/// Small numbers stay as they are. The others become single bits, or numbers near the largest.
fn widened(byte: u8) -> u64 {
    match byte {
        0..160 => byte.into(),
        160..224 => 1 << (byte - 160),
        224.. => u64::MAX - u64::from(255 - byte),
    }
}

fn log_of(mut input: &[u8]) -> Vec<u8> {
    let mut log = vec![0; wire::FIRST_RECORD];
    while let Some((head, rest)) = input.split_first_chunk::<{ 7 + wire::WORDS }>() {
        let [kind, process, thread, time, count, text_size, more_size, words @ ..] = *head;
        let (text_size, more_size) = (usize::from(text_size % 64), usize::from(more_size % 32));
        let Some((texts, rest)) = rest.split_at_checked(text_size + more_size) else { break };
        let halves = |low: usize, high: usize| low as u64 | (high as u64) << 32;
        let fields = [
            halves(wire::HEAD + texts.len(), usize::from(kind % 24)),
            halves(usize::from(process % 3), usize::from(thread % 3)),
            widened(time),
            widened(count),
            halves(text_size, more_size),
        ];
        log.extend(fields.into_iter().chain(words.map(widened)).flat_map(u64::to_le_bytes));
        // A library's path is opened, and so must not lead out of the current folder.
        log.extend(texts.iter().map(|byte| if *byte == b'/' { b'_' } else { *byte }));
        input = rest;
    }
    let end = log.len() as u64;
    log[wire::NEXT..][..8].copy_from_slice(&end.to_le_bytes());
    log
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let trace = warplink_trace::trace_of_log(&log_of(bytes));
    trace.summary();
    trace.write_timeline(&mut sink()).unwrap();
    trace.write_perfetto(&mut sink()).unwrap();
    trace.write_json(&mut sink()).unwrap();
});
