//! The cache: what an edit costs, and that nothing stale or damaged is ever used.

use std::process::{Child, Stdio};

use warplink_testkit::need;

use crate::support::{Ran, Sandbox, kernel, run};

/// The hits and misses of a phase.
pub fn counts(ran: &Ran, phase: &str) -> (u64, u64) {
    let record = ran.records().into_iter().find(|record| record["phase"] == phase).unwrap();
    (record["cache_hits"].as_u64().unwrap(), record["cache_misses"].as_u64().unwrap())
}

/// These kernels are so small that they would share one unit.
fn link(sandbox: &Sandbox, flags: &str) -> Ran {
    sandbox.run(&format!("link k.ll --split-finely --time --message-format json {flags}")).ok()
}

fn kernels(values: &[u32]) -> String {
    let each = values.iter().enumerate();
    each.map(|(index, value)| {
        kernel(&format!("k{index}"), index, &format!("store i32 {value}, i32* %p"))
    })
    .collect()
}

#[test]
fn an_edit_costs_one_kernel() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let flags = "-o out.cubin";
    let cold = link(sandbox.write("k.ll", kernels(&[1, 2, 3])), flags);
    assert_eq!([counts(&cold, "generate"), counts(&cold, "assemble")], [(0, 3), (0, 4)]);
    let edited = link(sandbox.write("k.ll", kernels(&[1, 9, 3])), flags);
    assert_eq!([counts(&edited, "generate"), counts(&edited, "assemble")], [(2, 1), (3, 1)]);
    assert_eq!(counts(&link(&sandbox, flags), "assemble"), (4, 0));
}

#[test]
fn the_key_has_every_setting_and_tool() {
    need!(Cuda13);
    let other_toolkit = need!(Cuda12);
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", kernels(&[1]));
    for flags in [
        "",
        "-O1",
        "--arch 86",
        "--ptx-version 8.0",
        "--ftz",
        "--fma",
        "--prec-div=0",
        "--prec-sqrt=0",
        "--backend nvvm",
    ] {
        assert_eq!(
            counts(&link(&sandbox, &format!("{flags} -o out.ptx")), "generate"),
            (0, 1),
            "{flags}"
        );
    }
    link(&sandbox, "-o out.cubin");
    let with_other = |flags: &str| {
        let line = format!("link k.ll --time --message-format json {flags}");
        run(sandbox.command(line.split(' ')).env("CUDA_HOME", &other_toolkit)).ok()
    };
    assert_eq!(counts(&with_other("-o out.cubin"), "assemble"), (0, 1));
    assert_eq!(counts(&with_other("--backend nvvm -o out.ptx"), "generate"), (0, 1));
}

/// Builds two kernels, and again with a line inserted. Gives the second link's misses and both PTX.
fn after_a_comment(handler: &str) -> (u64, [String; 2]) {
    let source = format!(
        "#![no_std]\n#![feature(abi_ptx, stdarch_nvptx)]\n#[no_mangle] static mut SEEN: u32 = 0;
         #[panic_handler] unsafe fn panic(info: &core::panic::PanicInfo) -> ! {{ {handler} }}
         #[no_mangle] pub unsafe extern \"ptx-kernel\" fn checked(a: &[u32; 4], i: usize, out: &mut u32) {{ *out = a[i] + a[i / 2..][1] }}
         #[no_mangle] pub unsafe extern \"ptx-kernel\" fn plain(out: &mut u32) {{ *out = 1 }}\n"
    )
    .replace("unsafe fn panic", "fn panic");
    let (sandbox, mut misses) = (Sandbox::new(), 0);
    let outputs = ["", "// A comment.\n"].map(|comment| {
        sandbox.write("k.rs", format!("{comment}{source}"));
        let mut rustc = sandbox.rustc(
            "-O -Ctarget-cpu=sm_80 -Wlinker-messages -Clink-arg=--time --crate-type=cdylib k.rs",
        );
        let log = run(&mut rustc).ok().stderr;
        misses = log.split_once(" hits, ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        sandbox.text("k.ptx")
    });
    (misses, outputs)
}

#[test]
fn a_comment_costs_nothing_when_locations_are_unread() {
    need!(Sysroot);
    for handler in [
        "unsafe { core::arch::nvptx::trap() }",
        "unsafe { (&raw mut SEEN).write_volatile(1) }; loop {}",
    ] {
        let (misses, [before, after]) = after_a_comment(handler);
        assert_eq!((misses, &before), (0, &after), "{handler}");
    }
}

#[test]
fn a_handler_that_stores_the_line_gets_the_new_one() {
    need!(Sysroot);
    let handler = "unsafe { (&raw mut SEEN).write_volatile(info.location().unwrap().line()); core::arch::nvptx::trap() }";
    let (misses, [before, after]) = after_a_comment(handler);
    assert_eq!(misses, 1);
    // The line is either folded into the store, or read from a location in memory.
    let mentions = |ptx: &str, line: u64| {
        ptx.contains(&format!("[SEEN], {line};"))
            || ptx
                .split([' ', ',', '}'])
                .filter_map(|word| word.parse::<u64>().ok())
                .any(|word| word >> 32 > 0 && word as u32 == line as u32)
    };
    assert!(mentions(&before, 5) && mentions(&after, 6) && !mentions(&after, 5), "{after}");
}

#[test]
fn damaged_entries_are_replaced() {
    let sandbox = Sandbox::new();
    link(sandbox.write("k.ll", kernels(&[1111, 2222])), "-o good.ptx");
    for entry in sandbox.path("cache/v2").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read(&entry).unwrap();
        std::fs::write(
            entry,
            text.iter().map(|byte| if *byte == b'1' { b'7' } else { *byte }).collect::<Vec<u8>>(),
        )
        .unwrap();
    }
    assert_eq!(counts(&link(&sandbox, "-o again.ptx"), "generate"), (0, 2));
    assert_eq!(sandbox.text("again.ptx"), sandbox.text("good.ptx"));
    assert_eq!(counts(&link(&sandbox, "-o again.ptx"), "generate"), (2, 0));
}

#[test]
fn concurrent_and_killed_links_do_each_other_no_harm() {
    let sandbox = Sandbox::new();
    link(
        sandbox.write("k.ll", kernels(&(0..60).collect::<Vec<_>>())),
        "--no-cache -o expected.ptx",
    );
    let start = |number: usize| -> Child {
        let mut command =
            sandbox.command(["link", "k.ll", "--split-finely", "-o", &format!("{number}.ptx")]);
        // So small that entries are evicted all the while.
        command.env("WARPLINK_CACHE_SIZE", "12K").stderr(Stdio::null()).spawn().unwrap()
    };
    let (mut killed, mut spared): (Vec<_>, Vec<_>) =
        (0..16).map(|number| (number, start(number))).partition(|(number, _)| number % 4 == 0);
    for (_, child) in &mut killed {
        std::thread::sleep(std::time::Duration::from_millis(150));
        child.kill().and(child.wait()).unwrap();
    }
    spared.push((16, start(16)));
    for (number, mut child) in spared {
        assert!(child.wait().unwrap().success());
        assert_eq!(sandbox.text(&format!("{number}.ptx")), sandbox.text("expected.ptx"));
    }
    let bytes = sandbox.run("cache info --message-format json").ok().records()[0]["bytes"]
        .as_u64()
        .unwrap();
    assert!((1..=16 << 10).contains(&bytes), "{bytes}");
}

#[test]
fn a_cache_that_cannot_be_written_is_no_cache() {
    let sandbox = Sandbox::new();
    link(
        sandbox
            .write("k.ll", kernels(&[1]))
            .write("cache", "a file, so that nothing can be made under it"),
        "-o out.ptx",
    );
    assert!(sandbox.text("out.ptx").contains(".entry k0"));
}

#[test]
fn info_and_clean() {
    let sandbox = Sandbox::new();
    link(sandbox.write("k.ll", kernels(&[1, 2])), "--no-cache -o out.ptx");
    sandbox.run("cache info").ok().says("entries  0");
    link(&sandbox, "-o out.ptx");
    sandbox.run("cache clean").ok().says("removed 2 entries");
    assert_eq!(counts(&link(&sandbox, "-o out.ptx"), "generate"), (0, 2));
}
