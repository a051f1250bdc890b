//! Gives nvlink the objects that are needed, and reads what it says.

use std::path::Path;

use warplink_cache::Key;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes};
use warplink_formats::fatbin::{self, Kind};
use warplink_formats::host::{Host, Machine, System};
use warplink_formats::ptx;
use warplink_target::Version;
use warplink_toolchain::{fingerprint, ptxas_version};

use super::plan::Plan;
use super::{Outcome, Part, explain};
use crate::assemble::{Assembler, Failure};
use crate::load::{Native, Origin, Prefer, damaged, title};
use crate::tool::{self, FOLDER, Invocation, REPORT, Refusal, ToolInput};
use crate::tools::cuda_part;
use crate::{DropIn, HostInfo, Session};

/// The object, if nvlink can read in it what its host code refers to. Of any other, and of one that
/// `ld -r` made of several, it is given the device code alone.
pub fn whole_object<'n, 'a>(native: &'n Native<'a>) -> Option<&'n Host<'a>> {
    let host = native.host.as_ref().filter(|_| native.ids.len() == 1)?;
    let is_own_format = (host.system == System::Windows) == cfg!(windows);
    (is_own_format && host.device_references().is_some()).then_some(host)
}

pub fn run(
    session: &Session,
    assembler: &Assembler<'_>,
    part: &Part<'_>,
    plan: &Plan,
) -> Result<Outcome, Diagnostics> {
    let nvlink = cuda_part(session.cuda(), "nvlink", |cuda| &cuda.nvlink)?;
    check_release(session, nvlink, part, plan)?;
    let (want, mut outcome) = (part.want(), Outcome::default());
    let mut order = plan.linked.clone();
    // Among weak definitions that differ, a build may count on the first.
    order.sort_by_key(|object| {
        part.request.drop_in.as_ref().map(|_| part.sources[*object].position)
    });
    let natives =
        order.iter().filter_map(|object| Some((*object, part.sources[*object].native()?)));
    let (runtime, natives): (Vec<_>, Vec<_>) =
        natives.partition(|(object, _)| part.sources[*object].origin != Origin::User);

    let mut extracted = Vec::new();
    for (object, native) in &natives {
        let image = native.chosen(want).filter(|_| !fatbin::is_fatbin(native.container));
        let cut = |error| damaged(part.place(*object), &error);
        let bytes =
            image.map(|image| Ok((image.kind, image.contents()?))).transpose().map_err(cut)?;
        extracted.push(match bytes {
            Some((Kind::Ptx, ptx)) => {
                let ptx = ptx::decode(&ptx).map_err(cut)?;
                let made = assembler.ptxas(ptx.as_bytes(), want.arch, true);
                let made = made.map_err(|failure| blame(failure, part.place(*object)))?;
                outcome.warnings.extend(crate::assemble::tool_warnings(&made.log));
                Some(("cubin", made.bytes.into()))
            }
            Some((kind, bytes)) => {
                Some((if kind == Kind::Cubin { "cubin" } else { "ltoir" }, bytes))
            }
            None => None,
        });
    }
    let mut invocation = Invocation { options: options(part, plan), ..Invocation::default() };
    invocation.has_side_effects =
        part.request.drop_in.as_ref().is_some_and(|drop_in| drop_in.has_side_effects);
    let mut owners = Vec::new();
    for ((object, native), extracted) in natives.iter().zip(&extracted) {
        let number = invocation.inputs.len();
        let input = match extracted {
            Some((extension, bytes)) => ToolInput::new(format!("{number}.{extension}"), bytes),
            None => input(number, native),
        };
        owners.push((input.name.clone(), *object));
        invocation.inputs.push(input);
    }
    if invocation.inputs.is_empty() {
        // nvlink refuses to link nothing, and a program may have no device code.
        let empty = format!(
            ".version {}\n.target {}\n.address_size 64\n",
            want.arch.first_ptx().unwrap_or(Version::new(9, 0)),
            want.arch
        );
        outcome.cubin = Some(
            assembler
                .ptxas(empty.as_bytes(), want.arch, false)
                .map_err(Failure::into_diagnostic)?
                .bytes,
        );
        return Ok(outcome);
    }
    // nvlink refuses to optimize at link time without libcudadevrt, even if nothing uses that.
    let optimizes = want.prefer == Prefer::LtoIr || plan.has_opaque_code;
    let needs_it =
        optimizes || part.request.drop_in.as_ref().is_some_and(|drop_in| drop_in.keeps_runtime);
    let hidden_needs =
        part.sources.iter().filter(|source| source.origin == Origin::DeviceRuntime && needs_it);
    let runtime =
        runtime.first().map(|(object, _)| part.sources[*object]).or(hidden_needs.copied().next());
    let library =
        runtime.map(|source| crate::load::Bytes::open(source.place.file.as_ref())).transpose()?;
    if let Some(bytes) = &library {
        // nvlink knows this library by its name, and takes only what is used.
        let name = crate::load::DEVICE_RUNTIME[usize::from(cfg!(windows))].into();
        invocation.inputs.push(ToolInput { is_library: true, ..ToolInput::new(name, bytes) });
        invocation.options.extend([format!("-L{FOLDER}."), "-lcudadevrt".into()]);
        invocation.options.push(format!("--register-link-binaries={FOLDER}{REPORT}"));
    }
    if optimizes {
        optimize_at_link_time(session, part, &mut invocation)?;
    }

    let named = |log: &str| {
        let name = |log: String, (name, object): &(String, usize)| {
            log.replace(&format!("'{name}'"), &title(&part.place(*object)))
        };
        owners.iter().filter(|(name, _)| log.contains(name)).fold(log.to_owned(), name)
    };
    let made = match invocation.run(nvlink, &assembler.cache) {
        Ok(made) if !made.log.contains("SM Arch (") => made,
        Ok(tool::Made { log, .. }) | Err(Refusal::Log(log)) => {
            return Err(explain::failure(part, plan, &named(&log)));
        }
        Err(Refusal::NotRun(problem)) => return Err(problem.into()),
    };
    let runtime_ids: Vec<&String> =
        runtime.iter().flat_map(|source| source.native()).flat_map(|native| &native.ids).collect();
    for line in named(&made.log).lines() {
        if line.starts_with("DEFINE_REGISTER_FUNC") || line.starts_with("#define") {
            outcome.has_runtime |= runtime_ids.iter().any(|id| line.contains(*id));
        } else if tool::message(line, "warning").is_some() {
            outcome.warnings.extend(crate::assemble::tool_warnings(line));
        } else {
            outcome.log.extend([line, "\n"]);
        }
    }
    Ok(Outcome { cubin: Some(made.bytes), ..outcome })
}

/// Names the input whose PTX ptxas rejected.
fn blame(failure: Failure, place: Place) -> Diagnostic {
    let mut problem = failure.into_diagnostic();
    problem
        .notes
        .iter_mut()
        .for_each(|note| *note = note.replace(tool::GENERATED_PTX, &title(&place)));
    problem.at(place)
}

/// A host object, whose host code is no part of the cache's key; or else the fatbin alone.
fn input<'a>(number: usize, native: &Native<'a>) -> ToolInput<'a> {
    let Some(host) = whole_object(native) else {
        return ToolInput::new(format!("{number}.fatbin"), native.container);
    };
    let name = format!("{number}.{}", if cfg!(windows) { "obj" } else { "o" });
    ToolInput { read: host.device_input(), ..ToolInput::new(name, native.bytes) }
}

fn options(part: &Part<'_>, plan: &Plan) -> Vec<String> {
    let (request, plain) = (part.request, DropIn::default());
    let mut options = vec![format!("--arch={}", part.target.arch)];
    if request.drop_in.is_none() {
        options.extend(request.relocatable.then(|| "-r".into()));
        match request.debug_info {
            crate::DebugInfo::Strip => options.push("--suppress-debug-info".into()),
            _ => options.extend(plan.has_debug_info.then(|| "-g".into())),
        }
    }
    let drop_in = request.drop_in.as_ref().unwrap_or(&plain);
    options.extend(drop_in.options.iter().cloned());
    options.extend(drop_in.keeps_runtime.then(|| "--keep-system-libraries".into()));
    options.extend(drop_in.kernels_used.iter().map(|names| format!("--kernels-used={names}")));
    options.extend(drop_in.variables_used.iter().map(|names| format!("--variables-used={names}")));

    let mut hosts =
        plan.linked.iter().filter_map(|object| part.sources[*object].native()?.host.as_ref());
    let of_objects = hosts.any(|host| host.machine == Machine::Aarch64).then_some("AARCH64");
    options.extend(
        drop_in.cpu_arch.as_deref().or(of_objects).map(|name| format!("--cpu-arch={name}")),
    );

    match drop_in.host_info {
        Some(HostInfo::Use) => options.push("--use-host-info".into()),
        None if plan.trusts_host_code || drop_in.lists_names() => {}
        Some(HostInfo::Ignore) | None => options.push("--ignore-host-info".into()),
    }
    options
}

/// nvlink wants libNVVM under a name that pip's toolkit does not give it.
fn optimize_at_link_time<'a>(
    session: &'a Session,
    part: &Part<'_>,
    invocation: &mut Invocation<'a>,
) -> Result<(), Diagnostic> {
    invocation.options.push("-dlto".into());
    if let Some(folder) =
        part.request.drop_in.as_ref().and_then(|drop_in| drop_in.nvvm_folder.as_ref())
    {
        invocation.options.push(format!("--nvvmpath={}", folder.display()));
        return Ok(());
    }
    let libnvvm = cuda_part(session.cuda(), "libNVVM", |cuda| &cuda.libnvvm)?;
    if cfg!(windows) {
        let root = libnvvm.ancestors().find(|folder| folder.ends_with("nvvm"));
        invocation.options.extend(root.map(|root| format!("-nvvmpath={}", root.display())));
    } else {
        invocation.links.push((libnvvm, "nvvm/lib64/libnvvm.so"));
        invocation.options.push(format!("-nvvmpath={FOLDER}nvvm"));
    }
    Ok(())
}

fn check_release(
    session: &Session,
    nvlink: &Path,
    part: &Part<'_>,
    plan: &Plan,
) -> Result<(), Diagnostic> {
    let Some((needed, object)) = plan.toolkit else { return Ok(()) };
    let key = Key::builder("release").part(fingerprint(nvlink)).finish();
    let stored = session
        .cache
        .as_ref()
        .and_then(|cache| String::from_utf8(cache.get(&key)?).ok()?.parse().ok());
    let ask = || {
        let release = ptxas_version(nvlink)?;
        session.cache.iter().for_each(|cache| cache.put(&key, release.to_string().as_bytes()));
        Some(release)
    };
    let Some(own) = stored.or_else(ask).filter(|own| *own < needed) else { return Ok(()) };
    let place = part.place(object);
    let headline =
        format!("{} is from CUDA {needed}, newer than the linker's CUDA {own}", title(&place));
    Err(Diagnostic::error(codes::NEWER_TOOLKIT, headline)
        .at(place)
        .note(format!("using {}: {}", nvlink.display(), session.cuda().reason))
        .help(format!("set CUDA_HOME to CUDA {needed} or later, or compile it with CUDA {own}")))
}
