//! Narrowing a trace down to some kernels or libraries.

use foldhash::{HashMap, HashSet};
use warplink_diagnostic::demangle;

use crate::event::{Name, Trace, What, file_name};

/// Each is a list of which one must match, unless it is empty.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Parts of a symbol, mangled or not.
    pub kernels: Vec<String>,
    /// Parts of a file's name, or with a `/` of its path.
    pub libraries: Vec<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.libraries.is_empty()
    }

    fn takes_any<'a>(&self, libraries: impl IntoIterator<Item = &'a str>) -> bool {
        let matches = |path: &str, part: &String| {
            if part.contains('/') { path } else { file_name(path) }.contains(part)
        };
        let mut libraries = libraries.into_iter();
        self.libraries.is_empty()
            || libraries.any(|path| self.libraries.iter().any(|part| matches(path, part)))
    }

    fn takes_symbol(&self, symbol: &str) -> bool {
        let is_in = |name: &str| self.kernels.iter().any(|part| name.contains(part));
        self.kernels.is_empty() || is_in(symbol) || is_in(&demangle(symbol))
    }
}

/// The libraries that have a part in an event; none if it is about the whole process.
fn libraries(what: &What) -> impl Iterator<Item = &Name> {
    let others = match what {
        What::Load { library, .. } | What::Unload { library } => [Some(library), None],
        What::UsesRuntime { library, runtime: other, .. }
        | What::UsesDriver { library, driver: other }
        | What::Binding { library, provider: other, .. } => [Some(library), Some(other)],
        What::Fatbin { library, .. } => [library.as_ref(), None],
        What::Kernel(own) | What::Variable(own) => [own.host_library.as_ref(), None],
        What::Call(call) => [call.caller.as_ref(), None],
        What::DroppedLaunch(dropped) => [dropped.caller.as_ref(), None],
        _ => [None, None],
    };
    let owner = what.subject().and_then(|subject| subject.library.as_ref());
    owner.into_iter().chain(others.into_iter().flatten())
}

fn symbol(what: &What) -> Option<&Name> {
    match what {
        What::Binding { symbol, .. } => Some(symbol),
        _ => what.subject()?.symbol.as_ref(),
    }
}

impl Trace {
    /// Keeps what matches, what leads up to it, and what describes the processes and the machine.
    /// Returns whether anything matched.
    pub fn narrow(&mut self, filter: &Filter) -> bool {
        let mut known: HashMap<Name, bool> = HashMap::default();
        let mut takes =
            |name: &Name| *known.entry(name.clone()).or_insert_with(|| filter.takes_symbol(name));
        let mut matches = |what: &What| {
            filter.takes_any(libraries(what).map(|path| &**path))
                && symbol(what).map_or(filter.kernels.is_empty(), &mut takes)
        };
        let matched: Vec<bool> = self.events.iter().map(|event| matches(&event.what)).collect();

        let (mut involved, mut fatbins) = (HashSet::default(), HashSet::default());
        for (event, _) in self.events.iter().zip(&matched).filter(|(_, matched)| **matched) {
            if !filter.kernels.is_empty() {
                involved.extend(libraries(&event.what).cloned());
                let subject = event.what.subject();
                fatbins.extend(subject.and_then(|s| Some((s.library.clone(), s.fatbin?))));
            }
        }
        let leads_up = |what: &What| match what {
            What::Process { .. } | What::Driver { .. } | What::Gpu { .. } | What::Cupti { .. } => {
                true
            }
            What::Load { library, .. }
            | What::Unload { library }
            | What::UsesRuntime { library, .. }
            | What::UsesDriver { library, .. } => involved.contains(library),
            What::Fatbin { library, fatbin, .. } => fatbins.contains(&(library.clone(), *fatbin)),
            What::Module(_) | What::Jit { .. } => what.subject().is_some_and(|subject| {
                subject.fatbin.is_some_and(|at| fatbins.contains(&(subject.library.clone(), at)))
            }),
            _ => false,
        };
        let mut each = matched.iter();
        self.events.retain(|event| each.next() == Some(&true) || leads_up(&event.what));
        self.findings.retain(|finding| {
            filter.takes_any(finding.diagnostic.places.iter().map(|place| &*place.file))
                && (filter.kernels.is_empty() || finding.symbols.iter().any(&mut takes))
        });
        matched.contains(&true) || !self.findings.is_empty()
    }
}
