//! Compiles the probe, which the library embeds. Cargo cannot yet depend on a shared library's bytes.

use std::env;
use std::path::Path;
use std::process::Command;

const FLAGS: &[&str] = &[
    "--edition=2024",
    "--crate-type=cdylib",
    "--crate-name=warplink_probe",
    "-Copt-level=3",
    "-Clto",
    "-Cpanic=abort",
    "-Cforce-unwind-tables",
    "-Cstrip=symbols",
    "-Ctarget-feature=-crt-static",
    // No C library: the loader would give the probe a second copy, with thread-local storage that
    // the program may need.
    "-Clink-arg=-nostdlib",
    "-Clink-arg=-Wl,-z,defs,-z,nodelete",
];

fn main() {
    println!("cargo::rerun-if-changed=probe");
    println!("cargo::rustc-check-cfg=cfg(has_probe)");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");
    if variable("CARGO_CFG_TARGET_ARCH") != "x86_64" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    // Under `cargo clippy` the wrapper lints the probe too.
    let mut rustc = match env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|name| !name.is_empty()) {
        Some(wrapper) => {
            let mut command = Command::new(wrapper);
            command.arg(variable("RUSTC")).arg("-Dclippy::undocumented_unsafe_blocks");
            command
        }
        None => Command::new(variable("RUSTC")),
    };
    rustc.args(FLAGS).args(["--target", &target, "probe/lib.rs", "-o"]);
    rustc.arg(Path::new(&variable("OUT_DIR")).join("probe.so"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.status().expect("rustc runs");
    assert!(status.success(), "the probe does not compile");
    println!("cargo::rustc-cfg=has_probe");
}
