//! The same inputs through nvlink and through Warplink give the same kernels, code and resources.

use std::collections::BTreeMap;

use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin::{Entry, Kind};
use warplink_formats::native::Module;
use warplink_formats::summary::Summary;
use warplink_testkit::{Tool, need};

use crate::objects::THREE;
use crate::support::Sandbox;

/// Each kernel's resources, and each function's code.
pub fn contents(bytes: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let cubin = Cubin::parse(bytes).unwrap();
    let module = Module::read(
        &Entry::loose(Kind::Cubin, cubin.arch, warplink::Version::new(0, 0), bytes),
        None,
    )
    .unwrap();
    let functions = module
        .symbols()
        .iter()
        .enumerate()
        .filter(|(_, symbol)| symbol.kind != warplink_formats::summary::Kind::Variable);
    let code =
        functions.map(|(index, symbol)| (symbol.name.clone(), module.content(index).into_owned()));
    let kernels = cubin.kernels().unwrap().into_iter();
    code.chain(kernels.map(|kernel| (format!("{kernel:?}"), Vec::new()))).collect()
}

#[track_caller]
fn compare(sandbox: &Sandbox, line: &str, at_least: usize) {
    for (arch, link) in [("libraries", "lib"), ("nvvm/lib64/libnvvm.so", "lib/libnvvm.so.4")] {
        let path = sandbox.path(arch);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = std::os::unix::fs::symlink(Tool::Cuda13.home().join(link), path);
    }
    for arch in ["sm_80", "sm_90", "sm_100"] {
        let line = format!("-arch={arch} -m64 -cpu-arch=X86_64 {line} -Llibraries -lcudadevrt");
        sandbox.cuda_tool("nvlink", &format!("{line} -o theirs.cubin")).ok();
        let ran = sandbox.run(&format!("nvlink {line} -o ours.cubin")).ok();
        assert!(!ran.stderr.contains("weak-mismatch"), "{}", ran.stderr);
        let [ours, theirs] =
            ["ours.cubin", "theirs.cubin"].map(|name| contents(&sandbox.bytes(name)));
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "{line}");
        let different: Vec<&String> =
            ours.keys().filter(|name| ours[*name] != theirs[*name]).collect();
        assert!(different.is_empty(), "{line}: {different:?}");
        assert!(sandbox.kernels("ours.cubin").len() >= at_least, "{line}");
    }
}

#[test]
fn templates_pointers_virtual_calls_and_data() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    compare(sandbox.features(), "callers.o callees.o", 4);
    assert!(!sandbox.kernels("ours.cubin").contains("never_launched(int*)"));
    sandbox.host("ar rcs libcallees.a callees.o").ok();
    compare(&sandbox, "callers.o -L. -lcallees", 4);
    // Host code that nvcc did not compile may launch anything.
    sandbox.write("plain.c", "int plain;").host("cc -c plain.c").ok();
    compare(&sandbox, "callers.o plain.o callees.o", 5);
}

#[test]
fn dynamic_parallelism() {
    need!(Cuda13);
    compare(Sandbox::new().features(), "nested.o callees.o", 3);
}

#[test]
fn debug_and_link_time_optimization() {
    need!(Cuda13);
    let lto = "-gencode arch=compute_80,code=lto_80";
    for (compile, link) in [(&*format!("-G {THREE}"), "-g"), (lto, "-dlto -nvvmpath=nvvm")] {
        let sandbox = Sandbox::new();
        sandbox.compile_fixture("callers.cu", compile, "callers.o").compile_fixture(
            "callees.cu",
            compile,
            "callees.o",
        );
        compare(&sandbox, &format!("{link} callers.o callees.o"), 4);
    }
}

#[test]
fn thrust_and_cub() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().compile_fixture(
        "algorithms.cu",
        &format!("{THREE} -DCHECK=check_thrust"),
        "one.o",
    );
    sandbox.compile_fixture(
        "algorithms.cu",
        &format!("{THREE} -DCHECK=check_more_thrust -DMORE"),
        "more.o",
    );
    compare(&sandbox, "one.o more.o callees.o", 8);
}

#[test]
fn nvshmem() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(need!(Nvshmem), sandbox.path("nvshmem")).unwrap();
    let flags = "-gencode arch=compute_80,code=[sm_80,sm_90,sm_100] -Invshmem/include";
    sandbox.compile_fixture("shmem.cu", flags, "shmem.o");
    compare(&sandbox, "shmem.o -Lnvshmem/lib -lnvshmem_device", 1);

    sandbox.features().run("dlink -arch=sm_100 callers.o callees.o -Lnvshmem/lib -lnvshmem_device -o link.o --map map").ok();
    assert!(
        sandbox.text("map").contains("through_pointer")
            && !sandbox.text("map").contains("transfer_device")
    );
}
