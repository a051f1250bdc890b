//! `inspect` against cuobjdump, and both readers' commands on damaged files.

use std::fs;
use std::path::Path;

use warplink::check::{CheckOptions, InspectOptions, check, inspect, isolate};
use warplink_testkit::need;

use crate::pairs::Row;
use crate::support::{Sandbox, assemble, fixture, tool};

/// One file of each kind that holds device code.
fn samples(home: &Path) -> (Sandbox, [&'static str; 6]) {
    let row = Row::parse("common 13def rdc O0 shared 90 90 none global");
    let sandbox = row.build();
    sandbox.copy(&row.objects(0)[0], "a.o");
    sandbox.copy(&row.objects(0)[1], "common.o");
    sandbox.run("ar rc lib.a a.o common.o");
    assemble(home, sandbox.root(), "90");
    let images = "--image3=kind=elf,sm=90,file=90.cubin --image3=kind=ptx,sm=90,file=90.ptx";
    tool(home, sandbox.root(), &format!("fatbinary -64 --compress-all --create=k.fatbin {images}"));
    (sandbox, ["90.ptx", "90.cubin", "k.fatbin", "common.o", "lib.a", "liba.so"])
}

#[test]
fn counts_equal_cuobjdumps() {
    let home = need!(Cuda13);
    let (sandbox, files) = samples(&home);
    sandbox.copy(home.join("lib/libcudadevrt.a"), "devrt.a");
    for file in files[2..].iter().chain(&["devrt.a"]) {
        for (ours, theirs) in [("", ""), ("--all", "-all")] {
            let listing =
                tool(&home, sandbox.root(), &format!("cuobjdump {theirs} -lelf -lptx {file}"));
            let outcome = sandbox.json(&format!("warplink inspect {ours} {file}"));
            let record = outcome.of("inspection")[0];
            assert_eq!(record["cubins"], listing.matches("ELF file ").count(), "{file} {ours}");
            assert_eq!(record["ptx"], listing.matches("PTX file ").count(), "{file} {ours}");
        }
    }
}

#[test]
fn kernels_are_demangled_filtered_and_extracted() {
    let home = need!(Cuda13);
    let (sandbox, _) = samples(&home);
    let text = sandbox.run("warplink inspect k.fatbin --kernels");
    let lines: Vec<String> =
        text.lines().map(|l| l.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(lines[0].ends_with("1 cubin, 1 PTX in 1 fatbin"), "{text}");
    assert!(lines.iter().any(|l| l.starts_with("sm_90 ") && l.contains(" 80 1424 540 ")), "{text}");
    assert!(lines.contains(&"compute_90 - - - - - scale(int*, int)".into()), "{text}");
    let filtered = sandbox.run("warplink inspect liba.so --filter K_SAME<int");
    assert!(
        filtered.contains("void k_same<int>(int*)") && !filtered.contains("k_odr"),
        "{filtered}"
    );
    assert!(sandbox.run("warplink inspect k.fatbin --arch 80").contains("no images"));
    assert!(sandbox.run("warplink inspect main").contains("no device code"));

    // Members of the same name must not overwrite each other, nor lead out of the folder.
    sandbox.copy("k.fatbin", "deep/er/k.fatbin");
    let inner = Sandbox::new();
    inner.write("k.fatbin", sandbox.read("k.fatbin"));
    let outside = format!("../{}/k.fatbin", inner.root().file_name().unwrap().display());
    sandbox.wheel("w.whl", &["deep/er/k.fatbin", &outside]);
    sandbox.run("warplink inspect w.whl --extract out/new");
    assert_eq!(
        sandbox.run("ls out/new"),
        "k-2.1.sm_90.cubin\nk-2.2.sm_90.ptx\nk.1.sm_90.cubin\nk.2.sm_90.ptx\n"
    );
    assert!(sandbox.read("out/new/k.1.sm_90.cubin") == sandbox.read("90.cubin"));
    tool(&home, sandbox.root(), "ptxas -arch sm_90 out/new/k.2.sm_90.ptx -o again.cubin");
}

#[test]
fn lto_ir_is_listed_and_left_unjudged() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    sandbox.copy(fixture("common.cu"), "common.cu");
    tool(&home, sandbox.root(), "nvcc -dc -gencode arch=compute_90,code=lto_90 common.cu");
    assert!(sandbox.run("warplink inspect -k common.o").contains("0 cubins, 0 PTX, 1 LTO-IR"));
    sandbox
        .json("warplink check common.o --gpu H100")
        .expect(&["warning[unknown-verdict]"], &["LTO-IR"]);
    sandbox.json("warplink check common.o --gpu A100").expect(&["error[no-kernel-image]"], &[]);
}

#[test]
fn folders_count_each_file_once_and_pass_over_the_rest() {
    let home = need!(Cuda13);
    let (sandbox, _) = samples(&home);
    sandbox.copy("liba.so", "env/lib/libx.so.1");
    sandbox.write("env/notes.ptx", "not PTX");
    sandbox.write(
        "env/saved.ptx",
        [
            b"\xef\xbb\xbf",
            &*String::from_utf8(sandbox.read("90.ptx")).unwrap().replace('\n', "\r\n").into_bytes(),
        ]
        .concat(),
    );
    sandbox.run("ar rcT env/thin.a common.o");
    for (target, link) in
        [("libx.so.1", "lib/libx.so"), ("lib", "lib64"), ("..", "up"), ("gone", "dangling")]
    {
        sandbox.run(&format!("ln -s {target} env/{link}"));
    }
    sandbox.run("mkfifo env/pipe.so");
    let outcome = sandbox.json("warplink inspect env");
    outcome.expect(&[], &[]);
    let files: Vec<_> =
        outcome.of("inspection").iter().map(|r| r["file"].as_str().unwrap()).collect();
    assert_eq!(files, ["env/lib/libx.so.1", "env/saved.ptx", "env/../common.o"]);
    sandbox.json("warplink check env/pipe.so").expect(&["error[io]"], &["not a regular file"]);
}

#[test]
fn bad_files_are_named_and_the_others_still_read() {
    let home = need!(Cuda13);
    let (sandbox, files) = samples(&home);
    sandbox.wheel("w.whl", &["liba.so"]);
    for file in files.iter().chain(&["w.whl"]) {
        let bytes = sandbox.read(file);
        sandbox.write("cut", &bytes[..bytes.len() * 2 / 3]);
        for (command, record) in [("inspect", "inspection"), ("check", "coverage")] {
            let outcome = sandbox.json(&format!("warplink {command} cut 90.cubin"));
            outcome.expect(&["error[damaged-input]"], &["`cut`"]);
            assert_eq!(outcome.of(record).len(), 1, "{file}");
        }
    }
    sandbox.write("package/k.cubin", "version https://git-lfs");
    sandbox.json("warplink check package").expect(&["error[damaged-input]"], &["k.cubin"]);
    sandbox.write("empty", "");
    sandbox.write("text", "hello");
    sandbox
        .json("warplink check empty text")
        .expect(&["error[damaged-input]", "error[unsupported-input]"], &[]);
}

#[test]
fn what_claims_too_much_is_refused_from_its_headers() {
    let sandbox = Sandbox::new();
    let fatbin = |size: u64| {
        let mut bytes = b"\x50\xed\x55\xba\x01\x00\x10\x00".to_vec();
        bytes.resize(16 + 64 + 8, 0);
        // The fatbin's size; then a zstd cubin's kind, header, room, stored size, arch and flags.
        for (at, value) in [(8, 72), (16, 2), (20, 64), (24, 8), (32, 8), (44, 90), (57, 0x80)] {
            bytes[at] = value;
        }
        bytes[72..80].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    sandbox.write("one.fatbin", fatbin(5 << 30));
    sandbox.write("many.fatbin", fatbin(3 << 30).repeat(30));
    let members: Vec<String> = (0..20).map(|number| format!("{number}.cubin")).collect();
    members.iter().for_each(|name| sandbox.write(name, "x"));
    sandbox.wheel("w.whl", &members.iter().map(String::as_str).collect::<Vec<_>>());
    let mut wheel = sandbox.read("w.whl");
    let entries: Vec<_> =
        (0..wheel.len()).filter(|at| wheel[*at..].starts_with(b"PK\x01\x02")).collect();
    // The top byte of each size in the index.
    entries.into_iter().for_each(|at| wheel[at + 27] = 0xf0);
    sandbox.write("w.whl", wheel);
    for (file, finding) in [
        ("one.fatbin", "error[damaged-input]"),
        ("many.fatbin", "error[too-large]"),
        ("w.whl", "error[too-large]"),
    ] {
        for command in ["inspect --kernels", "check"] {
            sandbox
                .json(&format!("warplink {command} {file}"))
                .expect(&[finding], &[file, "the limit is"]);
        }
    }
}

#[test]
fn no_damage_makes_a_command_panic() {
    let home = need!(Cuda13);
    let (sandbox, files) = samples(&home);
    let mut listing = InspectOptions::default();
    listing.kernels = true;
    let mut options = CheckOptions::default();
    options.gpus.push("H100".parse().unwrap());
    let rounds =
        std::env::var("WARPLINK_TEST_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = move |below: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as usize % below
    };
    let (path, mut refused) = (sandbox.path("damaged"), 0);
    for file in files.iter().cycle().take(rounds * files.len()) {
        let mut bytes = sandbox.read(file);
        for _ in 0..=random(6) {
            // Headers and tables are mostly at the two ends.
            let (size, near) = (bytes.len(), random(bytes.len().min(2500)));
            let at = [random(size), near, size - 1 - near][random(3)];
            let end = size.min(at + [1, 1, 4, 8][random(4)]);
            bytes[at..end].fill([0, 0x7f, 0xff, random(256) as u8][random(4)]);
        }
        fs::write(&path, bytes).unwrap();
        refused += usize::from(inspect(&[&path], &listing, drop).is_err());
        check(&[&sandbox.path("libb.so"), &path], &options);
        let _ = isolate(&path, None);
    }
    assert!(refused > rounds, "only {refused} were refused");
}
