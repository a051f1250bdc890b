//! The search for libraries, on stand-ins that gcc builds. Where a program can show what the real
//! loader does, the test runs it.

use warplink_testkit::need;

use crate::support::Sandbox;

/// A major version that no machine has installed.
pub const RUNTIME: &str = "libcudart.so.77";

/// A library named `path` that defines these functions, each of which returns `value`.
pub fn library(sandbox: &Sandbox, path: &str, functions: &[&str], value: u32, flags: &str) {
    let define = |name: &&str| format!("int {name}(void) {{ return {value}; }}\n");
    sandbox.write("library.c", functions.iter().map(define).collect::<String>());
    sandbox.path(path);
    let soname = path.rsplit('/').next().unwrap();
    sandbox.run(&format!("gcc -shared -fPIC library.c -Wl,-soname,{soname} -o {path} {flags}"));
}

/// A file whose `entry` returns what `function` does.
pub fn user(sandbox: &Sandbox, path: &str, entry: &str, function: &str, flags: &str) {
    sandbox.write(
        "user.c",
        format!("int {function}(void);\nint {entry}(void) {{ return {function}(); }}\n"),
    );
    sandbox.path(path);
    let shared = if entry == "main" { "" } else { "-shared" };
    sandbox.run(&format!("gcc {shared} -fPIC user.c -o {path} {flags}"));
}

#[test]
fn a_missing_library_and_another_major_version() {
    let sandbox = Sandbox::new();
    library(&sandbox, &format!("right/{RUNTIME}"), &["cudaMalloc"], 0, "");
    library(&sandbox, "wrong/libcudart.so.76", &["cudaMalloc"], 0, "");
    user(&sandbox, "app", "main", "cudaMalloc", &format!("right/{RUNTIME}"));
    for (path, status, findings) in [
        ("", 127, &["error[missing-library]"][..]),
        ("wrong", 127, &["error[wrong-library-version]"]),
        ("wrong:right", 0, &[]),
    ] {
        assert_eq!(sandbox.text(&format!("LD_LIBRARY_PATH={path} ./app")).0, status);
        sandbox.json(&format!("LD_LIBRARY_PATH={path} warplink check app")).expect(findings, &[]);
    }
    sandbox.json("LD_LIBRARY_PATH=wrong warplink check app -L right").expect(&[], &[]);
    sandbox.json(&format!("warplink check app right/{RUNTIME}")).expect(&[], &[]);
}

#[test]
fn an_rpath_is_inherited_and_a_runpath_is_not() {
    let sandbox = Sandbox::new();
    library(&sandbox, &format!("lib/{RUNTIME}"), &["cudaMalloc"], 0, "");
    user(&sandbox, "lib/libmid.so", "mid", "cudaMalloc", &format!("lib/{RUNTIME}"));
    for (tags, status, findings) in
        [("disable", 0, &[][..]), ("enable", 127, &["error[missing-library]"])]
    {
        let flags =
            format!("-Llib -lmid -Wl,--{tags}-new-dtags,-rpath,${{ORIGIN}}/../lib,-rpath-link,lib");
        user(&sandbox, "bin/app", "main", "mid", &flags);
        // `$ORIGIN` of a program is where it really is, not where a link to it is.
        sandbox.run("ln -sf bin/app link");
        assert_eq!(sandbox.text("./link").0, status);
        sandbox.json("warplink check link").expect(findings, &[]);
    }
}

#[test]
fn the_library_path_shadows_a_runpath_but_not_an_rpath() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", format!("{RUNTIME} {{ global: *; }};"));
    let shadowed = |severity| format!("{severity}[shadowed-library]");
    for versioned in ["", "-Wl,--version-script=versions"] {
        library(&sandbox, &format!("old/{RUNTIME}"), &["cudaMalloc"], 1, versioned);
        library(&sandbox, &format!("new/{RUNTIME}"), &["cudaMalloc", "cudaNewer"], 2, versioned);
        for (function, tags, status, finding) in [
            ("cudaMalloc", "disable", 2, None),
            ("cudaMalloc", "enable", 1, Some(shadowed("warning"))),
            ("cudaNewer", "enable", 127, Some(shadowed("error"))),
        ] {
            let flags = format!("new/{RUNTIME} -Wl,--{tags}-new-dtags,-rpath,$ORIGIN/new");
            user(&sandbox, "app", "main", function, &flags);
            assert_eq!(sandbox.text("LD_LIBRARY_PATH=old ./app").0, status);
            let outcome = sandbox.json("LD_LIBRARY_PATH=old warplink check app");
            assert_eq!(outcome.findings(), Vec::from_iter(finding), "{outcome:#?}");
        }
        sandbox.json("warplink check app").expect(&[], &[]);
        sandbox.run("rm -r new");
        sandbox
            .json("warplink check app -L old")
            .expect(&["error[outdated-library]"], &["cudaNewer"]);
    }
}

#[test]
fn stubs_and_bundled_drivers() {
    let sandbox = Sandbox::new();
    // Like the toolkit's stub, which is known wherever it is, this one returns 34.
    library(&sandbox, "copied/libcuda.so.1", &["cuInit"], 34, "");
    library(&sandbox, "lib64/stubs/libcuda.so.1", &["cuInit"], 1, "");
    library(&sandbox, "pkg.libs/libcuda.so.1", &["cuInit"], 0, "");
    user(&sandbox, "app", "main", "cuInit", "copied/libcuda.so.1");
    // A machine with no GPU has no driver, which is no fault of the program.
    sandbox.json("warplink check app").expect(&[], &[]);
    sandbox.json("warplink check app -L pkg.libs").expect(&[], &[]);
    for folder in ["copied", "lib64/stubs"] {
        sandbox
            .json(&format!("warplink check app -L {folder}"))
            .expect(&["error[stub-library]"], &[folder]);
    }

    let flags = "pkg.libs/libcuda.so.1 -Wl,-rpath,$ORIGIN/../pkg.libs";
    user(&sandbox, "pkg/_C.so", "PyInit__C", "cuInit", flags);
    sandbox.wheel("pkg-1.0-py3-none-any.whl", &["pkg/_C.so", "pkg.libs/libcuda.so.1"]);
    sandbox
        .json("warplink check pkg-1.0-py3-none-any.whl")
        .expect(&["error[bundled-driver]"], &["pkg/_C.so"]);
    sandbox.json("warplink check pkg/_C.so").expect(&["warning[bundled-driver]"], &[]);
}

#[test]
fn wheels_find_each_other_as_if_installed() {
    let sandbox = Sandbox::new();
    let runtime = format!("nvidia/lib/{RUNTIME}");
    library(&sandbox, &runtime, &["cudaMalloc"], 0, "");
    sandbox.wheel("runtime-1.whl", &[&runtime]);
    let module = "pkg-1.data/platlib/pkg/_C.so";
    let check =
        |wheels: &str| sandbox.json(&format!("LD_LIBRARY_PATH=nvidia/lib warplink check {wheels}"));

    user(
        &sandbox,
        module,
        "PyInit__C",
        "cudaMalloc",
        &format!("{runtime} -Wl,-rpath,$ORIGIN/../nvidia/lib"),
    );
    sandbox.wheel("pkg-1.whl", &[module]);
    check("pkg-1.whl runtime-1.whl").expect(&[], &[]);
    // What this machine has says nothing about where the wheel will go.
    check("pkg-1.whl").expect(&["warning[missing-library]"], &["will not be found"]);

    user(&sandbox, module, "PyInit__C", "cudaMalloc", &format!("{runtime} -Wl,-rpath,$ORIGIN"));
    sandbox.wheel("pkg-1.whl", &[module]);
    check("pkg-1.whl runtime-1.whl").expect(&["warning[missing-library]"], &["no rpath leads"]);

    library(&sandbox, "pkg/libcudart.so.76", &["cudaMalloc"], 0, "");
    sandbox.wheel("pkg-1.whl", &[module, "pkg/libcudart.so.76"]);
    check("pkg-1.whl").expect(&["error[wrong-library-version]"], &[]);
}

#[test]
fn two_packages_with_their_own_copies() {
    let sandbox = Sandbox::new();
    for (package, functions) in
        [("one", &["cudaMalloc"][..]), ("two", &["cudaMalloc", "cudaNewer"])]
    {
        let runtime = format!("site-packages/{package}/{RUNTIME}");
        library(&sandbox, &runtime, functions, 0, "");
        let (module, flags) =
            (format!("site-packages/{package}/_C.so"), format!("{runtime} -Wl,-rpath,$ORIGIN"));
        user(&sandbox, &module, "PyInit__C", functions[functions.len() - 1], &flags);
    }
    sandbox
        .json("warplink check site-packages")
        .expect(&["warning[shadowed-library]"], &["loaded first"]);
    let in_order = |one, other| {
        sandbox
            .json(&format!("warplink check site-packages/{one}/_C.so site-packages/{other}/_C.so"))
    };
    in_order("one", "two").expect(&["error[shadowed-library]"], &["cudaNewer"]);
    in_order("two", "one").expect(&[], &[]);

    // With no rpath the loader would take the old copy, but the package may load its own by hand.
    user(
        &sandbox,
        "site-packages/two/_C.so",
        "PyInit__C",
        "cudaNewer",
        &format!("site-packages/two/{RUNTIME}"),
    );
    let by_hand = sandbox.json("warplink check site-packages/two -L site-packages/one");
    by_hand.expect(&["warning[shadowed-library]"], &["cudaNewer"]);

    library(&sandbox, "libcudart.so.76", &["cudaMalloc"], 0, "");
    user(&sandbox, "old.so", "old", "cudaMalloc", "libcudart.so.76 -Wl,-rpath,$ORIGIN");
    let mixed = sandbox.json("warplink check old.so site-packages/one/_C.so");
    mixed.expect(&["warning[wrong-library-version]"], &["into one process"]);
}

#[test]
fn a_symbol_of_the_other_cpp_abi() {
    let sandbox = Sandbox::new();
    let declarations =
        "#include <string>\nnamespace ops { int run(const std::string &); std::string name(); }\n";
    sandbox.write("core.cc", format!("{declarations}int ops::run(const std::string &) {{ return 0; }} std::string ops::name() {{ return {{}}; }}"));
    sandbox.write("ext.cc", format!("{declarations}int ext() {{ return ops::run(ops::name()); }}"));
    sandbox.run("g++ -shared -fPIC core.cc -o libcore.so -D_GLIBCXX_USE_CXX11_ABI=1");
    for (abi, findings) in [(1, &[][..]), (0, &["error[abi-mismatch]"])] {
        let flags = "-L. -Wl,--no-as-needed -lcore -Wl,-rpath,$ORIGIN";
        sandbox.run(&format!(
            "g++ -shared -fPIC ext.cc -o ext.so -D_GLIBCXX_USE_CXX11_ABI={abi} {flags}"
        ));
        assert_eq!(sandbox.text("ldd -r ./ext.so").1.contains("undefined symbol"), abi == 0);
        let words = ["ops::name()", "2 symbols", "-D_GLIBCXX_USE_CXX11_ABI=1"];
        sandbox.json("warplink check ext.so").expect(findings, if abi == 0 { &words } else { &[] });
    }
}

#[test]
fn a_dependency_with_no_image_for_the_gpu() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    sandbox.write(
        "k.cu",
        "__global__ void k() {}\nextern \"C\" int go() { k<<<1, 1>>>(); return 0; }",
    );
    crate::support::tool(
        &home,
        sandbox.root(),
        "nvcc -shared -Xcompiler -fPIC -gencode arch=compute_80,code=sm_80 k.cu -o libk.so",
    );
    user(&sandbox, "app", "main", "go", "-L. -lk -Wl,-rpath,$ORIGIN");
    sandbox.json("warplink check app --gpu A100").expect(&[], &[]);
    sandbox.json("warplink check app --gpu H100").expect(&["error[no-kernel-image]"], &["libk.so"]);
}
