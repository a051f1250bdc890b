//! After any change to a project, the cached build is the one that `--no-cache` gives.
//!
//! `WARPLINK_LONG_TESTS=1` makes 1,000 changes, and `WARPLINK_SEED` chooses others.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};
use warplink_testkit::need;

use crate::common::steps_run;
use crate::project::{Compiler, Project};
use crate::support::run;

/// All that is loaded of the result. nvcc puts the name of a temporary file among the symbols, and
/// the linker hashes that into the build's identifier, so those two are left out.
fn loaded(bytes: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let Ok(file) = object::File::parse(bytes) else { return [("all".into(), bytes.into())].into() };
    let mut parts = BTreeMap::new();
    for section in file.sections().filter(|section| section.address() != 0) {
        parts.insert(section.name().unwrap().into(), section.data().unwrap().to_vec());
    }
    parts.remove(".note.gnu.build-id");
    blank_scratch_name(&mut parts);
    parts
}

/// gold names a library's base version after the output's path, which is in a new scratch folder in
/// every build. This blanks the random part of that name, and the hash of the name.
fn blank_scratch_name(parts: &mut BTreeMap<String, Vec<u8>>) {
    const PREFIX: &[u8] = b"/warplink-build-";
    let names = parts.get_mut(".dynstr").unwrap();
    if let Some(at) = names.windows(PREFIX.len()).position(|bytes| bytes == PREFIX) {
        names[at + PREFIX.len()..][..16].fill(0);
        parts.get_mut(".gnu.version_d").unwrap()[8..12].fill(0);
    }
}

fn compare(compiler: Compiler, in_ci: usize, in_long_run: usize) {
    let count = if std::env::var_os("WARPLINK_LONG_TESTS").is_some() { in_long_run } else { in_ci };
    let seed = std::env::var("WARPLINK_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut project, mut history) = (Project::new(compiler, seed), Vec::new());
    let output =
        project.sandbox.path(if compiler == Compiler::Nvrtc { "out.ptx" } else { "out.so" });
    let (mut hits, mut failures) = (0, 0);
    run(&mut project.build("")).ok();
    for _ in 0..count {
        history.push(project.change());
        let [(cached, cached_result), (fresh, fresh_result)] =
            ["--explain", "--no-cache"].map(|flag| {
                let _ = std::fs::remove_file(&output);
                let ran = run(&mut project.build(flag));
                (ran, loaded(&std::fs::read(&output).unwrap_or_default()))
            });
        let context = format!(
            "{compiler:?}, seed {seed}, change {} after {:#?}\n{}{}{}",
            history.len(),
            &history[history.len().saturating_sub(8)..],
            cached.stdout,
            cached.stderr,
            fresh.stderr
        );
        assert_eq!(cached.status, fresh.status, "{context}");
        for part in cached_result.keys().chain(fresh_result.keys()) {
            assert!(cached_result.get(part) == fresh_result.get(part), "{part} differs: {context}");
        }
        if cached.status == Some(0) {
            hits += usize::from(cached.stdout.lines().all(|line| line.contains("cached  ")));
            // A cache that kept nothing would pass the test above.
            assert_eq!(steps_run(&mut project.build("")), [""; 0], "{context}");
        } else {
            failures += 1;
        }
    }
    println!(
        "{compiler:?}: {count} changes, {hits} whole hits, {failures} builds that fail either way"
    );
    assert!(failures * 2 <= count);
}

#[test]
fn with_the_host_compiler() {
    compare(Compiler::Host, 40, 600);
}

#[test]
fn with_nvrtc() {
    need!(Nvrtc);
    compare(Compiler::Nvrtc, 15, 200);
}

#[test]
fn with_nvcc() {
    need!(Cuda13);
    compare(Compiler::Nvcc, 2, 130);
}

#[test]
fn with_clang() {
    need!(Cuda13);
    need!(Clang);
    compare(Compiler::Clang, 1, 70);
}
