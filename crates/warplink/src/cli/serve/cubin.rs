//! Numba's last step: nvJitLink makes a cubin of the kernel and of what the user links to it. If it
//! aborts, this process ends and the plug-in reports that.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warplink::{Diagnostic, Diagnostics};
use warplink_codegen::nvjitlink::{Failure, Input, JitLink, Kind};
use warplink_diagnostic::{codes, demangle};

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
            inputs.push(Input { kind: self::kind(kind, name)?, name, bytes });
        }
        self.store.get_or(task, &contents, || {
            let library = self.library()?;
            let mut options = task.options.clone();
            // nvJitLink crashes when it optimizes LTO-IR that has full debug info.
            if task.debug && options.iter().any(|option| option == "-lto") {
                options.push("-O0".into());
            }
            // To reach its own cache, nvJitLink would start the driver in this process.
            let uncached = [&options[..], &["-no-cache".into()]].concat();
            let output = match library.link(&inputs, &uncached) {
                Err(Failure::UnknownOption(_)) => library.link(&inputs, &options),
                outcome => outcome,
            };
            let output = output
                .map_err(|(Failure::UnknownOption(log) | Failure::Other(log))| explain(&log))?;
            Ok(Product {
                code: output.cubin,
                info_log: output.info_log,
                error_log: output.error_log,
                ..Product::default()
            })
        })
    }

    fn library(&mut self) -> Result<&JitLink, Diagnostic> {
        let missing = |why: String| Diagnostic::error(codes::MISSING_TOOL, why);
        let path = self.path.ok_or_else(|| missing("Numba found no nvJitLink".into()))?;
        let library = self.library.take().map_or_else(|| JitLink::load(path), Ok);
        let unusable =
            |error| missing(format!("cannot use `{}` as nvJitLink: {error}", path.display()));
        Ok(self.library.insert(library.map_err(unusable)?))
    }
}

fn kind(word: &str, name: &str) -> Result<Kind, Diagnostic> {
    Ok(match word {
        "cubin" => Kind::Cubin,
        "ptx" => Kind::Ptx,
        "ltoir" => Kind::LtoIr,
        "fatbin" => Kind::Fatbin,
        "object" => Kind::Object,
        "library" => Kind::Archive,
        _ => {
            let headline =
                format!("`{name}` is of the kind `{word}`, which nvJitLink does not take");
            return Err(Diagnostic::error(codes::UNSUPPORTED_INPUT, headline));
        }
    })
}

fn explain(log: &str) -> Diagnostic {
    // In the words of the linker, and of the assembler when there is one module.
    let leads = ["Undefined reference to '", "Unresolved extern function '"];
    match leads.iter().find_map(|lead| log.split_once(lead)?.1.split('\'').next()) {
        Some(name) => {
            let headline = format!("`{}` is used but never defined", demangle(name));
            Diagnostic::error(codes::UNDEFINED_SYMBOL, headline).help(
                "name the file that defines it in `link=` of `cuda.declare_device` or `cuda.jit`",
            )
        }
        None => Diagnostic::error(codes::ASSEMBLER_FAILED, "nvJitLink could not make a cubin"),
    }
    .note(log.trim())
}
