//! `check` against what two libraries did in one process on a GPU, and `isolate` on the GPU itself.

use std::collections::BTreeMap;
use std::sync::Mutex;

use warplink_testkit::need;

use crate::pairs::Row;
use crate::support::has_hopper;

const TABLE: &str = include_str!("fixtures/collisions.tsv");

/// Each way of building and loading, with what failed in each of its recorded runs.
fn recorded() -> BTreeMap<Row<'static>, Vec<String>> {
    let mut rows: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for line in TABLE.lines().filter(|line| !line.starts_with('#')).skip(1) {
        let failures = line.split('\t').skip(10).filter(|probes| *probes != "ok");
        rows.entry(Row::parse(line)).or_default().push(failures.collect::<Vec<_>>().join(","));
    }
    rows
}

/// Checks the rows and prints how many runs had each outcome. With `on_gpu`, also runs each pair
/// that failed for no lack of an image, before and after `isolate`.
fn sweep(wanted: impl Fn(&Row<'_>) -> bool, on_gpu: bool) -> usize {
    let queue =
        Mutex::new(recorded().into_iter().filter(|(row, _)| wanted(row)).collect::<Vec<_>>());
    let counts = Mutex::new(BTreeMap::new());
    let next = || queue.lock().unwrap().pop();
    let count =
        |what: String, runs: usize| *counts.lock().unwrap().entry(what).or_insert(0) += runs;
    let judge = |row: Row<'_>, runs: Vec<String>| {
        let sandbox = row.build();
        let files = match row.load {
            "start" => "main".into(),
            load => format!("liba.so libb.so --load {load}"),
        };
        let findings =
            sandbox.json(&format!("warplink check {files} --gpu H100 --driver 13.0")).findings();
        // That PTX has to be compiled, or that the runtime is old, explains no failure.
        let is_cause =
            |finding: &&String| finding.starts_with("error") || finding.contains("crossing");
        let causes: Vec<&String> = findings.iter().filter(is_cause).collect();
        let worst = causes.first().map_or("nothing", |finding| finding.split('[').next().unwrap());
        for failures in &runs {
            expect(&row, failures, &causes);
            count(
                format!(
                    "{} runs: {worst}",
                    if failures.is_empty() { "passing" } else { "failing" }
                ),
                1,
            );
        }
        if on_gpu && !row.archs.contains(&"80") && runs.iter().any(|run| !run.is_empty()) {
            let failed = !row.failures(&sandbox).is_empty();
            sandbox.run("warplink isolate liba.so -o liba.so");
            sandbox.run("warplink isolate libb.so -o libb.so");
            let cured = row.failures(&sandbox);
            assert!(cured.is_empty(), "{row:?} still fails after isolate: {cured:?}");
            count(format!("pairs that ran correctly after isolate, having failed: {failed}"), 1);
        }
    };
    // One wrong row does not hide the others.
    let work = || {
        while let Some((row, runs)) = next() {
            if std::panic::catch_unwind(|| judge(row, runs)).is_err() {
                count("wrong".into(), 1);
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let counts = counts.into_inner().unwrap();
    counts.iter().for_each(|(what, count)| println!("{count:4} {what}"));
    assert!(!counts.contains_key("wrong"));
    counts.iter().filter(|(what, _)| what.contains("runs")).map(|(_, count)| count).sum()
}

/// A finding must name the cause of what failed, not merely be there.
fn expect(row: &Row<'_>, failures: &str, causes: &[&String]) {
    let context = format!("{row:?}: [{failures}] got {causes:?}");
    let has = |finding: &str| causes.iter().any(|cause| cause.starts_with(finding));
    let failed = |probes: &[&str]| probes.iter().any(|probe| failures.contains(probe));
    let lacks_image = row.archs.contains(&"80");
    let never_registers = failed(&["own=InvalidDeviceFunction", "own=InvalidResourceHandle"]);
    assert!(failures.is_empty() || !causes.is_empty(), "{context}");
    assert_eq!(has("error[no-kernel-image]"), lacks_image, "{context}");
    assert_eq!(has("error[crossing-registration]"), never_registers, "{context}");
    assert_eq!(has("error"), lacks_image || never_registers, "{context}");
    for (probes, finding) in [
        (&["odr=SILENT", "same=SILENT"][..], "warning[crossing-kernel]"),
        (
            &["launcher=SILENT_WRONG"],
            if lacks_image { "warning[crossing" } else { "warning[crossing-launcher]" },
        ),
        (&["var=SILENT"], "warning[crossing-variable]"),
    ] {
        assert!(!failed(probes) || has(finding), "no {finding}: {context}");
    }
    if row.src == "thrust2" && row.load == "local" {
        assert_eq!(has("warning[crossing-cache]"), !failures.is_empty(), "{context}");
    }
    if matches!(row.fix, "narrow" | "prot" | "hid" | "vscript") {
        assert!(causes.is_empty(), "{context}");
    }
}

#[test]
fn cuda_13_rows_are_predicted() {
    need!(Cuda13);
    let wanted = |row: &Row<'_>| {
        let plain = row.opt == "O0" && matches!(row.fix, "none" | "narrow" | "symbolic");
        plain
            && matches!(row.tc, "13def" | "13defcdp")
            && matches!(row.src, "mini" | "common")
            && row.archs[0] == "90"
    };
    assert!(sweep(wanted, false) > 60);
}

#[test]
fn cuda_12_rows_are_predicted() {
    need!(Nvcc12);
    let wanted = |row: &Row<'_>| {
        row.tc == "12" && row.src == "mini" && row.archs == ["90"; 2] && !row.needs_cuda_11()
    };
    assert!(sweep(wanted, false) > 60);
}

#[test]
fn thrust_rows_are_predicted() {
    need!(Nvcc12);
    let wanted = |row: &Row<'_>| row.tc == "12" && row.src == "thrust2" && row.cudart == "static";
    assert!(sweep(wanted, false) > 25);
}

#[test]
#[ignore = "takes ten minutes; `cargo xtask collisions` runs it"]
fn every_row_is_predicted() {
    let _ = (need!(Cuda13), need!(Nvcc12), need!(Cuda11));
    assert_eq!(sweep(|_| true, has_hopper()), 840);
}

#[test]
fn isolate_cures_failures_on_the_gpu() {
    let _ = (need!(Cuda13), need!(Nvcc12));
    if !has_hopper() {
        return;
    }
    for (row, finding) in [
        ("common 13def rdc O0 shared 90 90 none global", "error[crossing-registration]"),
        ("common 13def rdc O0 static 90 90 none start", "error[crossing-registration]"),
        ("thrust2 12 wp O0 static 90 90 none global", "warning[crossing-launcher]"),
        ("thrust2 12 wp O0 static p52 90 none global", "warning[crossing-cache]"),
    ] {
        let row = Row::parse(row);
        let sandbox = row.build();
        let failures = row.failures(&sandbox);
        println!("{row:?}: {failures:?}");
        assert!(!failures.is_empty());
        assert!(
            sandbox.json("warplink check liba.so libb.so").findings().contains(&finding.into())
        );
        sandbox.run("warplink isolate libb.so -o libb.so");
        assert_eq!(row.failures(&sandbox), [""; 0], "{row:?}");
        sandbox.json("warplink check liba.so libb.so").expect(&[], &[]);
    }
}
