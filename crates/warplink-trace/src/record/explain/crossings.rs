//! The bindings that passed over a library's own definitions, judged by `check`'s model.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use warplink_check::SymbolClass;
use warplink_check::observed::{self, Library};
use warplink_diagnostic::{Diagnostic, Place, Severity, warning};
use warplink_formats::host::WRAPPER_PREFIX;

use super::{first_few, named, quoted};
use crate::event::What;
use crate::record::decode::Run;
use crate::record::wire::{self, flag};
use crate::{Finding, Name};

pub struct Crossing {
    pub loser: Name,
    pub winner: Name,
    pub class: SymbolClass,
    pub finding: Finding,
}

impl Crossing {
    /// Whether it leads from one of the libraries to the other, either way.
    pub fn is_between(&self, one: Option<&Name>, other: Option<&Name>) -> bool {
        let own = [Some(&self.loser), Some(&self.winner)];
        own == [one, other] || own == [other, one]
    }
}

/// The crossings, and a finding for each pair of libraries that could not be judged.
pub fn find(run: &mut Run<'_>) -> (Vec<Crossing>, Vec<Finding>) {
    let mut pairs: BTreeMap<(&Name, &Name), BTreeSet<&str>> = BTreeMap::new();
    let has = |path, flags| run.files.get(path).map(|file| file.has(flags));
    for index in &run.suspects {
        if let What::Binding { symbol, library, provider, .. } = &run.events[*index].what
            && has(library, flag::DEVICE_CODE) == Some(true)
            && has(provider, flag::SHARED_RUNTIME | flag::DRIVER) == Some(false)
        {
            pairs.entry((library, provider)).or_default().insert(symbol);
        }
    }
    let suspected: HashSet<&str> = pairs.values().flatten().copied().collect();
    let mut registered: HashMap<&Name, [Vec<&str>; 2]> = HashMap::default();
    for event in &run.events {
        if let What::Kernel(own) | What::Variable(own) = &event.what
            && let (Some(library), Some(symbol)) = (&own.subject.library, &own.subject.symbol)
        {
            let is_variable = matches!(event.what, What::Variable(_));
            let names = &mut registered.entry(library).or_default()[usize::from(is_variable)];
            names.extend(suspected.get(&**symbol));
        }
    }
    let library = |path: &Name| {
        let file = run.files.get(path).filter(|file| file.bytes().is_some())?;
        let names = registered.get(path).map(|[kernels, variables]| [&kernels[..], variables]);
        Some(Library { path: &file.path, kernels_and_variables: names })
    };
    let judge = |((loser, winner), symbols): ((&Name, &Name), BTreeSet<&str>)| {
        let symbols = Vec::from_iter(symbols);
        let found = observed::crossings(library(loser)?, library(winner)?, &symbols);
        Some((loser.clone(), winner.clone(), found))
    };
    let judged: Vec<_> = pairs.into_par_iter().filter_map(judge).collect();

    let (mut crossings, mut problems) = (Vec::new(), Vec::new());
    for (loser, winner, found) in judged {
        let found = found.map_err(|cause| problems.push(unjudged(&loser, &winner, &cause)));
        crossings.extend(found.into_iter().flatten().map(|found| {
            let symbols = found.symbols.into_iter().map(Name::from).collect();
            let finding = Finding { diagnostic: found.diagnostic, symbols };
            Crossing { loser: loser.clone(), winner: winner.clone(), class: found.class, finding }
        }));
    }
    crossings.iter_mut().for_each(|crossing| mark(run, crossing));
    (crossings, problems)
}

fn unjudged(loser: &Name, winner: &Name, cause: &Diagnostic) -> Finding {
    let (own, theirs) = (named(Some(loser)), named(Some(winner)));
    let diagnostic =
        warning!(UNKNOWN_VERDICT, "it is unknown what the bindings from {own} to {theirs} do")
            .at(Place::file(&**loser))
            .at(Place::file(&**winner))
            .note(&cause.message);
    Finding { diagnostic, symbols: Vec::new() }
}

/// Marks the crossing's bindings, and adds to it the launches that went to the other's kernel.
fn mark(run: &mut Run<'_>, crossing: &mut Crossing) {
    let symbols: HashSet<&Name> = crossing.finding.symbols.iter().collect();
    let pair = (Some(&crossing.loser), Some(&crossing.winner));
    let (mut launches, mut registers) = (Vec::new(), false);
    for event in &mut run.events {
        match &mut event.what {
            What::Binding { symbol, library, provider, crossing, .. } => {
                *crossing |=
                    (Some(&*library), Some(&*provider)) == pair && symbols.contains(symbol);
            }
            What::Fatbin { library, .. } => registers |= library.as_ref() == pair.0,
            What::Call(call)
                if call.is_launch
                    && call.error.is_none()
                    && (call.caller.as_ref(), call.subject.library.as_ref()) == pair =>
            {
                launches.extend(call.subject.symbol.as_ref().map(quoted));
            }
            _ => {}
        }
    }
    let diagnostic = &mut crossing.finding.diagnostic;
    if crossing.class == SymbolClass::Kernel && !launches.is_empty() {
        let (own, theirs) = (named(pair.0), named(pair.1));
        let lines = launches.iter().map(|kernel| format!("{own} launched {kernel} of {theirs}"));
        diagnostic.notes.push(first_few(lines));
    }
    if crossing.class == SymbolClass::Registration && registers {
        diagnostic.severity = Severity::Warning;
        diagnostic.notes.push("some of its device code did register".into());
    }
}

/// Keeps the bindings of CUDA's own functions, of kernels and variables, and of harmful crossings.
pub fn drop_unrelated_bindings(run: &mut Run<'_>) {
    let subjects = run.events.iter().filter_map(|event| event.what.subject());
    let of_device: HashSet<Name> = subjects.filter_map(|subject| subject.symbol.clone()).collect();
    run.events.retain(|event| match &event.what {
        What::Binding { symbol, crossing, .. } => {
            *crossing
                || wire::is_cuda_function(symbol.as_bytes())
                || symbol.as_bytes().starts_with(WRAPPER_PREFIX)
                || symbol.contains("__device_stub__")
                || of_device.contains(symbol)
        }
        _ => true,
    });
}
