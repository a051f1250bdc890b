//! Compiling inputs, and reading results.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use warplink_formats::cubin::Cubin;
use warplink_formats::host::Host;
use warplink_testkit::Tool;

use crate::support::{Ran, Sandbox, run};

pub const THREE: &str = "-gencode arch=compute_80,code=[sm_80,sm_90,sm_100,compute_80]";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/dlink/fixtures").join(name)
}

impl Sandbox {
    /// Compiles `text` to `NAME.o` for a device link.
    #[track_caller]
    pub fn compile(&self, name: &str, flags: &str, text: &str) -> &Sandbox {
        let arch = if flags.contains("arch") { "" } else { "-arch=sm_90" };
        self.write(&format!("{name}.cu"), text)
            .cuda_tool("nvcc", &format!("-dc {arch} {flags} {name}.cu"))
            .ok();
        self
    }

    #[track_caller]
    pub fn compile_fixture(&self, source: &str, flags: &str, object: &str) -> &Sandbox {
        for name in [source, "features.cuh"] {
            self.write(name, std::fs::read(fixture(name)).unwrap());
        }
        self.cuda_tool("nvcc", &format!("-dc {flags} {source} -o {object}")).ok();
        self
    }

    /// Adds `callers.o`, `callees.o` and `nested.o`, which are compiled once for all tests.
    pub fn features(&self) -> &Sandbox {
        static OBJECTS: OnceLock<Vec<(String, Vec<u8>)>> = OnceLock::new();
        let compile = |name: &str| {
            let (sandbox, object) = (Sandbox::new(), format!("{name}.o"));
            sandbox.compile_fixture(
                &format!("{name}.cu"),
                &format!("{THREE} -Xcompiler -fPIC"),
                &object,
            );
            (object.clone(), sandbox.bytes(&object))
        };
        for (name, bytes) in
            OBJECTS.get_or_init(|| ["callers", "callees", "nested"].map(compile).into())
        {
            self.write(name, bytes);
        }
        self
    }

    /// Writes PTX for sm_90, and assembles it to `NAME.cubin` for a device link.
    #[track_caller]
    pub fn cubin(&self, name: &str, flags: &str, items: &str) -> &Sandbox {
        self.write(
            &format!("{name}.ptx"),
            format!(".version 8.0\n.target sm_90\n.address_size 64\n{items}\n"),
        );
        self.cuda_tool("ptxas", &format!("-c -arch=sm_90 {flags} {name}.ptx -o {name}.cubin")).ok();
        self
    }

    /// Runs a tool of the host, which finds the CUDA runtime's libraries.
    pub fn host(&self, line: &str) -> Ran {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let mut command = self.enter(Command::new(if program.starts_with("./") {
            self.path(program)
        } else {
            program.into()
        }));
        run(command.args(words).env("LIBRARY_PATH", Tool::Cuda13.home().join("lib")))
    }

    /// The demangled kernels of a cubin, or of the first one in a host file.
    pub fn kernels(&self, name: &str) -> BTreeSet<String> {
        let mut bytes = self.bytes(name);
        if !warplink_formats::cubin::is_cubin(&bytes) {
            let fatbins = Host::parse(&bytes).unwrap().finished_fatbins().unwrap();
            bytes = fatbins[0].entries[0].contents().unwrap().into_owned();
        }
        let names = Cubin::parse(&bytes).unwrap().kernel_names().unwrap();
        names.into_iter().map(|name| warplink_diagnostic::demangle(name).into_owned()).collect()
    }
}

pub fn set<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(String::from).into()
}
