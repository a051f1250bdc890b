//! Builds the two libraries that a row of `fixtures/collisions.tsv` describes.
//!
//! | Column | Values |
//! |---|---|
//! | `src` | The fixture; `common` and `thrustcommon` add `common.cu` to `mini` and `thrust` |
//! | `tc` | nvcc 12.1 or 13.0, then: `t115` Thrust 1.15, `t115r` without its device-side synchronize; `def` defaults, `old` CUDA 12's visibility, `hid` and `stub` half of it; `fvis` hidden visibility; `cdp` with libcudadevrt |
//! | `rdc`, `opt`, `cudart` | `wp` is a whole program; `shared117` is the CUDA 11.7 runtime |
//! | `archA`, `archB` | `90` a cubin, `p75` PTX |
//! | `fix` | Linked with `bsym`, `bsymf` or `vscript`, or patched; `narrow` is `warplink isolate`. A final `A` or `B` means that library alone |
//! | `load` | `start` linked into the program; `global` or `local` by `dlopen` |

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use object::elf::{DT_NULL, DT_SYMBOLIC, STB_GNU_UNIQUE, STV_HIDDEN, STV_PROTECTED};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use warplink_testkit::Tool;

use crate::support::{Sandbox, built, fixture};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    pub src: &'a str,
    pub tc: &'a str,
    pub rdc: &'a str,
    pub opt: &'a str,
    pub cudart: &'a str,
    pub archs: [&'a str; 2],
    pub fix: &'a str,
    pub load: &'a str,
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a str) -> Row<'a> {
        let cells: Vec<&str> = line.split_whitespace().collect();
        let [src, tc, rdc, opt, cudart, a, b, fix, load, ..] = cells[..] else { panic!("{line}") };
        Row { src, tc, rdc, opt, cudart, archs: [a, b], fix, load }
    }

    pub fn needs_cuda_11(&self) -> bool {
        self.tc.contains("t115") || self.cudart == "shared117"
    }

    fn nvcc(&self, side: usize) -> Command {
        let tool = if self.tc.starts_with("12") { Tool::Nvcc12 } else { Tool::Cuda13 };
        let mut command = Command::new(tool.home().join("bin/nvcc"));
        command.arg("-gencode").arg(match self.archs[side].strip_prefix('p') {
            Some(arch) => format!("arch=compute_{arch},code=compute_{arch}"),
            None => format!("arch=compute_{0},code=sm_{0}", self.archs[side]),
        });
        command.args(["-Xcompiler", "-fPIC"]);
        if self.tc.ends_with("fvis") {
            command.args(["-Xcompiler", "-fvisibility=hidden"]);
        }
        command
    }

    /// The objects of library `a` (0) or `b` (1).
    pub fn objects(&self, side: usize) -> Vec<PathBuf> {
        let compile = |source: &str, defines: &[String]| {
            let mut command = self.nvcc(side);
            command.args([if self.rdc == "rdc" { "-dc" } else { "-c" }, &format!("-{}", self.opt)]);
            if matches!(self.tc, "13old" | "13stub") {
                command.arg("-device-entity-has-hidden-visibility=false");
            }
            if matches!(self.tc, "13old" | "13hid") {
                command.arg("-static-global-template-stub=false");
            }
            if self.tc.contains("t115") {
                command.arg("-I").arg(Tool::Cuda11.home().join("cuda_cccl/include"));
            }
            if self.tc.ends_with("t115r") {
                command.arg("-D__cudaDeviceSynchronizeDeprecationAvoidance=cudaGetLastError");
            }
            command.args(self.tc.ends_with("cdp").then_some("-DCDP")).args(defines);
            built("object.o", command.arg(fixture(&format!("{source}.cu"))))
        };
        let main = Some(self.src.trim_end_matches("common")).filter(|main| !main.is_empty());
        let defines = [format!("-DLIB={}", ["a", "b"][side]), format!("-DLIB_NUMBER={}", side + 1)];
        let common = self.src.ends_with("common").then(|| compile("common", &[]));
        [compile(main.unwrap_or("mini"), &defines)].into_iter().chain(common).collect()
    }

    /// The link of one library, without its fix and its output.
    pub fn link(&self, side: usize) -> Command {
        let cuda_12 = Tool::Nvcc12.home().join("targets/x86_64-linux/lib");
        let (folder, runtime) = match self.cudart {
            "shared117" => (Tool::Cuda11.home().join("cuda_runtime/lib"), "libcudart.so.11.0"),
            _ if self.tc.starts_with("12") => (cuda_12, "libcudart.so.12"),
            _ => (Tool::Cuda13.home().join("lib"), "libcudart.so.13"),
        };
        let mut command = self.nvcc(side);
        command.arg("-shared").args(self.objects(side));
        if self.cudart != "static" {
            // nvcc asks for `libcudart.so`, which the wheels lack.
            let links = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(runtime);
            fs::create_dir_all(&links).unwrap();
            let _ = std::os::unix::fs::symlink(folder.join(runtime), links.join("libcudart.so"));
            command
                .args(["-cudart", "shared", "-L"])
                .arg(links)
                .args(["-Xlinker", "-rpath", "-Xlinker"])
                .arg(&folder);
        }
        command.arg("-L").arg(folder);
        command
    }

    /// Puts `liba.so`, `libb.so` and `main` into a new sandbox.
    pub fn build(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        for (side, name) in ["liba.so", "libb.so"].into_iter().enumerate() {
            let fix = self.fix.strip_suffix(["A", "B"][side]).unwrap_or(self.fix);
            let mut link = self.link(side);
            match fix {
                "bsym" => link.args(["-Xlinker", "-Bsymbolic"]),
                "bsymf" => link.args(["-Xlinker", "-Bsymbolic-functions"]),
                "vscript" => {
                    link.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(fixture("api.map"))
                }
                _ => &mut link,
            };
            sandbox.write(name, patched(&fs::read(built("lib.so", &mut link)).unwrap(), fix));
            if fix == "narrow" {
                sandbox.run(&format!("warplink isolate {name} -o {name}"));
            }
        }
        let mut gcc = Command::new("gcc");
        gcc.arg(fixture("main.c"));
        if self.load == "start" {
            let flags = ["-DLINKED", "-L.", "-la", "-lb", "-Wl,-rpath,$ORIGIN", "-o", "main"];
            crate::support::run(gcc.args(flags).current_dir(sandbox.root()));
        } else {
            sandbox.copy(built("main", gcc.arg("-ldl")), "main");
        }
        sandbox
    }

    /// The probes that fail when the sandbox's libraries run on the GPU.
    pub fn failures(&self, sandbox: &Sandbox) -> Vec<String> {
        let (status, text) = sandbox.text(&format!("./main {} ./liba.so ./libb.so", self.load));
        assert!(status == 0 && text.lines().count() >= 6, "{self:?}: {text}");
        text.lines().filter(|line| !line.ends_with(" ok")).map(str::to_owned).collect()
    }
}

/// The blunter repairs that were tried on the GPU, made without any of Warplink's code.
fn patched(bytes: &[u8], fix: &str) -> Vec<u8> {
    let (file, mut out) = (ElfFile64::<Endianness>::parse(bytes).unwrap(), bytes.to_vec());
    let start = |name| file.section_by_name(name).unwrap().file_range().unwrap().0 as usize;
    if fix == "symbolic" {
        let spare = (start(".dynamic")..)
            .step_by(16)
            .find(|at| bytes[*at..][..8] == u64::from(DT_NULL).to_le_bytes());
        out[spare.unwrap()] = DT_SYMBOLIC as u8;
    }
    for symbol in file.dynamic_symbols().filter(|symbol| !symbol.is_undefined()) {
        let name = symbol.name().unwrap();
        let is_kernel =
            ["k_same", "k_odr", "k_ptr", "_Z3k_l", "own_", "rd_"].iter().any(|k| name.contains(k));
        out[start(".dynsym") + 24 * symbol.index().0 + 5] |= match fix {
            "prot" => STV_PROTECTED,
            "protkern" if is_kernel => STV_PROTECTED,
            "protuniq" if symbol.elf_symbol().st_bind() == STB_GNU_UNIQUE => STV_PROTECTED,
            "hid" if !name.ends_with("_run") => STV_HIDDEN,
            _ => 0,
        };
    }
    out
}
