//! The symbol table: every definition of a name, and the choice among them.

use foldhash::{HashMap, HashSet};
use warplink_diagnostic::Diagnostics;
use warplink_formats::ptx;
use warplink_formats::summary::{Binding, Kind, Shape};
use warplink_formats::types::Space;

use super::{SymbolId, errors, known};
use crate::input::{Objects, Origin};
use crate::lower::{self, kernel_crate};

/// What a name means. A kernel may share the name of a runtime-library routine.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    pub kernel: Option<SymbolId>,
    pub other: Option<SymbolId>,
}

#[derive(Default)]
pub struct Table<'a> {
    defined: HashMap<String, Vec<SymbolId>>,
    /// Members that have not been read, by the names that the archives' indexes give for them.
    indexed: HashMap<&'a [u8], Vec<usize>>,
    /// Libraries that are read on the first name with this prefix.
    by_prefix: Vec<(&'static str, usize)>,
    /// libcudadevrt, which is read on the first name that nothing else defines.
    last_resort: Vec<usize>,
    pub chosen: HashMap<String, Choice>,
    /// Names that some module calls a kernel, be it in a declaration.
    pub kernel_names: HashSet<String>,
    /// Names that module-level assembly defines.
    pub in_assembly: HashSet<String>,
    /// The address spaces that declarations and module-level assembly give variables, where that is
    /// not global memory. A declaration in Rust can name none.
    pub spaces: HashMap<String, Space>,
    /// Variables that stand for the shared memory whose size the launch gives.
    pub dynamic_shared: HashSet<String>,
    /// Faults that end the link: inputs that cannot be read.
    pub unreadable: Diagnostics,
    pub duplicates: Diagnostics,
}

impl<'a> Table<'a> {
    pub fn new(objects: &mut Objects<'a>) -> Self {
        let mut table = Table::default();
        for object in 0..objects.all.len() {
            let source = objects.all[object].source;
            if source.origin == Origin::DeviceRuntime {
                table.last_resort.push(object);
            } else if source.origin == Origin::Libdevice {
                table.by_prefix.push(("__nv_", object));
            } else if source.lazy && !source.indexed.is_empty() && source.native().is_none() {
                for name in &source.indexed {
                    table.indexed.entry(name).or_default().push(object);
                }
            } else {
                table.read(objects, object);
            }
        }
        if (0..objects.all.len()).any(|object| objects.native(object).is_none()) {
            table.by_prefix.push((lower::RUNTIME_PREFIX, objects.generate(lower::RUNTIME.into())));
            table.by_prefix.push((kernel_crate::PREFIX, objects.generate(kernel_crate::runtime())));
        }
        table
    }

    /// Reads an object and enters its definitions. Says whether it can be used.
    pub fn read(&mut self, objects: &mut Objects<'a>, object: usize) -> bool {
        if objects.all[object].reader.is_some() {
            return true;
        }
        if let Err(problem) = objects.read(object) {
            self.unreadable.push(problem);
            return false;
        }
        let summary = objects.summary(object);
        for (index, symbol) in summary.symbols().iter().enumerate() {
            if symbol.binding.is_local() {
                continue;
            }
            if symbol.kind == Kind::Kernel {
                self.kernel_names.insert(symbol.name.clone());
            }
            if symbol.kind == Kind::Variable
                && symbol.binding == Binding::Undefined
                && let Shape::Variable { space: Space::Shared, size: None | Some(0) } =
                    summary.shape(index)
            {
                self.spaces.insert(symbol.name.clone(), Space::Shared);
                self.dynamic_shared.insert(symbol.name.clone());
            }
            if symbol.binding.is_definition() && symbol.binding != Binding::Copy {
                let id = SymbolId { object, symbol: index };
                self.defined.entry(symbol.name.clone()).or_default().push(id);
            }
        }
        for item in ptx::items(&summary.header().assembly).unwrap_or_default() {
            let is_dynamic_shared = item.is_dynamic_shared();
            if item.is_definition() || is_dynamic_shared {
                self.in_assembly.insert(item.name.into());
            }
            self.dynamic_shared.extend(is_dynamic_shared.then(|| item.name.into()));
            if let Some(space @ (Space::Shared | Space::Constant)) = item.space() {
                self.spaces.insert(item.name.into(), space);
            }
        }
        true
    }

    /// Every definition of `name`, in members that nothing has extracted too.
    pub fn definitions(&mut self, objects: &mut Objects<'a>, name: &str) -> Vec<SymbolId> {
        let mut unread = self.indexed.get(name.as_bytes()).cloned().unwrap_or_default();
        let libraries = self.by_prefix.iter().filter(|(prefix, _)| name.starts_with(prefix));
        unread.extend(libraries.map(|(_, object)| object));
        if unread.is_empty() && !self.defined.contains_key(name) && !known::is_from_driver(name) {
            unread = std::mem::take(&mut self.last_resort);
        }
        for object in unread {
            self.read(objects, object);
        }
        self.known_definitions(name).to_vec()
    }

    /// The definitions of `name` in the objects that have been read.
    pub fn known_definitions(&self, name: &str) -> &[SymbolId] {
        self.defined.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn choose(&mut self, objects: &mut Objects<'a>, name: &str) -> Choice {
        if let Some(choice) = self.chosen.get(name) {
            return *choice;
        }
        let all = self.definitions(objects, name);
        let is_kernel = |id: &SymbolId| objects.symbol(*id).kind == Kind::Kernel;
        let is_routine = || {
            known::is_routine(name) || all.iter().any(|id| objects.origin(id.object).is_runtime())
        };
        let choice = if all.len() > 1 && is_routine() {
            let (kernels, others) = all.into_iter().partition(is_kernel);
            Choice { kernel: self.best(objects, kernels), other: self.best(objects, others) }
        } else {
            let best = self.best(objects, all);
            Choice { kernel: best.filter(is_kernel), other: best.filter(|id| !is_kernel(id)) }
        };
        self.chosen.insert(name.to_owned(), choice);
        choice
    }

    fn best(&mut self, objects: &Objects<'a>, mut candidates: Vec<SymbolId>) -> Option<SymbolId> {
        let is_runtime = |id: &SymbolId| objects.origin(id.object).is_runtime();
        let is_strong = |id: &SymbolId| objects.symbol(*id).binding == Binding::Strong;
        let common_size = |id: &SymbolId| {
            let shape =
                (objects.symbol(*id).binding == Binding::Common).then(|| objects.shape(*id));
            if let Shape::Variable { size, .. } = shape? { size } else { None }
        };
        // Objects are in canonical order, so the last criterion keeps a COMDAT group together.
        candidates.sort_by_key(|id| {
            (is_runtime(id), !is_strong(id), std::cmp::Reverse(common_size(id)), *id)
        });
        let strong: Vec<SymbolId> =
            candidates.iter().copied().filter(|id| is_strong(id) && !is_runtime(id)).collect();
        if strong.len() > 1 {
            self.duplicates.push(errors::duplicate(objects, &strong));
        }
        candidates.first().copied()
    }

    /// Every name that an input defines, with an object that does.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        let indexed = self
            .indexed
            .iter()
            .filter_map(|(name, all)| Some((str::from_utf8(name).ok()?, all[0])));
        self.defined.iter().map(|(name, ids)| (name.as_str(), ids[0].object)).chain(indexed)
    }
}
