//! What is compiled again, and what is not.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant, SystemTime};

use warplink::Session;
use warplink::build::{BuildRequest, Source, build};
use warplink_testkit::need;

use crate::common::{LIBRARY, assert_steps, steps_run};
use crate::support::{Ran, Sandbox, run};

const HOST: &str = "#include \"value.h\"\nextern \"C\" int value() { return VALUE; }\n";

fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "still not so: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn each_object_is_compiled_only_when_its_own_inputs_change() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", LIBRARY).write("b.cpp", "extern \"C\" int other() { return 1; }");
    let steps = |flags: &str| {
        steps_run(&mut sandbox.builder(&format!("k.cu b.cpp -DVALUE=7 -o k.so {flags}")))
    };
    assert_steps(&steps("--arch 80"), &["compile k.cu", "assemble k.cu", "compile b.cpp", "link"]);
    assert_steps(&steps("--arch 80"), &[]);

    sandbox.write("b.cpp", "extern \"C\" int other() { return 2; }");
    assert_steps(&steps("--arch 80"), &["compile b.cpp: the source changed", "link*compile b.cpp"]);
    assert_eq!([sandbox.call("k.so", "value"), sandbox.call("k.so", "other")], [7, 2]);

    assert_steps(
        &steps("--arch 90"),
        &["compile k.cu*added*compute_90*removed*compute_80", "assemble k.cu", "link"],
    );
    assert_steps(&steps("--arch 80"), &[]);
    sandbox.run("check k.so --gpu sm_80").ok();
}

#[test]
fn a_header_counts_by_its_content_and_not_its_time() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", HOST).write("late/value.h", "#define VALUE 1\n");
    let steps = || steps_run(&mut sandbox.builder("a.cpp -I early -I late -o a.so"));
    let edit = |name: &str, text: &str| {
        sandbox.write(name, text);
        let file = File::options().write(true).open(sandbox.path(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(1000, 1)).unwrap();
    };
    steps();
    edit("late/value.h", "#define VALUE 1\n");
    assert_steps(&steps(), &[]);
    edit("late/value.h", "#define VALUE 2\n");
    assert_steps(&steps(), &["late/value.h` changed", "link"]);
    assert_eq!(sandbox.call("a.so", "value"), 2);
    edit("late/value.h", "#define VALUE 1\n");
    assert_steps(&steps(), &[]);
    assert_eq!(sandbox.call("a.so", "value"), 1);

    edit(
        "early/value.h",
        "#if __has_include(<more.h>)\n#define VALUE 4\n#else\n#define VALUE 3\n#endif\n",
    );
    assert_steps(&steps(), &["early/value.h` is new", "link"]);
    assert_eq!(sandbox.call("a.so", "value"), 3);
    edit("late/more.h", "");
    assert_steps(&steps(), &["late/more.h` is new", "link"]);
    assert_eq!(sandbox.call("a.so", "value"), 4);
}

#[test]
fn tools_archives_and_the_environment_count() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", "int inner();\nextern \"C\" int value() { return inner(); }");
    let archive = |value: i32| {
        sandbox.write("inner.cpp", format!("int inner() {{ return {value}; }}"));
        sandbox.build("inner.cpp -o inner.o").ok();
        run(sandbox.enter(std::process::Command::new("ar")).args(["r", "libinner.a", "inner.o"]))
            .ok();
    };
    let builder = || sandbox.builder("a.cpp --host-compiler ./cxx -L . -l inner -o a.so");
    sandbox.script("cxx", "exec c++ \"$@\"");
    archive(1);
    steps_run(&mut builder());
    archive(2);
    assert_steps(&steps_run(&mut builder()), &["link*libinner.a` changed"]);
    assert_eq!(sandbox.call("a.so", "value"), 2);
    sandbox.script("cxx", "exec c++ -O1 \"$@\"");
    assert_steps(&steps_run(&mut builder()), &["compile*cxx` is new or was replaced", "link"]);
    assert_steps(&steps_run(builder().env("CPATH", "/x")), &["added `CPATH=/x`", "link"]);
}

#[test]
fn a_header_edited_while_it_is_compiled_leaves_no_stale_entry() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", HOST).write("value.h", "#define VALUE 1\n").write("once", "");
    sandbox.script(
        "edit",
        "\"$@\" && if rm once 2>/dev/null; then echo '#define VALUE 2' > value.h; fi",
    );
    let steps = || steps_run(&mut sandbox.builder("a.cpp --launcher ./edit -o a.so"));
    assert_steps(&steps(), &["value.h` changed during the build", "link"]);
    steps();
    assert_eq!(sandbox.call("a.so", "value"), 2);
}

#[test]
fn a_damaged_or_unusable_cache_only_costs_time() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", HOST).write("value.h", "#define VALUE 1\n");
    sandbox.build("a.cpp -o a.so").ok();
    for ends in [&["so"][..], &["so", "o"], &[""]] {
        for entry in fs::read_dir(sandbox.path("cache/v2")).unwrap() {
            let path = entry.unwrap().path();
            if ends.iter().any(|end| path.extension().unwrap_or_default() == *end) {
                File::options().write(true).open(path).unwrap().set_len(20).unwrap();
            }
        }
        assert!(!steps_run(&mut sandbox.builder("a.cpp -o a.so")).is_empty());
        assert_eq!(sandbox.call("a.so", "value"), 1);
    }
    run(sandbox.builder("a.cpp -o b.so").env("WARPLINK_CACHE_DIR", sandbox.path("a.cpp/x"))).ok();
    run(sandbox.builder("a.cpp -DX -o c.so").env("WARPLINK_CACHE_SIZE", "1K")).ok();
    assert_eq!([sandbox.call("b.so", "value"), sandbox.call("c.so", "value")], [1, 1]);
}

/// A launcher that logs each run, and while `hold` exists waits in a grandchild, whose id it records.
const HOLD: &str = "echo run >> \"${0%/*}/runs\"\n\
    sh -c 'echo $$ > \"$0/id\"; mv \"$0/id\" \"$0/held\"; while [ -e \"$0/hold\" ]; do sleep 0.02; done' \"${0%/*}\"\n\
    exec \"$@\"";

fn held_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", HOST).write("value.h", "#define VALUE 1\n").write("hold", "");
    sandbox.script("launcher", HOLD);
    sandbox
}

fn start(sandbox: &Sandbox, output: &str) -> Child {
    let mut command = sandbox.builder(&format!("a.cpp --launcher ./launcher -o {output}"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for the launcher's grandchild to start, and gives a test of whether it has ended.
fn held(sandbox: &Sandbox) -> impl Fn() -> bool {
    eventually("the compiler has started", || sandbox.path("held").exists());
    let status = format!("/proc/{}/stat", sandbox.text("held").trim());
    move || fs::read_to_string(&status).ok().is_none_or(|status| status.contains(") Z "))
}

#[test]
fn two_builds_of_one_module_compile_once() {
    let sandbox = held_sandbox();
    let builds = [start(&sandbox, "a.so"), start(&sandbox, "b.so")];
    let _ = held(&sandbox);
    std::thread::sleep(Duration::from_millis(300));
    fs::remove_file(sandbox.path("hold")).unwrap();
    for build in builds {
        Ran::from(build.wait_with_output().unwrap()).ok();
    }
    assert_eq!(sandbox.text("runs"), "run\n");
    assert_eq!(sandbox.bytes("a.so"), sandbox.bytes("b.so"));
}

#[test]
fn a_killed_build_takes_its_compilers_with_it_and_blocks_nobody() {
    let sandbox = held_sandbox();
    sandbox.write("a.so", "old");
    let mut build = start(&sandbox, "a.so");
    let has_ended = held(&sandbox);
    assert!(!has_ended());
    build.kill().unwrap();
    build.wait().unwrap();
    eventually("the compiler has ended", has_ended);
    assert_eq!(sandbox.text("a.so"), "old");

    fs::remove_file(sandbox.path("hold")).unwrap();
    Ran::from(start(&sandbox, "a.so").wait_with_output().unwrap()).ok();
    assert_eq!(sandbox.call("a.so", "value"), 1);
}

#[test]
fn a_cancelled_build_ends_its_compilers() {
    let sandbox = held_sandbox();
    let mut request = BuildRequest::default();
    request.sources.push(Source::text("a.cpp", "int a;"));
    request.launcher = Some(sandbox.path("launcher"));
    std::thread::scope(|scope| {
        let building = scope.spawn(|| build(&Session::new().without_cache(), &request));
        let has_ended = held(&sandbox);
        request.cancel.cancel();
        let problems = building.join().unwrap().unwrap_err();
        assert_eq!(problems.iter().next().unwrap().code.name(), "cancelled");
        eventually("the compiler has ended", has_ended);
    });
}
