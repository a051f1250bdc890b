//! Runs the commands of the README and the docs, on files with the names that they use.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use warplink_testkit::{Tool, need, root};

use crate::support::{Sandbox, WARPLINK, kernel, run};

/// What runs these tests or installs Warplink, and what the Python tests cover.
const ELSEWHERE: [&str; 5] =
    ["cargo xtask", "cargo install", "pip install", "WARPLINK_NUMBA", "WARPLINK_TORCH"];
const COPIES: [(&str, &str); 8] = [
    ("gpu/typical/shared.ll", "shared.ll"),
    ("examples/saxpy/kernel.ll", "examples/saxpy/kernel.ll"),
    ("examples/saxpy/helpers.ll", "examples/saxpy/helpers.ll"),
    ("examples/mixed/functions.cu", "functions.cu"),
    ("examples/mixed/kernels.rs", "kernels.rs"),
    ("examples/mixed/main.cpp", "main.cpp"),
    ("examples/rust-host/kernels/Cargo.toml", "kernels/Cargo.toml"),
    ("examples/rust-host/kernels/src/lib.rs", "kernels/src/lib.rs"),
];
const PREPARATION: &str = r#"
mkdir dist include
echo '__global__ void softmax(int* p) { *p = 1; }' | tee ops.cu > kernel.cu
echo 'int main() { return 0; }' | tee bindings.cpp > app.cpp
echo 'print(1)' > train.py
printf '#![no_std]\n#[no_mangle] pub fn help() {}' > helpers.rs
rustc --target nvptx64-nvidia-cuda --crate-type rlib helpers.rs
c++ app.cpp -o app
nvcc -arch=sm_75 -Xcompiler -fPIC -shared -L"$CUDA_HOME/lib" ops.cu -o libops.so
cp libops.so liba.so; cp libops.so libb.so
python -m zipfile -c dist/ops-1.0-py3-none-linux_x86_64.whl libops.so
nvcc -arch=sm_90 -dc ops.cu -o a.o
nvcc -arch=sm_90 -dc -x cu /dev/null -o b.o
cp -R kernels/* .
printf '[lib]\ncrate-type = ["cdylib"]\n' >> Cargo.toml
"#;

/// `cargo xtask test-install` names an installed one.
fn program() -> PathBuf {
    std::env::var_os("WARPLINK_TEST_PROGRAM").map_or(WARPLINK.into(), PathBuf::from)
}

/// The text of each fenced block in a language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths: BTreeSet<PathBuf> = docs
        .chain(["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"].map(|name| root().join(name)))
        .collect();
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

pub fn commands() -> Vec<String> {
    let help = run(Command::new(program()).arg("--help")).ok().stdout;
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

#[test]
fn every_command_runs_as_written() {
    let (cuda, sysroot, nvrtc) = (need!(Cuda13), need!(Sysroot), need!(Nvrtc));
    let (sandbox, tools) = (Sandbox::new(), tempfile::tempdir().unwrap());
    for (from, to) in COPIES {
        sandbox.write(to, std::fs::read(root().join(from)).unwrap());
    }
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    sandbox.write(".cargo/config.toml", blocks(&readme, "toml").next().unwrap());
    sandbox.write("kernel.ll", kernel("k", 0, ""));
    symlink(program(), tools.path().join("warplink")).unwrap();
    // rustc stands for a nightly one that has the target.
    for (name, script) in [
        ("python", r#"exec python3 "$@""#),
        (
            "rustc",
            r#"case "$*" in *nvptx64*) set -- --sysroot "$SYSROOT" "$@";; esac
            PATH=$OWN_PATH:$PATH RUSTC_BOOTSTRAP=1 exec rustc "$@""#,
        ),
    ] {
        std::fs::write(tools.path().join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(tools.path().join(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    let own = std::env::var_os("PATH").unwrap();
    let folders = [tools.path().into(), cuda.join("bin")].into_iter();
    let path = std::env::join_paths(folders.chain(std::env::split_paths(&own))).unwrap();
    let shell = |script: &str| {
        let mut shell = sandbox.enter(Command::new("sh"));
        shell.args(["-exc", script]).env("PATH", &path).env("OWN_PATH", &own);
        shell.env("SYSROOT", &sysroot).env("RUSTC", tools.path().join("rustc"));
        shell.env("WARPLINK_NVRTC", &nvrtc).env("LIBRARY_PATH", Tool::Cuda13.home().join("lib"));
        run(shell.env_remove("RUSTFLAGS").env_remove("CARGO_TARGET_DIR")).ok()
    };
    shell(PREPARATION);

    let mut all = String::new();
    for (_, page) in pages() {
        let lines = blocks(&page, "sh").flat_map(str::lines);
        let lines = lines.filter(|line| !ELSEWHERE.iter().any(|start| line.starts_with(start)));
        let script = lines.collect::<Vec<_>>().join("\n").replace("cargo run --", "warplink");
        shell(&script);
        all += &script;
    }
    for command in commands() {
        assert!(all.contains(&format!("warplink {command}")), "no page shows `{command}`");
    }
}

#[test]
fn every_commands_help_has_examples() {
    let commands = commands();
    assert!(commands.len() > 10, "{commands:?}");
    for command in commands {
        let help = run(Command::new(program()).args([&command, "--help"])).ok();
        help.says("Examples:").says(&format!("  warplink {command}"));
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| c != '-' && !c.is_alphanumeric(), "")
    };
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.starts_with("https:")) {
            let (file, part) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_part = || {
                let text = std::fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(file.exists() && (part.is_empty() || has_part()), "{path:?}: {target}");
        }
    }
}

#[test]
fn the_rust_apis_example_is_the_one_that_runs() {
    let [page, source] = ["docs/rust-api.md", "examples/link_from_memory.rs"]
        .map(|name| std::fs::read_to_string(root().join(name)).unwrap());
    assert!(source.ends_with(blocks(&page, "rust").next().unwrap()));
    // cargo builds the examples only for a run of all the tests.
    let example = std::path::Path::new(WARPLINK).with_file_name("examples/link-from-memory");
    if example.is_file() {
        run(&mut Sandbox::new().enter(Command::new(example))).ok().says("[\"fill\"] in ");
    }
}

#[test]
fn the_table_of_variables_has_all_of_warplinks_own() {
    let [page, source] = ["docs/environment.md", "crates/warplink-toolchain/src/env.rs"]
        .map(|name| std::fs::read_to_string(root().join(name)).unwrap());
    let names = source
        .split('"')
        .filter(|name| name.starts_with("WARPLINK_") && *name != "WARPLINK_LINKER");
    assert_eq!(
        names.filter(|name| !page.contains(&format!("`{name}`"))).collect::<Vec<_>>(),
        [""; 0]
    );
}
