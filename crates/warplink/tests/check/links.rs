//! Device links that are left out or repeated, and host links that grow too large.

use std::io::{Seek, SeekFrom, Write};

use warplink_testkit::need;

use crate::pairs::Row;
use crate::support::{Sandbox, tool};

/// `a.o`, `b.o` and `common.o`, all relocatable.
fn objects() -> Sandbox {
    let (row, sandbox) =
        (Row::parse("common 13def rdc O0 shared 90 90 none global"), Sandbox::new());
    sandbox.copy(&row.objects(0)[0], "a.o");
    sandbox.copy(&row.objects(1)[0], "b.o");
    sandbox.copy(&row.objects(0)[1], "common.o");
    sandbox
}

#[test]
fn a_device_link_left_out_or_done_twice() {
    let home = need!(Cuda13);
    let sandbox = objects();
    let nvcc = |line: &str| {
        tool(&home, sandbox.root(), &format!("nvcc -arch sm_90 -Xcompiler -fPIC {line}"))
    };
    let host_link = |inputs: &str, name: &str| {
        let runtime =
            format!("-L{0} -l:libcudart.so.13 -Wl,-rpath,{0}", home.join("lib").display());
        sandbox.run(&format!("g++ -shared {inputs} {runtime} -o {name}"));
    };
    let check = |files: &str| sandbox.json(&format!("warplink check --gpu H100 {files}"));
    nvcc("-dlink common.o -o common.link.o");
    nvcc("-dlink a.o common.o -o both.link.o");

    check("common.o").expect(&[], &[]);
    host_link("common.o", "unlinked.so");
    assert!(
        sandbox
            .text("ldd -r ./unlinked.so")
            .1
            .contains("undefined symbol: __cudaRegisterLinkedBinary")
    );
    check("unlinked.so").expect(&["error[missing-device-link]"], &["`common.cu`"]);
    host_link("a.o both.link.o", "over.so");
    check("over.so").expect(&["error[missing-device-link]"], &["host link left out"]);
    // One device link may serve several libraries.
    check("unlinked.so over.so").expect(&[], &[]);

    host_link("common.o common.link.o", "linked.so");
    check("linked.so").expect(&[], &[]);
    assert!(check("linked.so over.so").findings().contains(&"error[duplicate-device-link]".into()));
    check("a.o common.o common.link.o both.link.o")
        .expect(&["error[duplicate-device-link]"], &["`common.cu`"]);
    sandbox.run("ar rc libcommon.a common.o common.link.o");
    check("a.o both.link.o libcommon.a")
        .expect(&["warning[duplicate-device-link]"], &["common.link.o"]);
}

#[test]
fn device_code_near_two_gibibytes() {
    let sandbox = Sandbox::new();
    // An empty fatbin, which is then stretched over a hole in the file.
    sandbox.write("empty.s", ".section .nv_fatbin, \"a\"\n.long 0xba55ed50, 0x100001, 0, 0\n");
    sandbox.run("as empty.s -o empty.o");
    let stretch = |name: &str, size: u64| {
        let mut bytes = sandbox.read("empty.o");
        let file = object::File::parse(&*bytes).unwrap();
        let index = object::ObjectSection::index(
            &object::Object::section_by_name(&file, ".nv_fatbin").unwrap(),
        );
        let header = u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize + 64 * index.0;
        let start = bytes.len() as u64;
        bytes[header + 24..][..16].copy_from_slice(&[start, size].map(u64::to_le_bytes).concat());
        // The fatbin's header, then that of one image of an unknown kind.
        bytes.extend(
            [0x10_0001_ba55_ed50, size - 16, 64 << 32 | 0x101_0077, size - 80]
                .map(u64::to_le_bytes)
                .concat(),
        );
        let mut file = std::fs::File::create(sandbox.path(name)).unwrap();
        file.write_all(&bytes).unwrap();
        file.seek(SeekFrom::Start(start + size)).unwrap();
        file.write_all(b"\0").unwrap();
    };
    stretch("one.o", 900 << 20);
    stretch("two.o", 900 << 20);
    sandbox.json("warplink check one.o").expect(&[], &[]);
    sandbox
        .json("warplink check one.o two.o")
        .expect(&["warning[device-code-size]"], &["1800 MiB"]);
}

#[test]
fn an_archive_of_relocatable_code_needs_a_device_link() {
    let (home, sandbox) = (need!(Cuda13), objects());
    tool(&home, sandbox.root(), "nvcc -arch sm_90 -dlink a.o common.o -o link.o");
    sandbox.run("ar rcs liba.a a.o common.o");
    let symbols = sandbox.run("nm --defined-only --extern-only a.o");
    let mut functions = symbols.lines().filter_map(|line| line.split_once(" T "));
    let (_, function) = functions.find(|(_, name)| !name.starts_with('_')).unwrap();
    sandbox.write("main.c", format!("void {function}(void); int main() {{ {function}(); }}"));
    sandbox.run("gcc -c main.c");
    let runtime = format!("-L{} -lcudart_static", home.join("lib").display());
    for (inputs, findings) in
        [("main.o link.o liba.a", &[][..]), ("main.o liba.a", &["error[missing-device-link]"])]
    {
        assert_eq!(sandbox.text(&format!("g++ {inputs} {runtime}")).0 == 0, findings.is_empty());
        sandbox.json(&format!("warplink check {inputs} --gpu H100")).expect(findings, &[]);
    }
}

#[test]
fn host_links_end_as_with_the_real_linker() {
    let sandbox = Sandbox::new();
    for (name, source) in [
        ("main", "int one(void), puts(const char *); int main() { return one() + puts(\"\"); }"),
        ("one", "int two(void); int one(void) { return two(); }"),
        ("two", "int two(void) { return 2; }"),
        ("weak", "__attribute__((weak)) int two(void) { return 2; }"),
        ("unused", "int absent(void); int unused(void) { return absent(); }"),
        ("again", "int two(void) { return 3; }"),
    ] {
        sandbox.write(&format!("{name}.c"), source);
        sandbox.run(&format!("gcc -fPIC -c {name}.c"));
    }
    sandbox.run("ar rcs libone.a one.o unused.o");
    sandbox.run("ar rcs libtwo.a two.o again.o");
    sandbox.run("gcc -shared two.o -o libtwo.so");
    for (inputs, finding) in [
        ("libone.a libtwo.a", None),
        ("libone.a libtwo.so", None),
        ("one.o two.o weak.o libtwo.a", None),
        ("libone.a", Some("error[undefined-symbol]")),
        ("one.o two.o unused.o", Some("error[undefined-symbol]")),
        ("one.o two.o again.o", Some("error[duplicate-symbol]")),
    ] {
        assert_eq!(sandbox.text(&format!("g++ main.o {inputs}")).0 == 0, finding.is_none());
        sandbox.json(&format!("warplink check main.o {inputs}")).expect(finding.as_slice(), &[]);
    }
}
