//! nvlink's arguments.

use std::ffi::OsString;
use std::path::Path;

use warplink::{Diagnostic, Emit, HostTarget, Target};

use super::options::{self, Word, items, lists};
use super::{Call, Named, usage};

const MODELLED: &str = "arch= output-file/o= library/l= library-path/L= register-link-binaries= \
    host-ccbin= link-time-opt/lto dlto nvvmpath=";
/// Passed on, and their effect is all in nvlink's output and log, so that it can be cached.
const PASSED: &str = "machine/m= cpu-arch= debug/g shared verbose/v report-arch disable-warnings/w \
    warning-as-error/Werror disable-infos extra-warnings/extrawarn suppress-arch-warning suppress-debug-info \
    suppress-stack-size-warning preserve-relocs use-host-info ignore-host-info kernels-used= variables-used= \
    keep-system-libraries dump-callgraph dump-callgraph-no-demangle maxrregcount= Xptxas= Xnvvm= \
    split-compile= split-compile-extended= Ofast-compile/Ofc=";
const WITH_FILES: &str = "time= uidx-file/uidx=";
/// These ask for something other than a linked cubin.
const OTHER_JOBS: &str =
    "help/h version/V relocatable-link/r gen-host-linker-script/ghls= emit-ptx";

/// A virtual architecture is linked at run time, from the PTX or LTO-IR of each object.
pub fn target(name: &str) -> Result<Target, Diagnostic> {
    name.replace("lto_", "compute_").parse().map_err(|error| usage(format!("{error}")))
}

pub fn parse_whole(words: &[OsString], call: &mut Call) -> Result<(), Diagnostic> {
    parse(words, call)?;
    call.request.emit = match call.request.targets[..] {
        [Target { cubin: false, .. }] => Emit::Fatbin,
        _ => Emit::Cubin,
    };
    let has_output = call.output.is_some() || call.request.emit == Emit::Fatbin;
    match has_output || call.unmodelled.is_some() {
        true => Ok(()),
        false => Err(usage("there is no output file").help("name it with `-o`")),
    }
}

pub fn parse(words: &[OsString], call: &mut Call) -> Result<(), Diagnostic> {
    let mut follows_unknown = false;
    for word in options::read(words, &[MODELLED, PASSED, WITH_FILES, OTHER_JOBS])? {
        let may_be_value = std::mem::take(&mut follows_unknown);
        let (name, value) = match word {
            Word::Known(name, value) => (name, value),
            Word::Input(value) if may_be_value && !Path::new(&value).is_file() => {
                call.drop_in.options.push(value.to_string_lossy().into());
                continue;
            }
            Word::Input(path) => {
                call.named.push(Named::File(path.into()));
                continue;
            }
            Word::Unknown(option) => {
                (follows_unknown, call.drop_in.has_side_effects) = (!option.contains('='), true);
                call.drop_in.options.push(option);
                continue;
            }
        };
        match name {
            "arch" => call.request.targets = vec![target(&value)?],
            "output-file" => call.output = Some(value.into()),
            "library" => call.named.extend(items(&value).map(|name| Named::Library(name.into()))),
            "library-path" if Path::new(&value).is_dir() => call.folders.push(value.into()),
            "library-path" => call.folders.extend(items(&value).map(Into::into)),
            "register-link-binaries" => call.registration = Some(value.into()),
            "host-ccbin" => call.host_compiler = Some(value.into()),
            "link-time-opt" | "dlto" => call.drop_in.lto = true,
            // nvcc names a folder that pip's toolkit leaves without the library.
            "nvvmpath" => {
                let folder = std::path::absolute(value)
                    .ok()
                    .filter(|folder| folder.join("lib64/libnvvm.so").exists());
                call.drop_in
                    .options
                    .extend(folder.map(|folder| format!("--nvvmpath={}", folder.display())));
            }
            _ if lists(OTHER_JOBS, name) => call.unmodelled = Some(format!("--{name}")),
            _ => {
                call.drop_in.has_side_effects |= lists(WITH_FILES, name);
                call.drop_in.is_one_of_several |= name == "report-arch";
                call.hides_warnings |= name == "disable-warnings";
                call.denies_warnings |= name == "warning-as-error";
                if name == "cpu-arch" && value == "AARCH64" {
                    call.request.host = Some(HostTarget::LinuxAarch64);
                }
                call.drop_in
                    .options
                    .push(format!("--{name}{}{value}", if value.is_empty() { "" } else { "=" }));
            }
        }
    }
    Ok(())
}
