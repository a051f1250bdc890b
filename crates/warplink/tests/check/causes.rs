//! The common reasons why a library does not load, each of which the real loader confirms first.

use warplink_testkit::{Tool, need};

use crate::libraries::{RUNTIME, library, user};
use crate::support::{Sandbox, tool};

const UNDEFINED: &[&str] = &["error[undefined-symbol]"];
const BESIDE: &str = "-Wl,-rpath,$ORIGIN";

#[test]
fn a_load_error_is_part_of_the_verdict() {
    let sandbox = Sandbox::new();
    sandbox.kernel_object("90");
    library(&sandbox, "libcore.so", &["release"], 0, "");
    user(&sandbox, "ext.so", "start", "release", &format!("kernel.o libcore.so {BESIDE}"));
    let check = || sandbox.json("warplink check ext.so --gpu H100");
    assert_eq!(check().expect(&["warning[needs-jit]"], &[]).works(), "by JIT");

    library(&sandbox, "libcore.so", &["trim"], 0, "");
    assert!(sandbox.dlopen("", "ext.so").contains("undefined symbol: release"));
    let findings = ["error[undefined-symbol]", "warning[needs-jit]"];
    assert_eq!(check().expect(&findings, &["`release`", "libcore.so"]).works(), "no");
}

#[test]
fn an_extension_for_another_pytorch_gets_the_near_match() {
    let sandbox = Sandbox::new();
    let define = |parameter: &str| {
        sandbox.write("c10.cc", format!("namespace c10 {{ void check({parameter}) {{}} }}"));
        sandbox.run("g++ -shared -fPIC c10.cc -Wl,-soname,libc10.so -o libc10.so");
    };
    define("int");
    sandbox.write("ext.cc", "namespace c10 { void check(int); } void go() { c10::check(1); }");
    sandbox.run(&format!("g++ -shared -fPIC ext.cc libc10.so {BESIDE} -o ext.so"));
    sandbox.json("warplink check ext.so").expect(&[], &[]);
    define("unsigned");
    assert!(sandbox.dlopen("", "ext.so").contains("undefined symbol: _ZN3c105checkEi"));
    let words = ["another version of PyTorch", "c10::check(int)", "c10::check(unsigned int)"];
    sandbox.json("warplink check ext.so").expect(UNDEFINED, &words);
}

#[test]
fn a_cuda_library_that_is_used_and_not_linked() {
    let sandbox = Sandbox::new();
    for (function, flag) in [("cublasSgemm_v2", "-lcublas"), ("cuTensorMapEncodeTiled", "-lcuda")] {
        user(&sandbox, "ext.so", "start", function, "");
        assert!(sandbox.dlopen("", "ext.so").contains(&format!("undefined symbol: {function}")));
        sandbox.json("warplink check ext.so").expect(UNDEFINED, &[&format!("`{flag}`")]);
    }
}

#[test]
fn a_libstdcxx_that_is_too_old() {
    let sandbox = Sandbox::new();
    for (folder, version) in [("new", "3.4.32"), ("old", "3.4.26")] {
        sandbox.write("versions", format!("GLIBCXX_{version} {{ global: *; }};"));
        let path = format!("{folder}/libstdc++.so.6");
        library(&sandbox, &path, &["init"], 0, "-Wl,--version-script=versions");
    }
    user(&sandbox, "bin/app", "main", "init", "new/libstdc++.so.6");
    assert!(sandbox.text("LD_LIBRARY_PATH=old:new ./bin/app").1.contains("`GLIBCXX_3.4.32' not"));
    let check = |path| sandbox.json(&format!("LD_LIBRARY_PATH={path} warplink check bin/app"));
    check("old:new").expect(&["error[shadowed-library]"], &["GCC 13.2", "GLIBCXX_3.4.26"]);
    check("new:old").expect(&[], &[]);
}

#[test]
fn a_missing_library_is_pointed_out_where_it_lies() {
    let sandbox = Sandbox::new();
    library(&sandbox, "lib/deep/libcore.so.2", &["run"], 0, "");
    user(&sandbox, "bin/app", "main", "run", "lib/deep/libcore.so.2");
    assert_eq!(sandbox.text("./bin/app").0, 127);
    let check = || sandbox.json("warplink check bin/app");
    check().expect(&["error[missing-library]"], &["a copy lies at", "lib/deep/libcore.so.2"]);
    sandbox.run("mv lib/deep/libcore.so.2 lib/deep/libcore.so.3");
    check().expect(&["error[missing-library]"], &["another version lies at", "libcore.so.3"]);
}

#[test]
fn a_python_module_may_use_the_interpreters_symbols() {
    let sandbox = Sandbox::new();
    for (function, findings) in [("PyErr_Occurred", &[][..]), ("NumbaErr_Occurred", UNDEFINED)] {
        user(&sandbox, "ext.so", "PyInit_ext", function, "");
        assert_eq!(sandbox.dlopen("", "ext.so").is_empty(), findings.is_empty());
        sandbox.json("warplink check ext.so").expect(findings, &[]);
    }
}

#[test]
fn a_versioned_symbol_may_move_to_another_library() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", "ONE { global: *; };");
    let flags = "-Wl,--version-script=versions,--no-as-needed";
    library(&sandbox, "old/libcublas.so.77", &["cublasRun"], 0, flags);
    library(&sandbox, "new/libcublasLt.so.77", &["cublasRun"], 0, flags);
    let flags = format!("{flags} new/libcublasLt.so.77");
    library(&sandbox, "new/libcublas.so.77", &["cublasOther"], 0, &flags);
    user(&sandbox, "app", "main", "cublasRun", "old/libcublas.so.77");
    sandbox.run("LD_LIBRARY_PATH=new ./app");
    sandbox.json("LD_LIBRARY_PATH=new warplink check app").expect(&[], &[]);
}

#[test]
fn a_library_that_is_opened_later_does_not_serve_the_start() {
    let sandbox = Sandbox::new();
    library(&sandbox, "libplugin.so", &["later"], 0, "");
    user(&sandbox, "libmid.so", "mid", "later", "");
    user(
        &sandbox,
        "app",
        "main",
        "mid",
        &format!("-L. -lmid -Wl,--allow-shlib-undefined {BESIDE}"),
    );
    assert!(sandbox.text("./app").1.contains("undefined symbol: later"));
    sandbox.json("warplink check app libplugin.so").expect(UNDEFINED, &["`later`", "libplugin.so"]);
}

#[test]
fn a_template_kernel_that_cuda_13_keeps_private() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    let declaration = "template <class T> __global__ void fill(T *)";
    sandbox.write("k.cu", format!("{declaration} {{}}\ntemplate __global__ void fill(int *);"));
    sandbox.write("use.cc", "template <class T> void fill(T *); int main() { fill((int *)0); }");
    sandbox.run("g++ -fPIC -c use.cc");
    sandbox.run("g++ -shared use.o -o use.so");
    for (flags, links) in [("", false), (warplink_testkit::library::OLD_VISIBILITY, true)] {
        tool(&home, sandbox.root(), &format!("nvcc -arch sm_90 -Xcompiler -fPIC -c k.cu {flags}"));
        let runtime = format!("-L{} -lcudart_static", home.join("lib").display());
        sandbox.run(&format!("g++ -shared k.o {runtime} -o libk.so"));
        assert_eq!(sandbox.text(&format!("g++ use.o k.o {runtime}")).0 == 0, links);
        for files in ["use.o k.o", "libk.so use.so"] {
            let outcome = sandbox.json(&format!("warplink check {files}"));
            if links {
                outcome.expect(&[], &[]);
            } else {
                outcome.expect(UNDEFINED, &["-static-global-template-stub=false", "fill<int>"]);
            }
        }
    }
}

#[test]
fn a_compatibility_driver_that_hides_a_newer_one() {
    let sandbox = Sandbox::new();
    for (folder, version) in [("compat", "560.35.03"), ("old", "535.54.03"), ("new", "580.65.06")] {
        library(&sandbox, &format!("{folder}/libcuda.so.1"), &["cuInit"], 0, "");
        sandbox.run(&format!("mv {folder}/libcuda.so.1 {folder}/libcuda.so.{version}"));
        sandbox.run(&format!("ln -s libcuda.so.{version} {folder}/libcuda.so.1"));
    }
    // A runtime opens the driver by name, so the program need not be linked against that.
    library(&sandbox, RUNTIME, &["cudaMalloc"], 0, "");
    for (function, file) in [("cuInit", "new/libcuda.so.1"), ("cudaMalloc", RUNTIME)] {
        user(&sandbox, "app", "main", function, &format!("{file} {BESIDE}"));
        let check = |path| sandbox.json(&format!("warplink check app -L {path}"));
        check("compat:new").expect(&["error[shadowed-library]"], &["560.35", "580.65", "(803)"]);
        check("compat:old").expect(&[], &[]);
        check("new:compat").expect(&[], &[]);
    }
}

#[test]
fn nvrtc_without_its_builtins() {
    let (lib, sandbox) = (need!(Nvrtc).join("lib"), Sandbox::new());
    sandbox.copy(lib.join("libnvrtc.so.13"), "lib/libnvrtc.so.13");
    let flags = format!("-I{} lib/libnvrtc.so.13", Tool::Nvrtc.home().join("include").display());
    let source = crate::support::fixture("nvrtc.c");
    sandbox.run(&format!("gcc {} {flags} -o app", source.display()));
    let builtins = "libnvrtc-builtins.so.13.0";
    assert!(sandbox.text("LD_LIBRARY_PATH=lib ./app").1.contains(&format!("open {builtins}")));
    let check = || sandbox.json("LD_LIBRARY_PATH=lib warplink check app");
    check().expect(&["error[missing-library]"], &[builtins, "every compilation fails"]);
    let trace = || sandbox.text("LD_LIBRARY_PATH=lib warplink trace -- ./app").1;
    assert!(trace().contains(&format!("cannot find `{builtins}`")));

    std::os::unix::fs::symlink(lib.join(builtins), sandbox.path("lib").join(builtins)).unwrap();
    sandbox.run("LD_LIBRARY_PATH=lib ./app");
    check().expect(&[], &[]);
    assert!(trace().contains("0 errors, 0 warnings"));
}
