//! Loads, runtimes and registration, with NVIDIA's runtimes and no GPU.

use warplink_testkit::{Tool, need};

use crate::libraries::pair;
use crate::support::Sandbox;
use crate::traced::{field, trace};

const KERNELS: [&str; 4] =
    ["liba.so _Z4sameIiEvPT_", "liba.so _Z5own_av", "libb.so _Z4sameIiEvPT_", "libb.so _Z5own_bv"];

fn owners_and_runtimes(tool: Tool, shared: &str) {
    for (flags, runtimes) in [("", ["liba.so", "libb.so"]), ("-lcudart", [shared; 2])] {
        let traced = trace(&pair(tool, flags), "./main local ./liba.so ./libb.so");
        let uses = [format!("liba.so {}", runtimes[0]), format!("libb.so {}", runtimes[1])];
        assert_eq!(traced.rows("uses-runtime", "library runtime"), uses);
        assert_eq!(traced.rows("fatbin", "library runtime"), uses);
        assert_eq!(traced.rows("kernel", "library symbol"), KERNELS);
        let variables = ["liba.so counter_a 8", "libb.so counter_b 8"];
        assert_eq!(traced.rows("variable", "library symbol size"), variables);
        assert!(traced.rows("load", "library requested_by").contains(&"libb.so main".into()));
        let launch = "true _Z4sameIiEvPT_ libb.so libb.so 3".to_owned();
        assert!(traced.rows("call", "is_launch symbol library caller count").contains(&launch));
        traced.expect(&[], &["CUDA did not start", "not seen: module loads"]);
    }
}

#[test]
fn cuda_13_registers_for_each_owner() {
    need!(Cuda13);
    owners_and_runtimes(Tool::Cuda13, "libcudart.so.13");
}

#[test]
fn cuda_12_registers_for_each_owner() {
    need!(Nvcc12);
    owners_and_runtimes(Tool::Nvcc12, "libcudart.so.12.1.105");
}

#[test]
fn a_program_that_holds_its_own_runtime_registers() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "void a_run(void); int main(void) { a_run(); }");
    let object = crate::libraries::object(Tool::Cuda13, "a", crate::libraries::SM_90);
    for flags in ["-Xcompiler -pie", "-Xcompiler -no-pie"] {
        let mut link =
            warplink_testkit::library::nvcc(Tool::Cuda13, &format!("--no-device-link {flags}"));
        crate::support::run(
            link.arg(&object).arg(sandbox.path("main.c")).arg("-o").arg(sandbox.path("app")),
        );
        trace(&sandbox, "./app").expect(&[], &["app static 1 2 1 0"]);
    }
}

#[test]
fn threads_and_children_are_followed() {
    need!(Cuda13);
    let sandbox = pair(Tool::Cuda13, "");
    for (way, processes) in [("threads", 1), ("fork", 2), ("spawn", 2)] {
        let traced = trace(&sandbox, &format!("./host {way} ./liba.so ./libb.so"));
        assert_eq!(traced.rows("kernel", "library symbol"), KERNELS, "{way}");
        assert_eq!(traced.rows("process", "pid").len(), processes, "{way}");
        let launches = traced.all("call").filter(|call| call["is_launch"] == true);
        let launches: Vec<_> = launches.collect();
        let total: u64 = launches.iter().map(|call| call["count"].as_u64().unwrap()).sum();
        assert_eq!(total, if way == "fork" { 8 } else { 32 }, "{way}");
        // A fork knows what its parent registered.
        assert!(
            launches.iter().all(|call| field(call, "registered_with") == field(call, "caller"))
        );
        traced.expect(&[], &["liba.so static 1 2 1", "libb.so static 1 2 1"]);
    }
}

#[test]
fn a_closed_librarys_addresses_pass_to_the_next() {
    need!(Cuda13);
    let traced = trace(&pair(Tool::Cuda13, "-lcudart"), "./host close ./liba.so ./libb.so");
    assert!(traced.rows("unload", "library").contains(&"liba.so".into()));
    assert_eq!(traced.rows("kernel", "library symbol"), KERNELS);
    assert_eq!(traced.rows("call", "library"), ["libb.so"]);
}

#[test]
fn a_crash_leaves_the_trace_so_far() {
    need!(Cuda13);
    let traced = trace(&pair(Tool::Cuda13, ""), "./host crash ./liba.so ./libb.so");
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&traced.output.status), Some(11));
    assert_eq!(traced.rows("kernel", "library symbol"), KERNELS[..2]);
    traced.expect(&[], &["was killed by signal 11", "the launch of `own_a()`"]);
}

#[test]
fn what_cannot_be_seen_is_stated() {
    need!(Cuda13);
    let sandbox = pair(Tool::Cuda13, "");
    sandbox.run("strip libb.so");
    let traced = trace(&sandbox, "./main local ./liba.so ./libb.so");
    assert_eq!(traced.rows("kernel", "library symbol"), KERNELS[..2]);
    traced.expect(&[], &["libb.so static ? ? ?", "dropped launches in libb.so: stripped"]);

    sandbox.write("static.c", "int main(void) { return 0; }");
    sandbox.run("gcc -static static.c -o static");
    sandbox.write("script", "./missing 2>/dev/null; ./static; true");
    for command in ["./static", "sh script"] {
        trace(&sandbox, command).expect(&[], &["not seen: all of static: the probe did not load"]);
    }

    let dropped = ["error dropped-launch"];
    trace(&sandbox, "./main global ./liba.so ./libb.so")
        .expect(&dropped, &["launches by `libb.so`"]);
    sandbox.write("script", "./main global ./liba.so ./libb.so; rm libb.so");
    trace(&sandbox, "sh script")
        .expect(&dropped, &["of libb.so: changed or removed during the run"]);
}
