//! `check` against glibc's loader, on seeded random sets of libraries.
//!
//! Each set is linked against one release of its libraries, and then meets copies that differ from
//! those: they lie elsewhere, lack symbols or versions, or are for another machine.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::sync::Mutex;

use fastrand::Rng;

use crate::support::Sandbox;

/// `check` knows the first two as NVIDIA's, and must follow the loader for them all the same.
const LIBRARIES: [&str; 5] =
    ["libcublas.so.77", "libcudart.so.77", "libone.so", "libtwo.so.2", "libthree.so.3"];
/// Those that end in `Data` are variables, of which a program takes copies.
const SYMBOLS: [&str; 8] =
    ["cublasRun", "cudaStart", "alpha", "beta", "gamma_", "delta", "someData", "moreData"];
const VERSIONS: [&str; 3] = ["V1", "V2", "V3"];
const FOLDERS: [&str; 3] = ["a", "b", "c/d"];
/// A program that opens its argument, if it has one.
const OPENER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **arguments) {
    return count > 1 && !dlopen(arguments[1], RTLD_NOW) && puts(dlerror());
}"#;

#[derive(Clone, Debug)]
struct Export {
    name: &'static str,
    version: Option<&'static str>,
    /// Whether it is `name@version`, to which no new link binds.
    is_hidden: bool,
}

#[derive(Clone, Debug, Default)]
struct File {
    soname: Option<&'static str>,
    exports: Vec<Export>,
    versions: Vec<&'static str>,
    /// Each with whether it is weak.
    imports: Vec<(&'static str, bool)>,
    needs: Vec<&'static str>,
    /// The linker's options for its rpath or runpath.
    search: String,
}

struct Builder<'a> {
    rng: Rng,
    sandbox: &'a Sandbox,
    /// The libraries as their users were linked against them.
    released: Vec<File>,
    /// Every file that was made, to show when the two disagree.
    log: String,
}

impl Builder<'_> {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    /// A search path for a file in `home`, in every spelling that glibc takes.
    fn search_path(&mut self, home: &str, separators: &[&str]) -> String {
        let up = "/..".repeat(home.split('/').filter(|part| *part != ".").count());
        let mut folders = Vec::from(FOLDERS);
        folders.push("absent");
        self.rng.shuffle(&mut folders);
        let mut path = String::new();
        for folder in &folders[..self.pick(&[1, 3, 4, 4, 4, 4])] {
            if !path.is_empty() {
                path += self.pick(separators);
            }
            path += &match self.rng.u8(..5) {
                0 => format!("$ORIGIN{up}/{folder}"),
                1 => format!("${{ORIGIN}}{up}/{folder}/"),
                2 => folder.to_string(),
                _ => self.sandbox.root().join(folder).display().to_string(),
            };
        }
        path
    }

    fn search_options(&mut self, home: &str) -> String {
        match self.pick(&["", "enable", "disable", "disable"]) {
            "" => String::new(),
            tags => format!("--{tags}-new-dtags -rpath {}", self.search_path(home, &[":"])),
        }
    }

    fn release(&mut self, soname: &'static str) -> File {
        let versions = VERSIONS[..self.pick(&[0, 0, 1, 2, 3, 3])].to_vec();
        let mut exports = Vec::new();
        for name in SYMBOLS {
            if self.chance(35) {
                let is_versioned = !versions.is_empty() && self.chance(85);
                let version = is_versioned.then(|| self.pick(&versions));
                exports.push(Export { name, version, is_hidden: false });
            }
        }
        File { soname: Some(soname), exports, versions, ..File::default() }
    }

    /// Makes the file need some libraries, and use symbols that are mostly theirs.
    fn add_uses(&mut self, file: &mut File, percent: u8) {
        let mut offered = Vec::new();
        for library in self.released.clone() {
            if library.soname != file.soname && self.chance(percent) {
                file.needs.extend(library.soname);
                offered.extend(library.exports.iter().map(|export| export.name));
            }
        }
        self.rng.shuffle(&mut file.needs);
        for name in SYMBOLS {
            let is_weak = self.chance(20);
            let percent = if is_weak || offered.contains(&name) { 60 } else { 3 };
            if file.exports.iter().all(|own| own.name != name) && self.chance(percent) {
                file.imports.push((name, is_weak));
            }
        }
    }

    /// Turns a library into another release of itself.
    fn alter(&mut self, file: &mut File) {
        let chosen = self.rng.usize(..file.exports.len().max(1));
        match (self.rng.u8(..10), file.exports.get_mut(chosen)) {
            (0, Some(_)) => drop(file.exports.remove(chosen)),
            (1, Some(export)) => export.is_hidden = export.version.is_some(),
            (2, Some(export)) => export.version = self.rng.choice(&file.versions).copied(),
            (3, Some(export)) => export.version = None,
            (4, _) => drop(file.versions.pop()),
            (5, _) => file.versions.clear(),
            (6, _) => file.soname = None,
            (7 | 8, _) => file.versions = vec![self.pick(&VERSIONS)],
            _ => {
                file.versions = VERSIONS.to_vec();
                for export in &mut file.exports {
                    export.version = export.version.or(Some(self.pick(&VERSIONS)));
                }
            }
        }
        for export in &mut file.exports {
            if export.version.is_none_or(|version| !file.versions.contains(&version)) {
                (export.version, export.is_hidden) = (None, false);
            }
        }
    }

    /// `start` holds the further inputs of a program, and is empty for a library.
    fn link(&mut self, file: &File, path: &str, start: &str) {
        writeln!(self.log, "{path}: {file:?}").unwrap();
        let (mut source, mut script) = (String::from(".text\nnop\n"), String::new());
        for (name, is_weak) in &file.imports {
            if *is_weak {
                writeln!(source, ".weak {name}").unwrap();
            }
            let released =
                self.released.iter().filter(|one| file.needs.contains(&one.soname.unwrap()));
            let is_offered = released.flat_map(|one| &one.exports).any(|one| one.name == *name);
            source += &if is_offered && !name.ends_with("Data") {
                format!("call {name}@PLT\n")
            } else if is_offered && !is_weak && !start.is_empty() {
                format!("mov {name}(%rip), %eax\n")
            } else {
                format!("mov {name}@GOTPCREL(%rip), %rax\n")
            };
        }
        for Export { name, version, is_hidden } in &file.exports {
            let (section, kind) =
                if name.ends_with("Data") { (".data", "object") } else { (".text", "function") };
            writeln!(source, "{section}\n.globl {name}\n.type {name}, @{kind}\n.size {name}, 4")
                .unwrap();
            writeln!(source, "{name}: .long 0").unwrap();
            if let Some(version) = version {
                let at = if *is_hidden { "@" } else { "@@" };
                writeln!(source, ".symver {name}, {name}{at}{version}, remove").unwrap();
            }
        }
        file.versions.iter().for_each(|version| writeln!(script, "{version} {{}};").unwrap());
        self.sandbox.write("file.s", source);
        self.sandbox.write("versions", &script);
        self.sandbox.path(path);
        self.sandbox.run("as file.s -o file.o");
        let mut line = format!("ld -z noexecstack file.o -o {path} {} ", file.search);
        line += if start.is_empty() { "-shared" } else { start };
        line.extend(file.soname.map(|soname| format!(" -soname {soname}")));
        line.extend((!script.is_empty()).then_some(" --version-script versions"));
        line.extend(file.needs.iter().map(|name| format!(" linked/{name}")));
        self.sandbox.run(&line);
    }

    /// Puts no copy, one or two of a library into the folders.
    fn install(&mut self, library: &File) {
        let name = library.soname.unwrap();
        let mut folders = FOLDERS.map(String::from);
        self.rng.shuffle(&mut folders);
        let copies = if self.chance(3) { 0 } else { self.pick(&[1, 1, 2]) };
        for mut folder in folders.into_iter().take(copies) {
            if self.chance(10) {
                folder += self.pick(&["/glibc-hwcaps/x86-64-v2", "/glibc-hwcaps/x86-64-v3"]);
            }
            let mut copy = library.clone();
            self.add_uses(&mut copy, 25);
            while self.chance(35) {
                self.alter(&mut copy);
            }
            copy.search = self.search_options(&folder);
            let path = format!("{folder}/{name}");
            self.link(&copy, &path, "");
            self.disturb(&path);
        }
    }

    /// Now and then makes a library a link to another folder, another machine's, or no library.
    fn disturb(&mut self, path: &str) {
        let mut bytes = self.sandbox.read(path);
        let what = self.rng.u8(..60);
        match what {
            0 => bytes[4] = object::elf::ELFCLASS32,
            1 => bytes[18] = object::elf::EM_AARCH64 as u8,
            2 => {
                bytes = "INPUT(a linker script, which the loader does not read)\n".repeat(2).into()
            }
            3..9 => {
                let real = self.sandbox.path(&format!("store/of/files/{path}"));
                std::fs::rename(self.sandbox.path(path), &real).unwrap();
                symlink(real, self.sandbox.path(path)).unwrap();
            }
            _ => return,
        }
        writeln!(self.log, "{path}: disturbance {what}").unwrap();
        self.sandbox.write(path, bytes);
    }

    /// Builds the set, and returns the commands that load it and that check it.
    fn build(&mut self, tools: &Tools) -> [String; 2] {
        let mut names = LIBRARIES;
        self.rng.shuffle(&mut names);
        for name in &names[..self.rng.usize(1..=4)] {
            let library = self.release(name);
            self.link(&library, &format!("linked/{name}"), "");
            self.released.push(library);
        }
        self.released.clone().iter().for_each(|library| self.install(library));
        let (has_program, has_plugin) = self.pick(&[(true, false), (false, true), (true, true)]);
        let mut variables = String::from("LD_BIND_NOW=1");
        if self.chance(75) {
            let path = self.search_path("bin", &[":", ":", ";"]);
            // A library alone does not tell which program's folder `$ORIGIN` is.
            let path = if has_program { path } else { without_origin(&path) };
            write!(variables, " LD_LIBRARY_PATH={path}").unwrap();
        }
        let mut roots = Vec::new();
        for (wanted, path, start) in
            [(has_program, "./bin/app", &*tools.start), (has_plugin, "./lib/plugin.so", "")]
        {
            if wanted {
                let mut file = File::default();
                self.add_uses(&mut file, 65);
                file.search = self.search_options("bin");
                self.link(&file, path, start);
                roots.push(path);
            }
        }
        // The loader could never find these, but `check` would point them out.
        std::fs::remove_dir_all(self.sandbox.root().join("linked")).unwrap();
        let (roots, opener) = (roots.join(" "), if has_program { "" } else { &tools.opener });
        [format!("{variables} {opener} {roots}"), format!("{variables} warplink check {roots}")]
    }
}

fn without_origin(path: &str) -> String {
    path.replace("${ORIGIN}", "lib").replace("$ORIGIN", "lib")
}

/// What all sets share.
struct Tools {
    /// The linker's arguments that make a program of `OPENER`.
    start: String,
    opener: String,
}

impl Tools {
    fn build(sandbox: &Sandbox) -> Tools {
        sandbox.write("opener.c", OPENER);
        sandbox.run("gcc -fPIC -c opener.c");
        sandbox.run("gcc opener.o -o opener -ldl");
        let system = ["Scrt1.o", "crti.o", "crtn.o", "libc.so", "libdl.so.2"]
            .map(|name| sandbox.run(&format!("gcc -print-file-name={name}")));
        let start = format!(
            "-pie -dynamic-linker /lib64/ld-linux-x86-64.so.2 -z undefs --allow-shlib-undefined {} {}",
            sandbox.path("opener.o").display(),
            system.concat()
        );
        Tools { start, opener: sandbox.path("opener").display().to_string() }
    }
}

/// The kind of the loader's complaint, and the library, version or symbol that it is about.
fn complaint(text: &str) -> (&'static str, &str) {
    let line = text.lines().rfind(|line| !line.contains("no version information")).unwrap();
    let between = |start: &str, end: char| line.split_once(start)?.1.split(end).next();
    let library = || LIBRARIES.into_iter().rfind(|name| line.contains(name)).unwrap();
    if let Some(symbol) = between("undefined symbol: ", ',') {
        ("an undefined symbol", symbol)
    } else if let Some(version) = between("version `", '\'') {
        ("a missing version", version)
    } else if line.contains("Assertion") {
        ("a library with no versions", "no symbol versions")
    } else if line.contains("invalid ELF header") {
        ("a file that is no library", library())
    } else {
        assert!(line.contains("cannot open shared") || line.contains("wrong ELF class"), "{text}");
        ("a missing library", library())
    }
}

/// Returns what the loader did with the set.
fn compare(seed: u64, tools: &Tools) -> &'static str {
    let (sandbox, rng) = (&Sandbox::new(), Rng::with_seed(seed));
    let mut builder = Builder { rng, sandbox, released: Vec::new(), log: String::new() };
    let [load, check] = builder.build(tools);
    let ((loaded, said), (status, report)) = (sandbox.text(&load), sandbox.text(&check));
    let context = format!("seed {seed}\n{}{load}\n{said}\n{report}", builder.log);
    assert_eq!(status, i32::from(loaded != 0), "{context}");
    if loaded == 0 {
        assert!(!report.contains("not checked") && !report.contains("[missing-"), "{context}");
        return "no fault";
    }
    let (kind, culprit) = complaint(&said);
    assert!(report.contains(culprit), "`{culprit}` is not named: {context}");
    kind
}

fn sweep(seeds: Range<u64>) {
    let (shared, total) = (Sandbox::new(), seeds.clone().count());
    let (tools, seeds) = (Tools::build(&shared), Mutex::new(seeds));
    let counts = Mutex::new(BTreeMap::<_, usize>::new());
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            // One wrong set does not hide the others.
            let outcome = std::panic::catch_unwind(|| compare(seed, &tools)).unwrap_or("wrong");
            *counts.lock().unwrap().entry(outcome).or_default() += 1;
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let counts = counts.into_inner().unwrap();
    counts.iter().for_each(|(outcome, count)| println!("{count:5} {outcome}"));
    assert!(!counts.contains_key("wrong"));
    // Agreement would mean little if nearly all sets ended in the same way.
    assert!(counts.len() == 6 && counts["no fault"] > total / 4, "{counts:?}");
}

#[test]
fn check_agrees_with_the_loader() {
    sweep(0..500);
}

#[test]
#[ignore = "takes some minutes; `cargo xtask loader` runs it"]
fn many_more_sets_agree() {
    sweep(500..5000);
}
