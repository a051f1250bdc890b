//! Each option that nvcc's and nvlink's own help lists, through the real tool and through Warplink.

use std::collections::BTreeMap;
use std::process::Command;

use warplink_formats::cubin::is_cubin;
use warplink_formats::fatbin::{Fatbin, Kind};
use warplink_formats::host::{self, Host};
use warplink_testkit::{Tool, cmake, need};

use crate::differential::contents;
use crate::support::{Ran, Sandbox, run};

const SOURCE: &str = "__device__ float table[4], unused[4];
__device__ __noinline__ float weight(float x) { float a[9]; for (int i = 0; i < 9; i++) a[i] = x / i; return a[(int)x] + table[1]; }
__global__ void launched(float *p) { *p = weight(*p); }
__global__ void idle(float *p) { *p = 2; }
void launch() { launched<<<1, 1>>>(0); }";

/// Values for the options whose help suggests none, as `option=value`. Any other is given `32`.
const VALUES: &str = "arch=sm_90 gpu-architecture=sm_90 gpu-code=sm_90 \
    generate-code=arch=compute_90,code=sm_90 output-file=out library=m library-path=. optimize=2 \
    Ofast-compile=max dopt=on Werror=all-warnings optimization-info=inline compress-mode=size \
    sanitize=memcheck compiler-bindir=g++ options-file=empty ptxas-options=-O1 Xptxas=-O1 Xnvvm=-opt=0 \
    nvlink-options=--kernels-used=idle kernels-used=idle variables-used=unused cpu-arch=X86_64 machine=64 \
    compiler-options=-Wall define-macro=A undefine-macro=A threads=2 split-compile=2 \
    split-compile-extended=2 output-directory=. keep-dir=. time=times.csv dependency-output=deps \
    nvvmpath=toolkit/nvvm uidx-file=empty device-stack-protector=true gen-host-linker-script=lcs-abs \
    register-link-binaries=modules.c x=c++ ftemplate-depth=900 ftemplate-backtrace-limit=9";

/// What the tools say of command lines whose meaning is plain, and which Warplink therefore takes:
/// `-cudart none`, `-code` beside a real `-arch`, and `-dlto` with no `-nvvmpath`.
const TOLERATED: [&str; 3] = [
    "is not compatible with '--no-device-link",
    "must be a virtual code architecture",
    "-nvvmpath should be specified",
];

/// The long and the short spelling of each option in a tool's help, with a value if it takes one.
fn options(sandbox: &Sandbox, tool: &str) -> Vec<[String; 2]> {
    let help = sandbox.cuda_tool(tool, "--help").ok().stdout;
    let option = |line: &str| {
        let mut words = line.split_whitespace();
        let (long, hint) = (words.next()?, words.next().unwrap_or_default());
        let short = line.rsplit_once("(-").map(|(_, rest)| rest.trim_end().trim_end_matches(')'));
        let listed = VALUES
            .split_whitespace()
            .find_map(|pair| pair.strip_prefix(&long[2..])?.strip_prefix('='));
        let suggested = hint.strip_prefix('{').and_then(|choices| choices.split(['|', '}']).next());
        let takes_value = !hint.is_empty() && !hint.starts_with(['(', '-']);
        let value = listed.or(suggested).unwrap_or(if takes_value { "32" } else { "" });
        Some([
            format!("{long} {value}"),
            format!("{} {value}", short.map_or(long.into(), |short| format!("-{short}"))),
        ])
    };
    let lines = help.lines().filter(|line| line.starts_with("--") && !line.starts_with("---"));
    lines.filter_map(option).collect()
}

/// Runs a link, and gives the kernels, code and resources of what it wrote, if that holds a cubin.
fn outcome(sandbox: &Sandbox, link: impl Fn() -> Ran) -> (Ran, Option<BTreeMap<String, Vec<u8>>>) {
    let _ = std::fs::remove_file(sandbox.path("out"));
    let ran = link();
    let bytes = std::fs::read(sandbox.path("out")).unwrap_or_default();
    let fatbin = if host::is_host(&bytes) {
        Host::parse(&bytes).unwrap().finished_fatbins().unwrap().pop()
    } else {
        Fatbin::parse(&bytes).ok()
    };
    let image = fatbin
        .and_then(|fatbin| fatbin.entries.into_iter().find(|entry| entry.kind == Kind::Cubin));
    let cubin = image.map_or(bytes.clone(), |image| image.contents().unwrap().into_owned());
    (ran, is_cubin(&cubin).then(|| contents(&cubin)))
}

/// Compares the two tools on one command line, and tells whether they made machine code.
#[track_caller]
fn agree(sandbox: &Sandbox, tool: &str, line: &str) -> bool {
    let (command, phase) = if tool == "nvcc" { ("dlink", "-dlink") } else { ("nvlink", "") };
    let with_libraries = |mut command: Command, line: String| {
        run(command
            .args(line.split_whitespace())
            .env("LIBRARY_PATH", Tool::Cuda13.home().join("lib")))
    };
    let real = || sandbox.enter(Command::new(sandbox.path("toolkit/bin").join(tool)));
    let (theirs, their_code) =
        outcome(sandbox, || with_libraries(real(), format!("{phase} {line}")));
    let (ours, our_code) =
        outcome(sandbox, || with_libraries(sandbox.command([command]), line.into()));
    let logs = format!("{tool} {line}\n{}\n{}", theirs.stderr, ours.stderr);
    if theirs.status != Some(0) {
        let is_tolerated = TOLERATED.iter().any(|complaint| theirs.stderr.contains(complaint));
        assert!(is_tolerated || matches!(ours.status, Some(1 | 2)), "{logs}");
        return false;
    }
    assert!(ours.status == Some(0) && our_code == their_code, "{logs}");
    our_code.is_some()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    cmake::link_toolkit(&sandbox.path("toolkit")).unwrap();
    sandbox.write("empty", "").compile("k", "-gencode arch=compute_90,code=[sm_90,lto_90]", SOURCE);
    sandbox
}

/// Tries every option. CI takes the two spellings in turn, and `WARPLINK_LONG_TESTS` takes both.
fn agree_on_all(tool: &str, base: &str, is_wanted: impl Fn(&Sandbox, &str) -> bool) -> usize {
    let (sandbox, mut linked) = (sandbox(), 0);
    let is_long = std::env::var_os("WARPLINK_LONG_TESTS").is_some();
    for (index, spellings) in options(&sandbox, tool).iter().enumerate() {
        // The first would delete the inputs, and the second is answered with Warplink's own help.
        if spellings[0].starts_with("--clean-targets") || spellings[0].starts_with("--help") {
            continue;
        }
        for option in if is_long { &spellings[..] } else { &spellings[index % 2..][..1] } {
            if is_long || is_wanted(&sandbox, option) {
                // `-cubin` spares nvcc the compiling of its registration code, which is most of its time.
                let is_phase = tool == "nvlink" || option.contains("fatbin") || is_long;
                let phase = if is_phase { "" } else { "-cubin" };
                linked += usize::from(agree(&sandbox, tool, &format!("{base} {phase} {option}")));
            }
        }
    }
    linked
}

#[test]
fn every_option_of_nvcc() {
    need!(Cuda13);
    assert!(agree_on_all("nvcc", "-arch=sm_90 k.o -o out", |_, _| true) > 90);
}

#[test]
fn every_option_of_nvcc_that_reaches_link_time_optimization() {
    need!(Cuda13);
    let reaches_nvlink = |sandbox: &Sandbox, option: &str| {
        let words = |option: &str| {
            let log = sandbox
                .cuda_tool("nvcc", &format!("--dryrun -dlink -dlto -arch=sm_90 k.o {option}"))
                .stderr;
            log.lines()
                .find(|line| line.starts_with("#$ nvlink"))
                .map(|line| line.split_whitespace().count())
        };
        words(option).is_some_and(|count| Some(count) != words(""))
    };
    assert!(agree_on_all("nvcc", "-dlto -arch=sm_90 k.o -o out", reaches_nvlink) > 5);
}

#[test]
fn every_option_of_nvlink() {
    need!(Cuda13);
    let base = "-arch=sm_90 k.o -Ltoolkit/lib -lcudadevrt -o out";
    assert!(agree_on_all("nvlink", base, |_, _| true) > 30);
    let is_for_lto = |_: &Sandbox, option: &str| {
        ["-X", "-O", "maxreg", "split", "-used"].iter().any(|part| option.contains(part))
    };
    assert!(
        agree_on_all("nvlink", &format!("-dlto -nvvmpath=toolkit/nvvm {base}"), is_for_lto) > 5
    );
}

#[test]
fn options_that_depend_on_each_other() {
    need!(Cuda13);
    let sandbox = sandbox();
    for (options, links) in [
        ("-G -dopt=on", true),
        ("-G -dlto", false),
        ("-dlto -cudadevrt none", false),
        ("-Xptxas -O1,-v -Xptxas -w -maxrregcount 24 -dlto", true),
        ("-Xnvlink --use-host-info -Xnvlink --ignore-host-info", false),
        ("-Xnvlink -kernels-used -Xnvlink idle,-variables-used=table", true),
        ("-forward-unknown-to-host-compiler -ftemplate-depth 900 -fPIC", true),
        ("-gencode code=sm_90,arch=compute_90", true),
    ] {
        assert_eq!(
            agree(&sandbox, "nvcc", &format!("-arch=sm_90 k.o -o out -cubin {options}")),
            links,
            "{options}"
        );
    }
}
