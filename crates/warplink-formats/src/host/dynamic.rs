//! What a program or library asks of the dynamic loader, and what it offers.

#[derive(Clone, Debug, Default)]
pub struct Dynamic<'a> {
    pub soname: Option<&'a [u8]>,
    pub needed: Vec<&'a [u8]>,
    pub rpath: Option<&'a [u8]>,
    pub runpath: Option<&'a [u8]>,
    /// `-Bsymbolic`: the file's own definitions come first for it.
    pub symbolic: bool,
    /// `-z nodefaultlib`: the system's folders are not searched.
    pub no_default_folders: bool,
    /// For ELF, each at its index in `.dynsym`.
    pub symbols: Vec<Symbol<'a>>,
    /// The symbol versions that the file defines.
    pub versions: Vec<&'a [u8]>,
    /// The symbol versions without which it does not load.
    pub version_needs: Vec<VersionNeed<'a>>,
    /// Whether it has a table of its symbols' versions, which it has if it defines or needs any.
    pub has_version_table: bool,
}

/// A symbol version that a needed library must define, unless that defines none at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionNeed<'a> {
    pub library: &'a [u8],
    pub version: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Not seen from outside.
    Local,
    Global,
    Weak,
    /// `STB_GNU_UNIQUE`: one copy for the whole process, however its files were loaded.
    Unique,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Data,
}

#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub kind: SymbolKind,
    pub binding: Binding,
    pub defined: bool,
    /// Whether the file's own uses bind to its own definition, whatever else is loaded.
    pub protected: bool,
    /// Whether the loader has to look the symbol up for this file.
    pub relocated: bool,
    /// Whether the file is a program that holds a copy of a library's variable.
    pub copied: bool,
    pub version: Option<&'a [u8]>,
    /// Whether only a reference that names `version` may bind here: it is `name@V`, not `name@@V`,
    /// and `V` is not the file's first version, which serves programs from before there were any.
    pub version_hidden: bool,
    /// The library that an undefined symbol was linked against, where the file records it.
    pub library: Option<&'a [u8]>,
    pub address: u64,
    pub size: u64,
    /// Where in an ELF file the byte with the symbol's visibility is.
    pub visibility_offset: usize,
}

impl Symbol<'_> {
    pub fn is_exported(&self) -> bool {
        self.defined && self.binding != Binding::Local
    }

    /// Whether the file both defines and uses the symbol, so that an earlier definition can win.
    pub fn is_interposable(&self) -> bool {
        self.is_exported() && self.relocated && !self.protected
    }

    /// Whether the file cannot do without another's definition.
    pub fn is_required(&self) -> bool {
        (!self.defined || self.copied) && self.relocated && self.binding == Binding::Global
    }

    /// Whether this definition satisfies a reference of the same name, as glibc decides it.
    pub fn satisfies(&self, reference: &Symbol<'_>) -> bool {
        match (self.version, reference.version) {
            (Some(own), Some(wanted)) => own == wanted,
            _ => !self.version_hidden,
        }
    }
}
