//! What `size` says, against cuobjdump and against what each saving really saves.

use std::collections::BTreeMap;

use serde_json::Value;
use warplink_testkit::need;

use crate::common::{number, with_objects};
use crate::support::{Outcome, Sandbox};
use crate::wheels::{WHEEL, pack};

fn rows<'a>(outcome: &'a Outcome, by: &str) -> BTreeMap<&'a str, &'a Value> {
    let rows = outcome.of("size-part").into_iter().chain(outcome.of("size-growth"));
    rows.filter(|row| row["by"] == by).map(|row| (row["name"].as_str().unwrap(), row)).collect()
}

fn saving(sandbox: &Sandbox, file: &str, kind: &str) -> Option<Value> {
    let outcome = sandbox.json(&format!("warplink size {file}"));
    let savings = outcome.of("size")[0]["savings"].as_array().unwrap();
    savings.iter().find(|saving| saving["kind"] == kind).cloned()
}

fn length(sandbox: &Sandbox, file: &str) -> u64 {
    sandbox.path(file).metadata().unwrap().len()
}

#[test]
fn stored_bytes_add_up_to_the_file_in_every_breakdown() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-shared-rdc", "program");
    sandbox.run("ar rc libparts.a first.o second-rdc.o host.o");
    sandbox.fatbin("k.fatbin", "80 90-ptx", "--compress-all");
    pack(&sandbox, WHEEL, "program libparts.a k.fatbin");
    for file in
        ["program", "libparts.a", "second.o", "open", "k.fatbin", "80.cubin", "90.ptx", WHEEL]
    {
        let outcome = sandbox.json(&format!("warplink size {file}"));
        let kernels = sandbox.json(&format!("warplink size {file} --by kernel"));
        let [total, host, device, other] =
            ["total", "host", "device", "other"].map(|key| number(&outcome.of("size")[0][key]));
        assert_eq!((total, host + device + other), (length(&sandbox, file), total), "{file}");
        assert_eq!((device == 0, other > 0), (file == "open", file == WHEEL), "{file}");
        let sum =
            |outcome, by| rows(outcome, by).values().map(|row| number(&row["stored"])).sum::<u64>();
        let sums = [
            sum(&outcome, "arch"),
            sum(&outcome, "object"),
            sum(&outcome, "template"),
            sum(&kernels, "kernel"),
        ];
        assert_eq!((sums, sum(&outcome, "file")), ([device; 4], host + device), "{file}");
    }
}

#[test]
fn architectures_and_kernels_agree_with_cuobjdump() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-library-shared", "libops.so");
    let mut theirs: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for (name, bytes) in sandbox.images("libops.so") {
        let (count, size) =
            theirs.entry(name.replace(".cubin", " cubin").replace(".ptx", " PTX")).or_default();
        (*count, *size) = (*count + 1, *size + bytes.len() as u64);
    }
    let outcome = sandbox.json("warplink size libops.so");
    let mut archs = rows(&outcome, "arch");
    archs.remove("(fatbin headers and padding)").unwrap();
    assert!(archs.keys().copied().eq(theirs.keys().map(String::as_str)));
    for (row, (count, size)) in archs.values().zip(theirs.into_values()) {
        // A fatbin pads each image to 8 bytes, and ends PTX with a NUL.
        assert!(
            number(&row["count"]) == count && number(&row["size"]).abs_diff(size) <= 8 * count,
            "{row} {size}"
        );
    }
    assert!(rows(&outcome, "object").keys().eq(&["first", "old", "second"]));
    assert_eq!(rows(&outcome, "template")["fill"]["count"], 2);

    let listing = sandbox.cuda("cuobjdump -res-usage -ptx libops.so");
    let copies = ["Function _Z4fillIfEvPT_S0_:", ".entry _Z4fillIfEvPT_S0_"]
        .map(|one| listing.matches(one).count());
    let kernels = sandbox.json("warplink size libops.so --by kernel");
    assert_eq!(
        rows(&kernels, "kernel")["void fill<float>(float*, float)"]["count"],
        copies[0] + copies[1]
    );
}

#[test]
fn a_wheels_bytes_go_to_the_parts_that_do_not_compress() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.run("objcopy -O binary -j .nv_fatbin second.o second.fatbin");
    let fatbin = ".section .nv_fatbin,\"a\"\n.incbin \"second.fatbin\"";
    sandbox.write("ops.s", format!("{fatbin}\n.data\n.zero 4000000\n"));
    sandbox.run("gcc -shared -Wa,--noexecstack ops.s -o libops.so");
    sandbox.run("gzip -n second.fatbin");
    pack(&sandbox, WHEEL, "libops.so");
    let device = number(&sandbox.json(&format!("warplink size {WHEEL}")).of("size")[0]["device"]);
    let alone = length(&sandbox, "second.fatbin.gz");
    assert!(device.abs_diff(alone) < alone / 10, "{device} against {alone}");
}

#[test]
fn spare_images_save_what_leaving_them_out_saves() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    for (images, kind, rest, named) in [
        ("75 80 86 89 90", "covered-arch", "75 80 90", ": sm_86, sm_89"),
        ("90 90a", "covered-arch", "90a", ": sm_90"),
        ("80 80-ptx 90 90-ptx", "unused-ptx", "80 90 90-ptx", ": compute_80"),
    ] {
        sandbox.fatbin("old.fatbin", images, "--compress-all");
        sandbox.fatbin("new.fatbin", rest, "--compress-all");
        let found = saving(&sandbox, "old.fatbin", kind).unwrap();
        assert!(found["what"].as_str().unwrap().ends_with(named), "{found}");
        // The rest is the images' headers.
        let real = length(&sandbox, "old.fatbin") - length(&sandbox, "new.fatbin");
        assert!((0..200).contains(&(real - number(&found["bytes"]))), "{found} against {real}");
        assert_eq!(saving(&sandbox, "new.fatbin", kind), None);
    }
    // An architecture that is spare in only some fatbins cannot be dropped from the whole build.
    sandbox.fatbin("both.fatbin", "80 86", "");
    sandbox.fatbin("alone.fatbin", "86", "");
    let found = saving(&sandbox, "both.fatbin alone.fatbin", "covered-arch").unwrap();
    assert!(found["what"].as_str().unwrap().ends_with(": sm_86 (1 of 2)"), "{found}");
    // Each of these serves a GPU that nothing else does.
    sandbox.fatbin("needed.fatbin", "75-ptx 86 90 90-ptx 100a 103a", "");
    assert_eq!(saving(&sandbox, "needed.fatbin", "unused-ptx"), None);
    assert_eq!(saving(&sandbox, "needed.fatbin", "covered-arch"), None);
}

#[test]
fn other_savings_are_close_to_what_their_cures_save() {
    need!(Cuda13);
    let sandbox = with_objects();
    let is_close = |file: &str, kind: &str, cured: &str| {
        let said = number(&saving(&sandbox, file, kind).unwrap()["bytes"]);
        let real = length(&sandbox, file) - length(&sandbox, cured);
        assert!(said.abs_diff(real) < real / 4, "{kind}: {said} against {real}");
        assert_eq!(saving(&sandbox, cured, kind), None, "{kind}");
    };
    sandbox.shrink("first.o -o compressed.o --gpu 75,80,86,90,100 --compress");
    is_close("first.o", "compression", "compressed.o");
    assert!(saving(&sandbox, "first.o", "compression").unwrap()["how"].to_string().contains("550"));

    sandbox.link("bfd-shared-rdc", "linked");
    sandbox.shrink("linked -o shrunk --gpu 75,80,90");
    is_close("linked", "relocatable-code", "shrunk");
    assert_eq!(saving(&sandbox, "first-rdc.o", "relocatable-code"), None);
    sandbox.run("strip linked -o stripped");
    is_close("linked", "host-symbols", "stripped");

    let lines: String = (0..200).map(|n| format!("p[{n}] = p[{}] * p[7];\n", n + 1)).collect();
    sandbox.write("lines.cu", format!("__global__ void k(volatile int *p) {{\n{lines}}}"));
    sandbox.cuda("nvcc -arch=sm_90 -cubin -lineinfo lines.cu -o lines.cubin");
    sandbox.cuda("nvcc -arch=sm_90 -cubin lines.cu -o plain.cubin");
    is_close("lines.cubin", "debug-info", "plain.cubin");

    // Two instances, in five images of `second.o` and one of `old.o`.
    sandbox.link("bfd-shared", "whole");
    let copies = saving(&sandbox, "whole", "duplicate-kernels").unwrap();
    assert!(copies["what"].as_str().unwrap().starts_with("12 extra copies"), "{copies}");
    assert_eq!(saving(&sandbox, "first.o", "duplicate-kernels"), None);
}

#[test]
fn diff_shows_what_grew_and_max_fails_a_job() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.run("gcc -shared first.o -o libold.so");
    sandbox.run("gcc -shared first.o old.o -o libnew.so");
    let (old, new) = (length(&sandbox, "libold.so"), length(&sandbox, "libnew.so"));
    let outcome = sandbox.json("warplink size libnew.so --diff libold.so");
    let file = rows(&outcome, "file")["libnew.so"];
    assert_eq!((number(&file["old"]), number(&file["new"])), (old, new));
    assert!(rows(&outcome, "arch").keys().eq(&["(fatbin headers and padding)", "sm_80 cubin"]));
    let templates = rows(&outcome, "template");
    assert!(templates["add_old"]["old"] == 0 && !templates.contains_key("add_first"));
    let text = sandbox.run("warplink size libold.so --diff libnew.so");
    assert!(text.contains("device code -") && text.contains("1 -> 0  add_old"), "{text}");
    assert!(sandbox.json("warplink size libnew.so --diff libnew.so").of("size-growth").is_empty());

    sandbox.json(&format!("warplink size libnew.so --max {new}")).expect(&[], &[]);
    let over = sandbox.json(&format!("warplink size libnew.so --max {}B", new - 1));
    assert_eq!(over.expect(&["error[size-limit]"], &["is 1 more"]).of("size").len(), 1);
    assert_eq!(sandbox.text("warplink size libnew.so --max lots").0, 2);
}

#[test]
fn the_overview_fits_one_screen_and_names_fit_its_width() {
    let sandbox = Sandbox::new();
    let argument = format!("N4deep5space300{}E", "x".repeat(300));
    let kernel = |n| {
        format!(".visible .entry _ZN2ns8kernel{:02}ILi{n}E{argument}EEvv() {{ ret; }}\n", n % 40)
    };
    sandbox.write(
        "k.ptx",
        format!(".version 7.8\n.target sm_90\n{}", (0..120).map(kernel).collect::<String>()),
    );
    let overview = sandbox.run("COLUMNS=100 warplink size k.ptx");
    assert!(overview.lines().count() < 24 && overview.contains("3  ns::kernel"), "{overview}");
    for command in ["size k.ptx --by kernel --top 0", "inspect k.ptx --kernels"] {
        let widths = |text: String| {
            let lines = text.lines().filter(|line| line.contains("ns::kernel"));
            lines.map(|line| line.chars().count()).collect::<Vec<_>>()
        };
        assert_eq!(widths(sandbox.run(&format!("COLUMNS=90 warplink {command}"))), [90; 120]);
        let whole = sandbox.run(&format!("COLUMNS= warplink {command}"));
        assert_eq!(whole.matches(&"x".repeat(300)).count(), 120);
        // Python gives the command a terminal of its own.
        sandbox.write("terminal.py", "import os, pty, sys, termios\n\
            pid, fd = pty.fork()\n\
            if pid == 0:\n    termios.tcsetwinsize(1, (24, 80))\n    os.execv(sys.argv[1], sys.argv[1:])\n\
            try:\n    while data := os.read(fd, 9999):\n        sys.stdout.buffer.write(data)\n\
            except OSError:\n    pass\n");
        let line =
            format!("COLUMNS= python3 -S terminal.py {} {command}", env!("CARGO_BIN_EXE_warplink"));
        assert_eq!(widths(sandbox.run(&line)), [80; 120]);
    }
}
