//! Each event in a line of words.

use std::io::{self, Write};

use itertools::Itertools;
use warplink_diagnostic::{demangle, printable};

use crate::event::{Call, Module, Name, Registration, Subject, Trace, What, file_name};

impl Trace {
    pub fn write_timeline(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{:>10} {:>8}  event", "ms", "thread")?;
        for event in &self.events {
            let (time, text) = (event.time as f64 / 1e6, event.what.describe());
            writeln!(out, "{time:10.3} {:8}  {}", event.thread, printable(&text))?;
        }
        Ok(())
    }
}

/// "12 ms", "1.50 s"
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e6 {
        ms if ms >= 1000.0 => format!("{:.2} s", ms / 1000.0),
        ms if ms >= 10.0 => format!("{ms:.0} ms"),
        ms => format!("{ms:.2} ms"),
    }
}

/// The words and the file's name, or nothing.
fn with(words: &str, path: &Option<Name>) -> String {
    path.as_ref().map_or(String::new(), |path| format!("{words} {}", file_name(path)))
}

fn runtime_name(runtime: &str) -> String {
    match file_name(runtime) {
        shared if shared.starts_with("libcudart") => shared.into(),
        holder => format!("the runtime in {holder}"),
    }
}

fn times(count: u64) -> String {
    if count > 1 { format!(", {count} times") } else { String::new() }
}

fn subject(subject: &Subject) -> String {
    let symbol = subject.symbol.as_ref().map(|symbol| format!(" `{}`", demangle(symbol)));
    let what = symbol.or(subject.fatbin.map(|address| format!(" fatbin {address:#x}")));
    what.unwrap_or_default() + &with(" of", &subject.library)
}

fn registration(kind: &str, own: &Registration) -> String {
    let (what, runtime) = (subject(&own.subject), runtime_name(&own.runtime));
    format!("register {kind}{what} with {runtime}{}", with(", at an address in", &own.host_library))
}

fn call(call: &Call) -> String {
    let caller = call.caller.clone().filter(|caller| Some(caller) != call.subject.library.as_ref());
    let result = call.error.as_ref().map_or("ok".into(), ToString::to_string);
    let (nested, what) = (if call.nested { "  " } else { "" }, subject(&call.subject));
    let (caller, times) = (with(", called by", &caller), times(call.count));
    format!("{nested}{}{what}{caller}: {result}{times}", call.function)
}

fn module(module: &Module) -> String {
    let image = module.image.as_ref().or(module.arch.as_ref()).map_or("a module", |image| image);
    let mut text = format!("driver loads {image}");
    let what = subject(&module.subject);
    if !what.is_empty() {
        let is_for = module.subject.symbol.is_some() || module.subject.fatbin.is_some();
        text += &format!("{}{what}", if is_for { " for" } else { "" });
    }
    if let Some(time) = module.jit_duration.map(duration) {
        let how = if module.jit_cached { "from its cache" } else { "compiled" };
        text += &format!(", {how} in {time}");
    }
    if module.images.len() > 1 {
        text += &format!(" (out of {})", module.images.join(", "));
    }
    text
}

impl What {
    pub(crate) fn describe(&self) -> String {
        match self {
            What::Process { forked: true, parent, .. } => format!("fork of process {parent}"),
            What::Process { command, .. } => format!("run {}", command.join(" ")),
            What::Load { library, requested_by, found_by, .. } => {
                let found = found_by.as_ref().map(|how| format!(", found by {how}"));
                format!("load {library}{}{}", with(" for", requested_by), found.unwrap_or_default())
            }
            What::Unload { library } => format!("unload {}", file_name(library)),
            What::UsesRuntime { library, runtime, .. } if library == runtime => {
                format!("{} has a static runtime", file_name(library))
            }
            What::UsesRuntime { library, runtime: other, .. }
            | What::UsesDriver { library, driver: other } => {
                format!("{} uses {other}", file_name(library))
            }
            What::Binding { symbol, library, provider, how, crossing } => format!(
                "bind `{}` of {} to {} ({how}){}",
                demangle(symbol),
                file_name(library),
                file_name(provider),
                if *crossing { ", over its own definition" } else { "" }
            ),
            What::Fatbin { library, fatbin, runtime, .. } => {
                let (owner, runtime) = (with(" of", library), runtime_name(runtime));
                format!("register fatbin {fatbin:#x}{owner} with {runtime}")
            }
            What::Kernel(own) => registration("kernel", own),
            What::Variable(own) => registration("variable", own),
            What::Driver { library, cuda, environment } => {
                let cuda = cuda.iter().map(|version| format!("CUDA {version}"));
                let facts = [format!("driver {library}")].into_iter().chain(cuda);
                facts.chain(environment.iter().cloned()).join(", ")
            }
            What::Gpu { index, name, arch } => format!("GPU {index} is {name} ({arch})"),
            What::Cupti { library } => format!("watching the driver through {library}"),
            What::Call(own) => call(own),
            What::DroppedLaunch(dropped) => format!(
                "DROPPED launch of{}{}{}",
                subject(&dropped.subject),
                with(", by", &dropped.caller),
                times(dropped.count)
            ),
            What::Module(own) => module(own),
            What::Jit { subject: of, operation, duration: time } => {
                format!("JIT {operation}{}: {}", subject(of), duration(*time))
            }
            What::Unknown => String::new(),
        }
    }
}
