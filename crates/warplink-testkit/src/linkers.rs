//! One CUDA program, linked in many ways, for the tests of `shrink` and its GPU bundle.

use std::path::Path;
use std::process::Command;

use crate::library::{nvcc, shared_runtime};
use crate::{Tool, root};

/// The images of the first two parts. The third, `old`, has only one for sm_80.
pub const ARCHS: &str = "-gencode arch=compute_75,code=[sm_75,sm_80,sm_86,sm_90,compute_75]";

/// The commands that build the objects and `open` in `folder`. Those of one list may run at once.
pub fn preparation(folder: &Path) -> [Vec<Command>; 2] {
    let fixtures = root().join("crates/warplink/tests/size/fixtures");
    let cuda = |output: &str, arguments: &str| {
        let mut command = nvcc(Tool::Cuda13, arguments);
        command.current_dir(folder).args(["-o", output]);
        command
    };
    let part = |output: &str, arguments: String| {
        let mut command = cuda(output, &format!("-c {arguments}"));
        // nvcc names the symbols of a relocatable object for its source, so each needs its own.
        let source = folder.join(output).with_extension("cu");
        std::fs::copy(fixtures.join("part.cu"), &source).expect("the fixture can be copied");
        command.arg(source.file_name().unwrap_or_default());
        command
    };
    let host = |compiler: &str, source: &str, arguments: &[&str]| {
        let mut command = Command::new(compiler);
        command.current_dir(folder).arg(fixtures.join(source)).args(arguments);
        command
    };
    let compile = vec![
        part("first.o", format!("{ARCHS} -DPART=first -DSEED=1 --compress-mode=none")),
        part(
            "second.o",
            format!("{ARCHS} -DPART=second -DSEED=2 --compress-mode=speed -Xfatbin -compress-all"),
        ),
        part("first-rdc.o", format!("{ARCHS} -DPART=first -DSEED=1 -rdc=true")),
        part("second-rdc.o", format!("{ARCHS} -DPART=second -DSEED=2 -rdc=true")),
        part("old.o", "-gencode arch=compute_80,code=sm_80 -DPART=old -DSEED=3".into()),
        host("g++", "host.cpp", &["-c", "-fPIC", "-o", "host.o"]),
        host("gcc", "open.c", &["-ldl", "-o", "open"]),
    ];
    let objects = "-dlink --cudadevrt none first-rdc.o second-rdc.o";
    let link = vec![
        cuda("link.o", &format!("{objects} -gencode arch=compute_75,code=[sm_75,sm_80,sm_90]")),
        cuda("relink.o", &format!("{objects} -gencode arch=compute_75,code=sm_75")),
    ];
    [compile, link]
}

/// A way to link, named by words with dashes between them: the linker, and any of `library`,
/// `fixed` (addresses), `static` (the whole program), `shared` (runtime), `rdc`, `relink` (a device
/// link that lacks sm_90), `relr` and `joined` (code and data in one segment).
#[derive(Clone, Copy, Debug)]
pub struct Variant(pub &'static str);

pub const VARIANTS: [Variant; 21] = [
    Variant("bfd-library"),
    Variant("bfd-library-shared-rdc-relr"),
    Variant("bfd-library-shared-joined"),
    Variant("bfd-rdc"),
    Variant("bfd-shared-relr"),
    Variant("bfd-fixed-shared"),
    Variant("bfd-shared-relink"),
    Variant("lld-library"),
    Variant("lld-library-shared-rdc-relr"),
    Variant("lld-library-shared"),
    Variant("lld-rdc"),
    Variant("lld-shared-relr"),
    Variant("lld-fixed-shared"),
    Variant("mold-library"),
    Variant("mold-library-shared-rdc-relr"),
    Variant("mold-library-shared"),
    Variant("mold-rdc"),
    Variant("mold-shared-relr"),
    Variant("mold-fixed-shared"),
    Variant("gold-library-shared"),
    Variant("gold-shared-rdc"),
];

impl Variant {
    pub fn has(self, word: &str) -> bool {
        self.0.split('-').any(|own| own == word)
    }

    /// The command that links the objects in `folder`. It lacks only `-o`.
    pub fn link(self, folder: &Path) -> Command {
        let runtime = shared_runtime(Tool::Cuda13);
        let libraries = Tool::Cuda13.home().join("lib");
        let mut command = Command::new("g++");
        command.current_dir(folder).arg("-Wl,--wrap=__cudaRegisterFatBinary,--build-id");
        command.arg(format!("-fuse-ld={}", self.0.split('-').next().unwrap_or_default()));
        for tool in [Tool::Clang, Tool::Linkers] {
            command.arg("-B").arg(tool.home().join("bin"));
        }
        let flags = [
            ("library", "-shared"),
            ("fixed", "-no-pie"),
            ("static", "-static"),
            ("relr", "-Wl,-z,pack-relative-relocs"),
            ("joined", "-Wl,-z,noseparate-code"),
            ("rdc", "link.o"),
            ("relink", "relink.o"),
        ];
        command.args(flags.iter().filter(|(word, _)| self.has(word)).map(|(_, flag)| flag));
        if self.has("rdc") || self.has("relink") {
            command.args(["first-rdc.o", "old.o", "second-rdc.o", "host.o"]);
        } else {
            command.args(["first.o", "old.o", "second.o", "host.o"]);
        }
        command.arg(if self.has("shared") {
            runtime
        } else {
            libraries.join("libcudart_static.a")
        });
        command
    }
}
