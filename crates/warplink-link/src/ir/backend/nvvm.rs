//! The libNVVM back end. It takes the whole program as one unit.

use std::path::Path;

use warplink_cache::KeyBuilder;
use warplink_codegen::nvvm::Nvvm;
use warplink_diagnostic::{Diagnostic, codes, error, warning};
use warplink_formats::summary::DebugLevel;
use warplink_target::{Arch, Gpu, Version};
use warplink_toolchain::{Cuda, Search, fingerprint};

use super::{Entry, Failure, Generated, Generator, Task};
use crate::input::{Content, Origin, Source};
use crate::ir::self_test::load_llvm;
use crate::ir::split::Dialect;
use crate::model::{Abilities, CUDA_HELP, Options, cuda_part, unreadable_by_nvvm};
use crate::nvidia::{Complaint, Log};
use crate::request::{Emit, OptLevel};
use crate::resolve::Program;

pub const ENTRY: Entry = Entry {
    abilities: Abilities {
        name: "libNVVM",
        is_llvm: false,
        writes_lto_ir: true,
        links_libdevice: true,
        has_typed_pointers: true,
        has_nvidia_intrinsics: true,
        has_own_wide_numbers: true,
        needs_lines_of_calls: true,
        lacks: "abs ceil copysign fabs floor maximum maximumnum maxnum minimum minimumnum minnum \
            nearbyint rint round roundeven smax smin trunc umax umin",
        scalar_only: "bitreverse bswap ctlz ctpop cttz fma fmuladd sqrt",
        alternative: Some("`--backend llvm` accepts more"),
    },
    // From sm_100 on, its dialect is close enough to LLVM's that bitcode can go through as text.
    load_reader: |job, sources| {
        let targets = &job.request.targets;
        let is_modern =
            !targets.is_empty() && targets.iter().all(|target| target.arch.number() >= 100);
        let has_bitcode = sources
            .iter()
            .any(|source| source.origin != Origin::Libdevice && bitcode(source).is_some());
        (is_modern && has_bitcode).then(|| load_llvm(&[], job.cache.as_ref())).transpose()
    },
    load: |job, sources, _| {
        let (library, path) = load(&job.cuda)?;
        let libdevice =
            sources.iter().filter(|source| source.origin == Origin::Libdevice).find_map(bitcode);
        Ok(Box::new(Loaded { library, path, libdevice }))
    },
};

/// The one layout that the "NVVM IR Specification" supports.
const DATA_LAYOUT: &str = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-\
    f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64";

struct Loaded<'a> {
    library: Nvvm,
    path: &'a Path,
    libdevice: Option<&'a [u8]>,
}

fn bitcode<'a>(source: &Source<'a>) -> Option<&'a [u8]> {
    if let Content::Bitcode(bytes) = source.content { Some(bytes) } else { None }
}

/// Loads libNVVM into this process, which must be a worker.
pub fn load(search: &Search<Cuda>) -> Result<(Nvvm, &Path), Diagnostic> {
    let path = cuda_part(search, "libNVVM", |cuda| &cuda.libnvvm)?;
    let unusable = |error| format!("cannot use `{}` as libNVVM: {error}", path.display());
    let library = Nvvm::load(path)
        .map_err(|error| Diagnostic::error(codes::MISSING_TOOL, unusable(error)).help(CUDA_HELP))?;
    Ok((library, path))
}

impl Generator for Loaded<'_> {
    fn identify(&self, key: KeyBuilder) -> KeyBuilder {
        key.part(fingerprint(self.path)).part(self.libdevice.unwrap_or_default())
    }

    fn dialect(&self, options: &Options) -> Dialect {
        let numbers = self.library.ir_version().map(|number| format!("i32 {number}"));
        // nvJitLink and nvlink drop, in silence, a kernel of LTO-IR that `llvm.used` does not list.
        let lists_roots = options.emit == Emit::LtoIr;
        Dialect {
            function_attributes: "",
            lists_roots,
            nvvm: Some((numbers.join(", "), DATA_LAYOUT)),
        }
    }

    /// It writes its own version, whatever it is told.
    fn ptx_version(&self, _: Arch, _: &Program) -> Result<Version, Diagnostic> {
        Ok(Version::new(0, 0))
    }

    fn loses_system_scope(&self, task: &Task<'_>) -> bool {
        task.program.has_rust()
    }

    fn settings(&self, task: &Task<'_>) -> String {
        options(task).join(" ")
    }

    fn generate(&self, task: &Task<'_>) -> Result<Generated, Failure> {
        let libdevice = if task.text.contains("__nv_") { self.libdevice } else { None };
        let outcome = self.library.compile(&task.text, libdevice, &options(task));
        let (mut code, log) = outcome.map_err(|log| explain(Log(log), task))?;
        if task.options.emit != Emit::LtoIr {
            let ptx = String::from_utf8_lossy(&code);
            if let Some(name) = unknown_intrinsic(&ptx) {
                return Err(format!("libNVVM does not know the intrinsic `{name}`").into());
            }
            code = without_lines_inside_calls(ptx.trim_end_matches('\0')).into();
        }
        let warning = warning!(BACKEND_WARNING, "libNVVM warns about this program");
        Ok(Generated::Code(code, (!log.is_empty()).then(|| warning.note(log))))
    }
}

fn options(Task { options: request, arch, program, .. }: &Task<'_>) -> Vec<String> {
    let (precision, debug) = (request.precision, program.debug);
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

fn explain(log: Log, task: &Task<'_>) -> Failure {
    let explained = log.complaints().find_map(|complaint| match complaint {
        // The position is in the merged text, which the user has never seen.
        Complaint::Unreadable(why, number) => {
            let line = number.and_then(|number| task.text.lines().nth(number.checked_sub(1)?));
            Some(
                unreadable_by_nvvm(why)
                    .note(line.map(|line| format!("at: {:.200}", line.trim())).unwrap_or_default()),
            )
        }
        Complaint::UnknownArch => Some(
            error!(
                UNSUPPORTED_ARCH,
                "this libNVVM cannot compile for {}",
                task.arch.compute_name()
            )
            .help(Gpu::from(task.arch).older_toolkit_advice().unwrap_or_else(|| {
                "choose another `--arch`, or set CUDA_HOME to a toolkit that has this one".into()
            })),
        ),
        Complaint::UnknownOption => {
            Some(error!(USAGE, "this libNVVM does not take an option").note(&log.0))
        }
        _ => None,
    });
    explained.map_or(Failure::Backend(log.0), Failure::Explained)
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
