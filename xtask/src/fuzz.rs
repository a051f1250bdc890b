//! `cargo xtask fuzz`: runs each fuzz target from seeds that the real compilers make.

use std::fs;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, root};

use crate::process::{Run, cargo};
use crate::setup::provide;

const VERSION: &str = "0.13.1";
/// Each target, and the files that it starts from.
const TARGETS: [(&str, &[&str]); 12] = [
    ("archive", &["lib.a", "thin.a"]),
    ("bitcode", &["lib.bc"]),
    ("cubin", &["callees.sm_90.cubin", "linked.cubin"]),
    ("fatbin", &["callees.fatbin", "lz4.fatbin"]),
    ("host", &["callees.o", "lib.so", "small.obj"]),
    ("ir", &["kernel.ll", "1.ll", "warp.ll"]),
    ("logs", &["device.log", "host.log"]),
    ("options", &["nvcc.words", "nvlink.words"]),
    ("probe", &[]),
    ("ptx", &["callees.ptx"]),
    ("stored", &["format-1.jsonl", "baseline"]),
    ("words", &["callees.d", "archs"]),
];
/// One of each message that Warplink reads, in the tools' words.
const DEVICE_LOG: &str = "\
nvlink error   : Undefined reference to 'absent' in '0.cubin'
nvlink error   : Entry function 'k' uses too much shared data (0x13880 bytes, 0xc000 max)
nvlink error   : File uses too much global constant data (0x13880 bytes, 0x10000 max)
nvlink error   : Entry function 'k' uses too much data for compiler-generated constants
nvlink error   : entry function 'k' with max regcount of 32 calls function 'f' with regcount of 64
nvlink error   : Multiple definition of 'f' in '1.o', first defined in '0.o'
nvlink warning : SM Arch ('sm_75') not found in '0.o'
ptxas 0.ptx, line 7; error   : Feature 'x' requires PTX ISA .version 8.5 or later
";
const HOST_LOG: &str = "\
In file included from /k.cu:3:
/a.h:7:3: error: no x
/k.cu(7): warning #177-D: no x
/scratch/tmpxft_00001f2a_00000000-6_k.cudafe1.cpp:(.text+0x5): undefined reference to `cublasCreate_v2'
ignoring nonexistent directory \"early\"
#include <...> search starts here:
 /usr/include
End of search list.
#if __has_include(<a.h>)
SEARCH_DIR(\"=/lib\")
";
/// Lines that make the seeds, in order.
const STEPS: [&str; 8] = [
    "nvcc -dc -arch=sm_90 -lineinfo -Xcompiler -fPIC --keep -MD callees.cu",
    "nvcc -cubin -arch=sm_100 callees.cu -o linked.cubin",
    "nvcc -fatbin -rdc=true -arch=sm_90 --compress-mode=speed callees.cu -o lz4.fatbin",
    "c++ -shared -s callees.o -o lib.so",
    "rustc --crate-type=lib --emit=llvm-bc,obj lib.rs",
    "ar rcs lib.a lib.o lib.rs",
    "ar rcsT thin.a lib.o",
    "objcopy -O pe-x86-64 lib.o small.obj",
];

pub fn run(seconds: u32, only: Option<&str>) -> Result<()> {
    crate::setup::all()?;
    provide(Tool::Fuzz, VERSION, |folder| {
        cargo()
            .args(["install", "--quiet", "--debug", "cargo-fuzz", "--version", VERSION, "--root"])
            .arg(folder)
            .run()
    })?;
    let scratch = tempfile::tempdir()?;
    let fixtures = "crates/warplink/tests/dlink/fixtures";
    for (folder, name) in [
        (fixtures, "callees.cu"),
        (fixtures, "features.cuh"),
        ("examples/saxpy", "kernel.ll"),
        ("crates/warplink/tests/numba/devfn_debug", "1.ll"),
        ("gpu/ir", "warp.ll"),
        ("crates/warplink/tests/trace/fixtures", "format-1.jsonl"),
    ] {
        fs::copy(root().join(folder).join(name), scratch.path().join(name))?;
    }
    for (name, text) in [
        ("lib.rs", "#![no_std]\n#[no_mangle]\npub fn f() {}\n"),
        ("baseline", "warplink-baseline 1\nwarning partial-coverage 40 ops/_C.so sm_75\n"),
        ("device.log", DEVICE_LOG),
        ("host.log", HOST_LOG),
        (
            "nvcc.words",
            "-gencode\narch=compute_90,code=[sm_90,lto_90]\n-dlto\n-Xnvlink=-v,-w\n-lm\n-optf=f\0'a b.o' -G",
        ),
        ("nvlink.words", "--arch=sm_90\n-o\nout\n--kernels-used=k\n--map\nmap\n@f\0a.o -L. @f"),
        ("archs", "8.0;9.0a+PTX,compute_100f sm_120 90-real"),
    ] {
        fs::write(scratch.path().join(name), text)?;
    }
    for step in STEPS {
        let (program, arguments) = step.split_once(' ').unwrap_or((step, ""));
        let program =
            if program == "nvcc" { Tool::Cuda13.home().join("bin/nvcc") } else { program.into() };
        Command::new(program).current_dir(&scratch).args(arguments.split(' ')).run()?;
    }
    for (target, seeds) in TARGETS.iter().filter(|target| only.is_none_or(|only| only == target.0))
    {
        let corpus = root().join("fuzz/corpus").join(target);
        fs::create_dir_all(&corpus)?;
        seeds.iter().try_for_each(|seed| {
            fs::copy(scratch.path().join(seed), corpus.join(seed)).map(drop)
        })?;
        // The readers have no unsafe code for a sanitizer to watch.
        Command::new(Tool::Fuzz.home().join("bin/cargo-fuzz"))
            .current_dir(root())
            .args([
                "run",
                "--sanitizer=none",
                target,
                "--",
                "-timeout=5",
                "-rss_limit_mb=1024",
                "-verbosity=0",
                "-print_final_stats=1",
            ])
            .arg(format!("-max_total_time={seconds}"))
            .run()?;
    }
    Ok(())
}
