//! A small project, and random changes to everything that its build can read.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{Sandbox, run};

/// Each may exist or not. `link` is a symbolic link to one of the others.
const FOLDERS: [&str; 4] = ["one", "two", "three", "link"];
/// Each header, and the macro that it defines. `base` has all but the last.
const HEADERS: [(&str, &str); 6] = [
    ("quoted.h", "QUOTED"),
    ("angled.h", "ANGLED"),
    ("sub/deep.h", "DEEP"),
    ("near.h", "NEAR"),
    ("named.h", "NAMED"),
    ("optional.h", "OPTIONAL"),
];
/// There are few values, so that earlier states come back and the cache is asked for them.
const VALUES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compiler {
    Host,
    Nvcc,
    Clang,
    Nvrtc,
}

/// A way to tell a tool of a folder or a macro.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Flag,
    OtherFlag,
    ResponseFile,
    Environment,
}

pub struct Project {
    pub sandbox: Sandbox,
    compiler: Compiler,
    random: TestRng,
    header_folders: Vec<(Route, &'static str)>,
    library_folders: Vec<(Route, &'static str)>,
    define: (Route, usize),
    source_spelling: &'static str,
    library_spelling: &'static str,
    link_flag: &'static str,
}

impl Project {
    pub fn new(compiler: Compiler, seed: u64) -> Project {
        let seed = [seed.to_le_bytes(), (compiler as u64 + 1).to_le_bytes()].concat().repeat(2);
        let project = Project {
            sandbox: Sandbox::new(),
            compiler,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed),
            header_folders: vec![(Route::Flag, "link"), (Route::OtherFlag, "two")],
            library_folders: vec![(Route::Flag, "link"), (Route::Environment, "two")],
            define: (Route::ResponseFile, 0),
            source_spelling: "src",
            library_spelling: "-lmine",
            link_flag: "-Wl,--version-script=exports.map",
        };
        let sandbox = &project.sandbox;
        for value in 0..VALUES {
            sandbox.write("g.c", format!("int from_library(void) {{ return {}; }}", 7000 + value));
            project.host(&format!("cc -fPIC -c g.c -o g{value}.o"));
            project.host(&format!("cc -shared g{value}.o -Wl,-soname,libmine.so -o g{value}.so"));
        }
        for (name, _) in &HEADERS[..5] {
            project.write_header(&format!("base/{name}"), name, 0);
        }
        project.host("ar rcs base/libmine.a g0.o");
        sandbox.write("one/.keep", "").write("exports.map", "{ global: *; };");
        project.link("one", "link");
        project.write_source(0);
        project.link("src", "alias");
        project
    }

    fn host(&self, line: &str) {
        let words: Vec<&str> = line.split(' ').collect();
        run(self.sandbox.enter(Command::new(words[0])).args(&words[1..])).ok();
    }

    fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.sandbox.path(name));
    }

    fn link(&self, target: &str, name: &str) {
        self.remove(name);
        fs::create_dir_all(self.sandbox.path(name).parent().unwrap()).unwrap();
        symlink(self.sandbox.path(target), self.sandbox.path(name)).unwrap();
    }

    fn write_header(&self, path: &str, name: &str, value: usize) {
        let own = HEADERS.iter().find(|header| header.0 == name).unwrap().1;
        let more = if own == "DEEP" { "#include \"near.h\"\n" } else { "" };
        // The text tells which folder it is in.
        self.sandbox.write(path, format!("{more}#define {own} \"{path} {value}\"\n"));
    }

    fn source_name(&self) -> &'static str {
        if self.compiler == Compiler::Host { "k.c" } else { "k.cu" }
    }

    fn write_source(&self, value: usize) {
        let mut text = format!(
            "#include <angled.h>\n#include <sub/deep.h>\n#include \"quoted.h\"\n#define HEADER <named.h>\n\
             #if __has_include(<optional.h>)\n#include <optional.h>\n#else\n#define OPTIONAL\n#endif\n{}\n\
             #define ALL QUOTED ANGLED DEEP NEAR NAMED OPTIONAL __FILE__\n",
            // NVRTC's results are not cached when a macro names a header.
            if self.compiler == Compiler::Nvrtc { "#include <named.h>" } else { "#include HEADER" },
        );
        if self.compiler != Compiler::Host {
            text += &format!(
                "extern \"C\" __global__ void k(const char** p) {{ p[FLAG + {value}] = ALL; }}\n"
            );
        }
        if self.compiler != Compiler::Nvrtc {
            let linkage = if self.compiler == Compiler::Host { "" } else { "extern \"C\"" };
            text += &format!(
                "{linkage} int from_library(void);\n{linkage} const char* all(void) {{ return ALL; }}\n\
                 {linkage} int value(void) {{ return from_library() * 100 + FLAG * 10 + {value}; }}\n"
            );
        }
        self.sandbox.write(&format!("src/{}", self.source_name()), text);
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    fn route(&mut self) -> Route {
        let all = [Route::Flag, Route::OtherFlag, Route::ResponseFile, Route::Environment];
        // NVRTC reads neither response files nor the environment.
        let count = if self.compiler == Compiler::Nvrtc { 2 } else { 4 };
        self.pick(&all[..count])
    }

    fn search_path(&mut self) -> Vec<(Route, &'static str)> {
        (0..self.pick(&[1, 2, 3])).map(|_| (self.route(), self.pick(&FOLDERS))).collect()
    }

    /// Makes one change, and says what it was.
    pub fn change(&mut self) -> String {
        let (value, folder) = (self.random.random_range(0..VALUES), self.pick(&FOLDERS[..3]));
        let (header, _) = self.pick(&HEADERS);
        let place = self.pick(&["one", "two", "three", "src", "base/sub"]);
        let path = format!("{place}/{header}");
        let kinds = if self.compiler == Compiler::Nvrtc { 12 } else { 22 };
        match self.random.random_range(0..kinds) {
            0..=2 => {
                self.remove(&path);
                self.write_header(&path, header, value);
                format!("write {path}")
            }
            3 => {
                self.remove(&path);
                format!("remove {path}")
            }
            4 => {
                let target = format!("pool/{value}/{header}");
                self.write_header(&target, header, self.define.1);
                self.link(&target, &path);
                format!("link {path} to {target}")
            }
            5 => {
                let (header, _) = self.pick(&HEADERS[..5]);
                self.write_header(&format!("base/{header}"), header, value);
                format!("edit base/{header}")
            }
            6 => {
                self.link(folder, "link");
                format!("point the link at {folder}")
            }
            7 => {
                let _ = fs::remove_dir_all(self.sandbox.path(folder));
                format!("remove {folder}")
            }
            8 => {
                self.header_folders = self.search_path();
                format!("look for headers in {:?}", self.header_folders)
            }
            9 => {
                self.define =
                    (if value == 0 { self.route() } else { self.define.0 }, self.pick(&[0, 1, 2]));
                format!("define {:?}", self.define)
            }
            10 => {
                self.write_source(value);
                "edit the source".into()
            }
            11 => {
                self.source_spelling = self.pick(&["src", "./src", "alias", "base/../src"]);
                format!("spell the source's folder {}", self.source_spelling)
            }
            _ => self.change_link(folder, value),
        }
    }

    fn change_link(&mut self, folder: &str, value: usize) -> String {
        let (archive, shared) = (format!("{folder}/libmine.a"), format!("{folder}/libmine.so"));
        let kind = self.random.random_range(0..11);
        if kind < 3 {
            self.sandbox.write(&archive, "");
            self.remove(&archive);
        }
        match kind {
            0 => self.host(&format!("ar rcs {archive} g{value}.o")),
            1 => {
                self.host(&format!("cp g{value}.o member.o"));
                self.host(&format!("ar rcsT {archive} member.o"));
            }
            2 => {
                _ = self.sandbox.write(
                    &archive,
                    format!("INPUT({})", ["g1.o", "chosen.o", "base/libmine.a"][value]),
                )
            }
            3 => self.host(&format!("cp g{value}.o member.o")),
            4 => self.link(&format!("g{value}.o"), "chosen.o"),
            5 => _ = self.sandbox.write(&shared, self.sandbox.bytes(&format!("g{value}.so"))),
            6 => [archive, shared].iter().for_each(|name| self.remove(name)),
            7 => self.library_folders = self.search_path(),
            8 => {
                self.library_spelling =
                    self.pick(&["-lmine", "-Wl,-lmine", "-l:libmine.a", "@library.rsp"])
            }
            9 => {
                self.link_flag = self.pick(&[
                    "-Wl,--version-script=exports.map",
                    "-fuse-ld=gold",
                    "-Wl,@linker.rsp",
                ])
            }
            _ => {
                self.sandbox.write(
                    "exports.map",
                    ["{ global: *; };", "{ local: all; };", "{ local: value; };"][value],
                );
            }
        }
        let Project { library_folders, library_spelling, link_flag, .. } = self;
        format!(
            "link change {kind} in {folder} to {value}: {library_folders:?} {library_spelling} {link_flag}"
        )
    }

    /// The build, as the flags and the environment now stand.
    pub fn build(&self, more: &str) -> Command {
        let (compiler, sandbox) = (self.compiler, &self.sandbox);
        let (name, output) = match compiler {
            Compiler::Host | Compiler::Nvcc => ("nvcc", "so"),
            Compiler::Clang => ("clang", "so"),
            Compiler::Nvrtc => ("nvrtc", "ptx"),
        };
        let source = format!("{}/{}", self.source_spelling, self.source_name());
        let mut command = sandbox
            .builder(&format!("{source} --compiler {name} --arch 90 {more} -o out.{output}"));
        let own = if compiler == Compiler::Host { "--cxx-flag" } else { "--cuda-flag" };
        let (mut in_file, mut in_variable) = (String::new(), Vec::new());
        for (route, folder) in &self.header_folders {
            match route {
                Route::Flag => _ = command.args(["-I", folder]),
                Route::OtherFlag => {
                    _ = command.args([format!("{own}=-isystem"), format!("{own}={folder}")])
                }
                Route::ResponseFile => in_file += &format!("-I{folder}\n"),
                Route::Environment => in_variable.push(*folder),
            }
        }
        command
            .args([format!("{own}=-isystem"), format!("{own}=base")])
            .env("CPATH", in_variable.join(":"));
        match self.define {
            (Route::ResponseFile, value) if compiler != Compiler::Nvrtc => {
                in_file += &format!("-DFLAG={value}\n")
            }
            (Route::Environment, value) if compiler == Compiler::Nvcc => {
                _ = command.env("NVCC_APPEND_FLAGS", format!("-DFLAG={value}"))
            }
            (_, value) => _ = command.arg(format!("-DFLAG={value}")),
        }
        if compiler == Compiler::Nvrtc {
            return command;
        }
        let (flag, outer) = match compiler {
            Compiler::Nvcc => ("--options-file=outer.rsp", "-optf inner.rsp"),
            _ => ("@outer.rsp", "@inner.rsp"),
        };
        self.keep("outer.rsp", outer);
        self.keep("inner.rsp", &format!("-DUNUSED\n{in_file}"));
        command.arg(format!("{own}={flag}"));
        self.add_link_flags(&mut command);
        command
    }

    fn add_link_flags(&self, command: &mut Command) {
        let (mut in_file, mut in_variable) = (String::new(), Vec::new());
        for (route, folder) in &self.library_folders {
            match route {
                Route::Flag => _ = command.args(["-L", folder]),
                Route::OtherFlag => _ = command.arg(format!("--link-flag=-Wl,-L,{folder}")),
                Route::ResponseFile => in_file += &format!("-L{folder}\n"),
                Route::Environment => in_variable.push(*folder),
            }
        }
        in_variable.push("base");
        self.keep("folders.rsp", &format!("-Wl,-O1\n{in_file}"));
        self.keep("library.rsp", "-lmine");
        self.keep("linker.rsp", "--version-script exports.map");
        command.env("LIBRARY_PATH", in_variable.join(":"));
        command.args(
            ["@folders.rsp", self.library_spelling, self.link_flag]
                .map(|flag| format!("--link-flag={flag}")),
        );
    }

    /// Writes a file unless it has that text already.
    fn keep(&self, name: &str, text: &str) {
        if fs::read_to_string(self.sandbox.path(name)).ok().as_deref() != Some(text) {
            self.sandbox.write(name, text);
        }
    }
}
