//! The arguments of `nvcc -dlink`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warplink::{Diagnostic, Emit, Target};
use warplink_formats::words::split_words;
use warplink_toolchain::env;

use super::options::{self, Word, items, lists};
use super::{Call, Named, nvlink};

const MODELLED: &str = "output-file/o= gpu-architecture/arch= gpu-code/code= generate-code/gencode= \
    library/l= library-path/L= dlink-time-opt/dlto link-time-opt/lto device-debug/G shared cubin fatbin \
    nvlink-options/Xnvlink= resource-usage/res-usage disable-warnings/w Werror= compiler-bindir/ccbin= \
    cudadevrt= forward-unknown-to-host-compiler forward-unknown-opts machine/m=";
/// nvcc gives these to nvlink when that optimizes, and otherwise has no use for them.
const FOR_LTO: &str = "maxrregcount= ptxas-options/Xptxas= split-compile= split-compile-extended=";
/// What nvcc's device link ignores, or uses only to compile the registration code.
const WITHOUT_EFFECT: &str = "device-link/dlink include-path/I= system-include/isystem= define-macro/D= \
    undefine-macro/U= optimize/O= debug/g std= compiler-options/Xcompiler= linker-options/Xlinker= \
    relocatable-device-code/rdc= cudart= threads/t= generate-line-info/lineinfo use_fast_math ftz= prec-div= \
    prec-sqrt= fmad= expt-relaxed-constexpr expt-extended-lambda extended-lambda default-stream= \
    Wno-deprecated-gpu-targets Wno-deprecated-declarations allow-unsupported-compiler diag-suppress= \
    diag-warn= diag-error= Xcudafe= display-error-number/err-no forward-unknown-to-host-linker";
/// Listed so that they are not read as `-l` or as the host compiler's.
const LOOKALIKES: &str =
    "lib link libdevice-directory/ldir= list-gpu-arch/arch-ls list-gpu-code/code-ls";
const SOURCES: [&str; 5] = ["cu", "c", "cc", "cpp", "cxx"];

/// Whether nvcc would give an option that it does not know to the host compiler, as CMake asks it to.
fn is_host_compilers(option: &str) -> bool {
    let is_nvccs = ["-fdevice", "-forward", "-frandom-seed", "-gen-", "-m32"]
        .iter()
        .any(|start| option.starts_with(start));
    !is_nvccs
        && ["-f", "-W", "-m", "-g", "-O", "-pthread", "-pipe", "-pedantic"]
            .iter()
            .any(|start| option.starts_with(start))
}

pub fn parse(words: &[OsString], call: &mut Call) -> Result<(), Diagnostic> {
    let [before, after] = [env::NVCC_PREPEND_FLAGS, env::NVCC_APPEND_FLAGS]
        .map(|flags| split_words(&flags.get().unwrap_or_default().to_string_lossy()));
    let words = options::read(
        &[&before[..], words, &after].concat(),
        &[MODELLED, FOR_LTO, WITHOUT_EFFECT, LOOKALIKES],
    )?;
    let has = |wanted: &[&str]| {
        words.iter().any(|word| matches!(word, Word::Known(name, _) if wanted.contains(name)))
    };
    let (forwards, is_lto) = (
        has(&["forward-unknown-to-host-compiler", "forward-unknown-opts"]),
        has(&["dlink-time-opt", "link-time-opt"]),
    );
    let (mut arch, mut codes, mut generated, mut has_runtime) =
        (None, Vec::new(), Vec::new(), true);
    let mut for_nvlink: Vec<OsString> = Vec::new();
    call.request.emit = Emit::Object;
    for word in words {
        let (name, value) = match word {
            Word::Known(name, value) => (name, value),
            Word::Unknown(option) if forwards && is_host_compilers(&option) => continue,
            Word::Unknown(option) => {
                call.unmodelled.get_or_insert(option);
                continue;
            }
            Word::Input(path) => {
                let path = PathBuf::from(path);
                if path
                    .extension()
                    .is_some_and(|extension| SOURCES.iter().any(|source| extension == *source))
                {
                    call.unmodelled.get_or_insert(path.display().to_string());
                }
                for_nvlink.push(path.into());
                continue;
            }
        };
        for_nvlink.extend(match (name, value.as_str()) {
            ("output-file" | "library" | "library-path", _) => {
                vec![format!("--{name}={value}").into()]
            }
            ("dlink-time-opt" | "link-time-opt", _) => vec!["-dlto".into()],
            ("device-debug", _) => vec!["-g".into()],
            ("resource-usage", _) => vec!["-v".into()],
            ("shared" | "disable-warnings", _) => vec![format!("--{name}").into()],
            ("Werror", _) if items(&value).any(|kind| kind == "all-warnings") => {
                vec!["-Werror".into()]
            }
            ("nvlink-options", _) => items(&value).flat_map(split_words).collect(),
            ("ptxas-options", _) if is_lto => vec![format!("--Xptxas={value}").into()],
            _ if is_lto && lists(FOR_LTO, name) => vec![format!("--{name}={value}").into()],
            _ => Vec::new(),
        });
        match (name, value.as_str()) {
            ("gpu-architecture", "all" | "all-major" | "native") | ("machine", "32") => {
                call.unmodelled.get_or_insert(format!("--{name}={value}"));
            }
            ("gpu-architecture", _) => arch = Some(value),
            ("gpu-code", _) => codes.push(value),
            ("generate-code", _) => generated
                .push(value.split_once("code=").map_or(value.clone(), |(_, code)| code.into())),
            ("cubin", _) => call.request.emit = Emit::Cubin,
            ("fatbin", _) => call.request.emit = Emit::Fatbin,
            ("compiler-bindir", _) => call.host_compiler = Some(value.into()),
            ("cudadevrt", kind) => has_runtime = kind != "none",
            _ if lists(LOOKALIKES, name) => call.unmodelled = Some(format!("--{name}")),
            _ => {}
        }
    }
    nvlink::parse(&for_nvlink, call)?;
    if codes.is_empty() {
        codes.extend(arch);
    }
    let names =
        codes.iter().chain(&generated).flat_map(|list| list.split([',', '[', ']', '"', '\\']));
    let names = names.filter(|name| !name.is_empty() && !name.starts_with("arch="));
    call.request.targets =
        Target::merged(names.map(nvlink::target).collect::<Result<Vec<_>, _>>()?);
    if call.request.emit == Emit::Cubin {
        call.request.targets.retain(|target| target.cubin);
    }
    call.named.extend(has_runtime.then(|| Named::Library("cudadevrt".into())));
    let extension = if cfg!(windows) && call.request.emit == Emit::Object {
        "obj"
    } else {
        call.request.emit.extension()
    };
    call.output.get_or_insert_with(|| Path::new("a_dlink").with_extension(extension));
    Ok(())
}
