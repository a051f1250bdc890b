//! Cubins that are merged from parts, against what ptxas makes of the whole program.
//! `cargo xtask test-parts` does the same for every case, workload and architecture.

use std::path::Path;
use std::process::Command;

use warplink_cubin::{compare, merge};
use warplink_testkit::{need, root};

use crate::cache::counts;
use crate::support::{Ran, Sandbox, kernel, run};

/// A sandbox with `k.ptx`, which has a kernel for each feature.
fn features(flags: &str, keep: impl Fn(&str) -> bool) -> Sandbox {
    let source = std::fs::read_to_string(root().join("gpu/parts/features.cu")).unwrap();
    let sandbox = Sandbox::new();
    sandbox
        .write("k.cu", source.split_inclusive('\n').filter(|line| keep(line)).collect::<String>());
    sandbox.cuda_tool("nvcc", &format!("-ptx {flags} k.cu")).ok();
    // CUDA 12 reads all of it but the version.
    sandbox.write("k.ptx", sandbox.text("k.ptx").replace(".version 9.0", ".version 8.8"));
    sandbox
}

fn link(sandbox: &Sandbox, toolkit: &Path, flags: &str) -> Ran {
    let line = format!("link k.ptx --time --message-format json {flags}");
    run(sandbox.command(line.split_whitespace()).env("CUDA_HOME", toolkit)).ok()
}

/// Gives the differences between the merged cubin and the whole one.
#[track_caller]
fn differences(sandbox: &Sandbox, toolkit: &Path, arch: &str) -> Vec<warplink_cubin::Difference> {
    let whole = link(sandbox, toolkit, &format!("--arch {arch} --no-split -o whole.cubin"));
    let merged = link(sandbox, toolkit, &format!("--arch {arch} --split-finely -o merged.cubin"));
    assert!(!merged.stdout.contains("assembled whole"), "{}", merged.stdout);
    assert!(counts(&whole, "assemble") == (0, 1) && counts(&merged, "assemble").1 > 15);
    // NVIDIA's own reader finds the same kernels with the same resources.
    let [one, other] = ["whole", "merged"].map(|name| {
        let usage = sandbox.cuda_tool("cuobjdump", &format!("-res-usage {name}.cubin")).ok().stdout;
        let mut kernels: Vec<String> =
            usage.split(" Function ").map(|text| text.trim().into()).collect();
        kernels.sort();
        kernels
    });
    assert_eq!(one, other);
    sandbox.cuda_tool("cuobjdump", "-elf merged.cubin").ok();
    compare(&sandbox.bytes("whole.cubin"), &sandbox.bytes("merged.cubin")).unwrap()
}

#[test]
fn every_kernel_is_the_same_as_in_the_whole_program() {
    let (new, old) = (need!(Cuda13), need!(Cuda12));
    let sandbox = features("-arch=sm_90 -lineinfo", |line| !line.contains("_pointer)"));
    for (toolkit, arch) in [(&new, "90"), (&new, "100"), (&old, "90a"), (&old, "120")] {
        assert_eq!(differences(&sandbox, toolkit, arch), [], "{toolkit:?} {arch}");
    }
    let sandbox = features("-arch=sm_75", |line| !line.contains("_pointer)"));
    for (toolkit, arch) in [(&new, "75"), (&old, "80")] {
        assert_eq!(differences(&sandbox, toolkit, arch), [], "{toolkit:?} {arch}");
    }
}

/// With function pointers ptxas gives the driver's functions their slots in the order of a hash.
#[test]
fn function_pointers_change_only_the_slots_of_the_drivers_functions() {
    let toolkit = need!(Cuda13);
    let sandbox = features("-arch=sm_90", |_| true);
    for difference in differences(&sandbox, &toolkit, "90") {
        let is_expected = match difference.kernel.as_deref() {
            Some("prints" | "asserts" | "allocates" | "frees") => difference.section == ".text",
            kernel => kernel.is_none() && difference.section == ".rela.nv.constant4",
        };
        assert!(is_expected, "{difference}");
    }
}

#[test]
fn the_comparison_sees_code_data_and_lines() {
    let toolkit = need!(Cuda13);
    let sandbox = features("-arch=sm_90 -lineinfo", |_| true);
    let original = sandbox.text("k.ptx");
    link(&sandbox, &toolkit, "--no-split -o before.cubin");
    let location = original.rsplit(".loc").nth(1).unwrap().lines().next().unwrap();
    for (old, new, kernel, section) in [
        (", 77;", ", 78;", Some("jumps"), ".text"),
        ("{11, 0", "{12, 0", None, ".nv.global.init"),
        (".maxntid 32", ".maxntid 64", Some("bounded"), ".nv.info"),
        (&format!(".loc{location}"), ".loc 1 999 1", Some("faults"), ".debug_line"),
    ] {
        assert!(original.contains(old), "{old}");
        link(
            sandbox.write("k.ptx", original.replace(old, new)),
            &toolkit,
            "--no-split -o after.cubin",
        );
        let found = compare(&sandbox.bytes("before.cubin"), &sandbox.bytes("after.cubin")).unwrap();
        assert!(
            found.iter().any(|one| one.kernel.as_deref() == kernel && one.section == section),
            "{found:?}"
        );
        assert!(found.iter().all(|one| one.kernel.as_deref() == kernel), "{found:?}");
    }
}

/// With the default grouping, as users have it.
#[test]
fn an_edit_an_addition_or_a_removal_costs_one_group() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let link = |numbers: &[(usize, u32)]| {
        let body = |value: u32| format!("store volatile i32 {value}, i32* %p\n").repeat(40);
        let kernels = numbers
            .iter()
            .map(|(number, value)| kernel(&format!("k{number}"), *number, &body(*value)));
        let ran = sandbox
            .write("k.ll", kernels.collect::<String>())
            .run("link k.ll --time --message-format json -o k.cubin")
            .ok();
        assert_eq!(
            ran.records().last().unwrap()["kernels"].as_array().unwrap().len(),
            numbers.len()
        );
        ["generate", "assemble"].map(|phase| counts(&ran, phase).1)
    };
    let mut numbers: Vec<(usize, u32)> = (0..120).map(|number| (number, 1)).collect();
    let cold = link(&numbers);
    assert!(cold.iter().all(|misses| (5..40).contains(misses)), "{cold:?}");
    numbers[50].1 = 2;
    assert_eq!(link(&numbers), [1, 1]);
    numbers.push((1000, 1));
    assert!(link(&numbers).iter().all(|misses| (1..=2).contains(misses)));
    numbers.remove(7);
    assert_eq!(link(&numbers), [1, 1]);
    let cached = sandbox.bytes("k.cubin");
    sandbox.run("link k.ll --no-cache -j1 -o k.cubin").ok();
    assert_eq!(cached, sandbox.bytes("k.cubin"));
}

#[test]
fn what_the_merge_does_not_know_is_assembled_whole_and_time_says_why() {
    let toolkit = need!(Cuda13);
    let sandbox = Sandbox::new();
    let kernels = "__device__ int n; __global__ void a() { n++; } __global__ void b() { n--; }";
    let falls_back = |toolkit: &Path, reason: &str| {
        link(&sandbox, toolkit, "--split-finely -o k.cubin")
            .says("assembled whole, because")
            .says(reason);
        link(&sandbox, toolkit, "--no-split -o whole.cubin");
        assert_eq!(sandbox.bytes("k.cubin"), sandbox.bytes("whole.cubin"));
    };
    sandbox.write("k.cu", kernels).cuda_tool("nvcc", "-ptx k.cu").ok();
    let real = toolkit.join("bin/ptxas").display().to_string();
    for (name, script, reason) in [
        (
            "newer",
            "[ \"$1\" = --version ] && exec echo 'release 14.0, V14'; exec REAL \"$@\"",
            "CUDA 14.0",
        ),
        (
            "section",
            "REAL \"$@\" && { [ ! -f out.cubin ] || sed -i s/nv.callgraph/nv.newthings/g out.cubin; }",
            "`.nv.newthings`",
        ),
        // This one moves every variable of a part to the next slot.
        (
            "slots",
            "grep -q 'entry _Z1av' 0.ptx && ! grep -q 'entry _Z1bv' 0.ptx && sed -i 's/^.global/.global .b8 x; &/' 0.ptx; exec REAL \"$@\"",
            "the slot of",
        ),
    ] {
        sandbox.write(
            "script",
            format!("#!/bin/sh\n{}\n", script.replace("REAL", &format!("'{real}'"))),
        );
        run(sandbox.enter(Command::new("install")).args([
            "-D",
            "script",
            &format!("{name}/bin/ptxas"),
        ]))
        .ok();
        falls_back(&sandbox.path(name), reason);
    }
    let debug = root().join("crates/warplink/tests/numba/matmul_debug/0.ll");
    sandbox.write("k.ll", std::fs::read(debug).unwrap());
    sandbox
        .run("link k.ll --split-finely --time -o k.cubin")
        .ok()
        .says("because it has full debug info");
}

#[test]
fn a_damaged_part_is_refused_or_merged_and_never_a_panic() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let [base, part] = ["base", "part"].map(|name| {
        sandbox.write(
            "k.cu",
            format!(
                "__device__ int n;\n__global__ void {name}(long* p) {{ *p /= n; printf(\"a\"); }}"
            ),
        );
        sandbox.cuda_tool("nvcc", "-cubin -arch=sm_100 -lineinfo -include cstdio k.cu").ok();
        sandbox.bytes("k.cubin")
    });
    let merged = merge(&base, &[&part]).unwrap();
    assert!(merge(&merged, &[&part]).unwrap_err().message.contains("two parts have the code"));
    let mut rng = fastrand::Rng::with_seed(15);
    for _ in 0..3000 {
        let mut damaged = part.clone();
        for _ in 0..rng.usize(1..4) {
            let place = rng.usize(..damaged.len());
            damaged[place] = rng.choice([0, 1, 0x7f, 0xff, damaged[place] ^ 4]).unwrap();
        }
        let _ = (merge(&base, &[&damaged]), merge(&damaged, &[&base]));
    }
}
