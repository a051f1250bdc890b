//! Wheels and installed packages: what their metadata promises, and which of their files count.

use crate::libraries::{RUNTIME, library, user};
use crate::support::Sandbox;

const METADATA: &str = "pkg-1.0.dist-info/METADATA";
const WHEEL: &str = "pkg-1.0-py3-none-any.whl";

/// Packs `pkg/_C.so` with these requirements.
fn pack(sandbox: &Sandbox, requirements: &[&str]) {
    let lines: String = requirements.iter().map(|one| format!("Requires-Dist: {one}\n")).collect();
    sandbox.write(METADATA, format!("Name: pkg\nVersion: 1.0\n{lines}"));
    sandbox.wheel(WHEEL, &["pkg/_C.so", METADATA]);
}

#[test]
fn an_absent_dependency_is_neither_a_yes_nor_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.kernel_object("90");
    library(&sandbox, "core/libcore.so", &["fail"], 0, "");
    let flags = "kernel.o core/libcore.so -Wl,-rpath,$ORIGIN/../core";
    user(&sandbox, "pkg/_C.so", "PyInit__C", "fail", flags);
    pack(&sandbox, &[]);
    sandbox.wheel("core-1.whl", &["core/libcore.so"]);
    let check = |rest| sandbox.json(&format!("warplink check {WHEEL} {rest} --gpu H100"));
    let alone = check("");
    alone.expect(&["warning[needs-jit]"], &[]);
    assert_eq!((alone.works(), alone.unchecked()), ("unknown", vec!["libcore.so"]));
    for supplied in [check("core-1.whl"), check("-L core")] {
        assert_eq!((supplied.works(), supplied.unchecked()), ("by JIT", vec![]));
    }
}

#[test]
fn a_declared_dependency_brings_its_libraries() {
    let sandbox = Sandbox::new();
    library(&sandbox, "libcudart.so.13", &["cudaMalloc"], 0, "");
    user(&sandbox, "pkg/_C.so", "PyInit__C", "cudaMalloc", "libcudart.so.13");
    let check = |requirement| {
        pack(&sandbox, &["numpy", requirement]);
        sandbox.json(&format!("warplink check {WHEEL}"))
    };
    let extra = "cuda-toolkit[cudart]==13.*; extra == 'ctk'";
    for requirement in ["torch>=2.9", "nvidia-cuda-runtime==13.*", extra] {
        assert_eq!(check(requirement).expect(&[], &[]).unchecked(), ["libcudart.so.13"]);
    }
    for requirement in ["nvidia-cublas", "nvidia-cuda-runtime-cu12", "cuda-pathfinder"] {
        check(requirement).expect(&["warning[missing-library]"], &["libcudart.so.13"]);
    }
}

#[test]
fn an_installed_package_that_has_lost_a_library() {
    let sandbox = Sandbox::new();
    let runtime = format!("site-packages/nvidia/lib/{RUNTIME}");
    library(&sandbox, &runtime, &["cudaMalloc"], 0, "");
    let flags = format!("{runtime} -Wl,-rpath,$ORIGIN/../nvidia/lib");
    user(&sandbox, "site-packages/pkg/_C.so", "PyInit__C", "cudaMalloc", &flags);
    sandbox.write(&format!("site-packages/{METADATA}"), "Requires-Dist: nvidia-cuda-runtime\n");
    let record = "site-packages/nvidia_cuda_runtime-77.0.dist-info/RECORD";
    sandbox.write(record, format!("nvidia/lib/{RUNTIME},sha256=0,1\n"));
    let check = || sandbox.json("warplink check site-packages/pkg");
    check().expect(&[], &[]);

    sandbox.run(&format!("rm {runtime}"));
    assert!(sandbox.dlopen("", "site-packages/pkg/_C.so").contains(RUNTIME));
    let cure = "pip install --force-reinstall --no-deps nvidia-cuda-runtime==77.0";
    check().expect(&["error[missing-library]"], &[cure]);
    sandbox.run("rm -r site-packages/nvidia_cuda_runtime-77.0.dist-info");
    check().expect(&["error[missing-library]"], &["pip install 'nvidia-cuda-runtime'"]);
}

#[test]
fn a_lost_library_that_nothing_is_linked_against() {
    let sandbox = Sandbox::new();
    let [core, spare] = ["site-packages/pkg/libcore.so", "site-packages/pkg/libspare.so"];
    let code = "import ctypes\nctypes.CDLL(__path__[0] + '/libcore.so')\n";
    sandbox.write("site-packages/pkg/__init__.py", code);
    let record = "pkg/libcore.so,sha256=0,1\npkg/libspare.so,sha256=0,1\n";
    sandbox.write("site-packages/pkg-1.0.dist-info/RECORD", record);
    for (present, findings) in [
        (&[core, spare][..], &[][..]),
        (&[core], &["warning[missing-library]"]),
        (&[], &["error[missing-library]"]),
    ] {
        sandbox.run(&format!("rm -f {core} {spare}"));
        present.iter().for_each(|path| library(&sandbox, path, &["run"], 0, ""));
        let imported = sandbox.text("PYTHONPATH=site-packages python3 -S -c __import__('pkg')");
        let outcome = sandbox.json("warplink check site-packages/pkg");
        assert_eq!(outcome.expect(findings, &[]).status, imported.0);
    }
}

#[test]
fn data_folders_are_laid_out_as_pip_does_it() {
    let sandbox = Sandbox::new();
    let (module, core) = ("pkg-1.0.data/platlib/pkg/_C.so", "pkg-1.0.data/data/lib/libcore.so");
    library(&sandbox, core, &["run"], 0, "");
    user(&sandbox, module, "PyInit__C", "run", &format!("{core} -Wl,-rpath,$ORIGIN/../../.."));
    let program = "pkg-1.0.data/scripts/app";
    user(&sandbox, program, "main", "run", &format!("{core} -Wl,-rpath,$ORIGIN/../lib"));
    let check = || {
        sandbox.wheel(WHEEL, &[module, core, program]);
        sandbox.json(&format!("warplink check {WHEEL}"))
    };
    assert!(check().expect(&[], &[]).unchecked().is_empty());
    library(&sandbox, core, &["walk"], 0, "");
    check().expect(&["error[undefined-symbol]", "warning[undefined-symbol]"], &["`run`"]);
}

#[test]
fn builds_for_several_cuda_versions_are_judged_as_a_set() {
    let sandbox = Sandbox::new();
    let mut members = Vec::new();
    for (major, arch) in [(12, "80"), (13, "90")] {
        let runtime = format!("libcudart.so.{major}");
        library(&sandbox, &runtime, &["cudaMalloc"], 0, "");
        sandbox.kernel_object(arch);
        members.push(format!("pkg/libpkg_cuda{major}0.so"));
        user(&sandbox, &members[major - 12], "run", "cudaMalloc", &format!("kernel.o {runtime}"));
    }
    sandbox.write(METADATA, "Requires-Dist: torch\n");
    sandbox.wheel(WHEEL, &[&members[0], &members[1], METADATA]);
    for (gpu, driver, finding) in [
        ("H100", "12.4", "warning[needs-jit]"),
        ("A100", "13.0", "warning[needs-jit]"),
        ("H100", "11.8", "error[driver-too-old]"),
        ("T4", "13.0", "error[no-kernel-image]"),
    ] {
        let line = format!("warplink check {WHEEL} --gpu {gpu} --driver {driver}");
        sandbox.json(&line).expect(&[finding], &[]);
    }
}

#[test]
fn a_wheels_name_is_held_against_its_cpp_abi() {
    let sandbox = Sandbox::new();
    let source = "#include <string>\nvoid fail(const std::string &);\n\
        extern \"C\" void PyInit__C(const std::string &text) { fail(text); }";
    sandbox.write("ext.cc", source);
    sandbox.write("empty.c", "");
    sandbox.run("gcc -shared empty.c -o libcore.so");
    sandbox.path("pkg/_C.so");
    for (abi, right, wrong) in [(0, "FALSE", "TRUE"), (1, "TRUE", "FALSE")] {
        let flags = format!("-D_GLIBCXX_USE_CXX11_ABI={abi} -Wl,--no-as-needed libcore.so");
        sandbox.run(&format!("g++ -shared -fPIC ext.cc {flags} -o pkg/_C.so"));
        for (label, findings) in [(right, &[][..]), (wrong, &["warning[abi-mismatch]"])] {
            let name = format!("pkg-1.0+cu13cxx11abi{label}-cp311-cp311-linux_x86_64.whl");
            sandbox.wheel(&name, &["pkg/_C.so"]);
            sandbox.json(&format!("warplink check {name}")).expect(findings, &[]);
        }
    }
}

#[test]
fn a_package_that_asks_for_the_gpu_may_keep_a_library_for_some() {
    let sandbox = Sandbox::new();
    for (name, arch) in [("all", "80"), ("new", "100")] {
        sandbox.kernel_object(arch);
        library(&sandbox, &format!("pkg/lib{name}.so"), &[], 0, "kernel.o");
    }
    let code = "torch.cuda.get_device_capability()";
    for (code, gpu, finding) in
        [("", "H100", "error"), (code, "H100", "warning"), (code, "T4", "error")]
    {
        sandbox.write("pkg/__init__.py", code);
        sandbox.wheel(WHEEL, &["pkg/__init__.py", "pkg/liball.so", "pkg/libnew.so"]);
        let findings = sandbox.json(&format!("warplink check {WHEEL} --gpu {gpu}")).findings();
        assert!(findings.contains(&format!("{finding}[no-kernel-image]")), "{findings:?}");
    }
}

#[test]
fn a_package_that_opens_libraries_for_all_still_needs_its_own_to_fit() {
    let sandbox = Sandbox::new();
    sandbox.write(METADATA, "Requires-Dist: unseen\n");
    sandbox.write("pkg/__init__.py", "ctypes.CDLL(host, ctypes.RTLD_GLOBAL)");
    library(&sandbox, "pkg/libnccl.so.2", &["ncclOlder"], 0, "");
    let check = |function, flags| {
        user(&sandbox, "pkg/_C.so", "PyInit__C", function, flags);
        sandbox.wheel(WHEEL, &["pkg/__init__.py", "pkg/_C.so", "pkg/libnccl.so.2", METADATA]);
        sandbox.json(&format!("warplink check {WHEEL}"))
    };
    assert_eq!(check("of_the_host", "").expect(&[], &[]).unchecked(), ["of_the_host"]);
    check("ncclNewer", "-Wl,--no-as-needed,-rpath,$ORIGIN pkg/libnccl.so.2")
        .expect(&["error[outdated-library]"], &["ncclNewer"]);
}

#[test]
fn a_plug_in_for_another_product_is_only_unchecked() {
    let sandbox = Sandbox::new();
    sandbox.kernel_object("90");
    library(&sandbox, "pkg/_C.so", &["PyInit__C"], 0, "");
    for (name, findings) in
        [("libnvinfer.so.10", &[][..]), (RUNTIME, &["warning[missing-library]"])]
    {
        library(&sandbox, name, &["cudaMalloc"], 0, "");
        user(&sandbox, "pkg/libprovider.so", "start", "cudaMalloc", &format!("kernel.o {name}"));
        sandbox.wheel(WHEEL, &["pkg/_C.so", "pkg/libprovider.so"]);
        let outcome = sandbox.json(&format!("warplink check {WHEEL}"));
        assert_eq!(outcome.expect(findings, &[]).of("support")[0]["incomplete"], true);
    }
}
