//! What a command line of nvcc's or nvlink's asks for, as a typed request.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warplink::{Diagnostic, Emit, HostTarget, LinkRequest, Target};
use warplink_diagnostic::error;
use warplink_formats::words::split_words;
use warplink_link::{DropIn, HostInfo};
use warplink_toolchain::env;

use super::Tool;
use super::options::{self, Word, items};
use super::table::{Meaning, Spelling};

const SOURCE_EXTENSIONS: [&str; 5] = ["cu", "c", "cc", "cpp", "cxx"];

/// An input, as the command line names it.
pub enum Named {
    File(PathBuf),
    Library(String),
}

#[derive(Default)]
pub struct Call {
    /// It has no inputs yet, since libraries have still to be searched for.
    pub request: LinkRequest,
    pub drop_in: DropIn,
    pub named: Vec<Named>,
    pub folders: Vec<PathBuf>,
    pub host_compiler: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub registration: Option<PathBuf>,
    pub hides_warnings: bool,
    pub denies_warnings: bool,
    /// An option that only NVIDIA's tool can carry out.
    pub unmodelled: Option<String>,
}

/// The options whose effect depends on others, which may come later.
#[derive(Default)]
struct Deferred {
    arch: Option<String>,
    codes: Vec<String>,
    generated_codes: Vec<String>,
    for_lto: Vec<String>,
    for_ptxas: Vec<String>,
    /// Options that nvcc does not know, and that a host compiler may.
    for_host_compiler: Vec<String>,
    forwards_unknown: bool,
    has_device_debug: bool,
    optimizes_debug_code: bool,
    omits_runtime: bool,
}

impl Call {
    pub fn parse(tool: Tool, words: &[OsString]) -> Result<Call, Diagnostic> {
        let (mut call, mut deferred) = (Call::default(), Deferred::default());
        match tool {
            Tool::Nvcc => {
                let [before, after] = [env::NVCC_PREPEND_FLAGS, env::NVCC_APPEND_FLAGS]
                    .map(|flags| split_words(&flags.get().unwrap_or_default().to_string_lossy()));
                call.request.emit = Emit::Object;
                call.read(tool, &[&before, words, &after].concat(), &mut deferred)?;
                call.finish_as_nvcc(deferred)?;
            }
            Tool::Nvlink => {
                call.read(tool, words, &mut deferred)?;
                call.finish_as_nvlink(deferred)?;
            }
        }
        Ok(call)
    }

    fn read(
        &mut self,
        tool: Tool,
        words: &[OsString],
        deferred: &mut Deferred,
    ) -> Result<(), Diagnostic> {
        let (mut follows_unknown, mut for_nvlink) = (false, Vec::new());
        for word in options::read(tool, words)? {
            let may_be_value = std::mem::take(&mut follows_unknown);
            match word {
                Word::Known(option, value) if option.meaning == Meaning::NvlinkOptions => {
                    for_nvlink.extend(items(&value).flat_map(split_words));
                }
                Word::Known(option, value) => self.apply(tool, option, value, deferred)?,
                Word::Unknown(option) if tool == Tool::Nvlink => {
                    follows_unknown = !option.contains('=');
                    self.drop_in.has_side_effects = true;
                    self.drop_in.options.push(option);
                }
                Word::Unknown(option) if is_host_compilers(&option) => {
                    deferred.for_host_compiler.push(option);
                }
                Word::Unknown(option) => self.hand_over(option),
                Word::Input(value) if may_be_value && !value.is_file() => {
                    self.drop_in.options.push(value.to_string_lossy().into());
                }
                Word::Input(path) if tool == Tool::Nvcc && is_source(&path) => {
                    self.hand_over(path.display().to_string());
                }
                Word::Input(path) => self.named.push(Named::File(path)),
            }
        }
        // An option of nvlink's and its value may stand in two `-Xnvlink`s, so all are read at once.
        if for_nvlink.is_empty() { Ok(()) } else { self.read(Tool::Nvlink, &for_nvlink, deferred) }
    }

    fn apply(
        &mut self,
        tool: Tool,
        option: Spelling,
        value: String,
        deferred: &mut Deferred,
    ) -> Result<(), Diagnostic> {
        let bare = format!("--{}", option.for_nvlink);
        let passed = if option.takes_value { format!("{bare}={value}") } else { bare.clone() };
        let (drop_in, is_nvcc) = (&mut self.drop_in, tool == Tool::Nvcc);
        match option.meaning {
            Meaning::Output => self.output = Some(value.into()),
            Meaning::Library => {
                self.named.extend(items(&value).map(|name| Named::Library(name.into())))
            }
            Meaning::LibraryFolder if Path::new(&value).is_dir() => self.folders.push(value.into()),
            Meaning::LibraryFolder => self.folders.extend(items(&value).map(Into::into)),
            Meaning::Registration => self.registration = Some(value.into()),
            Meaning::HostCompiler => self.host_compiler = Some(value.into()),
            Meaning::Arch if is_nvcc && matches!(&*value, "all" | "all-major" | "native") => {
                self.hand_over(format!("--{}={value}", option.long));
            }
            Meaning::Arch => deferred.arch = Some(value),
            Meaning::Code => deferred.codes.push(value),
            Meaning::GenerateCode => deferred.generated_codes.push(value),
            Meaning::Machine if value != "64" => {
                self.hand_over(format!("--{}={value}", option.long))
            }
            Meaning::CpuArch => {
                self.request.host = (value == "AARCH64").then_some(HostTarget::LinuxAarch64);
                drop_in.cpu_arch = Some(value);
            }
            Meaning::Cubin => self.request.emit = Emit::Cubin,
            Meaning::Fatbin => self.request.emit = Emit::Fatbin,
            Meaning::DeviceRuntime => deferred.omits_runtime = value == "none",
            Meaning::LinkTimeOptimization => drop_in.lto = true,
            // nvcc names a folder that pip's toolkit leaves without the library.
            Meaning::NvvmFolder => {
                let folder = std::path::absolute(value).ok();
                drop_in.nvvm_folder =
                    folder.filter(|folder| folder.join("lib64/libnvvm.so").exists());
            }
            Meaning::DeviceDebug if is_nvcc => deferred.has_device_debug = true,
            Meaning::OptimizeDebugCode => deferred.optimizes_debug_code = true,
            Meaning::UseHostInfo | Meaning::IgnoreHostInfo => {
                let is_used = option.meaning == Meaning::UseHostInfo;
                let wanted = if is_used { HostInfo::Use } else { HostInfo::Ignore };
                if drop_in.host_info.replace(wanted).is_some_and(|earlier| earlier != wanted) {
                    let both = "`--use-host-info` and `--ignore-host-info`";
                    return Err(error!(USAGE, "{both} exclude each other"));
                }
            }
            Meaning::KernelsUsed => drop_in.kernels_used.push(value),
            Meaning::VariablesUsed => drop_in.variables_used.push(value),
            Meaning::KeepSystemLibraries => drop_in.keeps_runtime = true,
            Meaning::ReportArch => {
                drop_in.is_one_of_several = true;
                drop_in.options.push(passed);
            }
            Meaning::HideWarnings => {
                self.hides_warnings = true;
                drop_in.options.push(passed);
            }
            Meaning::DenyWarnings
                if !is_nvcc || items(&value).any(|kind| kind == "all-warnings") =>
            {
                self.denies_warnings = true;
                drop_in.options.push(bare);
            }
            Meaning::ForwardUnknown => deferred.forwards_unknown = true,
            Meaning::PassedForLto if is_nvcc => deferred.for_lto.push(passed),
            Meaning::PtxasOptions if is_nvcc => {
                deferred.for_ptxas.extend(items(&value).map(Into::into))
            }
            Meaning::Passed
            | Meaning::PassedForLto
            | Meaning::PtxasOptions
            | Meaning::DeviceDebug => {
                drop_in.options.push(passed);
            }
            Meaning::PassedWithFile => {
                drop_in.has_side_effects = true;
                drop_in.options.push(passed);
            }
            Meaning::HandOver => self.hand_over(format!("--{}", option.long)),
            Meaning::NoEffect
            | Meaning::Machine
            | Meaning::DenyWarnings
            | Meaning::OptionsFile
            | Meaning::NvlinkOptions => {}
        }
        Ok(())
    }

    fn hand_over(&mut self, reason: String) {
        self.unmodelled.get_or_insert(reason);
    }

    fn finish_as_nvcc(&mut self, mut deferred: Deferred) -> Result<(), Diagnostic> {
        if !deferred.forwards_unknown && !deferred.for_host_compiler.is_empty() {
            self.hand_over(deferred.for_host_compiler.remove(0));
        }
        if self.unmodelled.is_some() {
            return Ok(());
        }
        // With `-dopt`, nvcc takes `-G` to mean line information, which nvlink needs no option for.
        if deferred.has_device_debug && !deferred.optimizes_debug_code {
            if self.drop_in.lto {
                return Err(error!(USAGE, "`-dlto` cannot be combined with `-G`")
                    .help("use `-lineinfo` in place of `-G`, or leave out `-dlto`"));
            }
            self.drop_in.options.push("--debug".into());
        }
        if self.drop_in.lto {
            self.drop_in.options.append(&mut deferred.for_lto);
            if !deferred.for_ptxas.is_empty() {
                self.drop_in.options.push(format!("--Xptxas={}", deferred.for_ptxas.join(" ")));
            }
        }
        if deferred.codes.is_empty() {
            deferred.codes.extend(deferred.arch);
        }
        let lists = deferred.codes.iter().chain(&deferred.generated_codes);
        let names = lists.flat_map(|list| list.split([',', '[', ']', '"', '\\']));
        let names = names.map(|name| name.trim_start_matches("code="));
        let names = names.filter(|name| !name.is_empty() && !name.starts_with("arch="));
        self.request.targets = Target::merged(names.map(target).collect::<Result<Vec<_>, _>>()?);
        let emit = self.request.emit;
        if emit == Emit::Cubin {
            self.request.targets.retain(|target| target.cubin);
        }
        if !deferred.omits_runtime {
            self.named.push(Named::Library("cudadevrt".into()));
        }
        let extension =
            if cfg!(windows) && emit == Emit::Object { "obj" } else { emit.extension() };
        self.output.get_or_insert_with(|| Path::new("a_dlink").with_extension(extension));
        Ok(())
    }

    fn finish_as_nvlink(&mut self, deferred: Deferred) -> Result<(), Diagnostic> {
        self.request.targets.extend(deferred.arch.as_deref().map(target).transpose()?);
        self.request.emit = match self.request.targets[..] {
            [Target { cubin: false, .. }] => Emit::Fatbin,
            _ => Emit::Cubin,
        };
        if self.output.is_none() && self.request.emit == Emit::Cubin && self.unmodelled.is_none() {
            return Err(error!(USAGE, "there is no output file").help("name it with `-o`"));
        }
        Ok(())
    }
}

/// A virtual architecture is linked at run time, from the PTX or LTO-IR of each object.
fn target(name: &str) -> Result<Target, Diagnostic> {
    name.replace("lto_", "compute_").parse().map_err(|error| error!(USAGE, "{error}"))
}

fn is_source(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|source| extension == *source))
}

/// Whether an option that the table lacks has the form of a host compiler's, and not of a newer nvcc's.
fn is_host_compilers(option: &str) -> bool {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| option.starts_with(start));
    starts_with_any(&["-f", "-W", "-m", "-g", "-O", "-pthread", "-pipe", "-pedantic"])
        && !starts_with_any(&["-fdevice", "-forward", "-gen-"])
}
