//! Everything in which the releases of LLVM differ, as far as Warplink is concerned.
//!
//! A release that is newer than all in this file is taken to be like the newest. The link's self-test
//! then proves that on the library itself.

use warplink_target::Version;

/// The newest major version that Warplink has been tested with.
pub const NEWEST_KNOWN: u32 = 23;

#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub version: Version,
    /// Whether the library knows the attribute `denormal_fpenv`.
    pub(super) has_denormal_attribute: bool,
}

impl Release {
    fn is_from(self, major: u32) -> bool {
        self.version.major >= major
    }

    pub fn is_known(self) -> bool {
        self.version.major <= NEWEST_KNOWN
    }

    /// The process-wide options that every link needs.
    pub(super) fn options(self) -> Vec<&'static str> {
        let mut options = Vec::new();
        if self.is_from(22) {
            // In LLVM 22, straight-line strength reduction takes `sext(x + 1)` for `sext(x) + 1`, and so
            // computes wrong addresses. In 22 and 23, its test for poison takes seconds on a long hash
            // function. The debug counter allows only a rewrite that is never reached, and with no
            // rewrite the test is needless.
            options.push("-debug-counter=slsr-counter=9000000000000000000");
            options.push("-enable-poison-reuse-guard=false");
        }
        if self.is_from(23) {
            // Otherwise `atomicrmw fadd float` becomes a loop, because `atom.add.f32` flushes subnormals.
            options.push("-nvptx-allow-ftz-atomics");
        }
        options
    }

    /// The function attribute that flushes `f32` subnormals to zero. LLVM ignores the other spelling
    /// without a word.
    pub fn flush_attribute(self) -> &'static str {
        if self.has_denormal_attribute {
            "denormal_fpenv(float: preservesign)"
        } else {
            "\"denormal-fp-math-f32\"=\"preserve-sign,preserve-sign\""
        }
    }

    /// Whether the back end compiles `fence`, and atomic loads and stores with an ordering.
    pub fn has_fences(self) -> bool {
        self.is_from(20)
    }

    /// Whether the back end keeps the ordering of `cmpxchg`. Older ones drop it in silence.
    pub fn orders_compare_exchange(self) -> bool {
        self.is_from(21)
    }

    /// Whether the back end may take `sext(shl nsw x, 31)` for a product with a negative number.
    pub fn misreads_shifts_into_sign(self) -> bool {
        !self.is_from(23)
    }

    /// Whether the back end compiles `n < 64 ? x << n : 0` to the GPU's shift alone, though that reads
    /// only the low 32 bits of `n`.
    pub fn drops_guards_of_shifts(self) -> bool {
        self.is_from(21) && !self.is_from(23)
    }

    /// Whether the optimizer takes `llvm.nvvm.i2f.rz` and its kin for `sitofp`, which rounds to nearest.
    pub fn rounds_truncations_to_nearest(self) -> bool {
        !self.is_from(20)
    }

    pub fn has_wide_atomics(self) -> bool {
        self.is_from(22)
    }

    /// The pipeline that turns every atomic into plain loads and stores.
    pub fn lower_atomics(self) -> &'static str {
        if self.is_from(19) { "function(lower-atomic)" } else { "function(loweratomic)" }
    }

    /// Whether callers align variadic arguments as `va_arg` expects them.
    pub fn aligns_variadic_arguments(self) -> bool {
        self.is_from(19)
    }

    /// Whether `default<Os>` and `default<Oz>` exist. Later, only attributes ask for small code.
    pub fn has_size_levels(self) -> bool {
        !self.is_from(23)
    }

    /// The spellings that the tuned pipeline needs, for the releases that it was measured on. Pass
    /// names and their options change, so the others run LLVM's own simplification.
    pub fn tuning(self) -> Option<Tuning> {
        match self.version.major {
            22 => Some(Tuning::OLDER),
            23 => Some(Tuning { last_rotation: "loop-rotate<check-exit-count>" }),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The rotation of loops just before they are unrolled.
    pub last_rotation: &'static str,
}

impl Tuning {
    /// What every release understands.
    pub const OLDER: Tuning = Tuning { last_rotation: "loop-rotate" };
}
