//! Which archive members reach nvlink.

use warplink_testkit::need;

use crate::objects::set;
use crate::support::Sandbox;

const HOST_LINK: &str = "-lcudart_static -ldl -lrt -lpthread -o program";

#[test]
fn members_are_left_out_only_when_the_program_cannot_want_them() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let launcher = |name: &str| {
        format!("__global__ void {name}() {{}} void launch_{name}() {{ {name}<<<1, 1>>>(); }}")
    };
    sandbox.compile("used", "", &launcher("used")).compile("unused", "", &launcher("unused"));
    sandbox.compile("helper", "", "__device__ void absent(); __device__ void helper() { absent(); } int on_host() { return 0; }");
    sandbox.write(
        "wrapper.cpp",
        "void launch_used(); int on_host(); int wrapper() { launch_used(); return on_host(); }",
    );
    sandbox.write(
        "main.cpp",
        "#include <cstdio>\nint wrapper(); int main() { puts(\"ran\"); return wrapper(); }",
    );
    sandbox.write("part.cpp", "extern \"C\" int elsewhere(); int main() { return elsewhere(); }");
    sandbox.host("c++ -c wrapper.cpp main.cpp part.cpp").ok();
    sandbox.host("ar rcs libk.a used.o unused.o helper.o wrapper.o").ok();
    let kernels = |line: &str| {
        sandbox.run(&format!("dlink -arch=sm_90 {line} -o link.o")).ok();
        sandbox.kernels("link.o")
    };
    let all = set(["unused()", "used()"]);
    // Host code that the link does not see may launch any kernel.
    assert_eq!(kernels("libk.a"), all);
    assert_eq!(kernels("part.o libk.a"), all);
    assert_eq!(kernels("main.o libk.a --keep-members"), all);
    assert_eq!(kernels("main.o libk.a"), set(["used()"]));
    sandbox.host(&format!("c++ main.o link.o libk.a {HOST_LINK}")).ok();
    assert_eq!(sandbox.host("./program").ok().stderr, "");

    // If the host link takes such a member after all, the program says so.
    for flags in ["", "-Xfatbin -compress-all"] {
        assert_eq!(kernels(&format!("main.o libk.a {flags}")), set(["used()"]));
        sandbox
            .host(&format!(
                "c++ main.o link.o -Wl,--whole-archive libk.a -Wl,--no-whole-archive {HOST_LINK}"
            ))
            .ok();
        sandbox
            .host("./program")
            .ok()
            .says("the kernels of `unused.o` in `libk.a` are not in this program");
    }

    sandbox
        .write("starts.cpp", "void launch_unused(); static int started = (launch_unused(), 0);")
        .host("c++ -c starts.cpp")
        .ok();
    sandbox.host("ar rcs libk.a starts.o").ok();
    assert_eq!(kernels("main.o libk.a"), all);
}

#[test]
fn a_template_extracts_no_member_and_bare_cubins_are_members_too() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let shared = ".weak .func shared() { ret; }";
    sandbox.cubin("k", "", ".extern .func needed(); .visible .entry k() { call needed; ret; }");
    sandbox.cubin("a", "", &format!("{shared} .visible .entry stray() {{ call shared; ret; }}"));
    sandbox.cubin("b", "", &format!("{shared} .visible .func needed() {{ call shared; ret; }}"));
    sandbox.host("ar rcS lib.a a.cubin b.cubin").ok();
    sandbox.run("nvlink -arch sm_90 k.cubin lib.a -o out.cubin").ok();
    assert_eq!(sandbox.kernels("out.cubin"), set(["k"]));
    sandbox.run("link k.cubin --whole-archive lib.a -o out.cubin").ok();
    assert_eq!(sandbox.kernels("out.cubin"), set(["k", "stray"]));
}

#[test]
fn an_object_is_linked_once() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().host("ar rcs libboth.a callers.o callees.o").ok();
    sandbox.run("dlink callers.o callees.o libboth.a -o first.o").ok();
    // As CMake's CUDA_RESOLVE_DEVICE_SYMBOLS leaves a library.
    sandbox.host("ar rcs libboth.a first.o").ok();
    sandbox
        .run("dlink -arch=sm_90 nested.o libboth.a")
        .fails("not-relocatable")
        .says("`quadruple(int)` is defined only in `callees.o`");
    sandbox
        .write(
            "main.cpp",
            "bool check_data(); int main(int n, char **) { return n > 1 && check_data(); }",
        )
        .host("c++ -c main.cpp")
        .ok();
    sandbox.run("dlink -arch=sm_90 main.o libboth.a -o second.o").ok();
    sandbox.host(&format!("c++ main.o second.o libboth.a {HOST_LINK}")).ok();
    sandbox.host("./program").ok();

    sandbox.host("ld -r callers.o callees.o -o merged.o").ok();
    sandbox.run("dlink -arch=sm_90 merged.o -o link.o").ok();
    assert!(sandbox.kernels("link.o").contains("through_vtable(int*)"));
    sandbox.host(&format!("c++ main.o merged.o link.o {HOST_LINK}")).ok();
}

#[test]
fn a_change_to_host_code_alone_is_a_cache_hit() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let link = || {
        let mut command = sandbox
            .command("dlink -arch=compute_80 -code=sm_80,sm_90 callers.o callees.o".split(' '));
        let ran = crate::support::run(command.env("WARPLINK_FLAGS", "--time")).ok();
        (ran, sandbox.bytes("a_dlink.o"))
    };
    sandbox.features();
    let (cold, first) = link();
    cold.says("0 hits, 2 misses");
    sandbox.host("objcopy --add-symbol extra=.text:0 callers.o").ok();
    let (warm, second) = link();
    warm.says("2 hits, 0 misses");
    assert!(first == second);

    // Once the files have aged, a link is answered without resolving anything.
    std::thread::sleep(std::time::Duration::from_millis(50));
    link();
    let (unchanged, third) = link();
    assert!(!unchanged.says("2 hits, 0 misses").stderr.contains("resolve") && first == third);
    let (path, size) = (sandbox.path("callees.o"), sandbox.bytes("callees.o").len());
    let modified = path.metadata().unwrap().modified().unwrap();
    sandbox.write("callees.o", vec![1; size]);
    std::fs::File::open(path).unwrap().set_modified(modified).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(50));
    let ran = sandbox.run("dlink -arch=compute_80 -code=sm_80,sm_90 callers.o callees.o");
    assert_eq!(ran.says("callees.o").status, Some(1));
}
