//! Kernel crates, through the real cargo.

use std::path::Path;
use std::process::Command;

use warplink_testkit::{Tool, need, root};

use crate::support::{Sandbox, WARPLINK, run};

const FLAGS: &str = "CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS";

/// A sandbox with the example's kernels in it.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in ["kernels/Cargo.toml", "kernels/src/lib.rs"] {
        sandbox.write(file, std::fs::read(root().join("examples/rust-host").join(file)).unwrap());
    }
    sandbox
}

/// Lets this toolchain do what a nightly one with the target would.
fn as_nightly(command: &mut Command) -> &mut Command {
    command.env(FLAGS, format!("--sysroot={}", Tool::Sysroot.home().display()));
    command.env("RUSTC_BOOTSTRAP", "1").env_remove("RUSTFLAGS").env_remove("CARGO_TARGET_DIR")
}

#[test]
fn a_crate_becomes_a_module_and_its_errors_are_data() {
    need!(Cuda13);
    need!(Sysroot);
    let sandbox = sandbox();
    let build = |line: &str| run(as_nightly(&mut sandbox.builder(line)));
    build("kernels --arch 80 -o k.ptx").ok();
    assert!(sandbox.text("k.ptx").contains(".target sm_80"));
    sandbox.assemble("k.ptx", "");
    build("kernels/Cargo.toml --arch 80,90+PTX -o k.fatbin").ok();
    sandbox.run("inspect --kernels k.fatbin").ok().says("2 cubins, 1 PTX").says("saxpy");

    let source = sandbox.text("kernels/src/lib.rs");
    sandbox.write("kernels/src/lib.rs", format!("{source}fn bad() -> u8 {{ nowhere }}\n"));
    let line = format!("kernels/src/lib.rs:{}", source.lines().count() + 1);
    build("kernels -o k.ptx").fails("compile-failed").says(&line);
    let caller = "unsafe extern \"C\" { safe fn absent(); }\n\
        #[unsafe(no_mangle)] pub extern \"ptx-kernel\" fn call() { absent() }\n";
    sandbox.write("kernels/src/lib.rs", format!("{source}{caller}"));
    build("kernels -o k.ptx").fails("undefined-symbol").says("kernel `call` -> `absent`");
}

#[test]
fn what_the_toolchain_lacks_comes_with_its_command() {
    need!(Sysroot);
    let sandbox = sandbox();
    let builder = || sandbox.builder("kernels -o k.ptx");
    let ran = run(as_nightly(&mut builder()).env(FLAGS, "--sysroot=/nonexistent"));
    ran.fails("rust-toolchain").says("`rustup target add nvptx64-nvidia-cuda --toolchain ");
    // -1 makes even a nightly toolchain act as a stable one.
    let ran = run(as_nightly(&mut builder()).env("RUSTC_BOOTSTRAP", "-1"));
    ran.fails("rust-toolchain")
        .says("`rustup toolchain install nightly --target nvptx64-nvidia-cuda`");

    sandbox.write("kernels/rust-toolchain.toml", "[toolchain]\nchannel = \"nightly-2020-01-01\"\n");
    let ran = run(builder().env_remove("RUSTUP_TOOLCHAIN").env("RUSTUP_AUTO_INSTALL", "0"));
    ran.fails("rust-toolchain").says("`rustup toolchain install nightly-2020-01-01");
}

#[test]
fn the_examples_build_script_is_its_own_linker_and_names_what_to_watch() {
    need!(Sysroot);
    let script = Path::new(WARPLINK).with_file_name("examples/build-script");
    let mut cargo = Command::new(env!("CARGO"));
    // `cargo test` has built it, unless it was told to build only this test.
    if !script.exists() {
        run(cargo.current_dir(root()).args(["build", "--quiet", "--example=build-script"])).ok();
    }
    let sandbox = sandbox();
    let manifest =
        sandbox.text("kernels/Cargo.toml") + "[dependencies]\nhelper.path = \"helper\"\n";
    sandbox.write("kernels/Cargo.toml", manifest).write("out/.keep", "");
    sandbox
        .write("kernels/helper/Cargo.toml", "[package]\nname = \"helper\"\nedition = \"2024\"\n");
    sandbox.write("kernels/helper/src/lib.rs", "#![no_std]\n");

    let mut command = sandbox.enter(Command::new(script));
    command.env("OUT_DIR", sandbox.path("out")).env("CARGO_CFG_TARGET_ARCH", "x86_64");
    // The host's flags must not reach the kernels.
    command.env("CARGO_ENCODED_RUSTFLAGS", "--no-such-flag").env("CUDAARCHS", "86");
    let ran = run(as_nightly(&mut command)).ok();
    let ptx = sandbox.text("out/kernels.ptx");
    assert!(ptx.contains(".entry saxpy") && ptx.contains(".target sm_86"));
    let watched =
        ran.stdout.lines().filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="));
    let expected =
        ["Cargo.lock", "Cargo.toml", "helper/Cargo.toml", "helper/src/lib.rs", "src/lib.rs"];
    let expected = expected.map(|file| sandbox.path("kernels").join(file));
    assert_eq!(watched.map(Path::new).collect::<Vec<_>>(), expected);
}
