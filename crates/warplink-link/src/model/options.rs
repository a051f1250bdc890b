//! A request that has been checked, and the questions that the passes ask of it.

use std::ops::Deref;

use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_target::{Arch, Target};

use crate::request::{DropIn, Emit, LinkRequest, is_c_identifier};

/// What a back end can and cannot do, as far as the passes before it must know.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub name: &'static str,
    /// It compiles with the LLVM that read the inputs. So it takes the program in units, and writes the
    /// PTX version that it is asked for.
    pub is_llvm: bool,
    pub writes_lto_ir: bool,
    /// It is given libdevice as a library, and nothing of that is merged into the program.
    pub links_libdevice: bool,
    /// It reads LLVM 7's dialect, where a pointer's type says what it points to.
    pub has_typed_pointers: bool,
    /// It knows NVIDIA's own intrinsics, such as the shuffles that Numba writes, and judges any other.
    pub has_nvidia_intrinsics: bool,
    /// It converts between floats and 128-bit integers by itself, and has no 128-bit floats at all.
    pub has_own_wide_numbers: bool,
    /// It mangles a call whose source line is zero.
    pub needs_lines_of_calls: bool,
    /// The intrinsics that it lacks, beyond those that every back end does.
    pub lacks: &'static str,
    /// The intrinsics that it takes on scalars, but not on vectors.
    pub scalar_only: &'static str,
    /// What to try when it fails.
    pub alternative: Option<&'static str>,
}

impl Abilities {
    #[rustfmt::skip]
    pub const NONE: Abilities = Abilities {
        name: "", is_llvm: false, writes_lto_ir: false, links_libdevice: false, has_typed_pointers: false,
        has_nvidia_intrinsics: false, has_own_wide_numbers: false, needs_lines_of_calls: false,
        lacks: "", scalar_only: "", alternative: None,
    };
}

impl Default for Abilities {
    fn default() -> Self {
        Abilities::NONE
    }
}

/// The kind of image to take where there is a choice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefer {
    Cubin,
    /// No cubin will do.
    Ptx,
    LtoIr,
}

#[derive(Clone, Copy)]
pub struct Want {
    pub arch: Arch,
    pub prefer: Prefer,
}

impl Want {
    /// Such as `sm_90`, or `compute_90` where only PTX will do.
    pub fn arch_name(self) -> String {
        if self.prefer == Prefer::Ptx { self.arch.compute_name() } else { self.arch.to_string() }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub request: LinkRequest,
    pub abilities: Abilities,
    /// The link is one step of a host program's build, as nvlink's is. Host code then decides which
    /// archive members are needed, and an object is one that registers the result.
    pub is_host_step: bool,
    /// What such a step asks of nvlink; otherwise the defaults.
    pub nvlink: DropIn,
    /// Whether PTX, machine code or host code takes part, which is known once the files are open.
    pub has_native_code: bool,
}

impl Deref for Options {
    type Target = LinkRequest;

    fn deref(&self) -> &LinkRequest {
        &self.request
    }
}

impl Options {
    pub fn new(request: LinkRequest, abilities: Abilities) -> Result<Options, Diagnostic> {
        let (message, help) = if request.inputs.is_empty() {
            ("there are no inputs", "name at least one file of IR, PTX or device code")
        } else if request.targets.len() > 1 && !request.emit.is_fatbin() {
            ("only a fatbin can hold several architectures", "use `--emit fatbin`, or one `--arch`")
        } else if request.emit == Emit::LtoIr && !abilities.writes_lto_ir {
            ("only libNVVM writes LTO-IR", "add `--backend nvvm`")
        } else if request.symbol.as_deref().is_some_and(|name| !is_c_identifier(name)) {
            ("the symbol is not a C identifier", "use letters, digits and `_`")
        } else {
            let (is_host_step, nvlink) =
                (request.drop_in.is_some(), request.drop_in.clone().unwrap_or_default());
            return Ok(Options {
                request,
                abilities,
                is_host_step,
                nvlink,
                has_native_code: is_host_step,
            });
        };
        Err(Diagnostic::error(codes::USAGE, message).help(help))
    }

    pub fn wants_cubin(&self, target: Target) -> bool {
        self.emit == Emit::Cubin || (self.emit.is_fatbin() && target.cubin)
    }

    /// Whether the output is to hold PTX. A host program has that of each object already.
    pub fn wants_ptx(&self, target: Target) -> bool {
        !self.is_host_step && (self.emit == Emit::Ptx || (self.emit.is_fatbin() && target.ptx))
    }

    /// Which image of each native input goes into the link for `target`.
    pub fn want(&self, target: Target) -> Want {
        let otherwise = if self.nvlink.lto { Prefer::LtoIr } else { Prefer::Cubin };
        Want {
            arch: target.arch,
            prefer: if self.wants_ptx(target) { Prefer::Ptx } else { otherwise },
        }
    }

    pub fn save_temp<B: AsRef<[u8]>>(
        &self,
        name: &str,
        content: impl FnOnce() -> B,
    ) -> Result<(), Diagnostic> {
        let Some(folder) = &self.save_temps else { return Ok(()) };
        std::fs::create_dir_all(folder)
            .map_err(|error| Diagnostic::io("create", folder, &error))?;
        output::write(&folder.join(name), content().as_ref())
    }
}
