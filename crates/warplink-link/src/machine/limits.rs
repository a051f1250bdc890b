//! Explains a limit that ptxas or nvlink found exceeded: who takes the memory, or the registers.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use warplink_diagnostic::{Diagnostic, Place, codes, error};
use warplink_formats::summary::{Kind, Shape};
use warplink_formats::types::Space;

use crate::input::{COMPILED_IR, Objects};
use crate::model::{LiveSymbol, shown};
use crate::nvidia::Complaint;
use crate::resolve::{Trail, Walk};

const MOST_CONTRIBUTORS: usize = 5;
const CONSTANT_BANK: u64 = 64 << 10;

pub struct Limits<'l, 'a> {
    pub objects: &'l Objects<'a>,
    pub walk: &'l Walk<'a>,
    /// Where the symbols of compiled IR came from.
    pub symbols: &'l [LiveSymbol],
}

impl Limits<'_, '_> {
    pub fn explain(&self, complaint: Complaint<'_>) -> Option<Diagnostic> {
        match complaint {
            Complaint::Registers { kernel, callee, limit, needed } => {
                Some(self.registers(kernel, callee, limit, needed))
            }
            Complaint::Literals { kernel } => Some(self.compiler_constants(kernel)),
            Complaint::SharedMemory { kernel, used, limit } => {
                let reached = self.reached(kernel);
                let headline = format!(
                    "kernel {} has {used} bytes of static shared memory, and the limit is {limit}",
                    shown(kernel)
                );
                let problem = Diagnostic::error(codes::MEMORY_OVERFLOW, headline)
                    .at_each(self.find(kernel).map(|index| self.place(index)));
                let problem = self.contributors(problem, Space::Shared, reached.into_keys());
                Some(problem.help("make the arrays smaller, or take the memory dynamically with `extern __shared__`"))
            }
            Complaint::ConstantMemory { used, limit } => {
                let problem = error!(
                    MEMORY_OVERFLOW,
                    "the program has {used} bytes of constant memory, and the limit is {limit}"
                );
                let problem =
                    self.contributors(problem, Space::Constant, 0..self.walk.definitions.len());
                Some(problem.help("move a large table from `__constant__` to `__device__` memory"))
            }
            _ => None,
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.walk.definitions.iter().position(|definition| definition.name == name)
    }

    fn name(&self, definition: usize) -> String {
        shown(&self.walk.definitions[definition].name)
    }

    fn place(&self, definition: usize) -> Place {
        let place = Trail::new(self.objects, &self.walk.definitions).place(definition);
        let mut symbols = if place.file == COMPILED_IR { self.symbols.iter() } else { [].iter() };
        let origin = symbols.find(|symbol| symbol.name == self.walk.definitions[definition].name);
        origin.map_or(place, |symbol| symbol.place.clone())
    }

    /// Each definition that a kernel reaches, with the one before it on a shortest path.
    fn reached(&self, kernel: &str) -> HashMap<usize, Option<usize>> {
        let mut pending: VecDeque<usize> = self.find(kernel).into_iter().collect();
        let mut reached: HashMap<_, _> = pending.iter().map(|start| (*start, None)).collect();
        while let Some(user) = pending.pop_front() {
            for &used in &self.walk.edges[user] {
                reached.entry(used).or_insert_with(|| {
                    pending.push_back(used);
                    Some(user)
                });
            }
        }
        reached
    }

    fn contributors(
        &self,
        problem: Diagnostic,
        wanted: Space,
        among: impl Iterator<Item = usize>,
    ) -> Diagnostic {
        let sized = |index: usize| match self.objects.shape(self.walk.definitions[index].id) {
            Shape::Variable { size, space } if space == wanted => Some((Reverse(size?), index)),
            _ => None,
        };
        let mut variables: Vec<_> = among.filter_map(sized).collect();
        variables.sort_unstable();
        let rest = variables.split_off(variables.len().min(MOST_CONTRIBUTORS));
        let places = variables.iter().map(|(size, index)| {
            self.place(*index).label(format!("{} bytes: {}", size.0, self.name(*index)))
        });
        let total = rest.iter().fold(0u64, |sum, (size, _)| sum.saturating_add(size.0));
        let note = format!("{} smaller variables take {total} bytes", rest.len());
        problem.at_each(places).note(if rest.is_empty() { "" } else { &note })
    }

    /// A kernel shares one bank with the functions that it reaches, for the literals in their code.
    fn compiler_constants(&self, kernel: &str) -> Diagnostic {
        let mut of_objects = HashMap::new();
        let mut functions = Vec::new();
        for index in self.reached(kernel).into_keys() {
            let definition = &self.walk.definitions[index];
            let Some(module) = self.objects.module(definition.id.object) else { continue };
            let sizes = of_objects
                .entry(definition.id.object)
                .or_insert_with(|| module.compiler_constants());
            let size = sizes.get(&definition.name).copied();
            // PTX has no sizes yet, and there the longest functions are the likeliest.
            if size.is_some() || (module.ptx().is_some() && definition.kind != Kind::Variable) {
                functions
                    .push((Reverse((size, module.content(definition.id.symbol).len())), index));
            }
        }
        functions.sort_unstable();
        let size = |function: &(Reverse<(Option<u64>, usize)>, usize)| function.0.0.0;
        let total = functions.iter().filter_map(size).fold(0, u64::saturating_add);
        let places = functions.iter().take(MOST_CONTRIBUTORS).map(|function| {
            let name = self.name(function.1);
            let label = size(function).map_or(name.clone(), |size| format!("{size} bytes: {name}"));
            self.place(function.1).label(label)
        });
        let headline = format!(
            "kernel {} and the functions that it calls have too many compiler-made constants",
            shown(kernel)
        );
        let mut problem = Diagnostic::error(codes::MEMORY_OVERFLOW, headline).at_each(places);
        if total > 0 {
            problem = problem.note(format!(
                "the literals of {} functions take {total} bytes, and their bank holds {CONSTANT_BANK}",
                functions.iter().filter_map(size).count()
            ));
        }
        problem.help("compile the largest with `-Xptxas --disable-optimizer-constants`, or move their numbers to a `__device__` table")
    }

    fn registers(&self, kernel: &str, callee: &str, limit: u64, needed: u64) -> Diagnostic {
        let mut problem = error!(
            REGISTER_LIMIT,
            "{} needs {needed} registers, but kernel {} may have only {limit}",
            shown(callee),
            shown(kernel)
        );
        let labelled = |name, label| self.find(name).map(|index| self.place(index).label(label));
        problem.places.extend(labelled(kernel, format!("limited to {limit}")));
        problem.places.extend(labelled(callee, format!("needs {needed}")));
        let reached = self.reached(kernel);
        let end = self.find(callee).filter(|index| reached.contains_key(index));
        let chain = std::iter::successors(end, |index| reached[index]);
        let mut chain: Vec<String> = chain.map(|index| self.name(index)).collect();
        chain.reverse();
        problem
            .note(match end {
                Some(_) => format!("reached from: kernel {}", chain.join(" -> ")),
                None => "the kernel may reach it through a function pointer or a virtual call".into(),
            })
            .help(format!("compile the function with `-maxrregcount={limit}`, loosen the kernel's launch bounds, or use `-dlto`"))
    }
}
