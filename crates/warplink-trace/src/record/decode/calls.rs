//! Calls and dropped launches, and which kernel, variable or image each is about.

use super::Decoder;
use super::jit::Load;
use super::process::{Known, Process};
use crate::Name;
use crate::event::{Call, CallError, Dropped, Subject, What};
use crate::record::errors;
use crate::record::log::Record;
use crate::record::wire::{self, Role};

const STUB: &str = "__device_stub__";
const LOG_LINES: usize = 4;

impl<'a> Decoder<'a> {
    pub(super) fn call(&mut self, record: &Record<'a>, process: &mut Process) -> Option<What> {
        let [result, flags, caller, runtime, word, output, stub, start, device] = record.words;
        let (number, nested) = (result as u32, flags & wire::NESTED != 0);
        let role = wire::find_api(record.text).map_or(Role::Plain, |api| api.role);
        // Only a kernel's stub calls this.
        let stub = if stub == 0 && record.text == b"__cudaGetKernel" { caller } else { stub };
        let (caller, runtime) = (process.path(caller), process.path(runtime));
        let text = Some(record.more).filter(|text| !text.is_empty()).map(|text| self.name(text));
        let mut known = match role {
            Role::Plain => Known::default(),
            Role::Load => image(process, word, text.or(caller.clone())),
            _ => {
                let mut known = self.entity(process, word, stub, runtime.as_ref());
                known.subject.symbol = text.or(known.subject.symbol);
                known
            }
        };
        // A stripped runtime shows what it has registered when it talks to the driver.
        let inner =
            process.nested.get(&record.thread).filter(|(time, _)| (1..=*time).contains(&start));
        if let Some((_, inner)) = inner
            && !nested
            && role != Role::Plain
        {
            known.subject.fill_from(inner);
        }
        if nested && known.subject.symbol.is_some() {
            process.nested.insert(record.thread, (record.time, known.subject.clone()));
        }
        if role == Role::Load && (1..=record.time).contains(&start) {
            let span = start.saturating_sub(self.start)..=record.time.saturating_sub(self.start);
            let (pid, thread, subject) = (process.pid, record.thread, known.subject.clone());
            known.load = Some(self.loads.add(Load { pid, thread, span, subject }));
        }
        if output != 0 {
            process.handles.insert(output, known.clone());
        }
        let is_event = match number {
            0 => !nested && matches!(role, Role::Launch | Role::Load),
            _ => number != errors::NOT_READY,
        };
        let image = self.images.remove(&record.thread);
        is_event.then_some(())?;
        self.run.rejected.extend(image.map(|image| (self.run.events.len(), image)));
        let name = match flags & wire::OF_DRIVER {
            0 => errors::runtime_name(number).map(|name| self.name(name.as_bytes())),
            _ => self.driver_errors.get(&number).cloned(),
        };
        Some(What::Call(Box::new(Call {
            function: self.name(wire::base_name(record.text)),
            is_launch: role == Role::Launch,
            subject: known.subject,
            caller,
            runtime,
            registered_with: known.runtime,
            error: (number != 0).then_some(CallError { number, name }),
            explained: false,
            nested,
            count: record.count,
            duration: if start == 0 { 0 } else { record.time.saturating_sub(start) },
            gpu: device.checked_sub(1).map(|index| index as u32),
            driver_log: Vec::new(),
        })))
    }

    /// A kernel or a variable, by its host address or handle, or else by a place in its stub.
    fn entity(&mut self, process: &Process, word: u64, stub: u64, runtime: Option<&Name>) -> Known {
        let by_address = process.find(word, runtime).cloned();
        (by_address.or_else(|| self.around(process, word, runtime)))
            .or_else(|| self.around(process, stub, runtime))
            .unwrap_or_default()
    }

    /// The kernel or variable whose symbol on the host covers an address.
    fn around(&mut self, process: &Process, address: u64, runtime: Option<&Name>) -> Option<Known> {
        let (library, within) = process.place(address)?;
        let found = self.run.files.get(&library).and_then(|file| file.symbol_at(within));
        let found = found.map(|(start, name)| (start, String::from_utf8_lossy(name).into_owned()));
        let mut subject = Subject { library: Some(library), ..Subject::default() };
        let Some((start, name)) = found else { return Some(Known { subject, ..Known::default() }) };
        if let Some(known) = process.find(address - (within - start), runtime) {
            return Some(known.clone());
        }
        let names = kernel_names(&name);
        let is_it = |known: &&Known| {
            let Subject { library, symbol, .. } = &known.subject;
            *library == subject.library && names.iter().any(|name| symbol.as_deref() == Some(name))
        };
        let known = process.registered.values().flatten().find(is_it).cloned();
        subject.symbol = Some(self.name(names[0].as_bytes()));
        Some(known.unwrap_or(Known { subject, ..Known::default() }))
    }

    pub(super) fn dropped(&mut self, record: &Record<'_>, process: &Process) -> Option<What> {
        let [caller, caller_runtime, stub, runtime, ..] = record.words;
        let runtime = process.path(runtime)?;
        Some(What::DroppedLaunch(Box::new(Dropped {
            subject: self.entity(process, 0, stub, Some(&runtime)).subject,
            runtime,
            caller: process.path(caller),
            caller_runtime: process.path(caller_runtime),
            count: record.count,
        })))
    }

    /// Gives the thread's last call the lines that are new in the driver's log.
    pub(super) fn driver_log(&mut self, record: &Record<'_>, process: &mut Process) {
        let text = String::from_utf8_lossy(record.text);
        let lines = text.trim_end_matches('\0').lines().filter(|line| !line.trim().is_empty());
        let new = lines.rev().take_while(|line| *line != process.last_log_line);
        let mut new: Vec<&str> = new.take(LOG_LINES).collect();
        new.reverse();
        let Some(last) = new.last() else { return };
        process.last_log_line = (*last).into();
        let event = self.run.events.iter_mut().rfind(|event| event.thread == record.thread);
        if let Some(What::Call(call)) = event.map(|event| &mut event.what)
            && call.error.is_some()
        {
            call.driver_log = new.into_iter().map(|line| without_tags(line).into()).collect();
        }
    }
}

impl Subject {
    pub(super) fn image(library: Option<Name>, fatbin: Option<u64>) -> Subject {
        Subject { symbol: None, library, fatbin }
    }

    pub(super) fn is_in(&self, fatbin: &Subject) -> bool {
        (&self.library, self.fatbin) == (&fatbin.library, fatbin.fatbin)
    }

    /// Takes what it lacks from another view of the same thing.
    pub(super) fn fill_from(&mut self, other: &Subject) {
        self.symbol = self.symbol.take().or(other.symbol.clone());
        if self.fatbin.is_none() && (other.fatbin.is_some() || self.library.is_none()) {
            (self.library, self.fatbin) = (other.library.clone(), other.fatbin);
        }
    }
}

/// An image in a library's memory, or else one that belongs to `owner`: its file or its loader.
fn image(process: &Process, address: u64, owner: Option<Name>) -> Known {
    let (library, fatbin) =
        process.place(address).map_or((owner, None), |(path, at)| (Some(path), Some(at)));
    Known { subject: Subject::image(library, fatbin), ..Known::default() }
}

/// A line of the driver's log without its `[time][thread][CUDA][E]`.
fn without_tags(line: &str) -> &str {
    line.strip_prefix('[').and_then(|tagged| tagged.split_once("] ")).map_or(line, |(_, text)| text)
}

/// What the kernel of a function on the host may be called. nvcc names the stub of `_Z1kPi`
/// `__device_stub__Z1kPi`, mangled once more, and does the same if the kernel is the plain `k`.
fn kernel_names(function: &str) -> Vec<String> {
    let inner = function.split_once(STUB).and_then(|(before, after)| {
        let digits = before.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        after.get(..before[digits..].parse::<usize>().ok()?.checked_sub(STUB.len())?)
    });
    let Some(inner) = inner.filter(|inner| inner.starts_with('Z')) else {
        return vec![function.into()];
    };
    let mangled = format!("_{inner}");
    let plain = warplink_diagnostic::demangle(&mangled).split('(').next().map(str::to_owned);
    [mangled].into_iter().chain(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::kernel_names;

    #[test]
    fn a_stub_names_its_kernel() {
        assert_eq!(kernel_names("_Z20__device_stub__Z1kPiPi"), ["_Z1kPi", "k"]);
        assert_eq!(kernel_names("_ZL30__device_stub__Z6k_sameIiEvPT_Pi")[0], "_Z6k_sameIiEvPT_");
        assert_eq!(kernel_names("_Z1kPi"), ["_Z1kPi"]);
        assert_eq!(kernel_names("_Z99__device_stub__Z1k"), ["_Z99__device_stub__Z1k"]);
    }
}
