//! Objects, archives, embedded images, and files for Windows and AArch64.

use warplink_testkit::{clang, need, windows};

use crate::common::{notes, number, only, with_objects};
use crate::support::Sandbox;

#[test]
fn shrunk_objects_and_archives_link() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-shared", "program");
    let (printed, images) = sandbox.start("program", false);
    let expected = (printed, only(&images, &["sm_90.cubin"]));
    sandbox.run("ld -r first.o old.o second.o -o joined.o");
    sandbox.write("odd.txt", "odd");
    sandbox.copy("first.o", "a-name-of-more-than-sixteen-bytes.o");
    let members = "odd.txt a-name-of-more-than-sixteen-bytes.o old.o second.o";
    sandbox.run(&format!("ar rcD libparts.a {members}"));
    for file in ["joined.o", "libparts.a"] {
        let shrunk = sandbox.shrink(&format!("{file} -o {file} --gpu 90"));
        assert!(number(&shrunk["new_size"]) < number(&shrunk["old_size"]) / 2, "{shrunk}");
        let runtime = "-l:libcudart.so.13 -Xlinker --wrap=__cudaRegisterFatBinary --cudart none";
        sandbox.cuda(&format!("nvcc --no-device-link host.o {file} {runtime} -o program"));
        assert!(sandbox.start("program", false) == expected, "{file}");
    }
    assert!(sandbox.images("joined.o") == expected.1);
    // `ar` makes the same index and headers of the shrunk members.
    sandbox.run("ar x libparts.a");
    sandbox.run(&format!("ar rcD libagain.a {members}"));
    assert!(sandbox.read("libagain.a") == sandbox.read("libparts.a"));
}

#[test]
fn nvlink_makes_the_same_code_of_shrunk_relocatable_objects() {
    need!(Cuda13);
    let sandbox = with_objects();
    let link = "nvlink -arch sm_90 first-rdc.o second-rdc.o -o";
    sandbox.cuda(&format!("{link} old.cubin"));
    for object in ["first-rdc.o", "second-rdc.o"] {
        sandbox.shrink(&format!("{object} -o {object} --gpu 90 --compress"));
        assert_eq!(sandbox.image_names(object), ["sm_90.cubin"]);
    }
    sandbox.cuda(&format!("{link} new.cubin"));
    assert!(sandbox.read("old.cubin") == sandbox.read("new.cubin"));
}

#[test]
fn images_among_ordinary_data_keep_their_places() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.fatbin("old.fatbin", "75 80 90", "--compress=false");
    sandbox.fatbin("expected.fatbin", "90", "--compress=false");
    sandbox.fatbin("other.fatbin", "80", "--compress=false");
    let files = ["old.fatbin", "other.fatbin", "80.cubin"];
    let assembly = files.map(|file| format!(".balign 8\n.incbin \"{file}\"\n")).concat();
    sandbox.write("data.s", format!(".section .rodata\n{assembly}"));
    sandbox.run("gcc -shared -Wa,--noexecstack data.s -o libold.so");
    let shrunk = sandbox.shrink("libold.so -o libnew.so --gpu 90");
    let said = notes(&shrunk);
    assert!(said.contains("only zeroed") && said.contains("left alone: 1 image among"), "{said}");

    let mut expected = sandbox.read("libold.so");
    let empty = [&sandbox.read("other.fatbin")[..8], &[0; 8]].concat();
    for (old, mut new) in [("old.fatbin", sandbox.read("expected.fatbin")), ("other.fatbin", empty)]
    {
        let old = sandbox.read(old);
        let at = expected.windows(old.len()).position(|window| window == old).unwrap();
        new.resize(old.len(), 0);
        expected[at..at + old.len()].copy_from_slice(&new);
    }
    assert!(sandbox.read("libnew.so") == expected);
}

/// Two fatbins with their wrappers, as a compiler writes them, and then `code`.
fn assembly(read_only: &str, writable: &str, code: &str) -> String {
    let one = |name| {
        format!(
            ".section .nv_fatbin,\"{read_only}\"\n.balign 8\n{name}: .incbin \"old.fatbin\"\n\
             .section .nvFatBinSegment,\"{writable}\"\n.balign 8\n.long 0x466243b1, 1\n.quad {name}, 0\n"
        )
    };
    format!("{}{}.text\n{code}\n", one("one"), one("two"))
}

#[test]
fn windows_files_are_zeroed() {
    let (_, _) = (need!(Cuda13), need!(Clang));
    let sandbox = Sandbox::new();
    sandbox.fatbin("old.fatbin", "75 80 90", "--compress=false");
    sandbox.fatbin("expected.fatbin", "90", "--compress=false");
    sandbox.write("ops.s", assembly("dr", "dw", "ret"));
    sandbox.run(&format!("{} --target={} -c ops.s -o ops.obj", clang().display(), windows::TARGET));
    let link = |object: &str, dll: &str| {
        let linker = windows::lld_link();
        sandbox.run(&format!(
            "{} /dll /noentry /opt:noref /timestamp:1 {object} /out:{dll}",
            linker.display()
        ));
    };
    link("ops.obj", "ops.dll");
    for (file, why) in [("ops.obj", "COFF object"), ("ops.dll", "PE file")] {
        let shrunk = sandbox.shrink(&format!("{file} -o new-{file} --gpu 90"));
        assert!(
            shrunk["old_size"] == shrunk["new_size"] && notes(&shrunk).contains(why),
            "{shrunk}"
        );
    }
    let (mut padded, size) = (sandbox.read("expected.fatbin"), sandbox.read("old.fatbin").len());
    padded.resize(size, 0);
    let dll = sandbox.read("new-ops.dll");
    assert_eq!(dll.windows(size).filter(|window| *window == padded).count(), 2);
    link("new-ops.obj", "ops.dll");
    assert!(sandbox.read("ops.dll") == dll);
}

#[test]
fn aarch64_files_are_cut_unless_their_code_takes_the_address() {
    let (_, tools) = (need!(Cuda13), need!(Clang));
    let sandbox = Sandbox::new();
    sandbox.fatbin("old.fatbin", "75 80 86 90", "--compress=false");
    let uses = ["ret", "adr x3, two", "adrp x1, two\nnop\nadd x0, x1, :lo12:two"];
    for (code, moves) in uses.into_iter().zip([true, false, false]) {
        sandbox.write("ops.s", assembly("a", "aw", code));
        sandbox.run(&format!("{} --target=aarch64-linux-gnu -c ops.s", clang().display()));
        let linker = tools.join("bin/ld.lld");
        sandbox.run(&format!(
            "{} -shared --build-id -z max-page-size=4096 ops.o -o old.so",
            linker.display()
        ));
        let shrunk = sandbox.shrink("old.so -o new.so --gpu GH200");
        assert_eq!(number(&shrunk["new_size"]) < number(&shrunk["old_size"]), moves, "{shrunk}");
        assert_eq!(sandbox.image_names("new.so"), ["sm_90.cubin"; 2]);
        let address = |file: &str| {
            let symbols = sandbox.run(&format!("readelf -sW {file}"));
            let line = symbols.lines().find(|line| line.ends_with(" two")).unwrap();
            line.split_whitespace().nth(1).unwrap().trim_start_matches('0').to_owned()
        };
        assert_eq!(address("old.so") != address("new.so"), moves);
        assert!(sandbox.run("readelf -rW new.so").contains(&format!(" {}\n", address("new.so"))));
    }
}
