//! Which of a library's host symbols are tied to its own device code.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use warplink_formats::host::{
    Calls, Dynamic, Host, REGISTER_PREFIX, Reference, Symbol, SymbolKind, WRAPPER_PREFIX,
};

use crate::inventory::Registered;

/// Well under the size of the code of `libcudart_static.a`, which is one object.
const SMALLEST_RUNTIME: u64 = 128 << 10;

/// Why a symbol must not bind to another library's definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SymbolClass {
    /// `__cudaRegisterLinkedBinary_*`
    Registration,
    /// `__fatbinwrap_*`
    Fatbin,
    /// The host's stand-in for a kernel.
    Kernel,
    /// The host's stand-in for a `__device__` or `__constant__` variable.
    Variable,
    /// CUB's cache of the PTX version.
    Cache,
    /// A function that leads to a launch, or to another call that takes a kernel.
    Launcher,
    /// Any other function.
    Function,
}

fn contains(name: &[u8], part: &str) -> bool {
    memchr::memmem::find(name, part.as_bytes()).is_some()
}

impl SymbolClass {
    /// Whether what is said of a crossing of this symbol takes more than the registered names.
    pub(crate) fn depends_on_images(name: &[u8]) -> bool {
        name.starts_with(REGISTER_PREFIX) || contains(name, "PtxVersionCacheTag")
    }

    /// The class that the name tells; never `Launcher`. `None` for ordinary data.
    pub(crate) fn of(symbol: &Symbol<'_>, registered: &Registered) -> Option<SymbolClass> {
        let name = symbol.name;
        Some(match symbol.kind {
            _ if name.starts_with(REGISTER_PREFIX) => SymbolClass::Registration,
            _ if name.starts_with(WRAPPER_PREFIX) => SymbolClass::Fatbin,
            // With clang, a kernel's name belongs to a variable on some targets.
            _ if registered.is_kernel(name) || contains(name, "__device_stub__") => {
                SymbolClass::Kernel
            }
            SymbolKind::Function => SymbolClass::Function,
            SymbolKind::Data if registered.is_variable(name) => SymbolClass::Variable,
            SymbolKind::Data if contains(name, "PtxVersionCacheTag") => SymbolClass::Cache,
            SymbolKind::Data => return None,
        })
    }
}

/// The runtime's functions that find a kernel or a variable by its host address, or that pass a
/// launch's configuration to a kernel's stub.
fn takes_device_entity(name: &[u8]) -> bool {
    const STARTS: [&str; 10] = [
        "__cudaGetKernel",
        "__cudaLaunchKernel",
        "__cudaPopCallConfiguration",
        "__cudaPushCallConfiguration",
        "cudaFunc",
        "cudaGetKernel",
        "cudaGraphAddKernelNode",
        "cudaLaunchCooperativeKernel",
        "cudaLaunchKernel",
        "cudaOccupancy",
    ];
    STARTS.iter().any(|start| name.starts_with(start.as_bytes()))
        || (name.starts_with(b"cuda") && contains(name, "Symbol"))
}

pub fn is_standard_library(name: &[u8]) -> bool {
    ["_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa", "_ZNSs", "_ZNKSs", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}

/// What some functions of a library lead to, through direct calls and taken addresses.
pub struct Reach {
    launches: HashSet<u64>,
    keeps_state: HashSet<u64>,
    /// Whether `launches` takes in functions that may not launch at all.
    pub is_guess: bool,
}

impl Reach {
    pub fn of(
        host: &Host<'_>,
        dynamic: &Dynamic<'_>,
        functions: &[&Symbol<'_>],
    ) -> warplink_formats::Result<Reach> {
        let starts = || functions.iter().map(|function| function.address);
        let Some(calls) = Calls::new(host, dynamic)? else {
            return Ok(Reach {
                launches: starts().collect(),
                keeps_state: HashSet::new(),
                is_guess: true,
            });
        };
        let is_runtime = |name: &[u8]| name.starts_with(b"__cuda") || name.starts_with(b"cuda");
        let runtime: HashMap<u64, &[u8]> =
            calls.names.iter().copied().filter(|(_, name)| is_runtime(name)).collect();
        let exported: BTreeMap<u64, &[u8]> = dynamic
            .symbols
            .iter()
            .filter(|s| s.is_exported())
            .map(|s| (s.address, s.name))
            .collect();
        // A stripped library does not name a static runtime's functions. They lie together, though,
        // so any nameless function in a long stretch with no exports is taken for one.
        let mut names = runtime.values().copied().chain(dynamic.symbols.iter().map(|s| s.name));
        let is_guess = !names.any(|name| name == b"__cudaRegisterFatBinary");

        let may_be_runtime = |address: u64| {
            let span = calls.span();
            let before = exported.range(..address).next_back().map_or(0, |(start, _)| *start);
            let after = exported.range(address..).next().map_or(u64::MAX, |(start, _)| *start);
            is_guess
                && after.min(span.end).saturating_sub(before.max(span.start)) >= SMALLEST_RUNTIME
        };

        let (mut launching, mut stateful) = (Vec::new(), Vec::new());
        let mut callers: HashMap<u64, Vec<u64>> = HashMap::new();
        let (mut pending, mut seen): (Vec<u64>, HashSet<u64>) =
            (starts().collect(), starts().collect());
        while let Some(caller) = pending.pop() {
            if is_guess && exported.get(&caller).is_some_and(|name| is_standard_library(name)) {
                continue;
            }
            for reference in calls.references(caller) {
                let (name, callee) = match reference {
                    Reference::PrivateData => {
                        stateful.push(caller);
                        continue;
                    }
                    Reference::Function(address) => {
                        (runtime.get(&address).or(exported.get(&address)).copied(), Some(address))
                    }
                    Reference::Symbol(index) => {
                        let symbol = &dynamic.symbols[index];
                        let is_own = symbol.defined && symbol.kind == SymbolKind::Function;
                        (Some(symbol.name), is_own.then_some(symbol.address))
                    }
                };
                if name.map_or_else(|| callee.is_some_and(may_be_runtime), takes_device_entity) {
                    launching.push(caller);
                } else if let Some(callee) = callee {
                    callers.entry(callee).or_default().push(caller);
                    pending.extend(seen.insert(callee).then_some(callee));
                }
            }
        }
        Ok(Reach {
            launches: with_callers(launching, &callers, |_| true),
            // An exported function's own binding decides whose state it uses, not its caller's.
            keeps_state: with_callers(stateful, &callers, |callee| !exported.contains_key(&callee)),
            is_guess,
        })
    }

    pub fn launches(&self, function: &Symbol<'_>) -> bool {
        self.launches.contains(&function.address)
    }

    /// Whether it uses a variable that is private to its library, as a singleton's accessor does.
    pub fn keeps_state(&self, function: &Symbol<'_>) -> bool {
        self.keeps_state.contains(&function.address)
    }
}

fn with_callers(
    mut pending: Vec<u64>,
    callers: &HashMap<u64, Vec<u64>>,
    spreads: impl Fn(u64) -> bool,
) -> HashSet<u64> {
    let mut all = HashSet::new();
    while let Some(function) = pending.pop() {
        if all.insert(function) && spreads(function) {
            pending.extend(callers.get(&function).into_iter().flatten());
        }
    }
    all
}
