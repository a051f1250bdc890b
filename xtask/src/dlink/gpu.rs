//! `cargo xtask gpu-dlink`: programs that Warplink device-linked, each of which checks its own results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use warplink_testkit::{Tool, cmake, device_rustc, root};

use super::{nvcc, warplink};
use crate::link::{prepare, target_dir};
use crate::process::Run;

const RUN: &str = r#"#!/bin/sh
# Needs an sm_90 GPU and its driver.
cd "$(dirname "$0")"
export LD_LIBRARY_PATH="$PWD:$LD_LIBRARY_PATH"
status=0
for program in *.program; do
  if output=$(timeout 20 "./$program" 2>&1); then echo "PASS $program: $output"; else echo "FAIL $program: $output"; status=1; fi
done
for linker in nvcc warplink; do
  output=$(timeout 20 ./two-libraries global "./a-$linker.so" "./b-$linker.so" 2>&1 | tr '\n' ' ')
  case "$linker: $output" in
    "warplink: a: ok b: ok " | "nvcc: a: ok b: cuda"*) echo "PASS common.cu, $linker: $output" ;;
    *) echo "FAIL common.cu, $linker: $output"; status=1 ;;
  esac
done
# The programs take turns, and each kernel's best time counts. `nvcc-plain` has no link-time optimization.
for round in 1 2 3; do
  for name in nvcc warplink warplink-build nvcc-plain; do timeout 20 "./$name.lto" | sed "s/^/$name /"; done
done | awk '
  NF != 4 { print "FAIL lto: " $0; failed = 1; next }
  { sum[$1, $2] = $3; if (!(($1, $2) in best) || $4 < best[$1, $2]) best[$1, $2] = $4 }
  END {
    split("hash polynomial", kernels); split("warplink warplink-build", names)
    for (k = 1; k <= 2; k++) for (n = 1; n <= 2; n++) {
      kernel = kernels[k]; ours = best[names[n], kernel]; theirs = best["nvcc", kernel]
      is_same = ours > 0 && (sum[names[n], kernel] "") == (sum["nvcc", kernel] "")
      is_good = is_same && ours <= 1.03 * theirs
      printf "%s lto, %s, %s: %s results, %.1f us against %.1f with nvcc and %.1f with no LTO\n",
        is_good ? "PASS" : "FAIL", names[n], kernel, is_same ? "the same" : "other", ours, theirs, best["nvcc-plain", kernel]
      if (!is_good) failed = 1
    }
    exit failed
  }' || status=1
exit $status
"#;

const LIBRARY: &str = r#"#include <cstdio>
void common_launch(int *);
static __global__ void own(int *p) { *p += 1; }
extern "C" void RUN() {
  int *device, host = 0;
  cudaMalloc(&device, 4), cudaMemset(device, 0, 4);
  own<<<1, 1>>>(device);
  cudaError_t error = cudaGetLastError();
  cudaMemcpy(&host, device, 4, cudaMemcpyDeviceToHost);
  printf("%s: %s\n", NAME, error ? cudaGetErrorName(error) : host == 1 ? "ok" : "wrong");
}
"#;

struct Programs {
    scratch: PathBuf,
    bundle: PathBuf,
}

impl Programs {
    /// The host link, which makes no device link of its own.
    fn program(&self, name: &str, objects: &str) -> Result<()> {
        let mut link = nvcc(&self.scratch, &format!("--no-device-link -Xlinker -s {objects} -o"));
        link.arg(self.bundle.join(format!("{name}.program"))).run()
    }

    fn features(&self) -> Result<()> {
        let fixtures = root().join("crates/warplink/tests/dlink/fixtures");
        let compile = |flags: &str, source: &str, object: &str| {
            nvcc(&self.scratch, &format!("-dc {flags} -o {object}"))
                .arg(fixtures.join(source))
                .run()
        };
        nvcc(&self.scratch, "-c").arg(fixtures.join("main.cpp")).run()?;
        for (name, flags, link) in [
            ("plain", "-arch=sm_90", "-arch=sm_90"),
            ("debug", "-arch=sm_90 -G", "-arch=sm_90 -G"),
            ("lto", "-gencode arch=compute_90,code=lto_90", "-arch=sm_90 -dlto -w"),
            ("jit", "-arch=sm_80", "-gencode arch=compute_80,code=[sm_80,compute_80]"),
            ("virtual", "-arch=compute_80", "-arch=compute_80"),
        ] {
            let mut objects = "callers.o nested.o".to_owned();
            for source in ["callers", "callees", "nested"] {
                compile(flags, &format!("{source}.cu"), &format!("{source}.o"))?;
            }
            if name == "plain" {
                compile("-arch=sm_90 -DCHECK=check_thrust", "algorithms.cu", "thrust.o")?;
                objects += " thrust.o";
            }
            Command::new("ar")
                .current_dir(&self.scratch)
                .args(["rcs", "libcallees.a", "callees.o"])
                .run()?;
            warplink(&self.scratch, &format!("dlink {link} {objects} -L. -lcallees -o link.o"))
                .run()?;
            self.program(
                &format!("features-{name}"),
                &format!("main.o {objects} link.o libcallees.a"),
            )?;
            if name == "plain" {
                // An option that is not modelled, so that nvcc runs Warplink as its nvlink.
                warplink(
                    &self.scratch,
                    &format!(
                        "dlink {link} -Xfatbin -compress-all {objects} libcallees.a -o link.o"
                    ),
                )
                .run()?;
                self.program("features-nvlink", &format!("main.o {objects} link.o libcallees.a"))?;
            }
        }
        Ok(())
    }

    fn mixed(&self) -> Result<()> {
        let example = root().join("examples/mixed");
        nvcc(&self.scratch, "-dc -arch=sm_90").arg(example.join("functions.cu")).run()?;
        nvcc(&self.scratch, "-ptx -rdc=true -arch=sm_90")
            .arg(example.join("functions.cu"))
            .run()?;
        nvcc(&self.scratch, "-c -o host.o").arg(example.join("main.cpp")).run()?;
        for (name, input, flags) in [
            ("nvlink", "functions.o", "-O"),
            ("ptx", "functions.ptx", "-O"),
            ("debug", "functions.o", "-g"),
        ] {
            let mut rustc = device_rustc(crate::link::warplink().get_program().as_ref());
            rustc
                .current_dir(&self.scratch)
                .env("CUDA_HOME", Tool::Cuda13.home())
                .arg(example.join("kernels.rs"));
            rustc.args(["--crate-type=cdylib", "-Ctarget-cpu=sm_90", flags, "-o", "module.o"]);
            rustc.arg(format!("-Clink-args={input} --emit=object --symbol=mixed")).run()?;
            self.program(&format!("mixed-{name}"), "host.o module.o")?;
        }
        Ok(())
    }

    fn cmake(&self) -> Result<()> {
        let (build, linker) = (self.scratch.join("cmake"), crate::link::warplink());
        cmake::configure(&root().join("examples/cmake"), &build, linker.get_program().as_ref())
            .read()?;
        cmake::build(&build).read()?;
        fs::copy(build.join("libsquares.so"), self.bundle.join("libsquares.so"))?;
        Ok(fs::copy(build.join("example"), self.bundle.join("cmake.program")).map(drop)?)
    }

    /// One program with link-time optimization, as nvcc and as Warplink link it.
    fn link_time_optimization(&self) -> Result<()> {
        let (source, toolkit) = (root().join("gpu/lto"), self.scratch.join("toolkit"));
        cmake::link_toolkit(&toolkit)?;
        let module = root().join("crates/warplink/cmake/Warplink.cmake");
        let compiler = format!("-DCMAKE_CUDA_COMPILER={}", toolkit.join("bin/nvcc").display());
        for (name, flag) in [
            ("nvcc", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON".into()),
            ("nvcc-plain", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF".into()),
            ("warplink", format!("-DCMAKE_PROJECT_INCLUDE={}", module.display())),
        ] {
            let build = self.scratch.join(format!("lto-{name}"));
            cmake::configure(&source, &build, crate::link::warplink().get_program().as_ref())
                .args([
                    &compiler,
                    &flag,
                    "-DCMAKE_CUDA_ARCHITECTURES=90",
                    "-DCMAKE_EXE_LINKER_FLAGS=-s",
                ])
                .read()?;
            let log = cmake::build(&build).read()?;
            ensure!(
                log.contains("\" dlink ") == (name == "warplink"),
                "the wrong linker made {name}.lto"
            );
            fs::copy(build.join("lto"), self.bundle.join(format!("{name}.lto")))?;
        }
        warplink(&self.scratch, "build --cuda-flag=-dlto --arch sm_90 -o lto.o")
            .args(["main.cu", "steps.cu"].map(|name| source.join(name)))
            .run()?;
        let mut link = nvcc(&self.scratch, "--no-device-link -Xlinker -s lto.o -o");
        link.arg(self.bundle.join("warplink-build.lto")).run()
    }

    /// Two libraries that both have one relocatable object.
    fn common(&self) -> Result<()> {
        let fixtures = root().join("crates/warplink/tests/check/fixtures");
        Command::new("cc")
            .arg(fixtures.join("main.c"))
            .args(["-ldl", "-o"])
            .arg(self.bundle.join("two-libraries"))
            .run()?;
        nvcc(&self.scratch, "-dc -arch=sm_90 -Xcompiler -fPIC")
            .arg(fixtures.join("common.cu"))
            .run()?;
        for name in ["a", "b"] {
            let source = LIBRARY
                .replace("RUN", &format!("{name}_run"))
                .replace("NAME", &format!("\"{name}\""));
            fs::write(self.scratch.join(format!("{name}.cu")), source)?;
            nvcc(&self.scratch, &format!("-dc -arch=sm_90 -Xcompiler -fPIC {name}.cu")).run()?;
            let line = format!("-dlink -arch=sm_90 -Xcompiler -fPIC {name}.o common.o -o link.o");
            for (linker, mut command) in [
                ("nvcc", nvcc(&self.scratch, &line)),
                ("warplink", warplink(&self.scratch, &format!("dlink {line}"))),
            ] {
                command.run()?;
                let mut link = nvcc(
                    &self.scratch,
                    &format!("-shared --no-device-link -Xlinker -s {name}.o common.o link.o -o"),
                );
                link.arg(self.bundle.join(format!("{name}-{linker}.so"))).run()?;
            }
        }
        Ok(())
    }
}

fn write_script(path: &Path) -> Result<()> {
    fs::write(path, RUN)?;
    Command::new("chmod").arg("+x").arg(path).run()
}

pub fn run() -> Result<()> {
    prepare()?;
    let scratch = tempfile::tempdir()?;
    let programs =
        Programs { scratch: scratch.path().into(), bundle: target_dir().join("gpu-dlink") };
    if programs.bundle.exists() {
        fs::remove_dir_all(&programs.bundle)?;
    }
    fs::create_dir_all(&programs.bundle)?;
    programs.mixed()?;
    programs.cmake()?;
    programs.link_time_optimization()?;
    programs.common()?;
    programs.features()?;
    write_script(&programs.bundle.join("run"))?;
    println!("on a machine with an sm_90 GPU, run {}/run", programs.bundle.display());
    Ok(())
}
