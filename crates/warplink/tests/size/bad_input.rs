//! Inputs that are wrong or damaged.

use warplink::check::{ShrinkOptions, shrink, size};
use warplink_testkit::need;

use crate::common::with_objects;

#[test]
fn bad_input_is_named_and_the_output_stays_whole() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.fatbin("k.fatbin", "80 90", "");
    sandbox.write("empty", "");
    sandbox.write("text", "hello");
    sandbox.write("cut.o", &sandbox.read("first.o")[..9000]);
    sandbox.write("cut.whl", b"PK\x03\x04 and no more");
    sandbox.run("ar rcT thin.a first.o");
    sandbox.write("out", "earlier");
    for (file, code, is_sized) in [
        ("absent", "io", false),
        ("empty", "damaged-input", false),
        ("text", "unsupported-input", false),
        ("cut.o", "damaged-input", false),
        ("cut.whl", "damaged-input", false),
        ("90.cubin", "unsupported-input", true),
        ("thin.a", "unsupported-input", true),
        ("..", "unsupported-input", true),
    ] {
        let error = format!("error[{code}]");
        sandbox.json(&format!("warplink shrink {file} -o out --gpu 90")).expect(&[&error], &[file]);
        if !is_sized {
            sandbox.json(&format!("warplink size {file} --html out")).expect(&[&error], &[file]);
        }
        assert_eq!(sandbox.read("out"), b"earlier");
    }
    sandbox
        .json("warplink shrink k.fatbin -o absent/out --gpu 90")
        .expect(&["error[io]"], &["absent/out"]);
    sandbox
        .json("warplink shrink k.fatbin -o /dev/full --gpu 90")
        .expect(&["error[io]"], &["/dev/full"]);
    assert_eq!(sandbox.text("warplink size k.fatbin --html ./k.fatbin").0, 2);
    assert!(sandbox.run("warplink shrink open -o out --gpu 90").contains("no device code"));
    assert!(sandbox.read("out") == sandbox.read("open"));
}

/// `WARPLINK_TEST_ROUNDS` asks for more.
#[test]
fn damaged_headers_give_a_result_or_an_error() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.run("gcc -shared old.o second.o -o libops.so");
    sandbox.run("ar rc libops.a old.o second.o");
    let mut options = ShrinkOptions::default();
    options.gpus.push("A100".parse().unwrap());
    let rounds = std::env::var("WARPLINK_TEST_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0, 0]);
    for file in ["libops.so", "second.o", "libops.a"] {
        let whole = sandbox.read(file);
        for round in 0..rounds {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..6) {
                // The tables are at the two ends of a file.
                let at = if random.bool() {
                    random.usize(..1200)
                } else {
                    bytes.len() - random.usize(8..4000)
                };
                match random.u8(..3) {
                    0 => bytes[at] = random.u8(..),
                    1 => bytes[at] ^= 1 << random.u8(..8),
                    _ => bytes[at & !7..][..8].fill(if random.bool() { 0 } else { 0xff }),
                }
            }
            sandbox.write("damaged", bytes);
            let result = shrink(sandbox.path("damaged"), None, &options);
            outcomes[usize::from(result.is_ok())] += 1;
            assert!(result.err().is_none_or(|problems| problems.to_string().contains("damaged")));
            if round % 10 == 0 {
                let sizes = size(&[sandbox.path("damaged")]).ok();
                assert!(sizes.is_none_or(|sizes| sizes.host + sizes.device == whole.len() as u64));
            }
        }
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}
