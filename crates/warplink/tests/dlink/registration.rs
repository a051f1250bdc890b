//! The object for the host link.

use object::{Object, ObjectSymbol};
use warplink_testkit::{Tool, cmake, need, root};

use crate::objects::fixture;
use crate::support::{Sandbox, WARPLINK, run};

#[test]
fn a_program_registers_what_it_does_after_nvccs_device_link() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().write("runtime.c", std::fs::read(fixture("runtime.c")).unwrap());
    sandbox.write("main.c", "int main(void) { return 0; }").host("cc -c runtime.c main.c").ok();
    let calls = |link: &str| {
        let line = format!(
            "c++ -no-pie main.o callers.o callees.o {link} runtime.o -Wl,--unresolved-symbols=ignore-all -o program"
        );
        sandbox.host(&line).ok();
        sandbox.host("./program").ok().stdout
    };
    sandbox.cuda_tool("nvcc", "-dlink -arch=sm_90 callers.o callees.o -o nvcc.o").ok();
    let expected = calls("nvcc.o");
    assert!(
        expected.contains("of 2 parts")
            && expected.contains("managed tally 1")
            && expected.ends_with("unregister 1\n")
    );
    for flags in ["-arch=sm_90", "-arch=compute_80", "-arch=sm_90 -Xfatbin -compress-all"] {
        sandbox.run(&format!("dlink {flags} callers.o callees.o -o ours.o")).ok();
        let mut lines = [calls("ours.o"), expected.clone()]
            .map(|text| text.lines().map(String::from).collect::<Vec<_>>());
        assert_eq!([lines[0].first(), lines[0].last()], [lines[1].first(), lines[1].last()]);
        lines.iter_mut().for_each(|lines| lines.sort());
        assert_eq!(lines[0], lines[1], "{flags}");
    }
}

#[test]
fn no_other_library_can_take_the_registration_over() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features();
    let library = |name: &str| {
        let line = format!(
            "c++ -shared nested.o callees.o link.o -lcudadevrt -lcudart_static -Wl,-z,defs,--fatal-warnings -o {name}"
        );
        sandbox.host(&line).ok();
        let bytes = sandbox.bytes(name);
        let file = object::File::parse(&*bytes).unwrap();
        let names = file.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
        names
            .filter(|name| {
                name.starts_with("__cudaRegisterLinked") || name.starts_with("__fatbinwrap")
            })
            .count()
    };
    sandbox.run("dlink -arch=sm_90 -shared nested.o callees.o -o link.o").ok();
    assert_eq!(library("a.so"), 0);
    sandbox.run("dlink -arch=sm_90 -Xcompiler -fPIC -Xfatbin -compress-all nested.o callees.o -o link.o").ok();
    assert_eq!(library("b.so"), 0);
    assert!(
        !sandbox.run("check a.so b.so --gpu sm_90").ok().stderr.contains("crossing-registration")
    );

    let mut nvcc = sandbox.enter(std::process::Command::new(Tool::Cuda13.home().join("bin/nvcc")));
    nvcc.args("-dlink -arch=sm_90 -Xcompiler -fPIC nested.o callees.o -o link.o -L".split(' '))
        .arg(Tool::Cuda13.home().join("lib"));
    run(&mut nvcc).ok();
    assert_eq!(library("c.so"), 6);
}

#[test]
fn one_line_switches_a_cmake_project_over() {
    need!(Cuda13);
    need!(Cmake);
    let sandbox = Sandbox::new();
    let build = sandbox.path("build");
    run(&mut sandbox.enter(cmake::configure(
        &root().join("examples/cmake"),
        &build,
        WARPLINK.as_ref(),
    )))
    .ok();
    let log = run(&mut sandbox.enter(cmake::build(&build))).ok().stdout;
    assert_eq!(log.matches(" dlink ").count(), 2, "{log}");
    assert!(sandbox.kernels("build/example").contains("fill_kernel(float*)"));
    assert!(sandbox.kernels("build/libsquares.so").contains("square_kernel(float*)"));
    sandbox.run("check build/example --gpu sm_80,sm_90").ok();
    assert!(sandbox.run("cmake").ok().stdout.contains("CMAKE_CUDA_DEVICE_LINK_LIBRARY"));
}
