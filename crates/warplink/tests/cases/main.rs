//! Runs the link's cases, whose format `warplink_testkit::case` describes. IR is linked with both
//! back ends and Rust in both profiles, and all that LLVM compiles is linked with LLVM 23 too.

#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use support::{Ran, Sandbox, run};
use warplink_testkit::case::Case;
use warplink_testkit::{Tool, need, other_rust};

/// A case's kernels are so small that they share a unit, so they are also linked with one each.
const FINELY: &str = "--split-finely";

struct Test {
    case: Case,
    sandbox: Sandbox,
    /// An LLVM to use in place of rustc's own.
    llvm: Option<PathBuf>,
}

impl Test {
    fn run(&self, command: &mut Command) -> Ran {
        run(command.envs(self.llvm.iter().map(|llvm| ("WARPLINK_LLVM", llvm))))
    }

    /// Says whether there is an output.
    fn check(&self, mut ran: Ran) -> bool {
        let Test { case, sandbox, .. } = self;
        if let Some(code) = case.all("error").first() {
            case.all("says").into_iter().fold(ran, Ran::says).fails(code);
            assert!(!sandbox.path("out.ptx").exists(), "a failed link left an output");
            return false;
        }
        ran = ran.ok();
        ran = case.all("says").into_iter().fold(ran, Ran::says);
        match case.all("warning").first() {
            Some(code) => drop(ran.says(&format!("warning[{code}]"))),
            None => assert!(!ran.stderr.contains("warning["), "not silent: {}", ran.stderr),
        }
        let output = sandbox.text("out.ptx");
        for (key, counts) in [("has", 1..usize::MAX), ("lacks", 0..1), ("once", 1..2)] {
            for text in case.all(key) {
                let count = output.matches(text).count();
                assert!(counts.contains(&count), "`{text}` stands {count} times in:\n{output}");
            }
        }
        let flags = case.words("flags");
        if !flags.iter().any(|flag| flag.contains("llvm-ir")) {
            sandbox.assemble("out.ptx", if flags.contains(&"--relocatable") { "-c" } else { "" });
        }
        true
    }

    fn link_ir(&self, backend: &str) {
        let Test { case, sandbox, .. } = self;
        let (mut inputs, flags) =
            (case.write_inputs(&sandbox.path("")).unwrap(), case.flags("--arch=sm_80"));
        let link = |inputs: &[String], output| {
            let mut command = sandbox.command(["link", "--no-cache", "--backend", backend]);
            command.args(inputs).args(&flags).args(["-o", output]);
            self.run(&mut command)
        };
        if self.check(link(&inputs, "out.ptx")) && inputs.len() > 1 {
            inputs.reverse();
            link(&inputs, "reversed.ptx").ok();
            let [first, second] = ["out.ptx", "reversed.ptx"].map(|name| sandbox.text(name));
            assert_eq!(first, second, "the order of the inputs matters");
        }
        if self.has_several_kernels() {
            inputs.push(FINELY.into());
            self.check(link(&inputs, "out.ptx"));
        }
    }

    fn link_rust(&self, profile: &str) {
        need!(Sysroot);
        let rustc = || self.sandbox.rustc("-Ctarget-cpu=sm_80 -Wlinker-messages");
        let mut commands = self.case.rustc_commands(profile, rustc);
        let mut last = commands.pop().unwrap();
        commands.into_iter().for_each(|mut library| drop(self.run(&mut library).ok()));
        last.args(["-o", "out.ptx"]);
        self.check(self.run(&mut last));
        if self.has_several_kernels() {
            self.check(self.run(last.arg(format!("-Clink-arg={FINELY}"))));
        }
    }

    fn has_several_kernels(&self) -> bool {
        let output = std::fs::read_to_string(self.sandbox.path("out.ptx"));
        output.is_ok_and(|text| text.matches(".entry ").count() > 1)
    }
}

fn main() {
    let other = other_rust();
    let mut trials = Vec::new();
    for (folder, variants) in [("ir", ["llvm", "nvvm"]), ("rust", ["release", "debug"])] {
        for case in Case::of_folder(folder) {
            let is_excepted =
                |major: &u32| case.words("except-llvm").contains(&&*major.to_string());
            for variant in variants.into_iter().filter(|variant| case.allows(variant)) {
                let llvms = match &other {
                    Some((major, _)) if variant == "nvvm" || is_excepted(major) => vec![],
                    Some((_, rust)) if folder == "rust" && !rust.join("sysroot").is_dir() => vec![],
                    Some((_, rust)) => vec![("", Some(rust.clone()))],
                    None if variant == "nvvm" => vec![("", None)],
                    None => vec![("", None), ("::llvm23", Some(Tool::Llvm23.home()))],
                };
                for (suffix, llvm) in llvms {
                    let (name, case) =
                        (format!("{folder}::{}::{variant}{suffix}", case.name()), case.clone());
                    trials.push(Trial::test(name, move || {
                        let needs =
                            [Some(Tool::Cuda13), (!suffix.is_empty()).then_some(Tool::Llvm23)];
                        if needs.into_iter().flatten().all(|tool| tool.find().is_some()) {
                            let test = Test { case, sandbox: Sandbox::new(), llvm };
                            if folder == "ir" {
                                test.link_ir(variant)
                            } else {
                                test.link_rust(variant)
                            }
                        }
                        Ok(())
                    }));
                }
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
