//! Rust and CUDA C++ in one link.

use warplink_testkit::{need, root};

use crate::objects::set;
use crate::support::{Sandbox, run};

#[test]
fn rust_and_cuda_call_each_other() {
    need!(Cuda13);
    need!(Sysroot);
    let sandbox = Sandbox::new();
    let read =
        |name: &str| std::fs::read_to_string(root().join("examples/mixed").join(name)).unwrap();
    sandbox.write("kernels.rs", read("kernels.rs")).compile("functions", "", &read("functions.cu"));
    let rustc =
        |flags: &str| run(&mut sandbox.rustc(&format!("kernels.rs -Ctarget-cpu=sm_90 {flags}")));
    let both = set(["add_bits", "clamp_indices"]);
    for profile in ["-O", "-g"] {
        rustc(&format!("{profile} --crate-type=cdylib -Clink-arg=functions.o -o module.o")).ok();
        assert_eq!(sandbox.kernels("module.o"), both);
    }
    rustc("-O --crate-type=cdylib -Clink-arg=functions.o -o module.ptx").ok();
    sandbox.assemble("module.ptx", "");
    assert_eq!(sandbox.kernels("module.ptx.cubin"), both);

    // In a host program's device link, an rlib gives what the C++ calls.
    rustc("-O --crate-type=rlib").ok();
    sandbox.run("dlink -arch=sm_90 functions.o libkernels.rlib -o link.o").ok();
    assert!(sandbox.kernels("link.o").contains("add_bits"));

    sandbox.compile(
        "narrow",
        "",
        &read("functions.cu").replace("float low, high;", "double low, high;"),
    );
    rustc("-O --crate-type=cdylib -Clink-arg=narrow.o -o module.o")
        .says("error[signature-mismatch]: `clamp_to`")
        .says("kernel `clamp_indices`");
}

#[test]
fn a_strong_definition_wins_across_the_boundary() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let ir = |linkage: &str| {
        let body = "  %v = call i32 @value()\n  store i32 %v, i32* %p";
        format!(
            "define {linkage} i32 @value() {{\n  ret i32 1111\n}}\n{}",
            crate::support::kernel("k", 0, body)
        )
    };
    let ptx = |linkage: &str| {
        format!(
            "{linkage} .func (.param .b32 r) value() {{ st.param.b32 [r], 2222; ret; }}
             .visible .entry other() {{ .param .b32 r; call (r), value; ret; }}"
        )
    };
    for (of_ir, of_ptx, winner, loser) in
        [("weak", ".visible", "2222", "1111"), ("", ".weak", "1111", "2222")]
    {
        sandbox
            .write("a.ll", ir(of_ir))
            .cubin("b", "", &ptx(of_ptx))
            .run("link a.ll b.ptx -o out.ptx")
            .ok();
        let text = sandbox.text("out.ptx");
        assert!(text.contains(winner) && !text.contains(loser), "{text}");
        sandbox.run("link a.ll b.cubin -o out.cubin").ok();
    }
    sandbox
        .cubin("b", "", &ptx(".visible"))
        .run("link a.ll b.cubin -o out.cubin")
        .fails("duplicate-symbol")
        .says("a.ll")
        .says("b.cubin");
}
