//! `warplink new`, and the project that it writes.

use std::process::Command;

use warplink_testkit::{as_stable_with_nvptx, need, root};

use crate::support::{Sandbox, WARPLINK, run};

#[test]
fn a_new_project_passes_its_test_and_its_launch_reaches_the_driver() {
    need!(Sysroot);
    let sandbox = Sandbox::new();
    sandbox.run("new hello").ok();
    let manual = std::fs::read_to_string(root().join("docs/rust.md")).unwrap();
    assert!(manual.contains(&sandbox.text("hello/kernels/src/lib.rs")));
    let cargo = |line: &str| {
        let mut cargo = sandbox.enter(Command::new(env!("CARGO")));
        as_stable_with_nvptx(&mut cargo, WARPLINK.as_ref()).args(line.split(' '));
        cargo.current_dir(sandbox.path("hello")).env_remove("CARGO_TARGET_DIR");
        // A user with no GPU has no toolkit either.
        cargo.env("CUDA_HOME", sandbox.path("hello")).env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    };
    let tested = run(&mut cargo("test")).ok().says("test tests::saxpy_scales_and_adds ... ok");
    assert!(!tested.stderr.contains("warning"), "{}", tested.stderr);
    // The build script compiles none of the linker.
    assert!(!tested.stderr.contains("warplink-link"), "{}", tested.stderr);

    sandbox.write("driver.c", include_str!("driver.c"));
    run(sandbox.enter(Command::new("cc")).args([
        "-shared",
        "-fPIC",
        "driver.c",
        "-o",
        "libcuda.so",
    ]))
    .ok();
    let mut program = cargo("run --quiet");
    run(program.env("LD_LIBRARY_PATH", sandbox.path(""))).ok().says("1000 results from a stand-in");
    let refused = run(program.env("OTHER_TYPES", "1")).says("`saxpy` has other types");
    assert_eq!(refused.status, Some(1));

    let main = sandbox.text("hello/src/main.rs");
    sandbox.write("hello/src/main.rs", main.replace("&x, &mut y", "&numbers, &y"));
    let wrong =
        run(&mut cargo("build")).says("`&Vec<f32>` cannot be passed for `&'static [f32]` on `Gpu`");
    wrong.says("`&CudaSlice<f32>` cannot be passed for `&'static PerThread<f32>`");
}

#[test]
fn what_cannot_become_a_project_is_left_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("full/notes.txt", "mine").write("file", "").write("clone/.git/HEAD", "");
    sandbox.run("new full").fails("io").says("`full` is not empty: it has `notes.txt`");
    assert_eq!(sandbox.path("full").read_dir().unwrap().count(), 1);
    sandbox.run("new file").fails("io").says("file");
    for name in ["kernels", "3d", "a\"b", "warplink_kernel"] {
        sandbox.run(&format!("new {name}")).fails("usage").says("--name");
        assert!(!sandbox.path(name).exists());
    }
    sandbox.run("new fine --checkout full").fails("usage").says("`full` is not a checkout");
    assert!(!sandbox.path("fine").exists());
    sandbox.run("new clone --name other").ok().says("created `other`");
}

#[test]
fn a_checkouts_path_stays_text() {
    let sandbox = Sandbox::new();
    let checkout = "a\"b\\@NAME@";
    for name in ["warplink", "warplink-kernel"] {
        let manifest = format!("[package]\nname = \"{name}\"\n[lib]\npath = \"lib.rs\"\n");
        sandbox.write(&format!("{checkout}/crates/{name}/Cargo.toml"), manifest);
    }
    sandbox.run(&format!("new hello --checkout {checkout}")).ok();
    let mut cargo = sandbox.enter(Command::new(env!("CARGO")));
    cargo.args(["metadata", "--no-deps", "--format-version=1", "--manifest-path=hello/Cargo.toml"]);
    let metadata = run(&mut cargo).ok().records().remove(0);
    let path = sandbox.path(checkout).join("crates/warplink-kernel");
    assert_eq!(metadata["packages"][0]["dependencies"][0]["path"], path.to_str().unwrap());
}
