//! Symbols of one library that bind to another's definition, and so to its device code.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use warplink_diagnostic::{Diagnostic, codes, error, warning};
use warplink_formats::host::{Binding, Symbol, System};

use crate::finding::{Finding, examples};
use crate::input::damaged;
use crate::loader::{Id, Module, Process, World, runtime_major};
use crate::observed;
use crate::symbols::{Reach, SymbolClass};

/// The symbols of one library, by index, that bind to another.
#[derive(Default)]
struct Crossing {
    symbols: BTreeSet<usize>,
    /// Whether it happens in an order that the user gave.
    given: bool,
}

pub fn find(world: &World<'_>, process: &Process) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !process.loaded.iter().any(|id| world.modules[*id].host.has_device_sections()) {
        return findings;
    }
    for ((loser, winner), crossing) in crossings(world, process) {
        let pair = Pair { world, loser, winner };
        for (class, symbols, diagnostic) in pair.harmful(&crossing.symbols) {
            findings.push(pair.finding(diagnostic, class, symbols.len(), crossing.given));
        }
    }
    findings
}

/// For symbols that were seen to bind from one module to another.
pub fn between(
    world: &World<'_>,
    loser: Id,
    winner: Id,
    symbols: &[&str],
) -> Vec<observed::Crossing> {
    let names: HashSet<&[u8]> = symbols.iter().map(|symbol| symbol.as_bytes()).collect();
    let all = world.modules[loser].dynamic.symbols.iter().enumerate();
    let own = all.filter(|(_, symbol)| symbol.is_exported() && names.contains(symbol.name));
    let pair = Pair { world, loser, winner };
    let harmful = pair.harmful(&own.map(|(index, _)| index).collect()).into_iter();
    let crossing = |(class, symbols, diagnostic): Harm<'_>| {
        let symbols = symbols.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        // The functions that are left all launch.
        let class = if class == SymbolClass::Function { SymbolClass::Launcher } else { class };
        observed::Crossing { class, symbols, diagnostic }
    };
    harmful.map(crossing).collect()
}

fn crossings(world: &World<'_>, process: &Process) -> BTreeMap<(Id, Id), Crossing> {
    // A copy of an inline function in a library that has nothing to do with CUDA does no harm.
    let uses_cuda = |id: &Id| {
        let module = &world.modules[*id];
        module.host.system == System::Linux
            && (module.host.has_device_sections()
                || runtime_major(&module.dynamic).is_some()
                || module.host.has_static_runtime())
    };
    let relevant: HashSet<Id> = process.loaded.iter().copied().filter(uses_cuda).collect();
    let mut crossings: BTreeMap<(Id, Id), Crossing> = BTreeMap::new();
    if relevant.len() < 2 {
        return crossings;
    }
    let (mut unique, mut done) = (HashMap::new(), HashSet::new());
    for scope in &process.scopes {
        let order: Vec<Id> =
            scope.order.iter().copied().filter(|id| relevant.contains(id)).collect();
        for (position, &user) in order.iter().enumerate().filter(|(_, id)| scope.bound.contains(id))
        {
            let module = &world.modules[user];
            // An extension of PyTorch is opened after `import torch`, which has bound its libraries.
            let is_extension = || world.owner(scope.root.id).is_none_or(|one| one.name != "torch");
            if scope.assumed && scope.root.python && module.is_torchs() && is_extension() {
                continue;
            }
            let earlier = if module.dynamic.symbolic { &[] } else { &order[..position] };
            if !module.host.has_device_sections() || !done.insert((user, earlier.to_vec())) {
                continue;
            }
            let symbols = module.dynamic.symbols.iter().enumerate();
            for (index, symbol) in symbols.filter(|(_, s)| s.is_exported() && s.relocated) {
                let mut others =
                    earlier.iter().filter_map(|id| Some((*id, world.modules[*id].lookup(symbol)?)));
                let (mut winner, definition) = others.next().unwrap_or((user, symbol));
                // The first unique definition to be looked up serves the whole process.
                if definition.binding == Binding::Unique {
                    winner = *unique.entry(symbol.name).or_insert(winner);
                }
                if winner != user && !symbol.protected {
                    let crossing = crossings.entry((user, winner)).or_default();
                    crossing.symbols.insert(index);
                    crossing.given |= !scope.assumed;
                }
            }
        }
    }
    crossings
}

struct Pair<'a, 'w> {
    world: &'a World<'w>,
    loser: Id,
    winner: Id,
}

/// The symbols of one class that matter, and what they do.
type Harm<'w> = (SymbolClass, Vec<&'w [u8]>, Diagnostic);

impl<'a, 'w> Pair<'a, 'w> {
    fn modules(&self) -> (&'a Module<'w>, &'a Module<'w>) {
        (&self.world.modules[self.loser], &self.world.modules[self.winner])
    }

    fn share_runtime(&self) -> bool {
        let runtime = |module: &'a Module<'w>| {
            let major = runtime_major(&module.dynamic);
            // A library may also leave the runtime to whatever loads it.
            let imports =
                || module.required().any(|symbol| symbol.name == b"__cudaRegisterFatBinary");
            let is_shared =
                if module.host.has_device_sections() { imports() } else { major.is_some() };
            is_shared.then_some(major)
        };
        let (loser, winner) = self.modules();
        match (runtime(loser), runtime(winner)) {
            (Some(one), Some(other)) => one == other || one.is_none() || other.is_none(),
            _ => false,
        }
    }

    fn harmful(&self, indices: &BTreeSet<usize>) -> Vec<Harm<'w>> {
        let (loser, _) = self.modules();
        let mut classes: BTreeMap<SymbolClass, Vec<&Symbol<'w>>> = BTreeMap::new();
        for symbol in indices.iter().map(|index| &loser.dynamic.symbols[*index]) {
            if let Some(class) = SymbolClass::of(symbol, self.world.registered(self.loser)) {
                classes.entry(class).or_default().push(symbol);
            }
        }
        let harm = |(class, mut symbols): (SymbolClass, Vec<&Symbol<'w>>)| {
            let diagnostic = self.describe(class, &mut symbols)?;
            if symbols.is_empty() {
                return None;
            }
            let names: Vec<&[u8]> = symbols.iter().map(|symbol| symbol.name).collect();
            let diagnostic = self.finish(diagnostic, class, &names);
            Some((class, names, diagnostic))
        };
        classes.into_iter().filter_map(harm).collect()
    }

    /// What this class of crossing does, if anything. Drops the symbols that are harmless.
    fn describe(&self, class: SymbolClass, symbols: &mut Vec<&Symbol<'_>>) -> Option<Diagnostic> {
        let (loser, winner) = self.modules();
        let (own, theirs) = (&loser.name, &winner.name);
        let shared = self.share_runtime();
        Some(match class {
            SymbolClass::Registration => {
                let error = match self.world.registered(self.loser).cuda {
                    Some(13..) => {
                        "cudaErrorInvalidResourceHandle (400), \"invalid resource handle\""
                    }
                    _ => "cudaErrorInvalidDeviceFunction (98), \"invalid device function\"",
                };
                error!(CROSSING_REGISTRATION, "the device code of `{own}` never registers, because `{theirs}` takes its registration")
                    .note(format!("its launches return {error}"))
                    .note(format!("the device links of both took in {}", objects(symbols)))
            }
            SymbolClass::Kernel => {
                let message = format!("kernels of `{own}` bind to their namesakes in `{theirs}`");
                Diagnostic::warning(codes::CROSSING_KERNEL, message).note(if shared {
                    "the two share a CUDA runtime, so either library's kernel may run, with no error"
                } else {
                    "each has its own CUDA runtime, so a launch through one is dropped, with no error"
                })
            }
            // Each runtime keeps its own table from host addresses to variables.
            SymbolClass::Variable if shared => {
                symbols
                    .retain(|symbol| self.world.registered(self.winner).is_variable(symbol.name));
                let message =
                    format!("device variables of `{own}` bind to their namesakes in `{theirs}`");
                Diagnostic::warning(codes::CROSSING_VARIABLE, message)
                    .note("the host reads and writes one library's copy for both, with no error")
            }
            SymbolClass::Cache => {
                let archs = |id| &self.world.registered(id).archs;
                let list = |id| {
                    let shown = |&(real, source): &(u32, u32)| match source {
                        _ if source == real => format!("sm_{real}"),
                        _ => format!("sm_{real} from compute_{source}"),
                    };
                    archs(id).iter().map(shown).join(", ")
                };
                symbols.retain(|symbol| {
                    archs(self.loser) != archs(self.winner) && !symbol.name.starts_with(b"_ZGV")
                });
                warning!(CROSSING_CACHE, "`{own}` shares CUB's PTX version cache with `{theirs}`, which was built for other architectures")
                    .note(format!("`{own}` has {}; `{theirs}` has {}", list(self.loser), list(self.winner)))
                    .note("Thrust and CUB may then give wrong results or an illegal address, in either")
            }
            // With one runtime, a function can do harm only by launching its own library's kernel.
            SymbolClass::Function if !shared || winner.host.has_device_sections() => {
                let reach = Reach::of(&loser.host, &loser.dynamic, symbols);
                let reach = reach
                    .map_err(|e| self.world.problems.borrow_mut().push(damaged(&loser.place, &e)))
                    .ok()?;
                symbols.retain(|symbol| reach.launches(symbol));
                let launch = if reach.is_guess { "may launch" } else { "launch" };
                let diagnostic = warning!(CROSSING_LAUNCHER, "functions of `{own}` that {launch} kernels bind to their namesakes in `{theirs}`")
                    .note(format!("the code of `{theirs}` runs instead, which is harmless only if its kernels are the same"));
                if shared {
                    diagnostic
                } else {
                    diagnostic.note("each library has its own CUDA runtime, so one that is handed a kernel pointer fails")
                }
            }
            _ => return None,
        })
    }

    fn finish(&self, diagnostic: Diagnostic, class: SymbolClass, names: &[&[u8]]) -> Diagnostic {
        let (loser, winner) = self.modules();
        let which =
            if class == SymbolClass::Cache { "both".into() } else { format!("`{}`", loser.name) };
        diagnostic
            .at(winner.place.clone().label("its definitions win"))
            .at(loser.place.clone().label("its own are passed over"))
            .note(examples(names, "warplink isolate --dry-run"))
            .help(format!(
                "`warplink isolate` repairs {which}, and with `--print version-script` the build"
            ))
    }

    /// Adds what the prediction rests on.
    fn finding(
        &self,
        mut found: Diagnostic,
        class: SymbolClass,
        count: usize,
        given: bool,
    ) -> Finding {
        let (loser, winner) = self.modules();
        if !given {
            found = found.note("this holds if they are loaded into one process in that order");
        } else if loser.is_python_module() && class != SymbolClass::Cache {
            found = found.note("`--load local` checks modules as Python imports them");
        }
        Finding::new(found, &[&loser.name, &winner.name], count)
    }
}

fn objects(symbols: &[&Symbol<'_>]) -> String {
    let names = symbols.iter().map(|symbol| super::device_link::source_of(symbol.name));
    names.sorted().dedup().take(super::PLACES).join(", ")
}
