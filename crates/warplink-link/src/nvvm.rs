//! The libNVVM back end. It takes the whole program as one unit.

use warplink_codegen::nvvm::Nvvm;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::summary::DebugLevel;
use warplink_target::Arch;

use crate::generate::{Failure, Generated};
use crate::split::Dialect;
use crate::{Emit, LinkRequest, OptLevel};

/// The one layout that the "NVVM IR Specification" supports.
const DATA_LAYOUT: &str = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-\
    f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64";

/// Below this, libNVVM reads the dialect of LLVM 7 alone.
pub fn reads_modern_ir(arch: Arch) -> bool {
    arch.number() >= 100
}

pub fn unreadable(why: &str) -> Diagnostic {
    Diagnostic::error(codes::NVVM_UNREADABLE, format!("libNVVM cannot take this IR: {why}"))
        .note("below sm_100 it reads only the textual IR of LLVM 7, with typed pointers")
        .help("use `--backend llvm`, which reads the IR of every LLVM up to its own")
}

pub fn dialect(nvvm: &Nvvm, request: &LinkRequest) -> Dialect {
    let numbers = nvvm.ir_version().map(|number| format!("i32 {number}"));
    // nvJitLink and nvlink drop, in silence, a kernel of LTO-IR that `llvm.used` does not list.
    let lists_roots = request.emit == Emit::LtoIr;
    Dialect { function_attributes: "", lists_roots, nvvm: Some((numbers.join(", "), DATA_LAYOUT)) }
}

pub fn options(request: &LinkRequest, arch: Arch, debug: DebugLevel) -> Vec<String> {
    let precision = request.precision;
    // libNVVM has only these two levels, and no full debug info beside optimization.
    let optimize = request.opt_level != OptLevel::O0 && debug != DebugLevel::Full;
    let mut options = vec![
        format!("-arch={}", arch.compute_name()),
        format!("-opt={}", if optimize { 3 } else { 0 }),
        format!("-ftz={}", u8::from(precision.ftz)),
        format!("-prec-div={}", u8::from(!precision.approximate_division)),
        format!("-prec-sqrt={}", u8::from(!precision.approximate_sqrt)),
        format!("-fma={}", u8::from(precision.fma)),
    ];
    options.extend((debug == DebugLevel::Full).then(|| "-g".into()));
    options.extend((request.emit == Emit::LtoIr).then(|| "-gen-lto".into()));
    options.extend(request.nvvm_options.iter().cloned());
    options
}

pub fn run(
    nvvm: &Nvvm,
    text: &str,
    libdevice: Option<&[u8]>,
    options: &[String],
    is_lto: bool,
) -> Result<Generated, Failure> {
    let generated = |code, log: String| match log.is_empty() {
        true => Ok(Generated::Code(code)),
        false => Ok(Generated::Warned(code, log)),
    };
    match nvvm.compile(text, libdevice, options) {
        Ok((code, log)) if is_lto => generated(code, log),
        Ok((code, log)) => {
            let ptx = String::from_utf8_lossy(&code);
            match unknown_intrinsic(&ptx) {
                Some(name) => {
                    Err(Failure::Backend(format!("libNVVM does not know the intrinsic `{name}`")))
                }
                None => generated(
                    without_lines_inside_calls(ptx.trim_end_matches('\0')).into_bytes(),
                    log,
                ),
            }
        }
        Err(log) if log.contains("parse ") => {
            let why = log
                .split_once("parse ")
                .map_or("", |(_, why)| why)
                .lines()
                .next()
                .unwrap_or_default();
            Err(Failure::Explained(unreadable(why).note(offending_line(text, &log))))
        }
        Err(log) if log.contains("-arch=") && log.contains("unsupported option") => {
            Err(Failure::Explained(
                Diagnostic::error(
                    codes::UNSUPPORTED_ARCH,
                    format!("this libNVVM cannot compile for {}", &options[0]["-arch=".len()..]),
                )
                .help("choose another `--arch`, or set CUDA_HOME to a toolkit that has this one"),
            ))
        }
        Err(log) if log.contains("unsupported option") => Err(Failure::Explained(
            Diagnostic::error(codes::USAGE, "this libNVVM does not take an option").note(log),
        )),
        Err(log) => Err(Failure::Backend(log)),
    }
}

pub fn warning(log: &str) -> Diagnostic {
    Diagnostic::warning(codes::BACKEND_WARNING, "libNVVM warns about this program").note(log)
}

/// For a call at line 0, libNVVM writes `.loc` between the parts of the one instruction.
fn without_lines_inside_calls(ptx: &str) -> String {
    let mut in_call = false;
    let kept = ptx.split_inclusive('\n').filter(|line| {
        let is_inside = in_call;
        in_call = (in_call || matches!(line.split_whitespace().next(), Some("call" | "call.uni")))
            && !line.contains(';');
        !(is_inside && line.trim_start().starts_with(".loc"))
    });
    kept.collect()
}

/// libNVVM takes an intrinsic that it does not know for an external function.
fn unknown_intrinsic(ptx: &str) -> Option<&str> {
    let declarations = ptx.lines().filter(|line| line.starts_with(".extern"));
    declarations.flat_map(str::split_whitespace).find(|word| word.starts_with("llvm."))
}

/// The log has a position such as `(12, 5)` in the merged text, which the user has never seen.
fn offending_line(text: &str, log: &str) -> String {
    let number =
        log.split_once('(').and_then(|(_, rest)| rest.split(',').next()?.parse::<usize>().ok());
    let line = number.and_then(|number| text.lines().nth(number.checked_sub(1)?));
    line.map(|line| format!("at: {}", line.trim().chars().take(200).collect::<String>()))
        .unwrap_or_default()
}
