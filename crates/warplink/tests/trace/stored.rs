//! Reading a trace back. `fixtures/format-1.jsonl` is from an H100, and must open in every release.

use serde_json::Value;

use crate::libraries::fixture;
use crate::support::Sandbox;

const READ: &str = "warplink trace --read stored.jsonl";

fn stored() -> (Sandbox, String) {
    let (sandbox, text) =
        (Sandbox::new(), std::fs::read_to_string(fixture("format-1.jsonl")).unwrap());
    sandbox.write("stored.jsonl", &text);
    (sandbox, text)
}

fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn format_1_gives_its_summary() {
    let (sandbox, _) = stored();
    assert_eq!(sandbox.run(READ), std::fs::read_to_string(fixture("format-1.txt")).unwrap());
}

#[test]
fn no_field_of_format_1_is_lost() {
    let (sandbox, text) = stored();
    let (old, new) = (records(&text), records(&sandbox.run(&format!("{READ} --format json"))));
    assert_eq!(old.len(), new.len());
    for (old, new) in old.iter().zip(&new) {
        for (name, value) in old.as_object().unwrap().iter().filter(|(name, _)| *name != "warplink")
        {
            assert_eq!(&new[name], value, "{name} of {old}");
        }
    }
}

#[test]
fn additions_and_other_line_ends_change_nothing() {
    let (sandbox, text) = stored();
    let expected = sandbox.run(READ);
    let later = "\n{\"schema\":1,\"type\":\"later\",\"time\":1,\"pid\":1,\"thread\":1}\n{\"schema\":1,\"type\":\"note\"}\n";
    let added =
        text.replacen('\n', later, 1).replace("{\"schema\":1,", "{\"schema\":1,\"more\":[],");
    for variant in [added, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
        sandbox.write("stored.jsonl", variant);
        assert_eq!(sandbox.run(READ), expected);
    }
}

#[test]
fn what_is_no_whole_trace_is_refused() {
    let (sandbox, text) = stored();
    let perfetto = sandbox.run(&format!("{READ} --format perfetto"));
    let without_end = &text[..text.trim_end().rfind('\n').unwrap()];
    for (contents, cause) in [
        ("", "it is empty"),
        ("\u{7f}ELF\0", "not a trace"),
        (&perfetto, "for Perfetto"),
        (without_end, "cut short"),
        (&text[..text.len() - 9], "EOF while parsing"),
        (&text.replacen("\"pid\"", "\"pie\"", 1), "line 2: missing field `pid`"),
        (&text.replacen("\"schema\":1", "\"schema\":2", 1), "a later Warplink"),
        (&text.repeat(2), "more after the end"),
    ] {
        sandbox.write("stored.jsonl", contents);
        sandbox.write("old.txt", "old");
        let (status, error) = sandbox.text(&format!("{READ} -o old.txt"));
        assert!(
            status == 1 && error.contains("`stored.jsonl`") && error.contains(cause),
            "{error}"
        );
        assert_eq!(sandbox.read("old.txt"), b"old");
    }
}

#[test]
fn filters_keep_one_kernels_or_one_librarys_story() {
    let (sandbox, _) = stored();
    let kernel = sandbox.run(&format!("{READ} --kernel k_same<int>"));
    for part in [
        "register fatbin",
        "register kernel `void k_same<int>",
        "(GLOB_DAT)",
        "DROPPED",
        "driver loads",
    ] {
        assert!(kernel.contains(part), "no `{part}` in {kernel}");
    }
    // Its module is part of its story, though another kernel's launch loaded that.
    let mut others = kernel.lines().filter(|line| !line.contains("driver loads"));
    assert!(!others.any(|line| line.contains("own_a") || line.contains("crossing-launcher")));
    let library = sandbox.run(&format!("{READ} --library libptx80 --format summary"));
    assert!(library.contains("PTX compute_80") && !library.contains("\nlibb.so"), "{library}");
    assert!(sandbox.run(&format!("{READ} --kernel absent")).contains("nothing matches"));
}

#[test]
fn perfetto_gets_every_event_in_spans_that_nest() {
    let (sandbox, text) = stored();
    sandbox.run(&format!("{READ} -o trace.json"));
    let trace: Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    let entries = trace["traceEvents"].as_array().unwrap();
    let on_threads = |entries: &[Value], key| entries.iter().filter(|e| e[key].is_u64()).count();
    assert_eq!(on_threads(entries, "tid"), on_threads(&records(&text), "thread"));

    let nanoseconds = |value: &Value| Some((value.as_f64()? * 1000.0).round() as u64);
    let spans = entries.iter().filter_map(|entry| {
        let start = nanoseconds(&entry["ts"])?;
        Some((entry["tid"].as_u64(), start, start + nanoseconds(&entry["dur"])?))
    });
    let spans: Vec<_> = spans.collect();
    assert!(spans.len() > 10);
    for (one, other) in spans.iter().flat_map(|one| spans.iter().map(move |other| (one, other))) {
        let overlaps = one.0 == other.0 && one.1 < other.1 && other.1 < one.2 && one.2 < other.2;
        assert!(!overlaps, "{one:?} {other:?}");
    }
}

#[test]
fn a_stored_name_cannot_steer_the_terminal() {
    let (sandbox, text) = stored();
    sandbox
        .write("stored.jsonl", text.replace(".so", "\\u001b[2J").replace("NVIDIA", "\\u001b[2J"));
    let timeline = sandbox.run(&format!("{READ} --format timeline"));
    assert!(timeline.contains("\\u{1b}[2J") && !timeline.contains('\x1b'), "{timeline}");
}
