//! Combine: gives nvlink the objects that are needed, for each architecture that is not one PTX module.

use std::borrow::Cow;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::fatbin::{self, Kind};
use warplink_formats::host::Machine;
use warplink_formats::ptx;
use warplink_session::{Meter, jobs};
use warplink_target::Version;

use super::{Assembler, explain};
use crate::input::{Native, Origin};
use crate::model::{Image, Prefer, Stop, damaged, title};
use crate::nvidia::{Level, Log, Refusal, ToolInput, nvlink};
use crate::resolve::Plan;

/// What nvlink said, beside the cubins.
#[derive(Default)]
pub struct Combined {
    pub warnings: Diagnostics,
    /// What it printed that is neither an error nor a warning.
    pub log: String,
    /// Whether libcudadevrt is in the result.
    pub has_runtime: bool,
}

pub fn combine(
    assembler: &Assembler<'_>,
    plans: &[Plan<'_>],
    images: &mut [Image],
) -> Result<Combined, Diagnostics> {
    let session = assembler.tools.session;
    let is_ours = |plan: &Plan<'_>| plan.needs_nvlink && plan.options.wants_cubin(plan.target);
    let tasks: Vec<_> = plans.iter().enumerate().filter(|(_, plan)| is_ours(plan)).collect();
    let meter = session.meter("linking");
    meter.plan(tasks.len());
    // From sm_100 on nvlink generates the code again, which takes far longer.
    let weight = |(_, plan): &(usize, &Plan<'_>)| plan.target.arch.number() as usize;
    let outcomes = jobs::map(session.job_limit(), &tasks, weight, |(_, plan)| {
        let outcome = link(assembler, plan).map_err(Stop::into_problems);
        meter.advance();
        outcome
    });
    // With no nvlink to ask, what may use the runtime is taken to.
    let has_runtime =
        plans.iter().any(|plan| !is_ours(plan) && (plan.needs_runtime || plan.has_opaque_code));
    let mut all = Combined { has_runtime, ..Combined::default() };
    for ((index, _), (cubin, own)) in tasks.iter().zip(Diagnostics::gather(outcomes)?) {
        images[*index].cubin = Some(cubin);
        all.warnings.extend(own.warnings);
        all.log += &own.log;
        all.has_runtime |= own.has_runtime;
    }
    Ok(all)
}

fn link(assembler: &Assembler<'_>, plan: &Plan<'_>) -> Result<(Vec<u8>, Combined), Stop> {
    check_release(assembler, plan)?;
    let (options, want, mut said) = (plan.options, plan.want(), Combined::default());
    let mut order = plan.linked.clone();
    // Among weak definitions that differ, a host build may count on the first.
    order.sort_by_key(|object| options.is_host_step.then_some(plan.sources[*object].position));
    let natives =
        order.iter().filter_map(|object| Some((*object, plan.sources[*object].native()?)));
    let natives: Vec<_> =
        natives.filter(|(object, _)| plan.sources[*object].origin == Origin::User).collect();
    if natives.is_empty() {
        // nvlink refuses to link nothing, and a program may have no device code.
        let version = want.arch.first_ptx().unwrap_or(Version::new(9, 0));
        let empty = format!(".version {version}\n.target {}\n.address_size 64\n", want.arch);
        let assembled = assembler.whole_program(&empty, want.arch, &Meter::default())?;
        return Ok((assembled.cubin.unwrap_or_default(), said));
    }
    // An image that is no part of a fatbin goes in as a file of its own.
    let mut loose = Vec::new();
    for (object, native) in &natives {
        let cut = |error| damaged(plan.place(*object), &error);
        loose.push(match native.chosen(want) {
            _ if fatbin::is_fatbin(native.container) => None,
            Some(image) if image.kind == Kind::Ptx => {
                let bytes = image.contents().map_err(cut)?;
                let text = ptx::decode(&bytes).map_err(cut)?;
                let output = assembler.for_device_link(&text, want.arch, &plan.place(*object))?;
                said.warnings.extend(output.log.warnings());
                Some(("cubin", Cow::from(output.bytes)))
            }
            Some(image) => Some((
                if image.kind == Kind::Cubin { "cubin" } else { "ltoir" },
                image.contents().map_err(cut)?,
            )),
            None => None,
        });
    }
    let inputs =
        natives.iter().zip(&loose).enumerate().map(|(number, ((_, native), loose))| match loose {
            Some((extension, bytes)) => ToolInput::new(format!("{number}.{extension}"), bytes),
            None => container(number, native),
        });
    let inputs: Vec<_> = inputs.collect();
    let titles: Vec<_> = inputs
        .iter()
        .zip(&natives)
        .map(|(input, (object, _))| (format!("'{}'", input.name), *object))
        .collect();
    let named = |log: Log| {
        let titles = titles.iter().filter(|(name, _)| log.0.contains(name));
        Log(titles.fold(log.0.clone(), |log, (name, object)| {
            log.replace(name, &title(&plan.place(*object)))
        }))
    };

    // nvlink refuses to optimize at link time without libcudadevrt, even if nothing uses that.
    let optimizes = want.prefer == Prefer::LtoIr || plan.has_opaque_code;
    let takes_runtime = plan.needs_runtime || optimizes || options.nvlink.keeps_runtime;
    let runtime = plan
        .sources
        .iter()
        .filter(|source| source.origin == Origin::DeviceRuntime && takes_runtime);
    let run = nvlink::Run {
        inputs,
        runtime: runtime.clone().next().map(|source| source.file),
        optimizes,
        has_debug_info: plan.has_debug_info,
        is_for_aarch64: natives
            .iter()
            .filter_map(|(_, native)| native.host.as_ref())
            .any(|host| host.machine == Machine::Aarch64),
        trusts_host_code: plan.trusts_host_code,
    };
    let output =
        run.link(&assembler.tools, options, want.arch).map_err(|refusal| match refusal {
            Refusal::Log(log) => explain::of_nvlink(&named(log), plan),
            Refusal::NotRun(problem) => problem.into(),
        })?;
    let mut log = named(output.log);
    let registered = log.take_registered();
    said.has_runtime = runtime
        .filter_map(|source| source.native())
        .flat_map(|native| &native.ids)
        .any(|id| registered.contains(id));
    said.warnings.extend(log.warnings());
    let others = log.messages().filter(|message| message.level == Level::Other);
    said.log = others.flat_map(|message| [message.text, "\n"]).collect();
    Ok((output.bytes, said))
}

/// A host object, whose host code is no part of the cache's key; or else the fatbin alone.
fn container<'a>(number: usize, native: &Native<'a>) -> ToolInput<'a> {
    let Some(host) = native.whole_object() else {
        return ToolInput::new(format!("{number}.fatbin"), native.container);
    };
    let name = format!("{number}.{}", if cfg!(windows) { "obj" } else { "o" });
    ToolInput { read: host.device_input(), ..ToolInput::new(name, native.bytes) }
}

fn check_release(
    Assembler { tools, .. }: &Assembler<'_>,
    plan: &Plan<'_>,
) -> Result<(), Diagnostic> {
    let path = nvlink::path(tools)?;
    let Some((needed, object)) = plan.toolkit else { return Ok(()) };
    let Some(own) = tools.release(path).filter(|own| *own < needed) else { return Ok(()) };
    let place = plan.place(object);
    let headline =
        format!("{} is from CUDA {needed}, newer than the linker's CUDA {own}", title(&place));
    Err(Diagnostic::error(codes::NEWER_TOOLKIT, headline)
        .at(place)
        .note(format!("using {}: {}", path.display(), tools.session.cuda().reason))
        .help(format!("set CUDA_HOME to CUDA {needed} or later, or compile it with CUDA {own}")))
}
