//! Shrunk programs and libraries, in the real loader.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use warplink_testkit::linkers::{VARIANTS, Variant};
use warplink_testkit::need;

use crate::common::{notes, number, only, with_objects};
use crate::support::Sandbox;

fn still_loads(linker: &str) {
    let (_, _, tools) = (need!(Cuda13), need!(Clang), need!(Linkers));
    let sandbox = with_objects();
    let patchelf = format!("{}/bin/patchelf --set-rpath /{}", tools.display(), "long/".repeat(60));
    for variant @ Variant(name) in VARIANTS.into_iter().filter(|variant| variant.has(linker)) {
        sandbox.link(name, "old");
        let start = |file| sandbox.start(file, variant.has("library"));
        let (printed, mut images) = start("old");
        assert!(printed.ends_with(" caught\n"), "{name}: {printed}");
        images = only(&images, &["sm_90.cubin"]);
        if variant.has("rdc") {
            // Of the three, the two that are relocatable go.
            images.retain(|(_, cubin)| cubin[16] == 2);
        }
        assert_eq!(images.len(), if variant.has("rdc") { 1 } else { 2 }, "{name}");
        let expected = (printed, images);

        let shrunk = sandbox.shrink("old -o new --gpu H100");
        let (old, new) = (sandbox.read("old"), sandbox.read("new"));
        let file = &shrunk["files"][0];
        assert_eq!(
            (number(&file["old_size"]), number(&file["new_size"])),
            (old.len() as u64, new.len() as u64)
        );
        assert!(old.len() - new.len() > 4 * number(&file["zeroed"]) as usize, "{name}: {shrunk}");
        assert!(start("new") == expected, "{name}");
        assert!(sandbox.images("new") == expected.1, "{name}");
        let build_id = |file| sandbox.run(&format!("readelf -n {file}"));
        assert_eq!(build_id("old"), build_id("new"), "{name}");
        assert!(!sandbox.text("readelf -a new").1.contains("readelf: "), "{name}");
        sandbox.shrink("new -o again --gpu H100");
        assert!(sandbox.read("again") == new, "{name}");

        for steps in [["strip", &patchelf], [&patchelf, &patchelf.replace("long", "longer")]] {
            sandbox.copy("new", "later");
            for step in steps {
                assert_eq!(sandbox.text(&format!("{step} later")), (0, String::new()), "{name}");
                assert!(start("later") == expected, "{name}, after {step}");
            }
        }
        // A wheel's libraries have been through both before they are shrunk.
        sandbox.run("strip old");
        sandbox.run(&format!("{patchelf} old"));
        let shrunk = sandbox.shrink("old -o old --gpu H100");
        assert!(number(&shrunk["new_size"]) < number(&shrunk["old_size"]), "{name}: {shrunk}");
        assert!(start("old") == expected, "{name}, stripped and patched first");
    }
}

#[test]
fn files_from_gnu_ld_still_load() {
    still_loads("bfd");
}

#[test]
fn files_from_lld_still_load() {
    still_loads("lld");
}

#[test]
fn files_from_mold_still_load() {
    still_loads("mold");
}

#[test]
fn files_from_gold_still_load() {
    still_loads("gold");
}

#[test]
fn a_static_program_and_a_second_cut_load() {
    need!(Cuda13);
    let sandbox = with_objects();
    for variant in ["bfd-static", "bfd-shared"] {
        sandbox.link(variant, "program");
        let (printed, images) = sandbox.start("program", false);
        for (gpus, kept) in
            [("80,90", &["sm_80.cubin", "sm_90.cubin"][..]), ("90", &["sm_90.cubin"])]
        {
            let shrunk = sandbox.shrink(&format!("program -o program --gpu {gpus}"));
            assert!(number(&shrunk["new_size"]) < number(&shrunk["old_size"]), "{shrunk}");
            assert!(sandbox.start("program", false) == (printed.clone(), only(&images, kept)));
        }
    }
}

#[test]
fn check_gives_every_kernel_the_same_verdict() {
    need!(Cuda13);
    let sandbox = with_objects();
    for variant in ["bfd-library-shared", "bfd-shared-rdc", "bfd-shared-relink"] {
        sandbox.link(variant, "old");
        for gpus in ["T4", "A10,H100", "B200", "Orin"] {
            sandbox.shrink(&format!("old -o new --gpu {gpus}"));
            assert_eq!(
                sandbox.verdicts("old", gpus),
                sandbox.verdicts("new", gpus),
                "{variant} {gpus}"
            );
        }
    }
    let outcome = sandbox.json("warplink shrink old --dry-run --gpu 90");
    outcome.expect(&["warning[partial-coverage]"], &["some kernels of `old` fail on sm_90"]);
}

/// Compiles `source` beside a fatbin that has both a wrapper and the local name `direct`.
fn with_direct_use(sandbox: &Sandbox, flags: &str, source: &str) {
    sandbox.fatbin("one.fatbin", "75 80 86 90", "--compress=false");
    let assembly = ".section .nv_fatbin,\"a\"\n.balign 8\ndirect: .incbin \"one.fatbin\"\n\
        .section .nvFatBinSegment,\"aw\"\n.balign 8\n.long 0x466243b1, 1\n.quad direct, 0\n.text";
    let declaration =
        "extern const unsigned long direct[] __attribute__((visibility(\"hidden\")));";
    let show = "__attribute__((constructor)) static void show(void) { printf(\"%lx \", *get()); }";
    sandbox.write(
        "direct.c",
        format!("#include <stdio.h>\n__asm__({assembly:?});\n{declaration}\n{source}\n{show}"),
    );
    sandbox.run(&format!("gcc -c {flags} direct.c"));
    sandbox.run("ld -r second.o direct.o -o both.o");
    sandbox.copy("both.o", "second.o");
}

#[test]
fn a_fatbin_whose_address_is_used_stays_where_it_is() {
    need!(Cuda13);
    let in_code = "const unsigned long *get(void) { return direct; }";
    let in_data =
        "const unsigned long *volatile p = direct; const unsigned long *get(void) { return p; }";
    for (variant, flags, source) in [
        ("bfd-shared", "-fPIC", in_code),
        ("bfd-fixed-shared", "-fno-pic", in_code),
        ("bfd-shared", "-fPIC", in_data),
        ("bfd-shared-relr", "-fPIC", in_data),
        ("bfd-fixed-shared", "-fno-pic", in_data),
    ] {
        let sandbox = with_objects();
        with_direct_use(&sandbox, flags, source);
        sandbox.link(variant, "old");
        let shrunk = sandbox.shrink("old -o new --gpu 90");
        assert!(notes(&shrunk).contains("may use the address"), "{variant}: {shrunk}");
        sandbox.shrink("second.o -o second.o --gpu 90");
        sandbox.link(variant, "relinked");
        for file in ["old", "new", "relinked"] {
            let (printed, _) = sandbox.start(file, false);
            assert!(printed.starts_with("100001ba55ed50 "), "{variant} {file}: {printed}");
        }
        assert_eq!(sandbox.image_names("new"), ["sm_90.cubin"; 3], "{variant}");
    }
}

#[test]
fn layouts_that_cannot_be_cut_are_zeroed_and_reported() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-shared", "plain");
    let (printed, images) = sandbox.start("plain", false);
    let mut headless = sandbox.read("plain");
    headless[0x28..0x30].fill(0);
    headless[0x3c..0x40].fill(0);
    for (file, bytes) in
        [("appended", [sandbox.read("plain"), b"tail".into()].concat()), ("headless", headless)]
    {
        sandbox.copy("plain", file);
        sandbox.write(file, bytes);
    }
    let mut aligned = Variant("bfd-shared").link(sandbox.root());
    crate::support::run(aligned.args(["-Wl,-z,max-page-size=0x200000", "-o", "aligned"]));
    for (file, why) in
        [("appended", "appended"), ("headless", "headers are missing"), ("aligned", "2048 KiB")]
    {
        let shrunk = sandbox.shrink(&format!("{file} -o new --gpu 90"));
        assert_eq!(shrunk["old_size"], shrunk["new_size"]);
        assert!(
            number(&shrunk["files"][0]["zeroed"]) > 100_000 && notes(&shrunk).contains(why),
            "{shrunk}"
        );
        assert!(
            sandbox.start("new", false) == (printed.clone(), only(&images, &["sm_90.cubin"])),
            "{file}"
        );
    }
}

#[test]
fn the_input_changes_only_if_it_is_the_output() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-library-shared", "libold.so");
    std::fs::set_permissions(sandbox.path("libold.so"), PermissionsExt::from_mode(0o750)).unwrap();
    std::fs::hard_link(sandbox.path("libold.so"), sandbox.path("twin.so")).unwrap();
    let (old, files) = (sandbox.read("libold.so"), sandbox.run("ls -A"));
    let planned = sandbox.shrink("libold.so -o libold.so --gpu 90 --dry-run");
    assert!(sandbox.read("libold.so") == old && sandbox.run("ls -A") == files);
    let piped =
        sandbox.command("warplink shrink libold.so -o /dev/stderr --gpu 80").output().unwrap();
    sandbox.shrink("libold.so -o for-80.so --gpu 80");
    assert!(piped.stderr == sandbox.read("for-80.so") && sandbox.read("libold.so") == old);

    assert_eq!(sandbox.shrink("libold.so -o libold.so --gpu 90"), planned);
    let metadata = || sandbox.path("libold.so").metadata().unwrap();
    assert_eq!(
        (metadata().len(), metadata().mode() & 0o777),
        (number(&planned["new_size"]), 0o750)
    );
    assert!(sandbox.read("twin.so") == old);
    let inode = metadata().ino();
    sandbox.shrink("libold.so -o libold.so --gpu 90");
    assert_eq!(metadata().ino(), inode);

    sandbox.copy("twin.so", "libcublas.so.13");
    let outcome = sandbox.json("warplink shrink libcublas.so.13 --dry-run --gpu 80");
    outcome.expect(&["warning[nvidia-library]"], &["do not allow"]);
    sandbox.json("warplink shrink twin.so --dry-run --gpu 80").expect(&[], &[]);
}
