//! NVIDIA's command lines.

use warplink_testkit::need;

use crate::support::{Sandbox, WARPLINK, run};

#[test]
fn every_spelling_gives_the_same_object() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().write("my libs/empty", "").host("ar rcs libcallees.a callees.o").ok();
    std::fs::rename(sandbox.path("libcallees.a"), sandbox.path("my libs/libcallees.a")).unwrap();
    sandbox
        .write("inner.rsp", "\u{feff}-L\"my libs\"\r\n-lcallees")
        .write("outer.rsp", "callers.o --options-file inner.rsp");
    let lines = [
        "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90 -optf outer.rsp",
        "--gpu-architecture compute_80 --gpu-code=sm_80,sm_90 @outer.rsp -m64 -dlink",
        "-forward-unknown-to-host-compiler -O3 -DNDEBUG --generate-code=arch=compute_80,code=[compute_80,sm_80,sm_90] \
         -Xcompiler=-fPIC -fPIC -Wall -Wl,-z,now -pthread -Wno-deprecated-gpu-targets -std=c++17 -lineinfo -t4 -dlink --options-file=outer.rsp",
    ];
    let outputs = lines.map(|line| {
        assert_eq!(sandbox.run(&format!("dlink {line} -o link.o")).ok().stderr, "");
        sandbox.bytes("link.o")
    });
    assert!(outputs.iter().all(|output| *output == outputs[0]));
    sandbox.run("inspect link.o").ok().says("sm_80").says("sm_90");
    sandbox.write("loop.rsp", "-optf loop.rsp").run("dlink -optf loop.rsp").fails("damaged-input");
    sandbox.run("dlink callers.o -arch").fails("usage");
}

#[test]
fn options_that_are_not_modelled_are_passed_on() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features();
    let link = |line: &str| sandbox.run(&format!("{line} -arch=sm_90 callers.o callees.o -o out"));
    link("dlink -res-usage").ok().says("Function properties for '_Z15through_pointerPi'");
    link("dlink -res-usage").ok().says("registers");
    link("dlink -Xnvlink --kernels-used -Xnvlink vtable").ok();
    assert_eq!(sandbox.kernels("out"), crate::objects::set(["through_vtable(int*)"]));
    link("nvlink --no-such-option value").fails("assembler-failed").says("no-such-option");
    link("dlink --no-such-option").fails("assembler-failed").says("no-such-option");
    for _ in 0..2 {
        link("nvlink --time times.csv").ok();
        std::fs::remove_file(sandbox.path("times.csv")).unwrap();
    }
    sandbox.run("nvlink --version").ok().says("release 13.0");
    // Through nvcc, the errors are still Warplink's.
    sandbox
        .run("dlink -arch=sm_90 -Xfatbin -compress-all callers.o")
        .fails("undefined-symbol")
        .says("reached from");
}

#[test]
fn under_the_name_nvlink_it_finds_the_real_one() {
    let home = need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().write("toolkit/bin/empty", "");
    std::os::unix::fs::symlink(home.join("bin/ptxas"), sandbox.path("toolkit/bin/ptxas")).unwrap();
    std::os::unix::fs::symlink(WARPLINK, sandbox.path("toolkit/bin/nvlink")).unwrap();
    let mut nvlink = sandbox.enter(std::process::Command::new(sandbox.path("toolkit/bin/nvlink")));
    nvlink.env("CUDA_HOME", sandbox.path("toolkit")).args(
        "--arch=sm_90 --register-link-binaries=x.c callers.o callees.o -o x.cubin".split(' '),
    );
    run(&mut nvlink).ok();
    assert!(sandbox.text("x.c").starts_with("#define NUM_PRELINKED_OBJECTS 2\n"));
    assert_eq!(sandbox.kernels("x.cubin").len(), 4);
}

#[test]
fn a_device_link_replays_from_its_repro_archive() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.features().host("ar rcs libcallees.a callees.o").ok();
    let ran = sandbox.run("dlink --message-format json -arch=sm_90 nested.o -L. -lcallees --repro link.tar -o link.o").ok();
    assert_eq!(ran.records()[0]["type"], "linked");
    sandbox.run("replay link.tar -o again.o").ok();
    assert!(sandbox.bytes("link.o") == sandbox.bytes("again.o"));
}
