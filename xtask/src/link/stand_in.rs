//! `llvm-link`, `opt` and `llc` for a release of LLVM of which only the library can be had. Each is a
//! process of its own that makes the calls which the real tool makes for the peers' arguments.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use warplink_codegen::llvm::{Llvm, Module};
use warplink_formats::{archive, bitcode};

#[derive(clap::Args)]
pub struct Call {
    /// The LLVM shared library.
    library: PathBuf,
    tool: String,
    inputs: Vec<PathBuf>,
    #[arg(short)]
    output: PathBuf,
    #[arg(long)]
    ignore_non_bitcode: bool,
    #[arg(long)]
    internalize_public_api_file: Option<String>,
    #[arg(long, default_value = "")]
    passes: String,
    #[arg(long)]
    mcpu: Option<String>,
}

pub fn run(call: &Call) -> Result<()> {
    let exports = call.internalize_public_api_file.iter();
    let options: Vec<_> =
        exports.map(|file| format!("-internalize-public-api-file={file}")).collect();
    let llvm = Llvm::load(&call.library, &options).map_err(Error::msg)?;
    let files = call.inputs.iter().map(PathBuf::as_path).map(read).collect::<Result<Vec<_>>>()?;
    let context = llvm.context();
    // Like `llvm-link`, this joins an archive's members before it adds them to the rest.
    let archives = files.iter().filter(|members| !members.is_empty());
    let module = join(archives.map(|members| join(members.iter().map(|m| context.lazy_module(m)))));
    let mut module = module.map_err(Error::msg)?;
    module.verify().map_err(Error::msg)?;
    let arch = call.mcpu.as_deref().unwrap_or("sm_90").parse()?;
    let machine = llvm.machine(arch, None, 2).map_err(Error::msg)?;
    if call.tool == "opt" {
        machine.run_passes(&mut module, &call.passes).map_err(Error::msg)?;
    }
    let output = if call.tool == "llc" {
        machine.emit_ptx(module).map_err(Error::msg)?.into()
    } else {
        module.bitcode()
    };
    Ok(fs::write(&call.output, output)?)
}

fn join<'c>(
    mut modules: impl Iterator<Item = Result<Module<'c>, String>>,
) -> Result<Module<'c>, String> {
    let mut first = modules.next().unwrap_or(Err("there is no input".into()))?;
    first.functions().for_each(|function| first.materialize(function));
    modules.try_for_each(|other| first.link(other?))?;
    Ok(first)
}

/// The bitcode of a file, or of each member of an archive.
fn read(path: &Path) -> Result<Vec<Vec<u8>>> {
    let bytes = fs::read(path)?;
    if !archive::is_archive(&bytes) {
        return Ok(vec![bytes]);
    }
    let members = archive::members(&bytes)?.into_iter().filter_map(|member| member.data);
    Ok(members.filter(|data| bitcode::is_bitcode(data)).map(<[u8]>::to_vec).collect())
}
