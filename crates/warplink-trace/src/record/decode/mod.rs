//! From the log's addresses and handles to events that name libraries and symbols.

mod calls;
mod jit;
mod modules;
mod process;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use foldhash::{HashMap, HashSet};

use super::child::Ended;
use super::files::{File, Files};
use super::log::{self, Record};
use super::wire::{self, flag, kind};
use crate::Name;
use crate::event::{Event, Registration, Subject, What};
use process::{Loaded, Process};

/// The events, and what else it takes to explain them.
#[derive(Default)]
pub struct Run<'a> {
    pub events: Vec<Event>,
    pub files: Files,
    /// The bindings that may pass over a library's own definition, by their events' indices.
    pub suspects: Vec<usize>,
    /// Images that were in no file, by the index of the call that rejected each.
    pub rejected: HashMap<usize, &'a [u8]>,
    /// The runtimes' functions that could not be hooked.
    pub unhooked: BTreeSet<(Name, Name)>,
    /// The results of subscribing to CUPTI, and of asking it for records of JIT compilation.
    pub cupti: BTreeSet<[u32; 2]>,
    /// Programs that started without the probe.
    pub untraced: BTreeSet<Name>,
    pub lost: u64,
}

#[derive(Default)]
struct Decoder<'a> {
    run: Run<'a>,
    start: u64,
    names: HashSet<Name>,
    /// By pid: the index of its last process, and the program that it has since tried to become.
    latest: HashMap<u32, usize>,
    starting: HashMap<u32, Name>,
    /// By thread: the image that its next call rejected.
    images: HashMap<u32, &'a [u8]>,
    driver_errors: HashMap<u32, Name>,
    loads: jit::Loads,
}

pub fn decode<'a>(log: &'a [u8], ended: &Ended) -> Run<'a> {
    let mut decoder = Decoder { start: ended.start, ..Decoder::default() };
    decoder.starting.insert(ended.pid, ended.program.as_str().into());
    let (mut processes, mut indices) = (Vec::<Process>::new(), HashMap::default());
    for record in log::records(log) {
        if record.kind == kind::PROCESS {
            let source = indices.get(&(record.words[2] as u32)).copied();
            indices.insert(record.process, decoder.process(&record, source, &mut processes));
        } else if let Some(index) = indices.get(&record.process) {
            decoder.add(&record, &mut processes[*index]);
        }
    }
    let mut run = decoder.run;
    run.untraced.extend(decoder.starting.into_values());
    run.lost = log::lost(log);
    decoder.loads.attribute(&mut run.events);
    modules::choose_images(&mut run);
    run
}

impl<'a> Decoder<'a> {
    fn name(&mut self, bytes: &[u8]) -> Name {
        // The plain conversion is several times as fast, and names run to megabytes.
        let text =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        self.names.get(&*text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    fn push(&mut self, record: &Record<'_>, process: &Process, what: What) {
        let time = record.time.saturating_sub(self.start);
        self.run.events.push(Event { time, pid: process.pid, thread: record.thread, what });
    }

    /// Returns the index of the process. `source` is that of the one whose memory it has.
    fn process(
        &mut self,
        record: &Record<'_>,
        source: Option<usize>,
        all: &mut Vec<Process>,
    ) -> usize {
        let [pid, parent, ..] = record.words.map(|word| word as u32);
        // Two threads of a fork may both announce it, and the child of a `vfork` makes its parent
        // announce itself again.
        if let (Some(&index), Some(source)) = (self.latest.get(&pid), source)
            && (all[index].source == Some(source) || all[source].source == Some(index))
        {
            return index;
        }
        self.latest.insert(pid, all.len());
        let process = match source {
            Some(index) => Process { pid, source, ..all[index].clone() },
            None => {
                self.starting.remove(&pid);
                Process { pid, ..Process::default() }
            }
        };
        let command = log::strings(record.text).collect();
        self.push(record, &process, What::Process { parent, forked: source.is_some(), command });
        all.push(process);
        all.len() - 1
    }

    fn add(&mut self, record: &Record<'a>, process: &mut Process) {
        let [first, second, third, ..] = record.words;
        let what = match record.kind {
            kind::LOAD => return self.load(record, process),
            kind::UNLOAD => process.unload(first).map(|library| What::Unload { library }),
            kind::BINDING => return self.binding(record, process),
            kind::FATBIN => return self.fatbin(record, process),
            kind::KERNEL | kind::VARIABLE => self.registration(record, process),
            kind::CALL => self.call(record, process),
            kind::DROPPED => self.dropped(record, process),
            kind::MODULE => Some(self.module(record, process)),
            kind::JIT => {
                let what = jit::event(record);
                let time = if second == 0 { record.time } else { second };
                return self.push(&Record { time, ..*record }, process, what);
            }
            kind::DRIVER => process.path(first).map(|library| What::Driver {
                library,
                cuda: (second != 0).then(|| format!("{}.{}", second / 1000, second % 1000 / 10)),
                environment: log::strings(record.text).collect(),
            }),
            kind::GPU => Some(What::Gpu {
                index: first as u32,
                name: String::from_utf8_lossy(record.text).into(),
                arch: format!("sm_{second}{third}"),
            }),
            kind::CUPTI => {
                self.run.cupti.insert([second as u32, third as u32]);
                let library = if second == 0 { process.path(first) } else { None };
                library.map(|library| What::Cupti { library })
            }
            _ => return self.note(record, process),
        };
        if let Some(what) = what {
            self.push(record, process, what);
        }
    }

    /// Takes the records that are no events.
    fn note(&mut self, record: &Record<'a>, process: &mut Process) {
        let first = record.words[0];
        match record.kind {
            kind::READY => {
                let file = process.path(first).and_then(|path| self.run.files.get_mut(&path));
                file.into_iter().for_each(|file| file.was_ready = true);
            }
            kind::UNHOOKED => {
                let function = self.name(record.text);
                self.run.unhooked.extend(process.path(first).map(|runtime| (runtime, function)));
            }
            kind::EXEC if record.count != 0 => {
                let program = self.name(record.text);
                self.run.untraced.extend(self.starting.insert(first as u32, program));
            }
            kind::DRIVER_ERROR if !record.text.is_empty() => {
                let name = self.name(record.text);
                self.driver_errors.insert(first as u32, name);
            }
            kind::IMAGE => drop(self.images.insert(record.thread, record.text)),
            kind::DRIVER_LOG => self.driver_log(record, process),
            _ => {}
        }
    }

    fn load(&mut self, record: &Record<'_>, process: &mut Process) {
        let [start, end, bias, flags, requester, place, identity @ ..] = record.words;
        let library = self.name(record.text);
        process.libraries.push(Loaded { path: library.clone(), range: start..end, bias });
        if flags & flag::PROBE != 0 {
            return;
        }
        let new = || File::new(OsStr::from_bytes(record.text).into(), flags, identity);
        let file = self.run.files.entry(library.clone()).or_insert_with(new);
        file.identity = file.identity.filter(|known| *known == identity);
        let is_static = file.has(flag::RUNTIME) && !file.has(flag::SHARED_RUNTIME);
        let has_own = is_static || file.hides_runtime();
        // The `LA_SER_*` of `link.h`.
        let found_by = match place {
            0x02 => Some("LD_LIBRARY_PATH"),
            0x04 => Some("RPATH or RUNPATH"),
            0x08 => Some("ld.so.cache"),
            0x40 => Some("the default folders"),
            _ => None,
        };
        let what = What::Load {
            library: library.clone(),
            device_code: flags & flag::DEVICE_CODE != 0,
            requested_by: process.path(requester),
            found_by: found_by.map(|how| self.name(how.as_bytes())),
        };
        self.push(record, process, what);
        if has_own {
            self.uses(record, process, &library, &library);
        }
    }

    /// Notes that a library uses a runtime or a driver, unless that is known.
    fn uses(&mut self, record: &Record<'_>, process: &mut Process, user: &Name, provider: &Name) {
        let Some(file) = self.run.files.get(provider) else { return };
        let (library, other) = (user.clone(), provider.clone());
        if process.uses.insert((user.clone(), provider.clone())) {
            let what = if file.has(flag::DRIVER) {
                What::UsesDriver { library, driver: other }
            } else {
                What::UsesRuntime { library, runtime: other, watched: file.has(flag::RUNTIME) }
            };
            self.push(record, process, what);
        }
    }

    fn binding(&mut self, record: &Record<'_>, process: &mut Process) {
        let [user, address, how, may_cross, ..] = record.words;
        let (Some(library), Some(provider)) = (process.path(user), process.path(address)) else {
            return;
        };
        let is_cuda = |file: &File| file.has(flag::DRIVER | flag::SHARED_RUNTIME | flag::RUNTIME);
        if wire::is_cuda_function(record.text)
            && !record.text.starts_with(warplink_formats::host::REGISTER_PREFIX)
            && self.run.files.get(&provider).is_some_and(is_cuda)
        {
            self.uses(record, process, &library, &provider);
        }
        let how = self.name(match how {
            wire::R_X86_64_GLOB_DAT => b"GLOB_DAT",
            wire::R_X86_64_JUMP_SLOT => b"JUMP_SLOT",
            wire::DLSYM => b"dlsym",
            _ => b"pointer",
        });
        self.run.suspects.extend((may_cross != 0).then_some(self.run.events.len()));
        let symbol = self.name(record.text);
        let what = What::Binding { symbol, library, provider, how, crossing: false };
        self.push(record, process, what);
    }

    fn fatbin(&mut self, record: &Record<'_>, process: &mut Process) {
        let [handle, runtime_start, data, start, ..] = record.words;
        let Some(runtime) = process.path(runtime_start) else { return };
        let (library, fatbin) = process.place(data).map_or((None, data), |(l, at)| (Some(l), at));
        if let Some(library) = &library {
            self.uses(record, process, library, &runtime);
        }
        let subject = Subject::image(library.clone(), Some(fatbin));
        process.fatbins.insert((runtime_start, handle), subject);
        let duration = record.time.saturating_sub(start);
        self.push(record, process, What::Fatbin { library, fatbin, runtime, duration });
    }

    fn registration(&mut self, record: &Record<'_>, process: &mut Process) -> Option<What> {
        let [handle, runtime, host, size, ..] = record.words;
        let fatbin = process.fatbins.get(&(runtime, handle)).cloned().unwrap_or_default();
        let subject = Subject { symbol: Some(self.name(record.text)), ..fatbin };
        let is_kernel = record.kind == kind::KERNEL;
        let holder = process.path(host).filter(|holder| Some(holder) != subject.library.as_ref());
        let registration = Registration {
            host_library: holder,
            subject,
            runtime: process.path(runtime)?,
            size: (!is_kernel).then_some(size),
        };
        process.register(host, &registration);
        Some(if is_kernel { What::Kernel(registration) } else { What::Variable(registration) })
    }
}
