//! Assembles a whole program part by part, on all cores and past the cache, and merges the cubins.
//!
//! Whatever goes wrong with that, ptxas gets the module whole. So every error is ptxas's own about the
//! real text, and a cubin that the merge does not understand is never made.

use warplink_formats::ptx::Module;
use warplink_session::{Memo, Meter, Session, jobs};
use warplink_target::Arch;

use crate::model::malformed;
use crate::nvidia::{Log, Refusal, ToolOutput, Tools, ptxas};
use crate::ptx::partition;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    None,
    ByCost,
    /// One for each kernel that can have one.
    Finest,
}

/// ptxas's result for a whole program, and why it was assembled whole if parts were wanted.
pub fn assemble(
    tools: &Tools<'_>,
    (text, module): (&str, &Module<'_>),
    run: ptxas::Run,
    parts: Parts,
    meter: &Meter<'_>,
) -> Result<(ToolOutput, Option<String>), Refusal> {
    let reason = match in_parts(tools, module, run, parts, meter) {
        Ok(Some(output)) => return Ok((output, None)),
        Ok(None) => None,
        Err(reason) => Some(format!("{} was assembled whole, because {reason}", run.arch)),
    };
    meter.plan(1);
    let output = run.assemble(tools, text, true)?;
    meter.advance();
    Ok((output, reason))
}

fn in_parts(
    tools: &Tools<'_>,
    module: &Module<'_>,
    run: ptxas::Run,
    parts: Parts,
    meter: &Meter<'_>,
) -> Result<Option<ToolOutput>, String> {
    let limit = tools.session.job_limit();
    if parts == Parts::None || run.is_relocatable {
        return Ok(None);
    }
    let Some(partition) = partition(module, parts == Parts::Finest, limit)? else {
        return Ok(None);
    };
    match ptxas::path(tools).ok().and_then(|path| tools.release(path)) {
        Some(release) if warplink_cubin::knows_release(release) => {}
        Some(release) => {
            return Err(format!("the merge does not know the ptxas of CUDA {release}"));
        }
        None => return Err("ptxas does not tell its release".into()),
    }
    let assemble = |&(is_base, text): &(bool, &str)| {
        // A part always lists its frames, so that it stays cached when another part becomes recursive.
        let output = ptxas::Run { lists_frames: run.lists_frames || !is_base, ..run }
            .assemble(tools, text, is_base);
        meter.advance();
        output.map_err(|refusal| match refusal {
            Refusal::Log(log) => format!(
                "ptxas refused a part: {}",
                log.readable().lines().next().unwrap_or_default()
            ),
            Refusal::NotRun(problem) => problem.message,
        })
    };
    let (mut outputs, mut pending) = (Vec::new(), vec![(true, &*partition.base)]);
    meter.plan(1);
    if partition.needs_slots_of_base() {
        outputs.push(assemble(&pending.remove(0))?);
    }
    let slots = outputs.first().map(|base| warplink_cubin::slot_names(&base.bytes)).transpose();
    let parts = partition.parts(&slots.map_err(|error| error.message)?.unwrap_or_default(), limit);
    meter.plan(parts.len());
    pending.extend(parts.iter().map(|part| (false, &**part)));
    for output in jobs::map(limit, &pending, |(_, text)| text.len(), assemble) {
        outputs.push(output?);
    }
    let cubins: Vec<&[u8]> = outputs.iter().map(|output| &*output.bytes).collect();
    let bytes = warplink_cubin::merge(cubins[0], &cubins[1..]).map_err(|error| error.message)?;
    Ok(Some(ToolOutput { bytes, log: Log(outputs.iter().map(|output| &*output.log.0).collect()) }))
}

/// Does for a compiler's PTX what ptxas would, in parts. The log is ptxas's, which calls the PTX `0.ptx`.
pub fn assemble_ptx(session: &Session, text: &str, arch: Arch) -> Result<ToolOutput, Refusal> {
    let tools = Tools { session, memo: Memo::new(session.cache()) };
    let module = Module::parse(text).map_err(malformed)?;
    let run = ptxas::Run { arch, is_relocatable: false, lists_frames: false };
    let (ToolOutput { bytes, log }, _) =
        assemble(&tools, (text, &module), run, Parts::ByCost, &Meter::default())?;
    Ok(ToolOutput { bytes, log: log.only_warnings() })
}
