//! Seeded damage to real files gives an error or a result, never a panic.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warplink_testkit::{need, root};

use crate::readers;
use crate::support::Sandbox;

/// Overwrites a few runs of bytes, mostly near the two ends, where headers and tables are.
fn damaged(whole: &[u8]) -> impl Strategy<Value = Vec<u8>> {
    let bytes =
        prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), Just(vec![0xff; 8]), Just(vec![0; 4])];
    let edits = prop::collection::vec((any::<Index>(), 0..3, bytes), 1..6);
    (edits, prop::option::weighted(0.1, any::<Index>())).prop_map(move |(edits, cut)| {
        let mut file = whole.to_vec();
        for (index, region, bytes) in edits {
            let near = index.index(whole.len().min(2000));
            let at = [near, whole.len() - 1 - near, index.index(whole.len())][region as usize];
            file[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
        }
        file.truncate(cut.map_or(usize::MAX, |cut| cut.index(whole.len())));
        file
    })
}

fn for_damaged(whole: &[u8], cases: u32, check: impl Fn(&[u8])) {
    let config = Config {
        cases,
        max_shrink_iters: 0,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&damaged(whole), |bytes| {
        check(&bytes);
        Ok(())
    });
    assert!(outcome.is_ok(), "the panic above comes from a damaged copy");
}

#[test]
fn no_reader_and_no_command_panics() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().host("ar rcs lib.a callees.o").ok();
    sandbox.host("c++ -shared callees.o -o lib.so").ok();
    sandbox.compile_fixture("callees.cu", "-arch=sm_90 -lineinfo --keep", "lines.o");
    sandbox.write(
        "k.ll",
        std::fs::read(root().join("crates/warplink/tests/numba/devfn_lineinfo/0.ll")).unwrap(),
    );
    sandbox
        .write("lib.rs", "pub fn f() {}")
        .host("rustc --crate-type=lib --emit=llvm-bc lib.rs")
        .ok();
    let files = [
        ("lib.a", readers::archive as fn(&[u8])),
        ("lib.bc", readers::bitcode),
        ("k.ll", readers::ir),
        ("callees.ptx", readers::ptx),
        ("callees.sm_90.cubin", readers::cubin),
        ("callees.fatbin", readers::fatbin),
        ("callees.o", readers::host),
        ("callees.cu", readers::words),
        ("lib.so", readers::host),
    ];
    for (name, read) in files {
        let whole = sandbox.bytes(name);
        for_damaged(&whole, 200, read);
        for_damaged(&whole, 8, |bytes| {
            for line in ["link file --arch sm_90 -o out.cubin", "check file"] {
                let ran = sandbox.write("file", bytes).run(line);
                assert!(
                    matches!(ran.status, Some(0 | 1)) && !ran.stderr.contains("panicked"),
                    "{name}: {}",
                    ran.stderr
                );
            }
        });
    }
}
