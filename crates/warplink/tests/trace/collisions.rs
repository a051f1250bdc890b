//! Symbols that bind across libraries, with NVIDIA's runtimes and no GPU.

use std::collections::BTreeSet;
use std::process::Command;

use warplink_testkit::{Tool, need};

use crate::libraries::{SM_90, built, link, object, pair, relocatable, sandbox};
use crate::traced::{field, trace};

const GLOBAL: &str = "./main global ./liba.so ./libb.so";

#[test]
fn a_taken_registration_is_explained_and_cured() {
    need!(Cuda13);
    let sandbox = sandbox(|side| link(Tool::Cuda13, &relocatable(side), "-lcudart"));
    let words = [
        "`libb.so` never registers, because `liba.so`",
        "`common.cu`",
        "libb.so libcudart.so.13 0 0 0",
    ];
    trace(&sandbox, GLOBAL)
        .expect(&["error crossing-registration", "warning crossing-kernel"], &words);
    trace(&sandbox, "./main local ./liba.so ./libb.so").expect(&[], &[]);
    sandbox.run("warplink isolate libb.so -o libb.so");
    trace(&sandbox, GLOBAL).expect(&[], &["libb.so libcudart.so.13 1 3 1"]);
}

fn drops(tool: Tool) {
    let sandbox = pair(tool, "");
    let traced = trace(&sandbox, GLOBAL);
    let dropped = traced.rows("dropped-launch", "symbol caller library count");
    assert_eq!(dropped, ["_Z4sameIiEvPT_ libb.so liba.so 3"]);
    let words = [
        "3 launches by `libb.so`",
        "`void same<int>(int*)` did not run",
        "isolate` repairs `libb.so`",
    ];
    traced.expect(&["error dropped-launch"], &words);
    sandbox.run("warplink isolate libb.so -o libb.so");
    trace(&sandbox, GLOBAL).expect(&[], &[]);
}

#[test]
fn a_dropped_launch_is_explained_and_cured_in_cuda_12() {
    need!(Nvcc12);
    drops(Tool::Nvcc12);
}

#[test]
fn a_dropped_launch_is_explained_and_cured_in_cuda_13() {
    need!(Cuda13);
    drops(Tool::Cuda13);
}

#[test]
fn a_launch_that_anothers_launcher_drops_is_tied_to_that() {
    need!(Cuda13);
    let flags = format!("{SM_90} -DCHEVRON");
    let sandbox = sandbox(|side| link(Tool::Cuda13, &[object(Tool::Cuda13, side, &flags)], ""));
    let words = ["`own_b()` did not run = functions of `libb.so` that launch kernels bind"];
    // `same<int>` crosses too, though nothing launches it here.
    let findings = ["error dropped-launch", "warning crossing-kernel", "warning crossing-launcher"];
    trace(&sandbox, GLOBAL).expect(&findings, &words);
}

#[test]
fn crossings_are_those_that_the_loader_reports() {
    need!(Cuda13);
    let sandbox = pair(Tool::Cuda13, "-lcudart");
    let linked = "-DLINKED -L. -la -lb -Wl,-rpath,$ORIGIN -o linked";
    sandbox.copy(crate::support::fixture("main.c"), "main.c");
    sandbox.run(&format!("gcc main.c {linked}"));
    for command in [GLOBAL, "./linked"] {
        let traced = trace(&sandbox, command);
        let (_, log) = sandbox.text(&format!("LD_DEBUG=bindings CUDA_VISIBLE_DEVICES= {command}"));
        let theirs = log.lines().filter_map(|line| {
            let (files, symbol) = line.split_once('`')?;
            files.split_once("libb.so [0] to ")?.1.contains("liba.so").then_some(())?;
            Some(symbol.split('\'').next()?.to_owned())
        });
        let crossing = || traced.all("binding").filter(|binding| binding["crossing"] == true);
        let ours: BTreeSet<String> = crossing().map(|binding| field(binding, "symbol")).collect();
        assert_eq!(ours, theirs.filter(|symbol| symbol.contains("same")).collect());
        assert!(crossing().any(|binding| binding["how"] == "GLOB_DAT"));
        assert!(traced.rows("kernel", "library host_library").contains(&"libb.so liba.so".into()));
        traced.expect(&["warning crossing-kernel"], &["share a CUDA runtime"]);
    }
}

#[test]
fn a_library_that_lacks_its_device_link_is_explained() {
    need!(Cuda13);
    let runtime = warplink_testkit::library::shared_runtime(Tool::Cuda13);
    let sandbox = sandbox(|side| {
        let mut link = Command::new("g++");
        link.arg("-shared").args(relocatable(side)).arg(&runtime);
        built(
            "lib.so",
            link.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(runtime.parent().unwrap()),
        )
    });
    let traced = trace(&sandbox, GLOBAL);
    assert_eq!(traced.output.status.code(), Some(3));
    traced.expect(&["error missing-device-link"], &["of liba.so: loading did not finish"]);
}
