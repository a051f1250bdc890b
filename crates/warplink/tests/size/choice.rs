//! Which images stay. fatbinary makes the inputs, and the results that are expected.

use warplink_testkit::need;

use crate::common::{notes, number};
use crate::support::Sandbox;

#[test]
fn the_result_equals_a_fatbin_made_of_the_picked_images_alone() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    for (images, gpus, kept) in [
        ("75 80 86 90 90-ptx", "H100", "90"),
        ("75 80 86 90 90-ptx", "L4", "86"),
        ("75 80 86 90 90-ptx", "T4,A100,B200", "75 80 90-ptx"),
        ("75-ptx 80-ptx 80 100-ptx", "90", "80-ptx"),
        ("80 90 90a", "90", "90a"),
        ("80-ptx 90a 90a-ptx", "100", "80-ptx"),
        ("100f 100a 120", "103", "100f"),
        ("100f 100a 120", "100,121", "100a 120"),
        // Nothing says whether an Orin takes the cubins.
        ("75-ptx 80 86 90", "Orin", "75-ptx 80 86"),
    ] {
        for flags in ["--compress=false", "--compress-all --compress-mode=size"] {
            sandbox.fatbin("old.fatbin", images, flags);
            sandbox.fatbin("expected.fatbin", kept, flags);
            sandbox.shrink(&format!("old.fatbin -o new.fatbin --gpu {gpus}"));
            assert!(
                sandbox.read("new.fatbin") == sandbox.read("expected.fatbin"),
                "{images} on {gpus}"
            );
            assert_eq!(sandbox.verdicts("old.fatbin", gpus), sandbox.verdicts("new.fatbin", gpus));
        }
    }
}

#[test]
fn a_header_that_lacks_the_images_suffix_does_not_mislead() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.fatbin("old.fatbin", "90a-ptx 80-ptx", "--compress=false");
    let mut bytes = sandbox.read("old.fatbin");
    // The flag for an `a` target, in the first entry.
    assert_eq!(std::mem::take(&mut bytes[16 + 42]), 0x10);
    sandbox.write("old.fatbin", bytes);
    sandbox.shrink("old.fatbin -o new.fatbin --gpu B200");
    assert_eq!(sandbox.image_names("new.fatbin"), ["sm_80.ptx"]);
}

#[test]
fn a_gpu_or_driver_that_the_input_does_not_support_is_an_error() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.fatbin("old.fatbin", "80 90", "--compress=false");
    sandbox.write("out", "earlier");
    for (options, code, words) in [
        ("--gpu 90,T4", "no-kernel-image", "`old.fatbin` does not support sm_75"),
        ("--gpu 90 --driver 12.4", "driver-too-old", "CUDA 13 needs driver 580"),
        ("--gpu 90 --driver 535 --compress", "driver-too-old", "zstd compression needs driver 550"),
    ] {
        let outcome = sandbox.json(&format!("warplink shrink old.fatbin -o out {options}"));
        outcome.expect(&[&format!("error[{code}]")], &[words]);
        assert_eq!(sandbox.read("out"), b"earlier");
    }
    assert!(!sandbox.run("ls -A").contains(".warplink"));
    sandbox.shrink("old.fatbin -o out --gpu 90 --driver 580");
    assert_eq!(sandbox.text("warplink shrink old.fatbin -o out").0, 2);
}

#[test]
fn cuobjdump_reads_what_was_compressed() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    for flags in ["--compress=false", "--compress-all --compress-mode=speed"] {
        sandbox.fatbin("old.fatbin", "80 90 100 90-ptx", flags);
        sandbox.shrink("old.fatbin -o plain.fatbin --gpu 90,100,120");
        let shrunk = sandbox.shrink("old.fatbin -o new.fatbin --gpu 90,100,120 --compress");
        assert_eq!((number(&shrunk["files"][0]["compressed"]), &*notes(&shrunk)), (3, "[]"));
        assert!(sandbox.read("new.fatbin").len() < sandbox.read("plain.fatbin").len());
        assert!(sandbox.images("new.fatbin") == sandbox.images("plain.fatbin"));
        sandbox.shrink("new.fatbin -o again.fatbin --gpu 90,100,120 --compress");
        assert!(sandbox.read("again.fatbin") == sandbox.read("new.fatbin"));
    }
}
