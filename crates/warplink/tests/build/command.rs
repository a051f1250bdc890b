//! The plan, the choice of targets and tools, and bad input.

use serde_json::{Value, json};
use warplink::Session;
use warplink::build::{BuildRequest, Source, build};
use warplink_testkit::need;

use crate::support::{Sandbox, run};

#[test]
fn a_dry_run_prints_the_plan_and_compiles_nothing() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox
        .write("k.cu", "#error never read")
        .write("b.cpp", "#include <b.h>\n")
        .write("inc/b.h", "");
    let line =
        "k.cu b.cpp -I inc -DN=1 --rdc --arch 90 -o k.so --dry-run --compile-commands cc.json";
    sandbox
        .build(line)
        .ok()
        .says("3. link device code, after 1, 2")
        .says("-gencode=arch=compute_90");
    let plan = &sandbox.build(&format!("{line} --message-format json")).ok().records()[0];
    let kinds: Vec<_> =
        plan["steps"].as_array().unwrap().iter().map(|step| &step["action"]["kind"]).collect();
    assert_eq!(kinds, ["compile", "compile", "device-link", "link"]);
    assert!(
        !sandbox.path("k.so").exists()
            && !std::path::Path::new(plan["work"].as_str().unwrap()).exists()
    );

    let database: Vec<Value> = serde_json::from_slice(&sandbox.bytes("cc.json")).unwrap();
    let files: Vec<_> = database.iter().map(|entry| entry["file"].clone()).collect();
    assert_eq!(files, [json!(sandbox.path("k.cu")), json!(sandbox.path("b.cpp"))]);
    let words: Vec<String> = serde_json::from_value(database[1]["arguments"].clone()).unwrap();
    run(sandbox.enter(std::process::Command::new(&words[0])).args(&words[1..])).ok();
}

#[test]
fn with_no_arch_the_environment_chooses_and_else_the_default() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "");
    let variables = [
        ("CUDAARCHS", "80-real;90", "sm_80, sm_90+PTX"),
        ("TORCH_CUDA_ARCH_LIST", "8.6;Hopper", "sm_86, sm_90+PTX"),
        ("TVM_FFI_CUDA_ARCH_LIST", "8.9 9.0a", "sm_89, sm_90a"),
    ];
    let mut command = sandbox.builder("k.cu -o k.so --dry-run");
    run(&mut command).ok().says("targets: sm_75+PTX (there is no GPU");
    for (variable, list, targets) in variables {
        run(command.env(variable, list)).ok().says(&format!("targets: {targets} ({variable}"));
    }
    run(command.env("TVM_FFI_CUDA_ARCH_LIST", "nine")).fails("unsupported-arch").says("`nine`");
    run(command.arg("--arch=sm_100")).ok().says("targets: sm_100 ");
    sandbox.build("k.cu -o k.so --arch sm_52").fails("unsupported-arch").says("use CUDA 12");
}

#[test]
fn an_unsupported_host_compiler_is_passed_over_or_refused_before_compiling() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "");
    let gcc =
        |name: &str, version| sandbox.script(name, &format!("echo '#define __GNUC__ {version}'"));
    let too_new = gcc("bin/c++", 99);
    let plan = || run(sandbox.builder("k.cu -o k.so --dry-run").env("PATH", sandbox.path("bin")));
    plan().fails("unsupported-host-compiler").says("gcc 99; the newest supported is 15");
    gcc("bin/g++-14", 14);
    plan().ok().says("g++-14");

    let mut named = sandbox.builder("k.cu -o k.so");
    run(named.env("CXX", too_new)).fails("unsupported-host-compiler").says("that CXX names");
    run(named.args(["--cuda-flag=-allow-unsupported-compiler", "--dry-run"])).ok();
}

#[test]
fn bad_input_is_named() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "").write("b.cpp", "").write("notes.txt", "").write("zip.cu", b"PK\0\0");
    sandbox.write("folder/x", "").write("junk.o", "junk");
    for (line, code, text) in [
        ("absent.cu -o k.so", "io", "absent.cu"),
        ("notes.txt -o k.so", "unsupported-input", "notes.txt"),
        ("zip.cu -o k.so", "damaged-input", "zip.cu"),
        ("b.cpp junk.o -o k.so", "host-link-failed", "junk.o"),
        ("folder -o k.ptx", "unsupported-input", "no Cargo.toml"),
        ("folder k.cu -o k.ptx", "usage", "by itself"),
        ("k.cu -o k.exe", "usage", "k.exe"),
        ("k.cu -o k.cu --emit ptx", "usage", "both a source and the output"),
        ("k.cu b.cpp -o k.ptx", "usage", "b.cpp"),
        ("k.cu -o k.cubin --arch 80,90", "usage", "several"),
        ("k.cu -o k.so --compiler nvrtc", "usage", "no host code"),
        ("k.cu -o k.so --std latin", "usage", "latin"),
        ("k.cu -o k.so -D1x", "usage", "1x"),
        ("k.cu -o k.so --launcher absent", "missing-tool", "absent"),
        ("b.cpp -o absent/k.so", "io", "absent/k.so"),
    ] {
        sandbox.build(line).fails(code).says(text);
    }
    assert!(!sandbox.path("k.so").exists());
}

#[test]
fn a_source_saved_as_utf_16_builds() {
    let sandbox = Sandbox::new();
    let text =
        "\u{feff}#include \"value.h\"\r\nextern \"C\" int value() { return VALUE + __LINE__; }\r\n";
    sandbox.write("src/a.cpp", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.write("src/value.h", "#define VALUE 10\n").build("src/a.cpp -o a.so").ok();
    assert_eq!(sandbox.call("a.so", "value"), 12);
}

#[test]
fn a_source_in_memory_keeps_its_name() {
    let mut request = BuildRequest::default();
    request.sources.push(Source::text("my \"cell\".cpp", "\nint a = nowhere;"));
    let problems = build(&Session::new().without_cache(), &request).unwrap_err();
    let place = problems.iter().next().unwrap().places[0].to_string();
    assert_eq!(place, "my \"cell\".cpp:2");
}
