//! Running a program under the probe, and making a trace of what it logged.

mod child;
mod decode;
mod errors;
mod explain;
mod files;
mod log;
mod stage;
#[allow(dead_code, reason = "the probe uses the rest")]
#[path = "../../probe/wire.rs"]
mod wire;
mod witness;

use std::process::Command;

use warplink_diagnostic::Diagnostic;

pub use child::exit_like;

use crate::{Exit, Request, Trace};
use child::Ended;
use stage::{Stage, WithoutCupti};

/// Runs the program to its end. Meanwhile, signals for this process go to the program, so this
/// process must have no other threads yet.
pub fn record(request: &Request<'_>) -> Result<Trace, Diagnostic> {
    let stage = Stage::new(request.use_cupti)?;
    let mut command = Command::new(request.program);
    command.args(request.arguments).envs(stage.variables());
    let ended = child::run(&mut command)?;
    let log = stage.log()?;
    let mut trace = interpret(&log, &ended, stage.without_cupti);
    stage.clear(ended.left_children);
    let words = [request.program].into_iter().chain(request.arguments.iter().map(AsRef::as_ref));
    trace.command = words.map(|word| word.to_string_lossy().into_owned()).collect();
    Ok(trace)
}

fn interpret(log: &[u8], ended: &Ended, without_cupti: Option<WithoutCupti>) -> Trace {
    let mut run = decode::decode(log, ended);
    let findings = explain::findings(&mut run);
    let unseen = explain::unseen(&run, ended, without_cupti);
    run.events.sort_by_key(|event| event.time);
    Trace { command: Vec::new(), events: run.events, findings, unseen, exit: ended.exit }
}

/// The trace of a program that left this log. The fuzzer enters here.
#[doc(hidden)]
pub fn trace_of_log(log: &[u8]) -> Trace {
    let exit = Exit { time: 0, status: Some(0), signal: None };
    let ended = Ended { pid: 1, program: "program".into(), start: 0, exit, left_children: false };
    interpret(log, &ended, None)
}
