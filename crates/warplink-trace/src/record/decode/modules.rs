//! Which fatbin a loaded module came from, and which of its images the driver chose. CUPTI shows
//! only the resulting machine code.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin::Kind;
use warplink_target::{Arch, ArchSuffix, Gpu};

use super::process::Process;
use super::{Decoder, Run};
use crate::event::{Event, Module, Subject, What};
use crate::record::log::{self, Record};

impl Decoder<'_> {
    pub(super) fn module(&mut self, record: &Record<'_>, process: &mut Process) -> What {
        let [caller, outer, inner, start, size, kernels, ..] = record.words;
        let known = |word| process.find(word, None).map(|known| known.subject.clone());
        let loading =
            process.place(inner).map(|(library, at)| Subject::image(Some(library), Some(at)));
        // With eager loading, the first call loads modules that it has nothing to do with.
        let names =
            log::strings(record.more).map(|name| self.names.get(&*name).map(|n| n.as_ptr()));
        let names: HashSet<_> = names.collect::<Option<_>>().unwrap_or_default();
        let mut subject = match (known(inner).or(loading), known(outer)) {
            (Some(inner), _) if inner.fatbin.is_some() => inner,
            (inner, outer) => {
                by_kernels(process, &names, outer.as_ref()).or(inner).unwrap_or_default()
            }
        };
        if let Some(outer) = known(outer).filter(|outer| outer.is_in(&subject)) {
            subject.fill_from(&outer);
        }
        subject.library = subject.library.or(process.path(caller));
        let load = process.find(inner, None).and_then(|known| known.load);
        self.loads.note_module(load, self.run.events.len());
        let earlier = process.last_module.insert(record.thread, record.time).unwrap_or(0);
        What::Module(Box::new(Module {
            subject,
            arch: arch(record.text).map(|arch| arch.to_string()),

            kernels,
            size,
            duration: if start == 0 { 0 } else { record.time.saturating_sub(start.max(earlier)) },
            ..Module::default()
        }))
    }
}

/// The fatbin that has registered all these kernels, or of several such the one in use. Equal names
/// share their memory, and so are known by its address.
fn by_kernels(
    process: &Process,
    names: &HashSet<*const u8>,
    used: Option<&Subject>,
) -> Option<Subject> {
    (!names.is_empty()).then_some(())?;
    let mut scores = HashMap::default();
    for subject in process.registered.values().flatten().map(|known| &known.subject) {
        if subject.symbol.as_ref().is_some_and(|symbol| names.contains(&symbol.as_ptr())) {
            *scores.entry((&subject.library, subject.fatbin)).or_insert(0) += 1;
        }
    }
    let best = scores.into_iter().filter(|(_, score)| *score >= names.len());
    let mut best = best.map(|((library, at), _)| Subject::image(library.clone(), at)).collect_vec();
    if best.len() > 1 {
        best.retain(|fatbin| used.is_some_and(|used| used.is_in(fatbin)));
    }
    best.pop()
}

/// From a cubin's ELF header alone.
fn arch(header: &[u8]) -> Option<Arch> {
    let mut header: [u8; 64] = header.try_into().ok()?;
    // With no offsets of its tables, the header is a whole file.
    header[32..48].fill(0);
    Some(Cubin::parse(&header).ok()?.arch)
}

/// Gives each module its image, once its JIT compilation is known.
pub fn choose_images(run: &mut Run<'_>) {
    let forces_ptx = |event: &&Event| {
        let is_it = |variable: &String| variable == "CUDA_FORCE_PTX_JIT=1";
        matches!(&event.what, What::Driver { environment, .. } if environment.iter().any(is_it))
    };
    let forced: HashSet<u32> =
        run.events.iter().filter(forces_ptx).map(|event| event.pid).collect();
    let sees_jit = run.cupti.iter().all(|results| *results == [0, 0]);
    for event in &mut run.events {
        let What::Module(module) = &mut event.what else { continue };
        let file = module.subject.library.as_ref().and_then(|path| run.files.get(path));
        let images = file.zip(module.subject.fatbin).and_then(|(file, at)| file.images(at));
        let arch = module.arch.as_ref().and_then(|arch| arch.parse().ok());
        module.image = match (&images, module.jit_duration) {
            (Some(images), jit) => {
                let chosen =
                    arch.and_then(|arch| source(images, arch, forced.contains(&event.pid)));
                chosen.map(label).or(jit.map(|_| "PTX".into()))
            }
            (None, Some(_)) => Some("PTX".into()),
            (None, None) if sees_jit => arch.map(|arch| label((Kind::Cubin, arch))),
            (None, None) => None,
        };
        module.images = images.into_iter().flatten().map(label).collect();
    }
}

/// The image that machine code for `loaded` came from: a cubin for it, or else the closest PTX.
fn source(images: &[(Kind, Arch)], loaded: Arch, only_ptx: bool) -> Option<(Kind, Arch)> {
    let fitting = images.iter().copied().filter(|(kind, arch)| match kind {
        Kind::Cubin => !only_ptx && arch.number() == loaded.number(),
        Kind::Ptx => arch.compiles_for(Gpu::from(loaded)) != Some(false),
        _ => false,
    });
    fitting.max_by_key(|(kind, arch)| {
        (*kind == Kind::Cubin, arch.number(), arch.suffix() == ArchSuffix::Specific)
    })
}

fn label((kind, arch): (Kind, Arch)) -> String {
    if kind == Kind::Ptx {
        format!("PTX {}", arch.compute_name())
    } else {
        format!("{kind} {arch}")
    }
}
