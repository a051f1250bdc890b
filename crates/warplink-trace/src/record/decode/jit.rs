//! What each JIT compilation was of. CUPTI reports it later, with little but its times. The driver
//! compiles when it is given an image, which may be long before it loads the module.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use crate::event::{Event, Subject, What};
use crate::record::log::Record;

/// A call that gave the driver an image.
pub struct Load {
    pub pid: u32,
    pub thread: u32,
    pub span: RangeInclusive<u64>,
    pub subject: Subject,
}

#[derive(Default)]
pub struct Loads {
    all: Vec<Load>,
    /// By a module's event, where its handle led to a load.
    of_module: HashMap<usize, usize>,
}

pub fn event(record: &Record<'_>) -> What {
    let [start, end, operation, ..] = record.words;
    // `CUpti_ActivityJitOperationType`
    let operation = match operation {
        1 => "cache-load",
        2 => "cache-store",
        3 => "compile",
        _ => "unknown",
    };
    let (subject, duration) = (Subject::default(), end.saturating_sub(start));
    What::Jit { subject, operation: operation.into(), duration }
}

impl Loads {
    pub fn add(&mut self, load: Load) -> usize {
        self.all.push(load);
        self.all.len() - 1
    }

    pub fn note_module(&mut self, load: Option<usize>, event: usize) {
        self.of_module.extend(load.map(|load| (event, load)));
    }

    /// Gives each compilation its subject and its thread, and adds its time to its module.
    pub fn attribute(&self, events: &mut [Event]) {
        let is_module = |index: &usize| matches!(events[*index].what, What::Module(_));
        let modules: Vec<usize> = (0..events.len()).filter(is_module).collect();
        for index in 0..events.len() {
            let What::Jit { operation, duration, .. } = &events[index].what else { continue };
            let (operation, duration) = (operation.clone(), *duration);
            let Event { time, pid, .. } = events[index];
            let middle = time.saturating_sub(duration / 2);
            // Of the calls that threads made at that time, the shortest is the likeliest.
            let loads = self.all.iter().enumerate();
            let during = loads.filter(|(_, load)| load.pid == pid && load.span.contains(&middle));
            let load = during.min_by_key(|(_, load)| load.span.end() - load.span.start());
            let module = modules.iter().copied().find(|module| {
                let event = &events[*module];
                let (What::Module(own), true) =
                    (&event.what, event.pid == pid && event.time >= middle)
                else {
                    return false;
                };
                match load {
                    Some((number, _)) if self.of_module.get(module) == Some(&number) => true,
                    Some((_, load)) if load.subject.fatbin.is_some() => {
                        own.subject.is_in(&load.subject)
                    }
                    Some((_, load)) => {
                        event.thread == load.thread && load.span.contains(&event.time)
                    }
                    None => event.time.saturating_sub(own.duration) <= middle,
                }
            });
            let mut source = load.map(|(_, load)| (load.thread, load.subject.clone()));
            if let Some(Event { thread, what: What::Module(own), .. }) =
                module.map(|at| &mut events[at])
            {
                source.get_or_insert((*thread, own.subject.clone()));
                if &*operation != "cache-store" {
                    own.jit_cached = &*operation == "cache-load"
                        && (own.jit_cached || own.jit_duration.is_none());
                    own.jit_duration = Some(duration.saturating_add(own.jit_duration.unwrap_or(0)));
                }
            }
            if let Some((thread, subject)) = source {
                let what = What::Jit { subject, operation, duration };
                events[index] = Event { time, pid, thread, what };
            }
        }
    }
}
