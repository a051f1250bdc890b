//! `isolate`: makes a built library use its own device code, whatever is loaded before it.
//!
//! A symbol with protected visibility stays exported, but its own library binds to it. So the
//! repair changes one byte of `.dynsym` for each symbol, and nothing moves.

use std::fmt::Write as _;
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Place, demangle, error};
use warplink_formats::host::{self, Binding, Form, Host, Symbol, System};

use crate::input::{self, Contents, Scratches, damaged};
use crate::inventory::Inventory;
use crate::symbols::{Reach, SymbolClass};

const STV_PROTECTED: u8 = 3;

/// A symbol that now binds to the library's own definition.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    pub class: SymbolClass,
    pub symbol: String,
    pub name: String,
    /// Whether every user of the symbol has its own definition, so that it need not be exported.
    #[serde(skip)]
    is_inline: bool,
    #[serde(skip)]
    offset: usize,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Isolation {
    pub has_device_code: bool,
    /// Empty if the library is isolated already.
    pub changes: Vec<Change>,
    /// Functions that launch nothing and stay shared, because they allocate or hold state.
    pub left_shared: Vec<String>,
}

/// Finds what has to change and, given an `output`, writes the repaired library there. The two
/// paths may be the same.
pub fn isolate(library: impl AsRef<Path>, output: Option<&Path>) -> Result<Isolation, Diagnostic> {
    let library = library.as_ref();
    let bytes = input::map(library)?;
    let isolation = plan(&Place::file(library), &bytes)?;
    let Some(output) = output else { return Ok(isolation) };
    let mut offsets: Vec<usize> = isolation.changes.iter().map(|change| change.offset).collect();
    offsets.sort_unstable();
    let metadata = library.metadata().map_err(|error| Diagnostic::io("read", library, &error))?;
    // The map is dropped with the closure, since Windows will not replace a mapped file.
    output::write_with(output, move |file| {
        if file.metadata()?.is_file() {
            file.set_permissions(metadata.permissions())?;
        }
        let (mut file, mut done) = (std::io::BufWriter::new(file), 0);
        for offset in offsets {
            file.write_all(&bytes[done..offset])?;
            file.write_all(&[bytes[offset] | STV_PROTECTED])?;
            done = offset + 1;
        }
        file.write_all(&bytes[done..])?;
        file.flush()
    })?;
    Ok(isolation)
}

fn plan(place: &Place, bytes: &[u8]) -> Result<Isolation, Diagnostic> {
    let refuse = |why: &str| {
        error!(UNSUPPORTED_INPUT, "cannot isolate `{}`: {why}", place.file).at(place.clone())
    };
    if !host::is_host(bytes) {
        return Err(refuse("it is not a 64-bit ELF shared library")
            .help("for a wheel, unpack it and isolate each library"));
    }
    let host = Host::parse(bytes).map_err(|error| damaged(place, &error))?;
    match (host.system, host.form) {
        (System::Windows, _) => return Err(refuse("symbols never cross between Windows DLLs")),
        (_, Form::Object) => {
            return Err(refuse("it is an object file; isolate the linked library"));
        }
        (_, Form::Program) => return Err(refuse("it is a program, whose own symbols always win")),
        _ if !host.has_sections() => return Err(refuse("its section headers have been removed")),
        _ => {}
    }
    let mut isolation = Isolation {
        has_device_code: host.has_device_sections(),
        changes: Vec::new(),
        left_shared: Vec::new(),
    };
    if !isolation.has_device_code {
        return Ok(isolation);
    }
    let contents = Contents::of_host(&host, place)?;
    let registered = Inventory::read(&contents.groups, &[], &Scratches::default())?.registered();
    let dynamic = host.dynamic().map_err(|error| damaged(place, &error))?;
    let interposable = dynamic.symbols.iter().filter(|symbol| symbol.is_interposable());
    let classed: Vec<_> =
        interposable.filter_map(|s| Some((s, SymbolClass::of(s, &registered)?))).collect();
    let functions: Vec<_> =
        classed.iter().filter(|(_, c)| *c == SymbolClass::Function).map(|(s, _)| *s).collect();
    let reach = Reach::of(&host, &dynamic, &functions).map_err(|error| damaged(place, &error))?;
    for (symbol, class) in classed {
        let name = String::from_utf8_lossy(symbol.name);
        let class = match class {
            SymbolClass::Function if is_allocator(symbol) => None,
            SymbolClass::Function if reach.launches(symbol) => Some(SymbolClass::Launcher),
            // An inline function's statics are symbols of their own, which stay shared. Another
            // function's are shared only as long as the function is.
            SymbolClass::Function
                if symbol.binding == Binding::Global && reach.keeps_state(symbol) =>
            {
                None
            }
            class => Some(class),
        };
        match class {
            None => isolation.left_shared.push(demangle(&name).into()),
            Some(class) => isolation.changes.push(Change {
                class,
                name: demangle(&name).into(),
                symbol: name.into(),
                is_inline: symbol.binding != Binding::Global,
                offset: symbol.visibility_offset,
            }),
        }
    }
    isolation
        .changes
        .sort_by(|a, b| (a.class, &a.name, &a.symbol).cmp(&(b.class, &b.name, &b.symbol)));
    isolation.left_shared.sort();
    isolation.left_shared.dedup();
    Ok(isolation)
}

/// A process must have one `malloc` and one `operator new`, or memory is freed by the wrong one.
fn is_allocator(symbol: &Symbol<'_>) -> bool {
    const C: [&str; 8] = [
        "malloc",
        "calloc",
        "realloc",
        "free",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
    ];
    let is_operator =
        ["_Znw", "_Zna", "_Zdl", "_Zda"].iter().any(|s| symbol.name.starts_with(s.as_bytes()));
    // Placement forms, which end in `void*`, allocate nothing.
    let is_placement = matches!(symbol.name, b"_ZnwmPv" | b"_ZnamPv" | b"_ZdlPvS_" | b"_ZdaPvS_");
    (is_operator && !is_placement) || C.iter().any(|name| name.as_bytes() == symbol.name)
}

impl Isolation {
    /// nvcc's flags that cure the build itself, once the library's interface is marked with
    /// `__attribute__((visibility("default")))`.
    pub const FLAGS: &str = "-Xcompiler -fvisibility=hidden";

    /// A linker version script that cures the build itself, and leaves ordinary functions exported.
    pub fn version_script(&self) -> String {
        let mut script = String::from("/* Link with: -Xlinker --version-script=THIS_FILE");
        let is_function = |change: &&Change| {
            matches!(change.class, SymbolClass::Launcher | SymbolClass::Function)
        };
        let (interface, hidden): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|c| is_function(c) && !c.is_inline);
        if interface.iter().any(|change| change.class == SymbolClass::Launcher) {
            script += " -Xlinker -Bsymbolic-functions";
        }
        script += "\n   Remove any name that other files link against. */\n{\n  local:\n";
        for pattern in [
            "__cudaRegisterLinkedBinary*",
            "__fatbinwrap*",
            "_ZZ*PtxVersionCacheTag*",
            "_ZGV*PtxVersionCacheTag*",
        ] {
            let _ = writeln!(script, "    {pattern};");
        }
        let by_pattern = [SymbolClass::Registration, SymbolClass::Fatbin, SymbolClass::Cache];
        // Quotes make a name literal. A script has no way to spell one that holds a quote.
        let spellable = |name: &str| !name.contains(|c: char| c == '"' || c.is_control());
        for change in
            hidden.iter().filter(|c| !by_pattern.contains(&c.class) && spellable(&c.symbol))
        {
            let _ = writeln!(script, "    \"{}\";", change.symbol);
        }
        script + "};\n"
    }
}
