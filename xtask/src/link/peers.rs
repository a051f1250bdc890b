//! The linkers that Warplink is measured against.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warplink_testkit::Tool;

use super::recording::Recording;
use crate::process::Run;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// What llvm-bitcode-linker does: it optimizes everything, and then drops what is unused.
    Stock,
    /// The same tools, dropping first.
    Reordered,
}

pub struct Peers {
    /// The LLVM tools' names end in this, such as `-22`.
    suffix: String,
    bitcode_linker: Option<PathBuf>,
    /// The library that stand-ins for those tools use, if it is not rustc's LLVM that is measured.
    pub library: Option<PathBuf>,
}

impl Peers {
    pub fn of_llvm_23() -> Peers {
        let library = Some(Tool::Llvm23.home().join("lib/libLLVM.so.23.1"));
        Peers { suffix: "-23".into(), bitcode_linker: None, library }
    }

    fn tool(&self, name: &str) -> Result<Command> {
        let real = format!("{name}{}", self.suffix);
        let is_installed = Command::new(&real).arg("--version").read().is_ok();
        let (Some(library), false) = (&self.library, is_installed) else {
            return Ok(Command::new(real));
        };
        let mut stand_in = Command::new(std::env::current_exe()?);
        stand_in.arg("llvm-tool").arg(library).arg(name);
        Ok(stand_in)
    }

    pub fn find() -> Result<Peers> {
        let rustc = Command::new("rustc").arg("-vV").read()?;
        let field = |name: &str| {
            rustc
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .context("rustc -vV lacks a field")
        };
        let major = field("LLVM version: ")?.split('.').next().unwrap_or_default();
        let has_version = |suffix: &String| {
            Command::new(format!("opt{suffix}"))
                .arg("--version")
                .read()
                .is_ok_and(|text| text.contains(&format!("version {major}.")))
        };
        let suffix = [format!("-{major}"), String::new()].into_iter().find(has_version);
        let suffix = suffix.with_context(|| {
            format!("the tools of LLVM {major} are needed: apt-get install llvm-{major}")
        })?;
        let sysroot = PathBuf::from(Command::new("rustc").args(["--print", "sysroot"]).read()?);
        let linker = sysroot
            .join("lib/rustlib")
            .join(field("host: ")?)
            .join("bin/self-contained/llvm-bitcode-linker");
        Ok(Peers {
            suffix,
            bitcode_linker: Some(linker).filter(|linker| linker.is_file()),
            library: None,
        })
    }

    pub fn describe(&self) -> String {
        match &self.bitcode_linker {
            Some(linker) => format!("stock is {}", linker.display()),
            None => format!(
                "stock is llvm-link, opt and llc{}, as llvm-bitcode-linker runs them",
                self.suffix
            ),
        }
    }

    /// The commands that link the recording to `output`, in order.
    pub fn commands(
        &self,
        peer: Peer,
        recording: &Recording,
        output: &Path,
    ) -> Result<Vec<Command>> {
        if let Some(linker) = &self.bitcode_linker
            && peer == Peer::Stock
        {
            let mut command = Command::new(linker);
            let tools = linker.ancestors().nth(2).into_iter().map(Path::to_owned);
            let path = tools.chain(
                std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                    .collect::<Vec<_>>(),
            );
            command
                .args(&recording.arguments)
                .arg("-o")
                .arg(output)
                .env("PATH", std::env::join_paths(path)?);
            return Ok(vec![command]);
        }
        let [linked, optimized, symbols] =
            ["linked.bc", "optimized.bc", "symbols"].map(|name| recording.folder.join(name));
        std::fs::write(&symbols, recording.exports().collect::<Vec<_>>().join("\n"))?;
        let (mut link, mut opt, mut llc) =
            (self.tool("llvm-link")?, self.tool("opt")?, self.tool("llc")?);
        link.arg("--ignore-non-bitcode").args(recording.inputs()).arg("-o").arg(&linked);
        opt.arg(&linked)
            .arg("-o")
            .arg(&optimized)
            .arg("--internalize-public-api-file")
            .arg(symbols)
            .arg(match peer {
                Peer::Stock => "--passes=default<O3>,internalize,globaldce",
                Peer::Reordered => "--passes=internalize,globaldce,default<O3>",
            });
        llc.arg("--mcpu=sm_90").arg(&optimized).arg("-o").arg(output);
        Ok(vec![link, opt, llc])
    }
}

pub fn ptxas(ptx: &Path, cubin: &Path) -> Command {
    let mut command = super::cuda_tool("ptxas");
    command.arg("-arch=sm_90").arg(ptx).arg("-o").arg(cubin);
    command
}
