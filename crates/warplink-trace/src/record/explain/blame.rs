//! Finding the cause of one failing call.

use std::collections::HashMap;
use std::path::Path;

use warplink_check::observed::{self, Cause};
use warplink_check::{Driver, Gpu, Jit, SymbolClass};

use super::crossings::Crossing;
use crate::Name;
use crate::event::{Call, What};
use crate::record::decode::Run;
use crate::record::errors;
use crate::record::wire::flag;

/// Calls with equal blame make one finding.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// By its index.
    Crossing(usize),
    /// The index of a cause in [`Judge::causes`].
    Image(usize),
    Foreign {
        runtime: Name,
        registered_with: Name,
    },
    NotRegistered(Option<Name>),
    NoStart(u32),
    Unknown(Option<Name>, u32),
}

type Machine = (Gpu, Driver, Jit);
/// A file, a fatbin in it, a GPU and the switches for JIT.
type Question = (Name, Option<u64>, Gpu, [bool; 2]);

pub struct Judge<'a> {
    run: &'a Run<'a>,
    /// Each with its library and its GPU. Those that read alike are one.
    pub causes: Vec<(Option<Name>, Gpu, Cause)>,
    judged: HashMap<Question, Vec<Cause>>,
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Judge { run, causes: Vec::new(), judged: HashMap::new() }
    }

    /// `None` for a call that is about no kernel, variable or image.
    pub fn blame(&mut self, index: usize, call: &Call, crossings: &[Crossing]) -> Option<Blame> {
        let number = call.error.as_ref()?.number;
        if errors::is_about_starting(number) {
            return Some(Blame::NoStart(number));
        }
        let library = call.subject.library.clone();
        if library.is_none() && call.subject.symbol.is_none() && !call.is_launch {
            return None;
        }
        let is_unknown_to_runtime = errors::is_about_registration(number)
            && (call.registered_with.is_none() || call.registered_with != call.runtime);
        let of_registration =
            if is_unknown_to_runtime { self.registration(call, crossings) } else { None };
        let found = of_registration.or_else(|| self.image(index, call, number));
        Some(found.unwrap_or(Blame::Unknown(library.or(call.caller.clone()), number)))
    }

    fn registration(&self, call: &Call, crossings: &[Crossing]) -> Option<Blame> {
        let (owner, caller) = (call.subject.library.as_ref(), call.caller.as_ref());
        let position = |class, test: &dyn Fn(&Crossing) -> bool| {
            crossings.iter().position(|crossing| crossing.class == class && test(crossing))
        };
        let crossing =
            position(SymbolClass::Registration, &|c| [owner, caller].contains(&Some(&c.loser)))
                .or_else(|| {
                    position(SymbolClass::Launcher, &|c| {
                        [caller, owner] == [Some(&c.winner), Some(&c.loser)]
                    })
                })
                .or_else(|| position(SymbolClass::Kernel, &|c| c.is_between(owner, caller)));
        if let Some(index) = crossing {
            return Some(Blame::Crossing(index));
        }
        let runtime = call.runtime.clone()?;
        // What a library registers with a runtime that is not hooked is unknown.
        let is_watched =
            |path: &Name| self.run.files.get(path).is_none_or(|file| !file.hides_runtime());
        match call.registered_with.clone() {
            Some(registered_with) => Some(Blame::Foreign { runtime, registered_with }),
            None if owner.is_none_or(is_watched) => {
                let is_hooked =
                    self.run.unhooked.iter().all(|(_, name)| !name.starts_with("__cudaRegister"));
                (is_hooked && owner.is_some()).then(|| Blame::NotRegistered(owner.cloned()))
            }
            None => Some(Blame::Foreign { runtime, registered_with: owner?.clone() }),
        }
    }

    fn image(&mut self, index: usize, call: &Call, number: u32) -> Option<Blame> {
        (errors::is_about_images(number) || errors::is_about_registration(number)).then_some(())?;
        let machine = self.machine(self.run.events[index].pid, call.gpu)?;
        let library = call.subject.library.clone();
        let own;
        let causes = match self.run.rejected.get(&index) {
            Some(image) => {
                own = observed::causes(Path::new("image"), image, None, machine).ok()?;
                &own
            }
            None => self.of_file(library.clone()?, call.subject.fatbin, machine),
        };
        // With no symbol to go by, the error itself has to agree.
        let cause = causes.iter().find(|cause| match &call.subject.symbol {
            Some(symbol) if cause.kernels.contains(&**symbol) => true,
            Some(_) if errors::is_about_registration(number) => false,
            _ => cause.failure.error().number == number,
        });
        let cause = Cause { kernels: Default::default(), ..cause?.clone() };
        let is_same = |(path, gpu, known): &(Option<Name>, Gpu, Cause)| {
            (path, *gpu, known.failure, &known.images)
                == (&library, machine.0, cause.failure, &cause.images)
        };
        Some(Blame::Image(self.causes.iter().position(is_same).unwrap_or_else(|| {
            self.causes.push((library, machine.0, cause));
            self.causes.len() - 1
        })))
    }

    fn of_file(&mut self, path: Name, fatbin: Option<u64>, machine: Machine) -> &Vec<Cause> {
        let judge = || match self.run.files.get(&path) {
            Some(file) if fatbin.is_some() || file.has(flag::DEVICE_CODE) => {
                let offset = fatbin.and_then(|address| file.offset_of(address));
                observed::causes(&file.path, file.bytes()?, offset, machine).ok()
            }
            Some(_) => None,
            // The driver was given an image's path.
            None => {
                let path = Path::new(&*path);
                observed::causes(path, &observed::map(path).ok()?, None, machine).ok()
            }
        };
        let key = (path.clone(), fatbin, machine.0, [machine.2.disabled, machine.2.forced]);
        self.judged.entry(key).or_insert_with(|| judge().unwrap_or_default())
    }

    /// The GPU of a call, with its driver. With no context yet, it is the first.
    fn machine(&self, pid: u32, wanted: Option<u32>) -> Option<Machine> {
        let (mut gpu, mut driver, mut jit) = (None, None, Jit::default());
        for event in self.run.events.iter().filter(|event| event.pid == pid) {
            match &event.what {
                What::Gpu { index, arch, .. } if *index == wanted.unwrap_or(0) => {
                    gpu = arch.parse().ok()
                }
                What::Driver { cuda, environment, .. } => {
                    driver = cuda.as_ref().and_then(|cuda| cuda.parse().ok()).map(Driver::for_cuda);
                    let is_set = |switch| environment.iter().any(|variable| variable == switch);
                    jit.disabled = is_set("CUDA_DISABLE_PTX_JIT=1");
                    jit.forced = is_set("CUDA_FORCE_PTX_JIT=1");
                }
                _ => {}
            }
            if let (Some(gpu), Some(driver)) = (gpu, driver) {
                return Some((gpu, driver, jit));
            }
        }
        None
    }
}
