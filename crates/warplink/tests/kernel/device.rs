//! What kernels become on the GPU.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use warplink_testkit::{Tool, need, root};

use crate::support::{Ran, Sandbox, WARPLINK, run};

const REPORTS: &[&str] = &["allocator", "panic-handler", "panic-reports"];

/// cargo has built them, because this package's tests depend on them.
fn macros() -> PathBuf {
    let folder = Path::new(WARPLINK).with_file_name("deps");
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|file| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.starts_with("libwarplink_kernel_macros-") && name.ends_with(".so")
    });
    files.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap()
}

/// A sandbox with the crate built in it. The sources of the GPU suite's kernels are in `src`.
struct Device {
    sandbox: Sandbox,
    profile: &'static str,
}

impl Device {
    fn new(profile: &'static str, features: &[&str]) -> Device {
        let device = Device { sandbox: Sandbox::new(), profile };
        for name in ["lib.rs", "typical.rs", "features.rs"] {
            let source = std::fs::read(root().join("gpu/kernels/src").join(name)).unwrap();
            device.sandbox.write(&format!("src/{name}"), source);
        }
        std::fs::copy(macros(), device.sandbox.path("libwarplink_kernel_macros.so")).unwrap();
        let mut rustc = device.rustc("rlib");
        rustc.args(["--crate-name=warplink_kernel", "--extern=warplink_kernel_macros"]);
        rustc.args(features.iter().map(|feature| format!("--cfg=feature=\"{feature}\"")));
        run(rustc.arg("-Dwarnings").arg(root().join("crates/warplink-kernel/src/lib.rs"))).ok();
        device
    }

    fn rustc(&self, kind: &str) -> Command {
        let mut rustc = self.sandbox.enter(Command::new("rustc"));
        // -1 makes even a nightly toolchain act as a stable one.
        rustc.env("RUSTC_BOOTSTRAP", "-1").arg("--sysroot").arg(Tool::Sysroot.home());
        rustc.args(["--edition=2024", "--target=nvptx64-nvidia-cuda", "-Ctarget-cpu=sm_80", "-L."]);
        rustc.args(["--crate-type", kind, self.profile, "-Wlinker-messages"]);
        rustc.arg(format!("-Clinker={WARPLINK}"));
        rustc
    }

    fn link(&self, source: &str) -> Command {
        let mut rustc = self.rustc("cdylib");
        rustc.args([source, "--extern=warplink_kernel", "-o", "k.ptx"]);
        rustc
    }

    fn compile(&self, kernels: &str) -> Ran {
        self.sandbox.write("k.rs", format!("#![no_std]\nuse warplink_kernel::*;\n{kernels}"));
        run(&mut self.link("k.rs"))
    }

    /// What ptxas gives a kernel of `k.ptx`.
    fn registers(&self, kernel: &str) -> u32 {
        let log = self.sandbox.cuda_tool("ptxas", &format!("-v -arch=sm_80 -e {kernel} k.ptx"));
        let log = log.ok().stderr;
        log.split("Used ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
    }
}

fn entry<'a>(ptx: &'a str, name: &str) -> &'a str {
    ptx.split(&format!(".entry {name}(")).nth(1).unwrap().split("\n}").next().unwrap()
}

/// The lines in the module's table of panics.
fn reported_lines(ptx: &str) -> BTreeSet<usize> {
    let table = ptx.split("__warplink_kernel_lines$rows[").nth(1).unwrap();
    let bytes = table.split(['{', '}']).nth(1).unwrap().split(", ");
    let bytes: Vec<u8> = bytes.map(|byte| byte.parse().unwrap()).collect();
    bytes.chunks(12).map(|row| usize::from(row[4]) + 256 * usize::from(row[5])).collect()
}

#[test]
fn the_suites_kernels_use_the_gpus_own_instructions_and_report_cheaply() {
    need!(Cuda13);
    need!(Sysroot);
    let (llvm23, device) = (need!(Llvm23), Device::new("-O", REPORTS));
    for llvm in [Some(llvm23), None] {
        let ran = run(device.link("src/lib.rs").envs(llvm.map(|llvm| ("WARPLINK_LLVM", llvm))));
        assert_eq!(ran.ok().stderr, "");
        device.sandbox.assemble("k.ptx", "");
        let ptx = device.sandbox.text("k.ptx");
        for (kernel, texts) in [
            ("matmul", &[".maxntid 256", "ld.shared", "barrier.sync"][..]),
            ("greatest_f32", &["$32_4[32]"]),
            ("greatest_i64", &["$64_8[64]"]),
            ("histogram", &[".shared.add.u32", ".global.add.u32"]),
            ("by_value", &[".minnctapersm 2", ".align 8 .b8 by_value_param_1[24]", "param_4[3]"]),
            ("lanes", &["shfl.sync.bfly", "vote.sync.ballot", "barrier.red.popc"]),
            ("update_f64", &[".add.f64"]),
            ("update_bits_u64", &[".sys.global.min.u64"]),
            ("weigh", &["ld.const"]),
            ("math", &["sqrt.rn.f32", "fma.rn.f64"]),
            ("print", &["vprintf"]),
        ] {
            let code = entry(&ptx, kernel);
            texts.iter().for_each(|text| assert!(code.contains(text), "no {text} in {code}"));
        }
        assert!(!entry(&ptx, "update_u32").contains(".sys"));
        assert!(!ptx.contains("4core3fmt") && !ptx.contains("compiler_builtins"));
    }

    let lines = reported_lines(&device.sandbox.text("k.ptx"));
    let source = device.sandbox.text("src/features.rs");
    let is_marked = |text: &str| (0..7).any(|number| text.contains(&format!(" // {number}")));
    let marked: Vec<usize> =
        (1..).zip(source.lines()).filter(|line| is_marked(line.1)).map(|line| line.0).collect();
    assert!(
        marked.len() == 7 && marked.iter().all(|line| lines.contains(line)),
        "{marked:?} {lines:?}"
    );

    let bare = Device::new("-O", &REPORTS[..2]);
    bare.sandbox.write("src/lib.rs", "#![no_std]\npub mod typical;\n");
    run(&mut bare.link("src/lib.rs")).ok();
    assert!(!bare.sandbox.text("k.ptx").contains("call"));
    // On sm_80 a multiprocessor is full with 32 registers for each thread.
    assert!(device.registers("matmul") <= bare.registers("matmul").max(32));
}

#[test]
fn an_edit_that_moves_lines_recompiles_only_the_table() {
    need!(Sysroot);
    let device = Device::new("-O", REPORTS);
    device.sandbox.write("src/lib.rs", "#![no_std]\npub mod typical;\n");
    let link = || {
        let flags = "--time --message-format json";
        let log = run(device.link("src/lib.rs").env("WARPLINK_FLAGS", flags)).ok().stderr;
        let record = log.lines().find(|line| line.contains("\"generate\"")).unwrap();
        let record: serde_json::Value =
            serde_json::from_str(&record[record.find('{').unwrap()..]).unwrap();
        (record["cache_misses"].as_u64().unwrap(), reported_lines(&device.sandbox.text("k.ptx")))
    };
    let (cold, before) = link();
    let source = device.sandbox.text("src/typical.rs");
    device.sandbox.write("src/typical.rs", format!("{}{source}", "// A comment.\n".repeat(1000)));
    let (warm, after) = link();
    assert!(cold > 1 && warm == 1, "{cold} units, then {warm}");
    let line = source.lines().position(|line| line.contains("a[i] + 3.0 * b[i]")).unwrap() + 1;
    assert!(before.contains(&line) && after.contains(&(line + 1000)), "{before:?} {after:?}");
}

#[test]
fn a_location_that_a_kernel_reads_keeps_its_line() {
    need!(Sysroot);
    let device = Device::new("-O", REPORTS);
    let kernels = "#[track_caller] #[inline(never)]\n\
        fn line(x: &[u32]) -> u32 { core::panic::Location::caller().line() + x[0] }\n\
        #[kernel] fn k(x: &[u32], out: &PerThread<u32>) { out.own().unwrap().set(\n";
    device.compile(&format!("{kernels}{}line(x)) }}", "\n".repeat(12339))).ok();
    assert!(device.sandbox.text("k.ptx").contains(", 12345;"));
}

#[test]
fn a_debug_build_has_a_bounded_stack_and_math_needs_no_toolkit() {
    need!(Cuda13);
    need!(Sysroot);
    let device = Device::new("-g", REPORTS);
    let kernel = "#[kernel] fn k(x: &[f32], out: &View<f32>) {\n\
        let tile = shared![f32; 4];\n\
        unsafe { tile.write(0, x[0].sin().tanh()); block::sync(); out.write(1, tile.read(0)) } }";
    assert_eq!(device.compile(kernel).ok().stderr, "");
    device.sandbox.assemble("k.ptx", "");
    assert!(entry(&device.sandbox.text("k.ptx"), "k").contains(".shared .align 16"));

    run(device.link("k.rs").env("CUDA_HOME", device.sandbox.path("src"))).ok();
    assert!(device.sandbox.text("k.ptx").contains("compiler_builtins"));
}

#[test]
fn mistakes_are_compile_errors_that_say_what_to_do() {
    need!(Sysroot);
    let device = Device::new("-O", REPORTS);
    let mistakes = [
        ("#[kernel] fn a(_: &mut [f32]) {}", "none can be `&mut`"),
        ("#[kernel] fn b() -> u32 { 1 }", "a kernel returns nothing"),
        ("#[kernel] fn c<T>() {}", "instances(c_f32 = <f32>)"),
        ("#[kernel(instances(d1 = <u8, u8>))] fn d<T>() {}", "`d` takes 1 generic arguments"),
        ("#[kernel(max_threads = 2000)] fn e() {}", "expected 1 to 1024"),
        ("#[kernel(min_blocks = 2)] fn f() {}", "`min_blocks` needs `max_threads`"),
        (
            "#[kernel] fn g(_: &[atomic::Atomic<u32, atomic::Block>]) {}",
            "cannot take `&'static [Atomic<u32, Block>]`",
        ),
        ("#[derive(Clone, Copy, Plain)] struct H(u8);", "add `#[repr(C)]`"),
        ("#[derive(Clone, Copy, Plain)] #[repr(C)] struct I(bool);", "`bool` cannot pass between"),
        ("fn j() { println!(\"{:?}\", 1) }", "the GPU cannot print `{:?}`"),
        ("fn k() { println!(\"{} {}\", 1) }", "there is no argument 1"),
        ("fn l() { println!(\"\", 1) }", "never used"),
        ("fn m() { println!(\"{}\", [1]) }", "a kernel cannot print `[{integer}; 1]`"),
    ];
    let ran = device.compile(&mistakes.map(|mistake| mistake.0).join("\n"));
    assert_eq!(mistakes.iter().fold(ran, |ran, mistake| ran.says(mistake.1)).status, Some(1));
    device
        .compile("#[kernel] fn k() { println!(\"{:x}\", 1.0) }")
        .says("`x` and `X` are for integers");
}
