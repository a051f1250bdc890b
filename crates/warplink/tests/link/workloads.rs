//! The crates of `gpu/` build through the real cargo.

use std::path::Path;

use warplink_formats::ptx::Module;
use warplink_testkit::{DeviceBuild, need, root};

use crate::support::{Sandbox, WARPLINK, run};

fn build(release: bool) {
    need!(Cuda13);
    need!(Sysroot);
    let (sandbox, workspace) = (Sandbox::new(), root().join("gpu"));
    let target_dir =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(if release { "release" } else { "debug" });
    let build = DeviceBuild {
        workspace: &workspace,
        target_dir: &target_dir,
        linker: WARPLINK.as_ref(),
        release,
    };
    for (package, kernels) in [("saxpy", 1), ("real", 6), ("many", 200), ("operations", 9)] {
        run(sandbox.enter(build.command(package)).current_dir(&workspace)).ok();
        sandbox.write("out.ptx", std::fs::read(build.output(package)).unwrap());
        let ptx = sandbox.text("out.ptx");
        let module = Module::parse(&ptx).unwrap();
        assert_eq!((module.kernels().count(), module.debug), (kernels, !release), "{package}");
        if release || matches!(package, "saxpy" | "operations") {
            sandbox.assemble("out.ptx", "");
        }
    }
}

#[test]
fn in_release() {
    build(true);
}

#[test]
fn in_debug() {
    build(false);
}
