//! A few programs of the differential tester link and assemble. `cargo xtask differ` also runs them.

use warplink_testkit::need;
use warplink_testkit::programs::Sources;

use crate::support::{Sandbox, run};

#[test]
fn generated_programs_link_and_assemble() {
    need!(Cuda13);
    need!(Sysroot);
    let (newest, sandbox, sources) = (need!(Llvm23), Sandbox::new(), Sources::generated(0..4));
    sandbox.write("main.rs", sources.main).write("tables.rs", sources.tables);
    run(&mut sandbox.rustc("tables.rs -O -Ctarget-cpu=sm_90 --crate-type=rlib")).ok();
    for llvm in [None, Some(newest)] {
        let mut rustc = sandbox.rustc(
            "main.rs -O -Ctarget-cpu=sm_90 --crate-type=cdylib --extern=tables=libtables.rlib",
        );
        run(rustc.envs(llvm.map(|llvm| ("WARPLINK_LLVM", llvm)))).ok();
        let ptx = sandbox.text("main.ptx");
        (0..4).for_each(|seed| assert!(ptx.contains(&format!(".entry p{seed}_1("))));
        sandbox.assemble("main.ptx", "");
    }
}
