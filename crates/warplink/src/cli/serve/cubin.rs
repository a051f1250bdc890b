//! Numba's last step: nvJitLink makes a cubin of the kernel and of what the user links to it. If it
//! aborts, this process ends and the plug-in reports that.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warplink::{Diagnostic, Diagnostics};
use warplink_codegen::nvjitlink::{Input, JitLink, Output};
use warplink_diagnostic::error;
use warplink_link::nvjitlink;

use super::{Args, Product, Store};

#[derive(Serialize, Deserialize)]
pub struct Task {
    options: Vec<String>,
    /// For each input: its kind, in cuda.core's words, and its name.
    inputs: Vec<(String, String)>,
    /// Whether the kernel has full debug info.
    debug: bool,
}

pub struct Linker<'l> {
    store: &'l Store,
    path: Option<&'l Path>,
    /// Loaded at the first miss.
    library: Option<JitLink>,
}

impl<'l> Linker<'l> {
    pub fn new(args: &'l Args, store: &'l Store) -> Self {
        Linker { store, path: args.nvjitlink.as_deref(), library: None }
    }

    pub fn run(&mut self, task: &Task, contents: Vec<Vec<u8>>) -> Result<Product, Diagnostics> {
        let mut inputs = Vec::new();
        for ((kind, name), bytes) in task.inputs.iter().zip(&contents) {
            inputs.push(Input { kind: nvjitlink::kind(kind, name)?, name, bytes });
        }
        self.store.get_or(task, &contents, || {
            let Output { cubin: code, info_log, error_log } =
                nvjitlink::link(self.library()?, &inputs, &task.options, task.debug)?;
            Ok(Product { code, info_log, error_log, ..Product::default() })
        })
    }

    fn library(&mut self) -> Result<&JitLink, Diagnostic> {
        let path = self.path.ok_or_else(|| error!(MISSING_TOOL, "Numba found no nvJitLink"))?;
        let library = self.library.take().map_or_else(|| JitLink::load(path), Ok);
        let unusable =
            |error| error!(MISSING_TOOL, "cannot use `{}` as nvJitLink: {error}", path.display());
        Ok(self.library.insert(library.map_err(unusable)?))
    }
}
