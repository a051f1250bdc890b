//! All that whole commands print. After a change that is meant, `INSTA_UPDATE=always` rewrites the files in
//! `snapshots`, and the diff shows what users will see.

use std::collections::BTreeMap;

use warplink_testkit::case::Case;
use warplink_testkit::{Tool, need, root};

use crate::manual::commands;
use crate::support::{Sandbox, run};

/// The command, its output and its status, without the paths of this checkout. LLVM is the pinned one.
fn transcript(sandbox: &Sandbox, words: &[&str]) -> String {
    let mut command = sandbox.command(words);
    command
        .env("WARPLINK_LLVM", Tool::Llvm23.home())
        .env("WARPLINK_NVRTC", Tool::Nvrtc.home())
        .env("COLUMNS", "100");
    let ran = run(&mut command);
    let text = format!(
        "$ warplink {}\n{}{}[{}]\n\n",
        words.join(" "),
        ran.stdout,
        ran.stderr,
        ran.status.unwrap()
    );
    let tools = Tool::Llvm23.folder().with_file_name("");
    let places = [
        (sandbox.path(""), ""),
        (tools.canonicalize().unwrap_or_default().join(""), "TOOLS/"),
        (tools, "TOOLS/"),
    ];
    places
        .iter()
        .filter(|place| place.0.is_absolute())
        .fold(text, |text, (path, name)| text.replace(&*path.to_string_lossy(), name))
}

fn transcripts(sandbox: &Sandbox, lines: &[&str]) -> String {
    lines.iter().map(|line| transcript(sandbox, &line.split(' ').collect::<Vec<_>>())).collect()
}

#[test]
fn help() {
    let sandbox = Sandbox::new();
    insta::assert_snapshot!("help", transcripts(&sandbox, &["--help", "explain"]));
    for command in commands() {
        insta::assert_snapshot!(
            format!("help_{command}"),
            transcript(&sandbox, &[&command, "--help"])
        );
    }
}

#[test]
fn one_diagnostic_of_each_kind_that_a_link_of_ir_gives() {
    need!(Cuda13);
    need!(Llvm23);
    let (cases, mut by_code) = (Case::of_folder("ir"), BTreeMap::new());
    for case in cases.iter().filter(|case| case.allows("llvm")) {
        for code in [case.all("error"), case.all("warning")].concat() {
            by_code.entry(code).or_insert(case);
        }
    }
    for (code, case) in by_code {
        let sandbox = Sandbox::new();
        let inputs = case.write_inputs(&sandbox.path("")).unwrap();
        let inputs: Vec<&str> = inputs.iter().map(String::as_str).collect();
        let words = [&["link", "-o", "out.ptx"], &inputs[..], &case.flags("--arch=sm_80")].concat();
        insta::assert_snapshot!(code, transcript(&sandbox, &words));
    }
}

fn with_saxpy() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["kernel.ll", "helpers.ll"] {
        sandbox.write(name, std::fs::read(root().join("examples/saxpy").join(name)).unwrap());
    }
    sandbox
        .write("bad.cu", "__global__ void k() { nowhere(); }\n")
        .write("cut.cubin", b"\x7fELF\x02");
    sandbox
}

#[test]
fn the_other_commands_as_text_and_as_json() {
    need!(Cuda13);
    need!(Llvm23);
    need!(Nvrtc);
    let lines = [
        "link kernel.ll helpers.ll --arch 8.0;9.0+PTX --why-live saxpy -o k.fatbin",
        "inspect k.fatbin --kernels",
        "check k.fatbin --gpu T4,A100,H100,sm_100 --driver 12.0",
        "link kernel.ll -o k.ptx",
        "link absent.ll -o k.ptx",
        "link kernel.ll --arch 80,90 -o k.ptx",
        "link kernel.ll helpers.ll --arch sm_52 -o k.cubin",
        "inspect cut.cubin",
        "build bad.cu --compiler nvrtc --arch sm_90 -o k.ptx",
        "trace --read kernel.ll",
        "explain duplicate-symbol",
    ];
    insta::assert_snapshot!("text", transcripts(&with_saxpy(), &lines));
    let lines = lines.map(|line| format!("{line} --message-format json"));
    insta::assert_snapshot!(
        "json",
        transcripts(&with_saxpy(), &lines.each_ref().map(String::as_str))
    );
}
