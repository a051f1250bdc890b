//! Inputs as they come: saved on Windows, cut short, for another target, or too new.

use std::process::Command;

use warplink_testkit::need;

use crate::support::{Sandbox, kernel, run};

const LIBRARY: &str =
    "#![no_std]\n#[no_mangle] pub extern \"C\" fn helper(x: u32) -> u32 { x * 77 }\n";

/// `k.ll`, which calls into `lib.rlib` or `lib.bc`.
fn with_library() -> Sandbox {
    let sandbox = Sandbox::new();
    let body = "%x = load i32, i32* %p\n%y = call i32 @helper(i32 %x)\nstore i32 %y, i32* %p";
    sandbox
        .write("k.ll", format!("declare i32 @helper(i32)\n{}", kernel("k", 0, body)))
        .write("lib.rs", LIBRARY);
    run(&mut sandbox.rustc("-O --crate-type=rlib --emit=link=lib.rlib,llvm-bc=lib.bc lib.rs")).ok();
    sandbox
}

#[test]
fn text_may_have_a_bom_crlf_or_utf16() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let clean = format!("; é\n{}", kernel("k", 0, "store i32 1, i32* %p"));
    let windows = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("clean.ll", &clean).write("bom.txt", &windows).write("utf16.ll", utf16);
    for backend in ["llvm", "nvvm"] {
        let outputs = ["clean.ll", "bom.txt", "utf16.ll"]
            .map(|name| sandbox.run(&format!("link {name} --backend {backend} -o -")).ok().stdout);
        assert!(
            outputs[0].contains(".entry k") && outputs.iter().all(|output| *output == outputs[0])
        );
    }
}

#[test]
fn an_input_may_be_stdin() {
    let sandbox = Sandbox::new();
    let file = std::fs::File::open(sandbox.write("k.ll", kernel("k", 0, "")).path("k.ll")).unwrap();
    run(sandbox.command(["link", "-", "-o", "-"]).stdin(file)).ok().says(".entry k(");
}

#[test]
fn bitcode_rlibs_and_thin_archives_link_alike() {
    need!(Sysroot);
    let sandbox = with_library();
    run(sandbox.enter(Command::new("ar")).args(["rcST", "thin.a", "lib.bc"])).ok();
    let outputs = ["lib.bc", "lib.rlib", "thin.a", "lib.rlib lib.rlib"]
        .map(|input| sandbox.run(&format!("link k.ll {input} -o -")).ok().stdout);
    assert!(outputs[0].contains(", 77;") && outputs.iter().all(|output| *output == outputs[0]));
    sandbox
        .run("link k.ll lib.rlib --backend nvvm --arch sm_90 -o -")
        .fails("nvvm-unreadable")
        .says("--backend llvm");
}

#[test]
fn every_truncation_is_an_error_that_names_the_file() {
    need!(Sysroot);
    let sandbox = with_library();
    for name in ["lib.bc", "lib.rlib"] {
        let whole = sandbox.bytes(name);
        for end in (0..whole.len() - 4).step_by(whole.len() / 23).chain([2, 7]) {
            sandbox
                .write("cut", &whole[..end])
                .run("link k.ll cut -o out.ptx")
                .fails("damaged-input")
                .says("`cut`");
        }
    }
}

#[test]
fn damaged_bitcode_never_takes_warplink_down() {
    need!(Sysroot);
    let sandbox = with_library();
    let whole = sandbox.bytes("lib.bc");
    let refusals = (40..whole.len()).step_by(whole.len() / 30).filter(|at| {
        let mut damaged = whole.clone();
        damaged[*at] ^= 0x5a;
        let ran = sandbox.write("bad.bc", damaged).run("link k.ll bad.bc -o out.ptx");
        assert!(
            ran.status == Some(0) || (ran.status == Some(1) && ran.stderr.contains("error[")),
            "{}",
            ran.stderr
        );
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran.stderr.contains("`bad.bc`")
    });
    assert!(refusals.count() > 5);
}

#[test]
fn host_code_is_refused_even_where_nothing_needs_it() {
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", kernel("k", 0, "")).write("lib.rs", LIBRARY);
    run(sandbox.enter(Command::new("rustc")).args([
        "--crate-type=rlib",
        "--emit=link=host.rlib,llvm-bc=host.bc",
        "lib.rs",
    ]))
    .ok();
    let ran = sandbox.run("link k.ll host.rlib host.bc lib.rs absent.ll -o out.ptx");
    ran.fails("io").says("absent.ll");
    let ran = sandbox.run("link k.ll host.rlib host.bc lib.rs -o out.ptx");
    ran.fails("wrong-target")
        .says("in `host.rlib` is host code")
        .says("`host.bc` is IR for")
        .says("error[unsupported-input]: `lib.rs`");
}

#[test]
fn bitcode_from_a_newer_llvm_says_so() {
    need!(Sysroot);
    let sandbox = with_library();
    let mut bytes = sandbox.bytes("lib.bc");
    // Each character of the producer takes two groups of six bits, from no particular bit.
    let group = |bytes: &[u8], at: usize| {
        (0..5).fold(0, |c, bit| c | (bytes[(at + bit) / 8] >> ((at + bit) % 8) & 1) << bit)
    };
    let is_llvm =
        |at: &usize| (0..4).map(|index| group(&bytes, at + index * 12)).eq(b"LLVM".map(|c| c % 32));
    let start = (0..400).find(is_llvm).unwrap() + 48;
    let change = group(&bytes, start) ^ (b'9' % 32);
    (0..5).for_each(|bit| bytes[(start + bit) / 8] ^= (change >> bit & 1) << ((start + bit) % 8));
    sandbox
        .write("new.bc", bytes)
        .run("link k.ll new.bc -o out.ptx")
        .fails("newer-bitcode")
        .says("from LLVM 9")
        .says("WARPLINK_LLVM");
}

#[test]
fn invalid_ir_is_reported_at_its_line() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.ll", kernel("k", 0, "store i32 %nothing, i32* %p"))
        .write("b.ll", kernel("l", 0, "%x = add i32 %x, 1"));
    sandbox
        .run("link a.ll b.ll -o out.ptx")
        .fails("invalid-ir")
        .says("--> a.ll:2")
        .says("`b.ll` is not valid IR");
}
