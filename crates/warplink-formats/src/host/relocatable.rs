//! What a device link reads of a host object.

use std::collections::{BTreeSet, HashMap};

use object::{Object, ObjectSection, ObjectSymbol};

use super::{Host, damaged};
use crate::Result;
use crate::fatbin::{self, Fatbin};

/// An object's global symbols.
#[derive(Default)]
pub struct HostSymbols<'a> {
    pub defined: Vec<&'a [u8]>,
    pub undefined: Vec<&'a [u8]>,
    /// Whether it has code that runs at start-up, beside the registration of its device code.
    pub has_initializers: bool,
}

/// The kernels that host code names, as nvcc lists them: mangled names with `*` for any text.
pub struct KernelReferences<'a> {
    /// What follows the first `*` of each pattern, by what comes before it.
    by_start: HashMap<&'a [u8], Vec<&'a [u8]>>,
    lengths: BTreeSet<usize>,
}

impl<'a> KernelReferences<'a> {
    pub fn new(patterns: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut by_start: HashMap<_, Vec<_>> = HashMap::new();
        for pattern in patterns {
            let (start, rest) =
                pattern.split_at(memchr::memchr(b'*', pattern).unwrap_or(pattern.len()));
            by_start.entry(start).or_default().push(rest);
        }
        KernelReferences { lengths: by_start.keys().map(|start| start.len()).collect(), by_start }
    }

    pub fn has(&self, kernel: &str) -> bool {
        let matches = |pattern: &[u8], name: &[u8]| {
            let rest = pattern.split(|byte| *byte == b'*').try_fold(name, |rest, part| {
                Some(&rest[memchr::memmem::find(rest, part)? + part.len()..])
            });
            rest.is_some_and(|rest| rest.is_empty() || pattern.ends_with(b"*"))
        };
        self.lengths.range(..=kernel.len()).any(|length| {
            let (start, rest) = kernel.as_bytes().split_at(*length);
            self.by_start.get(start).into_iter().flatten().any(|pattern| matches(pattern, rest))
        })
    }
}

impl<'a> Host<'a> {
    pub(super) fn data_of(&self, name: &str) -> Result<Vec<&'a [u8]>> {
        self.sections_named(name).map(|section| section.data().map_err(damaged)).collect()
    }

    /// The fatbins that wait for a device link.
    pub fn relocatable_fatbins(&self) -> Result<Vec<Fatbin<'a>>> {
        self.fatbins_in("__nv_relfatbin")
    }

    /// The fatbins that are ready to load.
    pub fn finished_fatbins(&self) -> Result<Vec<Fatbin<'a>>> {
        self.fatbins_in(".nv_fatbin")
    }

    fn fatbins_in(&self, name: &str) -> Result<Vec<Fatbin<'a>>> {
        let sections = self.data_of(name)?.into_iter().map(fatbin::sequence);
        Ok(sections.collect::<Result<Vec<_>>>()?.concat())
    }

    /// `None` if the compiler did not list what the host refers to. The second list is of variables.
    pub fn device_references(&self) -> Option<[Vec<&'a [u8]>; 2]> {
        let mut lists = None;
        for section in self.file.sections() {
            let Some(kind) = section.name_bytes().ok().and_then(|name| name.strip_prefix(b".nvHR"))
            else {
                continue;
            };
            let names = section.data().unwrap_or_default().split(|byte| *byte == 0);
            let lists: &mut [Vec<_>; 2] = lists.get_or_insert_default();
            lists[usize::from(!kind.starts_with(b"K"))]
                .extend(names.filter(|name| !name.is_empty()));
        }
        lists
    }

    /// The name and the data of each section that nvlink reads.
    pub fn device_input(&self) -> Vec<&'a [u8]> {
        let named =
            self.file.sections().filter_map(|s| Some([s.name_bytes().ok()?, s.data().ok()?]));
        named
            .filter(|[name, _]| name.starts_with(b".nvHR") || name.starts_with(b"__nv_"))
            .flatten()
            .collect()
    }

    pub fn symbols(&self) -> HostSymbols<'a> {
        let mut symbols = HostSymbols::default();
        // A stripped library has only its dynamic symbols.
        for symbol in self.file.symbols().chain(self.file.dynamic_symbols()) {
            let name = symbol.name_bytes().unwrap_or_default();
            // As GCC and clang, and then MSVC, name the function.
            symbols.has_initializers |=
                name.starts_with(b"_GLOBAL__") || name.starts_with(b"??__E");
            match (symbol.is_undefined(), symbol.is_global()) {
                (true, _) if symbol.is_weak() || name.is_empty() => {}
                (true, _) => symbols.undefined.push(name),
                (false, true) => symbols.defined.push(name),
                (false, false) => {}
            }
        }
        symbols
    }
}
