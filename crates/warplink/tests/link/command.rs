//! Outputs, reports and tools.

use std::process::Command;

use warplink_formats::fatbin::{self, Kind};
use warplink_testkit::{Tool, need, root};

use crate::support::{Sandbox, kernel, run};

fn example() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["kernel.ll", "helpers.ll"] {
        sandbox.write(name, std::fs::read(root().join("examples/saxpy").join(name)).unwrap());
    }
    sandbox
}

const LINK: &str = "link kernel.ll helpers.ll";

#[test]
fn ptx_needs_no_toolkit_and_a_cubin_says_that_it_does() {
    let sandbox = example();
    let without_cuda = |output| {
        run(sandbox
            .command(LINK.split(' '))
            .args(["-o", output])
            .env("CUDA_HOME", sandbox.path("none")))
    };
    without_cuda("out.ptx").ok();
    assert!(sandbox.text("out.ptx").contains(".visible .entry saxpy("));
    without_cuda("out.cubin").fails("missing-tool").says("ptxas").says("CUDA_HOME");
}

#[test]
fn a_fatbin_holds_the_images_asked_for() {
    need!(Cuda13);
    let sandbox = example();
    sandbox.run(&format!("{LINK} --arch 8.0;9.0a+PTX,compute_100 -o out.fatbin")).ok();
    let bytes = sandbox.bytes("out.fatbin");
    let entries = fatbin::Fatbin::parse(&bytes).unwrap().entries;
    let images: Vec<_> = entries.iter().map(|entry| (entry.kind, entry.arch.to_string())).collect();
    let wanted = [
        (Kind::Cubin, "sm_80"),
        (Kind::Cubin, "sm_90a"),
        (Kind::Ptx, "sm_90a"),
        (Kind::Ptx, "sm_100"),
    ];
    assert_eq!(images, wanted.map(|(kind, arch)| (kind, arch.to_owned())));
    sandbox.cuda_tool("cuobjdump", "-symbols out.fatbin").ok().says("STO_ENTRY      saxpy");
    sandbox.run(&format!("{LINK} --arch 80,90 -o out.ptx")).fails("usage");
    sandbox
        .run(&format!("{LINK} --arch 52 -o out.cubin"))
        .fails("unsupported-arch")
        .says("CUDA 13.0 cannot assemble")
        .says("use CUDA 12");
}

#[test]
fn optimized_ir_says_whose_it_is() {
    let sandbox = example();
    sandbox.run(&format!("{LINK} --backend nvvm -o out.ll")).ok().says("warning[ir-from-llvm]");
    let ir = sandbox.text("out.ll");
    assert!(
        ir.contains("optimized by LLVM") && ir.contains("fmul") && !ir.contains("@scale_and_add"),
        "{ir}"
    );
    sandbox.run("link out.ll -o again.ptx").ok();
}

#[test]
fn reports_explain_the_link() {
    let sandbox = example();
    let ran = sandbox.run(&format!("{LINK} -o out.ptx --map map --save-temps temps --time --why-live scale_and_add --why-live unused"));
    ran.ok()
        .says("kernel `saxpy`  kernel.ll")
        .says("-> `scale_and_add`  helpers.ll")
        .says("`unused` is not live")
        .says("resolve");
    assert!(sandbox.text("map").contains(
        "scale_and_add\tfunction\tlocal\tscale_and_add\tscale_and_add\thelpers.ll\tsaxpy\n"
    ));
    for name in [
        "1-resolved.ll",
        "2-legalized.ll",
        "3-saxpy.sm_75.ll",
        "4-saxpy.sm_75.optimized.ll",
        "5-linked.sm_75.ptx",
    ] {
        assert!(sandbox.text(&format!("temps/{name}")).contains("saxpy"));
    }
    sandbox.write("dot.ll", kernel("a.b", 0, "")).run("link dot.ll -o out.ptx --map map").ok();
    assert!(sandbox.text("map").contains("a$2eb\tkernel\tvisible\ta.b\t"));
}

#[test]
fn json_is_one_record_a_line() {
    let sandbox = example();
    let ran = sandbox.run(&format!("{LINK} -o out.ptx --time --message-format json")).ok();
    let last = ran.records().pop().unwrap();
    assert_eq!(
        (&last["schema"], &last["type"], &last["kernels"][0]),
        (&1.into(), &"linked".into(), &"saxpy".into())
    );
    assert!(
        ran.stderr.is_empty() && ran.records().iter().any(|record| record["phase"] == "generate")
    );
    let failed = sandbox.run("link kernel.ll -o out.ptx --message-format json");
    let first = failed.records().remove(0);
    assert_eq!(
        (failed.status, &first["code"], &first["places"][0]["file"]),
        (Some(1), &"undefined-symbol".into(), &"kernel.ll".into())
    );
    let misused = sandbox.run("link --message-format=json --nonsense");
    assert_eq!((misused.status, &misused.records()[0]["code"]), (Some(2), &"usage".into()));
}

#[test]
fn a_failed_link_leaves_the_old_output_and_nothing_else() {
    let sandbox = example();
    sandbox.write("out/k.ptx", "old").run("link kernel.ll -o out/k.ptx").fails("undefined-symbol");
    assert_eq!(
        (sandbox.text("out/k.ptx").as_str(), sandbox.path("out").read_dir().unwrap().count()),
        ("old", 1)
    );
    sandbox.run(&format!("{LINK} -o missing/k.ptx")).fails("io").says("missing/k.ptx");
    sandbox
        .run(&format!("{LINK} -o helpers.ll"))
        .fails("usage")
        .says("both an input and an output");
}

#[test]
fn a_repro_archive_replays_elsewhere_whether_the_link_fails_or_not() {
    let (here, there) = (example(), Sandbox::new());
    here.archive("lib.a", &[("helpers.ll", &here.text("helpers.ll"))]);
    here.run("link kernel.ll lib.a --arch sm_86 -O1 --fma -o out.ptx --repro good.tar").ok();
    here.run("link kernel.ll -o out.ptx --repro bad.tar").fails("undefined-symbol");
    there.write("good.tar", here.bytes("good.tar")).write("bad.tar", here.bytes("bad.tar"));
    there.run("replay good.tar -o out.ptx").ok();
    assert_eq!(there.text("out.ptx"), here.text("out.ptx"));
    there.run("replay bad.tar -o out.ptx").fails("undefined-symbol");
    there
        .write("cut.tar", &here.bytes("good.tar")[..1800])
        .run("replay cut.tar -o out.ptx")
        .fails("damaged-input");
}

/// Archives that users have kept must go on replaying, so this manifest is never to be changed.
#[test]
fn format_1_of_the_repro_archive_replays() {
    let sandbox = example();
    sandbox.write("warplink-repro.json", include_str!("repro-format-1.json"));
    sandbox
        .write("inputs/0/kernel.ll", sandbox.bytes("kernel.ll"))
        .write("inputs/1/helpers.ll", sandbox.bytes("helpers.ll"));
    run(sandbox.enter(Command::new("tar")).args([
        "cf",
        "old.tar",
        "warplink-repro.json",
        "inputs",
    ]))
    .ok();
    sandbox.run("replay old.tar -o out.ptx").ok();
    let ptx = sandbox.text("out.ptx");
    assert!(
        ptx.contains(".version 7.4\n.target sm_86")
            && ptx.contains("fma.rn.ftz")
            && ptx.contains(".func"),
        "{ptx}"
    );
}

#[test]
fn doctor_gives_each_choice_with_its_reason() {
    let home = need!(Cuda13);
    let sandbox = Sandbox::new();
    let tools = sandbox.run("doctor --message-format json").ok().records();
    let tool = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap();
    assert!(
        tool("LLVM")["reason"].as_str().unwrap().contains("rustc's own")
            && tool("LLVM")["version"].is_string()
    );
    assert_eq!(
        (&tool("CUDA")["path"], &tool("ptxas")["version"]),
        (&home.to_str().into(), &"13.0".into())
    );
    run(sandbox.command(["doctor"]).env("CUDA_HOME", Tool::Cuda12.folder()))
        .ok()
        .says("12.9")
        .says("cuda_nvcc");
}

#[test]
fn a_wrong_llvm_is_not_papered_over() {
    let sandbox = example();
    let with = |llvm: &str| {
        run(sandbox
            .command(LINK.split(' '))
            .args(["-o", "out.ptx"])
            .env("WARPLINK_LLVM", sandbox.path(llvm)))
    };
    with("nothing").fails("missing-tool").says("WARPLINK_LLVM");
    with("kernel.ll").fails("missing-tool").says("cannot use");
}

#[test]
fn the_library_links_through_a_named_worker() {
    let sandbox = example();
    let request =
        warplink::LinkRequest::new(["kernel.ll", "helpers.ll"].map(|name| sandbox.path(name)));
    let session = warplink::Session::new().without_cache().worker(crate::support::WARPLINK);
    assert_eq!(warplink::link(&session, &request).unwrap().kernels, ["saxpy"]);
}

#[test]
fn a_recursive_kernel_has_an_unbounded_stack_in_inspect() {
    warplink_testkit::need!(Cuda13);
    let sandbox = Sandbox::new();
    for (case, is_unbounded) in [("recursion", true), ("indirect_call_with_a_bound", false)] {
        let path = format!("{}/tests/cases/ir/{case}.ll", env!("CARGO_MANIFEST_DIR"));
        sandbox.write("k.ll", std::fs::read(path).unwrap());
        let linked = sandbox.run("link k.ll --arch sm_90 -o k.cubin").ok();
        assert_eq!(linked.stderr.contains("unbounded-stack"), is_unbounded, "{}", linked.stderr);
        let shown = sandbox.run("inspect k.cubin --kernels").ok().stdout;
        assert_eq!(shown.contains("unbounded"), is_unbounded, "{shown}");
    }
}
