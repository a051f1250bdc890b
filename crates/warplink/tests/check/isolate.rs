//! `isolate`, judged by the system's loader, and the finer points of crossing.

use std::os::unix::fs::PermissionsExt;

use warplink_testkit::need;

use crate::pairs::Row;
use crate::support::{Sandbox, fixture, run, tool};

const COMMON: &str = "common 13def rdc O0 shared 90 90 none global";

/// The symbols that the real loader binds from `libb.so` to `liba.so`.
fn really_crossing(sandbox: &Sandbox) -> Vec<String> {
    let (_, log) = sandbox.text("LD_DEBUG=bindings ./main global ./liba.so ./libb.so");
    assert!(log.contains("binding file ./libb.so"), "{log}");
    let crossing = log.lines().filter(|line| line.contains("file ./libb.so [0] to ./liba.so"));
    crossing.map(|line| line.split(['`', '\'']).nth(1).unwrap().to_owned()).collect()
}

#[test]
fn the_repair_is_small_listed_and_idempotent() {
    need!(Cuda13);
    let sandbox = Row::parse(COMMON).build();
    assert!(
        really_crossing(&sandbox).iter().any(|name| name.starts_with("__cudaRegisterLinkedBinary"))
    );
    let before = sandbox.read("libb.so");
    sandbox.run("chmod 750 libb.so");
    let planned = sandbox.json("warplink isolate libb.so --dry-run");
    assert!(sandbox.read("libb.so") == before);

    let listed = sandbox.run("warplink isolate libb.so -o once.so");
    assert!(listed.contains("launcher      void launcher<int>(int*)"), "{listed}");
    let once = sandbox.read("once.so");
    let changed = before.iter().zip(&once).filter(|(old, new)| old != new).count();
    assert_eq!(
        (once.len(), changed),
        (before.len(), planned.of("isolation")[0]["changes"].as_array().unwrap().len())
    );
    assert_eq!(sandbox.path("once.so").metadata().unwrap().permissions().mode() & 0o777, 0o750);

    assert!(sandbox.run("warplink isolate once.so -o libb.so").contains("already isolated"));
    assert!(sandbox.read("libb.so") == once);
    assert_eq!(really_crossing(&sandbox), [""; 0]);
    sandbox.json("warplink check liba.so libb.so").expect(&[], &[]);
}

#[test]
fn the_printed_fixes_cure_the_build() {
    need!(Cuda13);
    let row = Row::parse(COMMON);
    let sandbox = row.build();
    sandbox.write("fix.map", sandbox.run("warplink isolate libb.so --print version-script"));
    let flags = sandbox.run("warplink isolate libb.so --print flags");
    run(row
        .link(1)
        .args(["-Xlinker", "--version-script=fix.map", "-o", "libb.so"])
        .current_dir(sandbox.root()));
    assert_eq!(really_crossing(&sandbox), [""; 0]);
    assert!(sandbox.run("nm -D libb.so").contains("T b_run"));

    assert_eq!(flags.trim(), "-Xcompiler -fvisibility=hidden");
    let hidden = Row { tc: "13fvis", ..row }.build();
    hidden.json("warplink check liba.so libb.so").expect(&[], &[]);
}

#[test]
fn singletons_stay_shared() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    sandbox.write(
        "count.cu",
        r#"#include "probe.h"
        inline int &in_header() { static int count; return count; }
        static int first() { return getchar() == 1; }
        int &in_source() { static int count = first(); return count; }
        template <class T> struct Holder { static int count; };
        template <class T> int Holder<T>::count;
        template <class T> __global__ void k() {}
        template <class T> void launcher() { k<T><<<1, 1>>>(); }
        void never_called() { launcher<int>(); }
        ENTRY { printf("%d%d%d ", ++in_header(), ++in_source(), ++Holder<int>::count); }"#,
    );
    sandbox.copy(fixture("probe.h"), "probe.h");
    sandbox.copy(fixture("main.c"), "main.c");
    sandbox.run("gcc main.c -ldl -o main");
    for (name, number) in [("a", 1), ("b", 2)] {
        let flags = format!("-shared -Xcompiler -fPIC -DLIB={name} -DLIB_NUMBER={number}");
        tool(&home, sandbox.root(), &format!("nvcc {flags} count.cu -o {name}.so"));
    }
    for copy in ["objcopy", "objcopy --strip-all"] {
        for name in ["a", "b"] {
            sandbox.run(&format!("{copy} {name}.so lib{name}.so"));
            sandbox.run(&format!("warplink isolate lib{name}.so -o lib{name}.so"));
        }
        assert_eq!(sandbox.run("./main global ./liba.so ./libb.so"), "111 222 ", "{copy}");
        assert!(!really_crossing(&sandbox).iter().any(|name| name.contains("launcher")));
    }
}

#[test]
fn refusals_leave_the_output_whole() {
    need!(Cuda13);
    let row = Row::parse(COMMON);
    let sandbox = row.build();
    sandbox.copy(&row.objects(0)[0], "a.o");
    sandbox.write("cut.so", &sandbox.read("liba.so")[..5000]);
    sandbox.write("out.so", "old");
    for (input, finding, why) in [
        ("main", "error[unsupported-input]", "program"),
        ("a.o", "error[unsupported-input]", "object file"),
        ("out.so", "error[unsupported-input]", "not a 64-bit ELF"),
        ("cut.so", "error[damaged-input]", "cut.so"),
        ("absent.so", "error[io]", "absent.so"),
    ] {
        sandbox.json(&format!("warplink isolate {input} -o out.so")).expect(&[finding], &[why]);
        assert_eq!(sandbox.read("out.so"), b"old");
    }
    sandbox.json("warplink isolate liba.so -o nowhere/out.so").expect(&["error[io]"], &["nowhere"]);
    assert_eq!(sandbox.text("warplink isolate liba.so").0, 2);
}

#[test]
fn stripping_hides_no_launcher() {
    need!(Cuda13);
    for cudart in ["shared", "static"] {
        let sandbox = Row { cudart, ..Row::parse("mini 13def wp O0 - 90 90 none global") }.build();
        sandbox.run("strip liba.so libb.so");
        let words = ["launcher<int>", "attr<", "chevron<"];
        sandbox
            .json("warplink check liba.so libb.so")
            .expect(&["warning[crossing-launcher]"], &words);
    }
}

#[test]
fn different_symbol_versions_keep_libraries_apart() {
    need!(Cuda13);
    let row = Row::parse(COMMON);
    let sandbox = row.build();
    for (side, name) in ["a", "b"].into_iter().enumerate() {
        sandbox.write("map", format!("VERSION_{name} {{ global: *; }};"));
        let flags = ["-Xlinker", "--version-script=map", "-o", &format!("lib{name}.so")];
        run(row.link(side).args(flags).current_dir(sandbox.root()));
    }
    assert_eq!(really_crossing(&sandbox), [""; 0]);
    sandbox.json("warplink check liba.so libb.so").expect(&[], &[]);
}

#[test]
fn modules_in_a_wheel_are_local_but_their_libraries_meet() {
    need!(Cuda13);
    let sandbox = Row::parse(COMMON).build();
    let crosses = |arguments: &str| {
        let findings = sandbox.json(&format!("warplink check {arguments}")).findings();
        findings.contains(&"error[crossing-registration]".into())
    };
    sandbox.wheel("apart-1.whl", &["liba.so", "libb.so"]);
    assert!(!crosses("apart-1.whl"));
    assert!(crosses("apart-1.whl --load global"));
    assert!(crosses("."), "libraries in a plain folder are global");

    sandbox.write("module.c", "void a_run(), b_run(); void PyInit__C() { a_run(); b_run(); }");
    sandbox.run("gcc -shared -fPIC module.c -L. -la -lb -Wl,-rpath,$ORIGIN -o _C.so");
    sandbox.wheel("together-1.whl", &["_C.so", "liba.so", "libb.so"]);
    assert!(crosses("together-1.whl"));
}
