//! After any change to a project, the cached build is the one that `--no-cache` gives.
//!
//! `WARPLINK_LONG_TESTS=1` makes 1,000 changes, and `WARPLINK_SEED` chooses others.

use object::{Object, ObjectSection};
use warplink_formats::host::Host;
use warplink_testkit::need;

use crate::common::steps_run;
use crate::project::{Compiler, Project};
use crate::support::run;

/// All that is loaded of the result. nvcc puts the name of a temporary file among the symbols, and
/// the linker hashes that into the build's identifier, so those two are left out.
fn loaded(bytes: &[u8]) -> Vec<Vec<u8>> {
    let Ok(file) = object::File::parse(bytes) else { return vec![bytes.into()] };
    let sections = file.sections().filter(|section| section.address() != 0);
    let sections = sections.filter(|section| section.name() != Ok(".note.gnu.build-id"));
    let fatbins = Host::parse(bytes).unwrap().finished_fatbins().unwrap();
    let images = fatbins.iter().flat_map(|fatbin| &fatbin.entries);
    let images = images.map(|image| image.contents().unwrap().into_owned());
    sections.map(|section| section.data().unwrap().to_vec()).chain(images).collect()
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
                (ran, std::fs::read(&output).ok().as_deref().map(loaded))
            });
        let context = format!(
            "{compiler:?}, seed {seed}, change {} after {:#?}\n{}{}{}",
            history.len(),
            &history[history.len().saturating_sub(8)..],
            cached.stdout,
            cached.stderr,
            fresh.stderr
        );
        assert!(cached.status == fresh.status && cached_result == fresh_result, "{context}");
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
