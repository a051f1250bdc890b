//! What to link, and how. Repro archives store this, so a field that is added needs a default.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warplink_target::{Arch, Target, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkRequest {
    pub inputs: Vec<Input>,
    /// When empty: the inputs' own target, else `fallback_arch`, else sm_75.
    pub targets: Vec<Target>,
    pub fallback_arch: Option<Arch>,
    pub emit: Emit,
    pub opt_level: OptLevel,
    pub debug_info: DebugInfo,
    pub backend: Backend,
    pub precision: Precision,
    /// Functions and variables to keep beside the kernels. With `None`, every externally visible
    /// variable is kept.
    pub exports: Option<Vec<String>>,
    /// More of the same, from a version script.
    #[doc(hidden)]
    pub export_patterns: Vec<crate::model::ExportPattern>,
    /// rustc ran without the passes that copy calls, so two calls of a barrier are what was written.
    #[doc(hidden)]
    pub calls_are_as_written: bool,
    /// Keep device functions and allow undefined symbols, for a later device link.
    pub relocatable: bool,
    /// Has no effect: every link assembles its kernels apart, and with no cost to their code.
    pub incremental: bool,
    /// With `relocatable`: drop the `linkonce` definitions that nothing uses, as a compiler would.
    #[doc(hidden)]
    pub drop_linkonce: bool,
    /// Given to libNVVM as they are.
    #[doc(hidden)]
    pub nvvm_options: Vec<String>,
    /// Optimize the program as one unit, and assemble it as one.
    pub unsplit: bool,
    /// Compile and assemble each kernel by itself however small it is, which tests the splitting.
    #[doc(hidden)]
    pub splits_finely: bool,
    /// The oldest PTX version to use; the code may need a newer one.
    pub ptx_version: Option<Version>,
    /// For [`Emit::Object`], the name of the module's bytes. When `None`, `cuda_module`.
    pub symbol: Option<String>,
    /// For [`Emit::Object`]. When `None`, the inputs' own, else this machine's.
    pub host: Option<HostTarget>,
    #[doc(hidden)]
    pub drop_in: Option<DropIn>,
    /// List the live symbols of native code too, which means reading its line tables.
    #[doc(hidden)]
    pub lists_symbols: bool,
    /// A folder for the IR and PTX after each phase.
    pub save_temps: Option<PathBuf>,
}

impl LinkRequest {
    pub fn new<P: Into<PathBuf>>(inputs: impl IntoIterator<Item = P>) -> Self {
        LinkRequest { inputs: inputs.into_iter().map(Input::new).collect(), ..Self::default() }
    }
}

pub fn is_c_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Makes a link one step of a host program's build, as nvlink's is. Host code decides which archive
/// members are needed, and [`Emit::Object`] is the object that registers the result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DropIn {
    /// Passed on to nvlink. None of them changes what Warplink itself does.
    pub options: Vec<String>,
    /// Some of `options` may read or write files, so nvlink runs where Warplink does, and always.
    pub has_side_effects: bool,
    /// Prefer the inputs' LTO-IR.
    pub lto: bool,
    /// Take every member whose host code has a kernel, though no input refers to it.
    pub keep_members: bool,
    /// Link libcudadevrt, though nothing uses it.
    pub keeps_runtime: bool,
    /// Other runs link other architectures of the same program.
    pub is_one_of_several: bool,
    /// When `None`, nvlink's default: host code's references count if every object lists them.
    pub host_info: Option<HostInfo>,
    /// Lists of parts of names. With any, only the kernels that match one are kept.
    pub kernels_used: Vec<String>,
    /// The same for variables.
    pub variables_used: Vec<String>,
    /// The host's architecture, in nvlink's spelling. When `None`, that of the objects.
    pub cpu_arch: Option<String>,
    /// The folder that has `lib64/libnvvm.so`. When `None`, the toolkit's libNVVM is used.
    pub nvvm_folder: Option<PathBuf>,
}

impl DropIn {
    /// Whether the user lists what to keep. nvlink then drops every kernel that is not listed.
    pub(crate) fn lists_names(&self) -> bool {
        !(self.kernels_used.is_empty() && self.variables_used.is_empty())
    }
}

/// Whether nvlink may drop the kernels and variables that no host code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostInfo {
    Use,
    Ignore,
}

/// The system that a host object is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HostTarget {
    LinuxX86_64,
    LinuxAarch64,
    WindowsX86_64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Take the kernels of every member of an archive, needed or not.
    #[serde(default)]
    pub whole_archive: bool,
    #[serde(default)]
    pub(crate) bytes: Option<Arc<ByteBuf>>,
}

impl Input {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Input { path: path.into(), whole_archive: false, bytes: None }
    }

    pub fn whole_archive(path: impl Into<PathBuf>) -> Self {
        Input { whole_archive: true, ..Input::new(path) }
    }

    /// An input that is no file. Diagnostics call it `name`, which need not be unique.
    pub fn from_memory(name: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        Input { bytes: Some(ByteBuf::from(bytes).into()), ..Input::new(name) }
    }

    pub fn is_in_memory(&self) -> bool {
        self.bytes.is_some()
    }
}

/// A path as a string, or in the system's own encoding when it is not Unicode.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Native(OsString),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) if serializer.is_human_readable() => text.serialize(serializer),
            _ => path.as_os_str().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        if !deserializer.is_human_readable() {
            return OsString::deserialize(deserializer).map(PathBuf::from);
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Native(native) => native.into(),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Emit {
    #[default]
    Ptx,
    Cubin,
    Fatbin,
    /// IR as LLVM optimized it.
    LlvmIr,
    /// libNVVM's IR for link-time optimization by nvJitLink or nvlink.
    LtoIr,
    /// A host object that holds the fatbin.
    Object,
}

impl Emit {
    const EXTENSIONS: [(Emit, &'static str); 7] = [
        (Emit::Ptx, "ptx"),
        (Emit::Cubin, "cubin"),
        (Emit::Fatbin, "fatbin"),
        (Emit::LlvmIr, "ll"),
        (Emit::LtoIr, "ltoir"),
        (Emit::Object, "o"),
        (Emit::Object, "obj"),
    ];

    pub(crate) fn is_fatbin(self) -> bool {
        matches!(self, Emit::Fatbin | Emit::Object)
    }

    pub(crate) fn is_ir(self) -> bool {
        matches!(self, Emit::LlvmIr | Emit::LtoIr)
    }

    pub fn from_extension(path: &Path) -> Option<Emit> {
        let extension = path.extension()?;
        Self::EXTENSIONS
            .iter()
            .find(|entry| extension.eq_ignore_ascii_case(entry.1))
            .map(|entry| entry.0)
    }

    pub fn extension(self) -> &'static str {
        Self::EXTENSIONS[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OptLevel {
    O0,
    O1,
    O2,
    #[default]
    O3,
    Os,
    Oz,
}

impl OptLevel {
    pub(crate) const ALL: [OptLevel; 6] =
        [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Os, OptLevel::Oz];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DebugInfo {
    /// What the inputs carry, unless only Rust's standard library carries any.
    #[default]
    Inputs,
    /// What the inputs carry, provided that a kernel or an export has some.
    Kernels,
    /// All there is.
    Full,
    /// Source lines alone, which leaves ptxas free to optimize.
    Lines,
    Strip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    #[default]
    Llvm,
    Nvvm,
}

/// Departures from IEEE 754; by default there are none. All but `fma` concern `f32` alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Precision {
    /// Flush subnormal numbers to zero.
    pub ftz: bool,
    pub approximate_division: bool,
    pub approximate_sqrt: bool,
    /// Use the hardware's approximations for `sin`, `cos`, `tan`, `exp`, `log` and `pow` intrinsics.
    pub approximate_functions: bool,
    /// Fuse a multiplication and an addition, rounding once.
    pub fma: bool,
}

impl Precision {
    pub const FAST: Precision = Precision {
        ftz: true,
        approximate_division: true,
        approximate_sqrt: true,
        approximate_functions: true,
        fma: true,
    };
}
