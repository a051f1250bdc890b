//! The totals of a trace. Processes that load the same library count it once.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::event::{Name, Trace, What};

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub processes: usize,
    pub files: usize,
    /// Those with device code, or whose kernels ran, in the order of loading.
    pub libraries: Vec<LibraryUse>,
    /// Each shared runtime, with how many files use it.
    pub runtimes: BTreeMap<Name, usize>,
    /// Each driver, with its version of CUDA if that is known.
    pub drivers: BTreeMap<Name, Option<String>>,
    /// Each kind of GPU, with the indices of those of that kind.
    pub gpus: BTreeMap<String, BTreeSet<u32>>,
    /// The driver's switches in the environment.
    pub switches: BTreeSet<String>,
    pub compilations: usize,
    pub compile_time: u64,
    pub cache_hits: usize,
    /// Failing calls of no kernel or image: each function and error, with how often.
    pub other_failures: BTreeMap<(Name, String), u64>,
}

#[derive(Clone, Debug, Default)]
pub struct LibraryUse {
    /// `None` for code that is in no file, or whose file is unknown.
    pub path: Option<Name>,
    pub runtime: Option<Name>,
    /// Fatbins, kernels and variables; `None` if its registration could not be seen.
    pub registered: Option<[usize; 3]>,
    /// Those that succeeded.
    pub launches: u64,
    /// How many modules the driver loaded from each kind of image.
    pub images: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Table {
    rows: Vec<LibraryUse>,
    indices: HashMap<Option<Name>, usize>,
}

impl Table {
    fn row(&mut self, path: &Option<Name>) -> &mut LibraryUse {
        let index = *self.indices.entry(path.clone()).or_insert_with(|| {
            self.rows.push(LibraryUse { path: path.clone(), ..LibraryUse::default() });
            self.rows.len() - 1
        });
        &mut self.rows[index]
    }
}

impl Trace {
    pub fn summary(&self) -> Summary {
        let (mut summary, mut table) = (Summary::default(), Table::default());
        let (mut processes, mut files, mut uses) =
            (HashSet::default(), HashSet::default(), BTreeMap::new());
        let mut registered = HashSet::default();
        for event in &self.events {
            processes.insert(event.pid);
            match &event.what {
                What::Load { library, device_code, .. } => {
                    files.insert(library);
                    if *device_code {
                        table.row(&Some(library.clone()));
                    }
                }
                What::UsesRuntime { library, runtime, watched } => {
                    uses.insert((library, runtime), *watched);
                }
                What::UsesDriver { driver, .. } => {
                    summary.drivers.entry(driver.clone()).or_default();
                }
                What::Fatbin { library, fatbin, .. } => {
                    registered.insert((0, library, Some(*fatbin), &None));
                }
                What::Kernel(own) | What::Variable(own) => {
                    let column = if matches!(event.what, What::Kernel(_)) { 1 } else { 2 };
                    let subject = &own.subject;
                    registered.insert((column, &subject.library, subject.fatbin, &subject.symbol));
                }
                What::Driver { library, cuda, environment } => {
                    summary.drivers.insert(library.clone(), cuda.clone());
                    summary.switches.extend(environment.iter().cloned());
                }
                What::Gpu { index, name, arch } => {
                    summary.gpus.entry(format!("{name} ({arch})")).or_default().insert(*index);
                }
                What::Call(call) if !call.nested => match &call.error {
                    None if call.is_launch => {
                        let row = table.row(&call.subject.library);
                        row.launches = row.launches.saturating_add(call.count);
                    }
                    Some(error) if !call.explained => {
                        let key = (call.function.clone(), error.to_string());
                        let count = summary.other_failures.entry(key).or_default();
                        *count = count.saturating_add(call.count);
                    }
                    _ => {}
                },
                What::Module(module) => {
                    let image = module.image.as_ref().or(module.arch.as_ref());
                    let image = image.cloned().unwrap_or("unknown".into());
                    *table.row(&module.subject.library).images.entry(image).or_default() += 1;
                }
                What::Jit { operation, duration, .. } if &**operation == "compile" => {
                    summary.compilations += 1;
                    summary.compile_time = summary.compile_time.saturating_add(*duration);
                }
                What::Jit { operation, .. } if &**operation == "cache-load" => {
                    summary.cache_hits += 1
                }
                _ => {}
            }
        }
        for ((library, runtime), watched) in uses {
            if library != runtime {
                *summary.runtimes.entry(runtime.clone()).or_default() += 1;
            }
            if let Some(index) = table.indices.get(&Some(library.clone())) {
                table.rows[*index].runtime = Some(runtime.clone());
                table.rows[*index].registered = watched.then_some([0; 3]);
            }
        }
        for (column, library, ..) in registered {
            table.row(library).registered.get_or_insert_default()[column] += 1;
        }
        Summary { processes: processes.len(), files: files.len(), libraries: table.rows, ..summary }
    }
}
