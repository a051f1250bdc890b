//! Each file in `ir/` and `rust/` is a test, with its expectations at the top after `;@` or `//@`:
//!
//! | Line | Meaning |
//! |---|---|
//! | `error: CODE`, `warning: CODE` | The link gives this. With neither, it is silent and ptxas accepts its PTX. |
//! | `says: TEXT` | The diagnostics hold this. |
//! | `has: TEXT`, `lacks: TEXT` | The output does, or does not, hold this. |
//! | `flags: FLAGS`, `arch: none` | More flags; or no `--arch sm_80`. |
//! | `backend: NAME` | One back end, in place of both. |
//! | `crates: NAMES` | Crates from `rust/include` to depend on. |
//!
//! In IR, `;--- a.ll` starts an input and `;--- lib.a/b.ll` an archive member; `whole.a` is linked
//! whole. The inputs must give the same bytes in reverse order. Rust is linked in release and debug.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use support::{Ran, Sandbox, run};
use warplink_testkit::need;

struct Case {
    path: PathBuf,
    text: String,
}

impl Case {
    fn all(&self, key: &str) -> Vec<&str> {
        let lines = self
            .text
            .lines()
            .filter_map(|line| line.strip_prefix(";@ ").or(line.strip_prefix("//@ ")));
        lines.filter_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).collect()
    }

    fn check(&self, sandbox: &Sandbox, mut ran: Ran) -> bool {
        for text in self.all("says") {
            ran = ran.says(text);
        }
        if let Some(code) = self.all("error").first() {
            ran.fails(code);
            assert!(!sandbox.path("out.ptx").exists(), "a failed link left an output");
            return false;
        }
        match self.all("warning").first() {
            Some(code) => drop(ran.ok().says(&format!("warning[{code}]"))),
            None => assert!(!ran.ok().stderr.contains("warning["), "the link is not silent"),
        }
        let output = sandbox.text("out.ptx");
        self.all("has")
            .iter()
            .for_each(|text| assert!(output.contains(text), "no `{text}` in:\n{output}"));
        self.all("lacks")
            .iter()
            .for_each(|text| assert!(!output.contains(text), "`{text}` in:\n{output}"));
        let flags = self.all("flags").join(" ");
        if !flags.contains("llvm-ir") {
            sandbox.assemble("out.ptx", if flags.contains("--relocatable") { "-c" } else { "" });
        }
        true
    }

    fn link_ir(&self, backend: &str) {
        need!(Cuda13);
        let (sandbox, mut archives, mut inputs) =
            (Sandbox::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut parts: Vec<_> =
            self.text.split("\n;--- ").skip(1).filter_map(|part| part.split_once('\n')).collect();
        parts.extend(
            parts
                .is_empty()
                .then(|| (self.path.file_name().unwrap().to_str().unwrap(), &*self.text)),
        );
        for (name, text) in parts {
            match name.split_once('/') {
                Some((archive, member)) => {
                    archives.entry(archive).or_default().push((member, text))
                }
                None => {
                    sandbox.write(name, text);
                    inputs.push(name.to_owned());
                }
            }
        }
        for (name, members) in archives {
            sandbox.archive(name, &members);
            inputs
                .push(format!("{}{name}", if name == "whole.a" { "--whole-archive=" } else { "" }));
        }
        let flags = self.all("flags").join(" ");
        let arch = if flags.contains("--arch") || self.all("arch") == ["none"] {
            ""
        } else {
            "--arch sm_80"
        };
        let link = |inputs: &[String], output| {
            sandbox.run(&format!(
                "link {} --no-cache --backend {backend} {arch} {flags} -o {output}",
                inputs.join(" ")
            ))
        };
        if self.check(&sandbox, link(&inputs, "out.ptx")) && inputs.len() > 1 {
            inputs.reverse();
            link(&inputs, "reversed.ptx").ok();
            assert_eq!(
                sandbox.text("out.ptx"),
                sandbox.text("reversed.ptx"),
                "the order of the inputs matters"
            );
        }
    }

    fn link_rust(&self, profile: &str) {
        need!(Cuda13);
        need!(Sysroot);
        let sandbox = Sandbox::new();
        let flags = format!("-Ctarget-cpu=sm_80 {}", if profile == "debug" { "-g" } else { "-O" });
        let mut rustc =
            sandbox.rustc(&format!("{flags} -Wlinker-messages --crate-type=cdylib -o out.ptx"));
        for name in self.all("crates").iter().flat_map(|names| names.split(' ')) {
            let source = self.path.with_file_name(format!("include/{name}.rs"));
            run(sandbox.rustc(&format!("{flags} --crate-type=rlib")).arg(source)).ok();
            rustc.arg(format!("--extern={name}=lib{name}.rlib"));
        }
        self.check(&sandbox, run(rustc.arg(&self.path)));
    }
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut trials = Vec::new();
    for (folder, variants) in [("ir", ["llvm", "nvvm"]), ("rust", ["release", "debug"])] {
        let paths = root.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        for (path, variant) in
            paths.filter(|path| path.is_file()).flat_map(|path| variants.map(|v| (path.clone(), v)))
        {
            let name = format!("{folder}::{}::{variant}", path.file_stem().unwrap().display());
            let case = Case { text: std::fs::read_to_string(&path).unwrap(), path };
            if case.all("backend").iter().all(|backend| *backend == variant) {
                trials.push(Trial::test(name, move || {
                    if folder == "ir" {
                        case.link_ir(variant)
                    } else {
                        case.link_rust(variant)
                    }
                    Ok(())
                }));
            }
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
