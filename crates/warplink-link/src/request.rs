//! What to link, and how. Repro archives store this, so a field that is added needs a default.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warplink_diagnostic::{Diagnostic, codes};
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
    /// Keep device functions and allow undefined symbols, for a later device link.
    pub relocatable: bool,
    /// Assemble each unit by itself and join the cubins: quicker after an edit, but a call between
    /// units costs registers.
    pub incremental: bool,
    /// With `relocatable`: drop the `linkonce` definitions that nothing uses, as a compiler would.
    #[doc(hidden)]
    pub drop_linkonce: bool,
    /// Given to libNVVM as they are.
    #[doc(hidden)]
    pub nvvm_options: Vec<String>,
    /// Optimize the program as one unit.
    pub unsplit: bool,
    /// The oldest PTX version to use; the code may need a newer one.
    pub ptx_version: Option<Version>,
    /// A folder for the IR and PTX after each phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub save_temps: Option<PathBuf>,
}

impl LinkRequest {
    pub fn new<P: Into<PathBuf>>(inputs: impl IntoIterator<Item = P>) -> Self {
        LinkRequest { inputs: inputs.into_iter().map(Input::new).collect(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        let usage =
            |message: &str, help: &str| Err(Diagnostic::error(codes::USAGE, message).help(help));
        if self.inputs.is_empty() {
            usage("there are no inputs", "name at least one .ll, .bc, .rlib or .a file")
        } else if self.targets.len() > 1 && self.emit != Emit::Fatbin {
            usage(
                "only a fatbin can hold several architectures",
                "use `--emit fatbin`, or one `--arch`",
            )
        } else if self.emit == Emit::LtoIr && self.backend != Backend::Nvvm {
            usage("only libNVVM writes LTO-IR", "add `--backend nvvm`")
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Take the kernels of every member of an archive, needed or not.
    #[serde(default)]
    pub whole_archive: bool,
}

impl Input {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Input { path: path.into(), whole_archive: false }
    }

    pub fn whole_archive(path: impl Into<PathBuf>) -> Self {
        Input { path: path.into(), whole_archive: true }
    }
}

/// A path as a string, or in the system's own encoding when it is not Unicode.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Native(OsString),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        let text = path.to_str().map(|text| Stored::Text(text.into()));
        text.unwrap_or_else(|| Stored::Native(path.into())).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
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
}

impl Emit {
    const EXTENSIONS: [(Emit, &'static str); 5] = [
        (Emit::Ptx, "ptx"),
        (Emit::Cubin, "cubin"),
        (Emit::Fatbin, "fatbin"),
        (Emit::LlvmIr, "ll"),
        (Emit::LtoIr, "ltoir"),
    ];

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
