//! nvJitLink, with which Numba makes a cubin of a kernel and of what the user links to it.

use warplink_codegen::nvjitlink::{Failure, Input, JitLink, Kind, Output};
use warplink_diagnostic::{Diagnostic, codes, error};

use super::{Complaint, Log};
use crate::model::shown;

/// `is_debug` says that the kernel has full debug info.
pub fn link(
    library: &JitLink,
    inputs: &[Input<'_>],
    options: &[String],
    is_debug: bool,
) -> Result<Output, Diagnostic> {
    let mut options = options.to_vec();
    // nvJitLink crashes when it optimizes LTO-IR that has full debug info.
    if is_debug && options.iter().any(|option| option == "-lto") {
        options.push("-O0".into());
    }
    // To reach its own cache, nvJitLink would start the driver in this process.
    let output = match library.link(inputs, &[&options[..], &["-no-cache".into()]].concat()) {
        Err(Failure::UnknownOption(_)) => library.link(inputs, &options),
        outcome => outcome,
    };
    output.map_err(|(Failure::UnknownOption(log) | Failure::Other(log))| explain(&Log(log)))
}

fn explain(log: &Log) -> Diagnostic {
    let undefined = log.complaints().find_map(|complaint| match complaint {
        Complaint::Undefined(name) => {
            Some(error!(UNDEFINED_SYMBOL, "{} is used but never defined", shown(name)).help(
                "name the file that defines it in `link=` of `cuda.declare_device` or `cuda.jit`",
            ))
        }
        _ => None,
    });
    let other = || error!(ASSEMBLER_FAILED, "nvJitLink could not make a cubin");
    undefined.unwrap_or_else(other).note(log.0.trim())
}

/// The kind of the input `name`, from cuda.core's word for it.
pub fn kind(word: &str, name: &str) -> Result<Kind, Diagnostic> {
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
