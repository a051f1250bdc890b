//! The one list of passes, for IR, PTX and objects alike.

use warplink_diagnostic::Diagnostics;
use warplink_session::{Memo, Session, Stopwatch};

use crate::machine::{self, Assembler};
use crate::model::{Linked, Options, Stop};
use crate::nvidia::Tools;
use crate::output::{self, Unchanged};
use crate::request::{Emit, LinkRequest};
use crate::{input, ir, ptx, resolve, worker};

/// Links the request's inputs into one module.
pub fn link(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    let mut options = Options::new(request.clone(), ir::backend::of(request).abilities)?;
    loop {
        let mut stopwatch = Stopwatch::start();
        match attempt(session, options.clone(), &mut stopwatch) {
            Ok(linked) => return Ok(Linked { timings: stopwatch.laps, ..linked }),
            Err(Stop::Retry(version, _))
                if Some(version) > options.ptx_version && options.abilities.is_llvm =>
            {
                options.request.ptx_version = Some(version);
            }
            Err(stop) => return Err(stop.into_problems()),
        }
    }
}

/// Device-links a host program's objects and archives, as `nvcc -dlink` does. The result is the
/// object to add to the host link.
#[doc(hidden)]
pub fn device_link(session: &Session, request: &LinkRequest) -> Result<Linked, Diagnostics> {
    let mut request = LinkRequest { emit: Emit::Object, ..request.clone() };
    request.drop_in.get_or_insert_default();
    request.inputs.extend(input::device_runtime(session));
    link(session, &request)
}

fn attempt(
    session: &Session,
    mut options: Options,
    stopwatch: &mut Stopwatch,
) -> Result<Linked, Stop> {
    let unchanged = Unchanged::of(session, &options);
    if let Some(linked) = unchanged.as_ref().and_then(Unchanged::recall) {
        stopwatch.lap("link").cache_hits = linked.archs.len() as u32;
        return Ok(linked);
    }
    let files = input::open_native(session, &mut options)?;
    let sources = input::sources(&files, options.is_host_step)?;
    stopwatch.lap("load");
    if let Some(linked) = output::repackage(&options, &sources)? {
        return Ok(linked);
    }
    options.request.targets = resolve::choose_targets(&options, &sources)?;

    let mut compiled = worker::compile(session, &options, &sources, stopwatch)?;
    let mut warnings = std::mem::take(&mut compiled.warnings);
    // The PTX of IR alone is the program. Beside native code it is one more input.
    let (mut images, mut generated) = (std::mem::take(&mut compiled.images), Vec::new());
    if options.has_native_code {
        generated = std::mem::take(&mut images);
    }
    let generated = input::generated(&generated)?;
    let plans =
        resolve::plans(session, &options, &sources, &generated, &images, &compiled.symbols)?;
    warnings.extend(plans.iter().flat_map(|plan| plan.warnings.clone()));
    stopwatch.lap("resolve");

    for plan in &plans[images.len()..] {
        images.push(ptx::join(plan, &mut warnings)?);
    }
    stopwatch.lap("join");

    let symbols = if compiled.symbols.is_empty() { &plans[0].symbols } else { &compiled.symbols };
    let tools = Tools { session, memo: Memo::new(session.cache()) };
    let assembler = Assembler { tools, options: &options, compiled: &compiled, symbols };
    stopwatch.lap("assemble").notes = assembler.assemble(&plans, &mut images, &mut warnings)?;
    assembler.tools.memo.report(stopwatch.lap("assemble"));

    let machine::Combined { warnings: more, log, has_runtime } =
        machine::combine(&assembler, &plans, &mut images)?;
    warnings.extend(more);
    assembler.tools.memo.report(stopwatch.lap("link"));

    let kernels = machine::verify(&plans, &images)?;
    stopwatch.lap("verify");

    let linked = Linked { kernels, warnings, symbols: symbols.clone(), log, ..Linked::default() };
    let mut linked = output::package(&plans, images, has_runtime, linked)?;
    stopwatch.lap("package");

    // The key covers neither LLVM nor the members of a thin archive.
    let is_covered =
        generated.is_empty() && !files.iter().any(|file| file.bytes.starts_with(b"!<thin>"));
    if let (Some(unchanged), true) = (unchanged, is_covered) {
        unchanged.remember(&mut linked);
    }
    Ok(linked)
}
