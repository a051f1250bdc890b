//! The link's cases. Each file in `ir/` and `rust/` is a test, with its expectations at the top after
//! `;@` or `//@`:
//!
//! | Line | Meaning |
//! |---|---|
//! | `error: CODE`, `warning: CODE` | The link gives this. With neither, it is silent and ptxas accepts its PTX. |
//! | `says: TEXT` | The diagnostics hold this. |
//! | `has: TEXT`, `lacks: TEXT`, `once: TEXT` | The output holds this, does not, or holds it exactly once. |
//! | `run: fill/64 sum/1 (9) = 1 2` | In the GPU suite, these kernels with these threads and this argument give these words. |
//! | `flags: FLAGS`, `arch: none` | More flags; or no `--arch sm_80`. |
//! | `backend: NAME`, `profile: NAME` | One back end, or one of rustc's profiles, in place of both. |
//! | `except-llvm: 18 19 (WHY)` | The older releases of LLVM that the case does not apply to. |
//! | `crates: NAMES`, `inputs: FILES` | Crates from `rust/include` to depend on, and files from there to link with. |
//!
//! In IR, `;--- a.ll` starts an input and `;--- lib.a/b.ll` an archive member; `whole.a` is linked
//! whole. The inputs must give the same bytes in reverse order. A kernel of a `run` line takes a
//! pointer to zeroed 64-bit words and a 64-bit argument.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// An archive with no index.
pub fn archive(members: &[(&str, &str)]) -> String {
    let member = |(name, text): &(&str, &str)| {
        let padding = &"\n"[..text.len() % 2];
        format!("{:16}{:<32}{:<10}`\n{text}{padding}", format!("{name}/"), 0, text.len())
    };
    format!("!<arch>\n{}", members.iter().map(member).collect::<String>())
}

#[derive(Clone)]
pub struct Case {
    pub path: PathBuf,
    text: String,
}

impl Case {
    /// The cases of `ir` or `rust`, by name.
    pub fn of_folder(folder: &str) -> Vec<Case> {
        let folder = crate::root().join("crates/warplink/tests/cases").join(folder);
        let entries = folder.read_dir().expect("the checkout has the cases");
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.is_file());
        paths.sort();
        let read = |path| Case { text: fs::read_to_string(&path).expect("a case is text"), path };
        paths.into_iter().map(read).collect()
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().display().to_string()
    }

    /// The values of every line with this key.
    pub fn all(&self, key: &str) -> Vec<&str> {
        let lines = self.text.lines();
        let lines = lines.filter_map(|line| line.strip_prefix(";@ ").or(line.strip_prefix("//@ ")));
        lines.filter_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).collect()
    }

    pub fn words(&self, key: &str) -> Vec<&str> {
        self.all(key).into_iter().flat_map(str::split_whitespace).collect()
    }

    /// Whether the case applies to this back end or profile.
    pub fn allows(&self, variant: &str) -> bool {
        [self.all("backend"), self.all("profile")].concat().iter().all(|only| *only == variant)
    }

    /// The flags of an IR case's link, with the flag `arch` where the case names no architecture.
    pub fn flags<'a>(&'a self, arch: &'a str) -> Vec<&'a str> {
        let mut flags = self.words("flags");
        if !flags.iter().any(|flag| flag.contains("-arch")) && self.all("arch") != ["none"] {
            flags.push(arch);
        }
        flags
    }

    /// Writes the inputs of an IR case to a folder, and returns the arguments that name them.
    pub fn write_inputs(&self, folder: &Path) -> io::Result<Vec<String>> {
        let parts = self.text.split("\n;--- ").skip(1).filter_map(|part| part.split_once('\n'));
        let (only, mut parts) = (format!("{}.ll", self.name()), parts.collect::<Vec<_>>());
        if parts.is_empty() {
            parts.push((&only, &self.text));
        }
        let (mut archives, mut inputs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (name, text) in parts {
            if let Some((archive, member)) = name.split_once('/') {
                archives.entry(archive).or_default().push((member, text));
            } else {
                fs::write(folder.join(name), text)?;
                inputs.push(name.to_owned());
            }
        }
        for (name, members) in archives {
            fs::write(folder.join(name), archive(&members))?;
            let flag = if name == "whole.a" { "--whole-archive=" } else { "" };
            inputs.push(format!("{flag}{name}"));
        }
        Ok(inputs)
    }

    /// The commands that compile a Rust case, in order and in one folder; the last one links. Each
    /// starts as `rustc` gives it.
    pub fn rustc_commands(&self, profile: &str, rustc: impl Fn() -> Command) -> Vec<Command> {
        let include = |file: &str| self.path.with_file_name("include").join(file);
        let start = |kind: &str| {
            let mut command = rustc();
            command.args([if profile == "debug" { "-g" } else { "-O" }, "--crate-type", kind]);
            command
        };
        let (mut commands, mut last) = (Vec::new(), start("cdylib"));
        for name in self.words("crates") {
            let mut library = start("rlib");
            library.arg(include(&format!("{name}.rs")));
            commands.push(library);
            last.arg(format!("--extern={name}=lib{name}.rlib"));
        }
        for file in self.words("inputs") {
            last.arg(format!("-Clink-arg={}", include(file).display()));
        }
        last.args(self.words("flags").iter().map(|flag| format!("-Clink-arg={flag}")));
        last.arg(&self.path);
        commands.push(last);
        commands
    }
}
