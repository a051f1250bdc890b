//! All that the merge knows to be safe: releases of ptxas, sections, attributes and relocations.

use warplink_target::Version;

/// Whether the differential test has passed with the ptxas of this CUDA release, or of both neighbours.
pub fn knows_release(release: Version) -> bool {
    (Version::new(12, 0)..=Version::new(12, 9)).contains(&release)
        || (Version::new(13, 0)..=Version::new(13, 5)).contains(&release)
}

/// What a section holds, in the order in which ptxas writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Null,
    SectionNames,
    SymbolNames,
    Symbols,
    /// How to unwind each function's stack.
    Frames,
    /// The source line of each instruction.
    Lines,
    /// The names of inlined functions, which `Lines` refers to.
    Strings,
    /// The line of `PtxText` of each instruction.
    PtxLines,
    PtxText,
    /// The release of ptxas and its command line.
    ToolNote,
    Note,
    Attributes,
    /// The features of the architecture that the code needs.
    Compatibility,
    /// Which kernel calls which function of the driver.
    Calls,
    /// How to apply each type of relocation.
    Actions,
    Relocations,
    /// Constant bank 4. It has a *slot* for the address of each variable and each function of the driver.
    Slots,
    /// Constant bank 3, which holds the `.const` variables.
    Constants,
    /// Constant bank 2: one kernel's literals and jump tables.
    Literals,
    Code,
    /// The `.global` variables that have an initializer.
    Data,
    /// The shared memory that the system keeps for itself.
    Reserved,
    /// The `.global` variables that have no initializer.
    Zeroed,
    Shared,
    /// Constant bank 0, which holds one kernel's parameters.
    Parameters,
}

const OF_THE_MODULE: &[(&str, Role)] = &[
    ("", Role::Null),
    (".shstrtab", Role::SectionNames),
    (".strtab", Role::SymbolNames),
    (".symtab", Role::Symbols),
    (".debug_frame", Role::Frames),
    (".debug_line", Role::Lines),
    (".debug_str", Role::Strings),
    (".nv_debug_line_sass", Role::PtxLines),
    (".nv_debug_ptx_txt", Role::PtxText),
    (".note.nv.tkinfo", Role::ToolNote),
    (".note.nv.cuinfo", Role::Note),
    (".note.nv.cuver", Role::Note),
    (".nv.info", Role::Attributes),
    (".nv.compat", Role::Compatibility),
    (".nv.callgraph", Role::Calls),
    (".nv.rel.action", Role::Actions),
    (".nv.constant4", Role::Slots),
    (".nv.constant.pic", Role::Slots),
    (".nv.constant3", Role::Constants),
    (".nv.constant.user", Role::Constants),
    (".nv.global.init", Role::Data),
    (".nv.shared.reserved.0", Role::Reserved),
    (".nv.global", Role::Zeroed),
];

/// The kernel's name follows each of these.
const OF_A_KERNEL: &[(&str, Role)] = &[
    (".text.", Role::Code),
    (".nv.info.", Role::Attributes),
    (".nv.constant0.", Role::Parameters),
    (".nv.constant2.", Role::Literals),
    (".nv.constant.optimizer.", Role::Literals),
    (".nv.shared.", Role::Shared),
];

/// What a section's name says about it.
#[derive(Clone, Copy, Debug)]
pub struct Class<'a> {
    pub role: Role,
    /// The role of the section that this one relocates, or else its own.
    pub subject: Role,
    pub kernel: Option<&'a str>,
    /// From sm_100 on, a cubin has a second form of its code, which NVIDIA calls Mercury. The driver can
    /// finish that for a related GPU. It has its own copy of most sections, and of the symbols.
    pub is_mercury: bool,
}

impl<'a> Class<'a> {
    pub fn of(name: &'a str) -> Option<Class<'a>> {
        let mercury = name.strip_prefix(".nv.merc").or(name.strip_prefix(".nv.capmerc"));
        let name = mercury.unwrap_or(name);
        let relocated = name.strip_prefix(".rela").or(name.strip_prefix(".rel"));
        let name = relocated.unwrap_or(name);
        let of_module = OF_THE_MODULE.iter().find(|entry| entry.0 == name);
        let of_kernel =
            |(start, role): &(&str, Role)| Some((*role, Some(name.strip_prefix(start)?)));
        let (subject, kernel) = of_module
            .map(|entry| (entry.1, None))
            .or_else(|| OF_A_KERNEL.iter().find_map(of_kernel))?;
        let role = if relocated.is_some() { Role::Relocations } else { subject };
        Some(Class { role, subject, kernel, is_mercury: mercury.is_some() })
    }

    /// Whether it holds or relocates the module's variables or their addresses, which the base provides.
    pub fn is_of_base(self) -> bool {
        matches!(self.subject, Role::Slots | Role::Constants | Role::Data | Role::Zeroed)
    }
}

/// How many words at the start of an attribute's value are numbers of symbols.
pub fn symbols_in_attribute(name: u8) -> Option<usize> {
    match name {
        // The bank of the parameters; the sizes of a function's frame and stack; its registers.
        0x0a | 0x11 | 0x12 | 0x23 | 0x2f => Some(1),
        // The functions of the driver that a kernel calls.
        0x0f => Some(usize::MAX),
        // Launch bounds, clusters and parameters.
        0x04 | 0x05 | 0x10 | 0x17 | 0x19 | 0x1b | 0x3d..=0x3f | 0x45 | 0x5b => Some(0),
        // Lists of places in the kernel's own code.
        0x1c
        | 0x1d
        | 0x25
        | 0x27..=0x29
        | 0x2d
        | 0x2e
        | 0x31
        | 0x34
        | 0x39
        | 0x3a
        | 0x40
        | 0x44
        | 0x46
        | 0x47
        | 0x55
        | 0x59 => Some(0),
        // Counts, versions, the features that a kernel uses, and the hardware's faults that it avoids.
        0x1e
        | 0x21
        | 0x2a
        | 0x2b
        | 0x30
        | 0x35..=0x38
        | 0x41
        | 0x42
        | 0x4a
        | 0x4c
        | 0x4f..=0x54
        | 0x5a
        | 0x5e
        | 0x5f
        | 0x66
        | 0x6b
        | 0x6d => Some(0),
        _ => None,
    }
}

/// How a byte of the module's record of compatibility with this name follows from its kernels'. The parts
/// must agree on any other record.
pub fn joins_compatibility(name: u8) -> Option<fn(u8, u8) -> u8> {
    match name {
        // The class of the instruction set, and the use of tensor maps.
        0x02 | 0x03 => Some(u8::max),
        // The related GPUs for which the driver can finish the code quickly, one bit each.
        0x0b => Some(|one, other| one & other),
        _ => None,
    }
}

/// Whether a relocation of this type stays right when its symbol is renumbered and its kernel is moved:
/// it is an address, a half of one, or the target of a call, in either form of the code.
pub fn knows_relocation(kind: u32) -> bool {
    matches!(kind, 1..=4 | 0x38..=0x3a | 0x4b | 0x10001..=0x10008 | 0x1003d | 0x1003e)
}
