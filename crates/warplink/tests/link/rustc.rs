//! Warplink as rustc's linker.

use warplink_testkit::{NVPTX, need};

use crate::support::{Sandbox, run};

const KERNELS: &str = r#"#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { unsafe { core::arch::nvptx::trap() } }
#[no_mangle] pub unsafe extern "ptx-kernel" fn k(out: *mut u32, i: usize) { *out = [1, 2, 3][i] + dep::twice(*out) }
"#;
const DEPENDENCY: &str = r#"#![no_std]
#![feature(abi_ptx)]
#[inline(never)] pub fn twice(x: u32) -> u32 { x * 2 }
#[no_mangle] pub unsafe extern "ptx-kernel" fn from_dep(out: *mut u32) { *out = 1 }
"#;

fn project(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.rs", KERNELS).write("dep.rs", DEPENDENCY);
    run(&mut sandbox.rustc(&format!("{flags} --crate-type=rlib dep.rs"))).ok();
    sandbox
}

const BUILD: &str = "--crate-type=cdylib --extern dep=libdep.rlib k.rs";

#[track_caller]
fn assert_kernels(sandbox: &Sandbox) -> String {
    let ptx = sandbox.text("k.ptx");
    assert!(ptx.contains(".entry k(") && ptx.contains(".entry from_dep("), "{ptx}");
    sandbox.assemble("k.ptx", "");
    ptx
}

#[test]
fn every_profile_and_kind_of_lto_links() {
    need!(Cuda13);
    need!(Sysroot);
    let profiles = [
        ("", ".target sm_80\n"),
        ("-g", ".target sm_80, debug"),
        ("-O -g -Ccodegen-units=4", ".target sm_80, debug"),
        ("-O -Cdebuginfo=line-tables-only", ".loc"),
        ("-Copt-level=z", ".version 7.0"),
        ("-O -Clto=thin", ".version 7.0"),
        ("-O -Clto=fat -Ctarget-feature=+ptx78", ".version 7.8"),
    ];
    for (flags, expected) in profiles {
        let flags = format!("-Ctarget-cpu=sm_80 {flags}");
        let sandbox = project(&flags);
        run(&mut sandbox.rustc(&format!("{flags} {BUILD}"))).ok();
        let ptx = assert_kernels(&sandbox);
        assert!(
            ptx.contains(expected) && ptx.contains(", debug") == flags.contains("-g"),
            "{flags}:\n{ptx}"
        );
    }
}

#[test]
fn the_default_target_links_and_says_how_to_choose_one() {
    need!(Cuda13);
    need!(Sysroot);
    let sandbox = project("-O");
    let ran = run(&mut sandbox.rustc(&format!("-O -Wlinker-messages {BUILD}"))).ok();
    ran.says("CUDA 13.0 cannot assemble code for sm_30").says("-C target-cpu=sm_80");
    assert!(
        sandbox.text("k.ptx").contains(".target sm_30")
            && sandbox.text("k.ptx").contains("target-cpu")
    );
    sandbox.cuda_tool("ptxas", "-arch=sm_90 k.ptx").ok();
}

#[test]
fn flags_come_from_link_args_and_from_the_environment() {
    need!(Cuda13);
    need!(Sysroot);
    let sandbox = project("-O");
    let mut rustc = sandbox.rustc(&format!("-O -Clink-arg=--arch=sm_89 {BUILD}"));
    run(rustc.env("WARPLINK_FLAGS", "--map 'the map' -O1")).ok();
    assert!(
        assert_kernels(&sandbox).contains(".target sm_89")
            && sandbox.text("the map").contains("dep::twice")
    );
}

#[test]
fn the_older_styles_and_response_files_link() {
    need!(Cuda13);
    let libraries = need!(Sysroot).join("lib/rustlib").join(NVPTX).join("lib");
    let sandbox = project("-O -Ctarget-cpu=sm_80");
    run(sandbox
        .rustc(&format!("-O -Ctarget-cpu=sm_80 --emit=llvm-bc {BUILD}"))
        .args(["-o", "a k.o"]))
    .ok();
    let rlibs =
        libraries.read_dir().unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let rlibs: Vec<String> =
        rlibs.filter(|path| path.ends_with(".rlib")).chain(["libdep.rlib".into()]).collect();
    let each = |lead: &str| rlibs.iter().map(|rlib| format!("{lead}{rlib}|")).collect::<String>();
    let styles = [
        format!(
            "--export-symbol|k|--export-symbol|from_dep|a k.o|{}-L|.|--target|{NVPTX}|--target-cpu|sm_80|-o|k.ptx|-O3|--debug",
            each("")
        ),
        format!("--bitcode|a k.o|{}--fallback-arch|sm_86|-Olto|--debug|-o|k.ptx", each("--rlib|")),
        format!(
            "-L|.|a k.o|-o|k.ptx|-O1|--start-group|-Bstatic|--whole-archive|{}--no-whole-archive|--end-group|-shared|-Bdynamic",
            each("")
        ),
    ];
    let mut outputs = Vec::new();
    for style in styles {
        run(&mut sandbox.command(style.split('|'))).ok();
        outputs.push(assert_kernels(&sandbox));
        sandbox
            .write("arguments", style.replace(' ', "\\ ").replace('|', "\n"))
            .run("@arguments")
            .ok();
        outputs.push(sandbox.text("k.ptx"));
    }
    assert!(outputs.iter().all(|output| *output == outputs[0]));
    sandbox.run("x.o --target x86_64-unknown-linux-gnu -o k").fails("wrong-target");
}
