//! What the addresses and handles of one process mean at a point of the log.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::Name;
use crate::event::{Registration, Subject};

#[derive(Clone)]
pub struct Loaded {
    pub path: Name,
    pub range: Range<u64>,
    pub bias: u64,
}

/// A subject, the runtime that knows it, and the number of the call that gave the driver its image.
#[derive(Clone, Default)]
pub struct Known {
    pub subject: Subject,
    pub runtime: Option<Name>,
    pub load: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Process {
    pub pid: u32,
    /// The index of the process that it is a fork of.
    pub source: Option<usize>,
    pub libraries: Vec<Loaded>,
    /// Each library, with a runtime or a driver that it uses.
    pub uses: HashSet<(Name, Name)>,
    /// By the runtime's address and its handle.
    pub fatbins: HashMap<(u64, u64), Subject>,
    /// By host address, in the order of registration. There are several where a symbol crossed.
    pub registered: HashMap<u64, Vec<Known>>,
    /// The driver's and the runtime's handles of images and kernels.
    pub handles: HashMap<u64, Known>,
    /// By thread: when a call inside another last named a subject, and which.
    pub nested: HashMap<u32, (u64, Subject)>,
    /// By thread: when the driver last loaded a module.
    pub last_module: HashMap<u32, u64>,
    /// The last line of the driver's log that has been given to a call.
    pub last_log_line: String,
}

impl Process {
    /// The library at an address, and the address within its file.
    pub fn place(&self, address: u64) -> Option<(Name, u64)> {
        let library = self.libraries.iter().rfind(|library| library.range.contains(&address))?;
        Some((library.path.clone(), address.wrapping_sub(library.bias)))
    }

    pub fn path(&self, address: u64) -> Option<Name> {
        Some(self.place(address)?.0)
    }

    pub fn unload(&mut self, start: u64) -> Option<Name> {
        let index = self.libraries.iter().rposition(|library| library.range.start == start)?;
        let Loaded { path, range, .. } = self.libraries.remove(index);
        self.registered.retain(|host, known| {
            known.retain(|known| known.subject.library.as_ref() != Some(&path));
            !range.contains(host) && !known.is_empty()
        });
        Some(path)
    }

    pub fn register(&mut self, host: u64, registration: &Registration) {
        let runtime = Some(registration.runtime.clone());
        let known = Known { subject: registration.subject.clone(), runtime, load: None };
        self.registered.entry(host).or_default().push(known);
    }

    /// What a host address or a handle stands for, to this runtime if it knows.
    pub fn find(&self, word: u64, runtime: Option<&Name>) -> Option<&Known> {
        let Some(all) = self.registered.get(&word) else { return self.handles.get(&word) };
        all.iter().find(|known| known.runtime.as_ref() == runtime).or(all.first())
    }
}
