//! What the resolver knows of an input, whatever its format.

use serde::{Deserialize, Serialize};
use warplink_target::{Arch, Version};

use crate::ir::Opcode;
use crate::types::{Float, Signature, Space, Type};

/// One module. Bodies are read only when asked for, so cost follows the live code.
pub trait Summary {
    fn header(&self) -> &Header;
    fn symbols(&self) -> &[Symbol];
    /// The shape that this module gives a symbol, which it may only declare.
    fn shape(&self, symbol: usize) -> Shape;
    /// Everything that a definition refers to.
    fn references(&self, symbol: usize) -> Vec<Reference>;
    /// The source line of a definition, or of one of its references.
    fn line(&self, symbol: usize, site: Option<Site>) -> Option<Line>;
    /// What a function was compiled for, where the module records that.
    fn built_for(&self, symbol: usize) -> BuiltFor;
    /// Whether the result of the call at `site` is known to go unused.
    fn discards_result(&self, _symbol: usize, _site: Site) -> bool {
        false
    }
    /// What a declaration of a variable relies on, or the most that a definition guarantees.
    fn alignment(&self, _symbol: usize) -> Option<u64> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub triple: String,
    pub debug: DebugLevel,
    /// Module-level inline assembly.
    pub assembly: String,
    pub frontend: Frontend,
}

/// The kind of compiler that wrote a module, where that changes what its IR means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frontend {
    /// rustc does not know that a barrier must not be copied into branches.
    Rust,
    /// One that writes for libNVVM, as Numba does. Its atomics have the scope of one GPU.
    Nvvm,
    #[default]
    Other,
}

impl Frontend {
    /// Judges by the strings in `llvm.ident`, and by whether the module has an `nvvmir.version`.
    /// clang takes that over from libdevice.
    pub fn of(idents: impl Iterator<Item = String>, has_nvvm_version: bool) -> Frontend {
        let idents = idents.collect::<Vec<_>>().join("\n");
        if idents.contains("rustc version") {
            Frontend::Rust
        } else if has_nvvm_version && !idents.contains("clang version") {
            Frontend::Nvvm
        } else {
            Frontend::Other
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DebugLevel {
    #[default]
    None,
    Lines,
    Full,
}

impl DebugLevel {
    /// The level of a compile unit, from its text.
    pub fn of_unit(text: &str) -> DebugLevel {
        let kind = text.rsplit_once("emissionKind:").map_or("", |(_, rest)| rest.trim_start());
        match kind.split([',', ')', ' ']).next() {
            Some("FullDebug" | "1") => DebugLevel::Full,
            Some("LineTablesOnly" | "DebugDirectivesOnly" | "2" | "3") => DebugLevel::Lines,
            _ => DebugLevel::None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BuiltFor {
    pub arch: Option<Arch>,
    pub ptx: Option<Version>,
}

impl BuiltFor {
    /// Reads LLVM's `target-cpu` and `target-features`, such as `sm_80` and `+ptx70,+sm_80`.
    pub fn from_attributes(cpu: &str, features: &str) -> Self {
        let numbers = features.split(',').filter_map(|f| f.strip_prefix("+ptx")?.parse().ok());
        let ptx = numbers.max().map(|number: u32| Version::new(number / 10, number % 10));
        BuiltFor { arch: cpu.parse().ok(), ptx }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Kernel,
    #[default]
    Function,
    Variable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    #[default]
    Undefined,
    /// Null unless something defines it.
    Optional,
    Local,
    /// Local, with a name that means nothing.
    Private,
    Strong,
    /// May be replaced by a definition that behaves differently.
    Weak,
    /// One of several equivalent definitions: ODR linkage, or a member of a COMDAT group.
    Mergeable,
    /// The largest definition is taken.
    Common,
    /// A copy of a definition that belongs elsewhere: `available_externally`.
    Copy,
}

impl Binding {
    pub fn is_local(self) -> bool {
        matches!(self, Binding::Local | Binding::Private)
    }

    pub fn is_definition(self) -> bool {
        !matches!(self, Binding::Undefined | Binding::Optional)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub name: String,
    /// For an alias, the kind of what it names.
    pub kind: Kind,
    pub binding: Binding,
    pub alias: bool,
    pub hidden: bool,
    pub constant: bool,
    /// Only the content matters, not the address: `unnamed_addr`.
    pub any_address: bool,
    /// `linkonce`: the module does not ask for it to be kept.
    pub discardable: bool,
    /// Listed in `llvm.used` or `llvm.compiler.used`.
    pub used: bool,
    /// A list of functions to run when the module is loaded or unloaded.
    pub constructors: bool,
    pub thread_local: bool,
}

impl Symbol {
    pub fn new(name: String, kind: Kind, binding: Binding) -> Self {
        Symbol { name, kind, binding, ..Symbol::default() }
    }

    /// Whether a variable of this name, or in this section, lists constructors or destructors.
    pub fn lists_constructors(name: &str, section: &str) -> bool {
        let sections = [".init_array", ".preinit_array", ".fini_array", ".ctors", ".dtors"];
        matches!(name, "llvm.global_ctors" | "llvm.global_dtors")
            || sections.iter().any(|known| section.starts_with(known))
    }

    /// The address space that a variable in this section is moved to. Rust has no other way to name one.
    pub fn space_of_section(section: &str) -> Option<Space> {
        match section.strip_prefix('.')?.split('.').next()? {
            "shared" => Some(Space::Shared),
            "const" => Some(Space::Constant),
            _ => None,
        }
    }

    /// Whether a function in this section is a kernel. Stable Rust cannot spell the calling
    /// convention, so `#[kernel]` names a section, with the launch bounds after commas.
    pub fn is_kernel_section(section: &str) -> bool {
        section.split(',').next() == Some(".warplink.kernel")
    }

    pub fn lists_used(name: &str) -> bool {
        matches!(name, "llvm.used" | "llvm.compiler.used")
    }
}

/// A name as text. Bytes that are not UTF-8 map to private-use characters, so that different names
/// stay different.
pub fn name_from_bytes(bytes: &[u8]) -> String {
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        name.push_str(chunk.valid());
        name.extend(chunk.invalid().iter().filter_map(|b| char::from_u32(0xf700 + u32::from(*b))));
    }
    name
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Function(Signature),
    Variable { size: Option<u64>, space: Space },
    Unknown,
}

/// A position inside a definition, which only the reader that gave it can interpret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(pub usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub to: Use,
    pub site: Option<Site>,
}

#[derive(Clone, Debug)]
pub enum Use {
    Call {
        symbol: usize,
        signature: Signature,
    },
    Address {
        symbol: usize,
    },
    Operation(Operation),
    /// A call of an `llvm.*` function that the reader knows to be no intrinsic.
    UnknownIntrinsic(Operation),
    /// Inline PTX.
    Assembly(String),
}

/// An intrinsic, or an instruction that a GPU may lack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Operation {
    pub opcode: Opcode,
    /// The intrinsic that a call names, the predicate of a comparison, or the ordering of an atomic.
    pub detail: String,
    /// For an atomic, the result is the type in memory and there are no parameters.
    pub signature: Signature,
}

impl Operation {
    pub fn new(opcode: Opcode, detail: &str, result: Type, parameters: Vec<Type>) -> Self {
        Operation { opcode, detail: detail.into(), signature: Signature::new(result, parameters) }
    }

    /// A floating-point instruction or a conversion, unless it is known to compile well for these types.
    pub fn arithmetic(
        opcode: Opcode,
        detail: &str,
        result: Type,
        operands: Vec<Type>,
    ) -> Option<Self> {
        let wide = |ty: &Type| match ty.scalar() {
            Type::Int(bits) => *bits > 64,
            Type::Float(float) => float.bits() > 64,
            _ => false,
        };
        let is_narrow = match opcode {
            Opcode::FpToUi | Opcode::FpToSi => *result.scalar() == Type::Int(1),
            Opcode::UiToFp | Opcode::SiToFp => *result.scalar() == Type::Float(Float::BFloat),
            _ => false,
        };
        (opcode == Opcode::FRem || is_narrow || wide(&result) || operands.iter().any(wide))
            .then(|| Operation::new(opcode, detail, result, operands))
    }

    pub fn is_intrinsic(&self) -> bool {
        self.opcode == Opcode::Call
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self.opcode, Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Load | Opcode::Store)
    }

    /// As IR spells it: `llvm.sin.f32`, `frem`, `fcmp olt`, `atomicrmw seq_cst`.
    pub fn name(&self) -> String {
        let opcode = if self.is_intrinsic() { "" } else { self.opcode.into() };
        format!("{opcode} {}", self.detail).trim().into()
    }
}
