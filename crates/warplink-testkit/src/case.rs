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

use std::path::PathBuf;
use std::process::Command;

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
        let read =
            |path| Case { text: std::fs::read_to_string(&path).expect("a case is text"), path };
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

    /// The name and the text of each input of an IR case.
    pub fn parts(&self) -> Vec<(String, &str)> {
        let parts = self.text.split("\n;--- ").skip(1).filter_map(|part| part.split_once('\n'));
        let parts: Vec<_> = parts.map(|(name, text)| (name.to_owned(), text)).collect();
        if parts.is_empty() { vec![(format!("{}.ll", self.name()), &self.text)] } else { parts }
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
