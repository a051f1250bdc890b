//! What a split link must keep.

use warplink_formats::ptx::Module;
use warplink_testkit::need;

use crate::support::{Sandbox, kernel};

const SHARED: &str = "
@counter = internal addrspace(1) global i32 0
@tile = internal addrspace(3) global i32 undef
@table = internal unnamed_addr addrspace(1) constant [4 x i32] [i32 2, i32 3, i32 5, i32 7]
@slot = internal addrspace(1) global i32 (i32)* null
define internal i32 @callback(i32 %x) {
  %at = getelementptr [4 x i32], [4 x i32] addrspace(1)* @table, i32 0, i32 %x
  %y = load i32, i32 addrspace(1)* %at
  ret i32 %y
}
define internal i32 @helper(i32 %x, i32 %mode) noinline {
  %y = mul i32 %x, %mode
  %z = call i32 @callback(i32 %y)
  ret i32 %z
}
";

fn program() -> String {
    let body = |mode: u32| {
        format!(
            "%n = atomicrmw add i32 addrspace(1)* @counter, i32 1 monotonic
             store volatile i32 %n, i32 addrspace(3)* @tile
             store volatile i32 (i32)* @callback, i32 (i32)* addrspace(1)* @slot
             %h = call i32 @helper(i32 %n, i32 {mode})
             store i32 %h, i32* %p"
        )
    };
    [
        SHARED.to_owned(),
        kernel("a", 0, &body(3)),
        kernel("b", 1, &body(3)),
        kernel("c", 2, &body(5)),
    ]
    .concat()
}

#[test]
fn what_has_an_identity_is_defined_once_and_equal_copies_merge() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", program()).run("link k.ll --split-finely --arch sm_90 -o out.ptx").ok();
    let ptx = sandbox.text("out.ptx");
    let module = Module::parse(&ptx).unwrap();
    let mut names: Vec<&str> =
        module.items.iter().filter(|item| item.is_definition()).map(|item| item.name).collect();
    names.sort();
    // `helper` is specialized in two ways.
    assert_eq!(
        names,
        ["a", "b", "c", "callback", "counter", "helper", "helper$1", "slot", "table", "tile"],
        "{ptx}"
    );
    assert_eq!(ptx.matches(".visible").count(), 3);
    sandbox.assemble("out.ptx", "");
}

#[test]
fn bytes_depend_on_neither_jobs_nor_cache() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    // Enough PTX for ptxas to use its threads.
    let stores: String =
        (0..1500).map(|number| format!("store volatile i32 {number}, i32* %p\n")).collect();
    sandbox.write(
        "k.ll",
        program() + &kernel("d", 3, &stores) + &kernel("e", 4, &stores) + &kernel("f", 5, &stores),
    );
    for output in [
        "--arch 90 -o out.ptx",
        "--arch 90 -o out.cubin",
        "--arch 80,90 -o out.fatbin",
        "--arch 100 --no-split -o out.cubin",
    ] {
        let outputs = ["-j1 --no-cache", "-j7", "-j2"].map(|flags| {
            sandbox.run(&format!("link k.ll {flags} {output}")).ok();
            sandbox.bytes(output.rsplit(' ').next().unwrap())
        });
        assert!(outputs.iter().all(|bytes| *bytes == outputs[0]), "{output}");
    }
}

#[test]
fn incremental_is_the_default_and_takes_recursion() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let recursive = "define void @down(i32* %p) {
        %n = load volatile i32, i32* %p
        %more = icmp ne i32 %n, 0
        br i1 %more, label %again, label %done
        again:
        call void @down(i32* %p)
        store volatile i32 %n, i32* %p
        br label %done
        done:
        ret void }\n";
    sandbox.write("k.ll", recursive.to_owned() + &kernel("k", 0, "call void @down(i32* %p)"));
    sandbox
        .run("link k.ll --incremental -o a.cubin")
        .ok()
        .says("warning[unbounded-stack]")
        .says("`down`");
    sandbox.run("link k.ll -o b.cubin").ok();
    assert_eq!(sandbox.bytes("a.cubin"), sandbox.bytes("b.cubin"));
}

#[test]
fn thin_kernels_over_a_large_function_share_a_unit() {
    let sandbox = Sandbox::new();
    let stores: String =
        (0..2500).map(|number| format!("store volatile i32 {number}, i32* %p\n")).collect();
    let kernels: String = (0..40)
        .map(|number| kernel(&format!("k{number}"), number, "call void @large(i32* %p)"))
        .collect();
    sandbox.write(
        "k.ll",
        format!("define void @large(i32* %p) noinline {{\n{stores}ret void\n}}\n{kernels}"),
    );
    sandbox.run("link k.ll --time -o out.ptx").ok().says("0 hits, 1 misses");
    assert_eq!(Module::parse(&sandbox.text("out.ptx")).unwrap().kernels().count(), 40);
}

/// make gives a recipe one token and has none to spare, so the link must finish on that one.
#[test]
fn a_jobserver_is_obeyed_and_left_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", program());
    for tokens in [0, 2] {
        let jobserver = jobserver::Client::new(tokens).unwrap();
        let mut command = sandbox.command([
            "link",
            "k.ll",
            "--split-finely",
            "-j8",
            "--no-cache",
            "-o",
            "out.ptx",
        ]);
        jobserver.configure_make(&mut command);
        crate::support::run(&mut command).ok();
        assert_eq!(jobserver.available().unwrap(), tokens);
    }
}
