//! Which architectures to link, and which kind of image to take for each.

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::fatbin::Kind;
use warplink_target::{Arch, Target};

use crate::load::{Native, Origin, Prefer, Source, Want};
use crate::{Emit, LinkRequest};

pub fn wants_cubin(request: &LinkRequest, target: Target) -> bool {
    request.emit == Emit::Cubin || (request.emit.is_fatbin() && target.cubin)
}

/// Whether the output is to hold PTX. A host program has that of each object already.
pub fn wants_ptx(request: &LinkRequest, target: Target) -> bool {
    request.drop_in.is_none()
        && (request.emit == Emit::Ptx || (request.emit.is_fatbin() && target.ptx))
}

pub fn want(request: &LinkRequest, target: Target) -> Want {
    let prefer = match &request.drop_in {
        _ if wants_ptx(request, target) => Prefer::Ptx,
        Some(drop_in) if drop_in.lto => Prefer::LtoIr,
        _ => Prefer::Cubin,
    };
    Want { arch: target.arch, prefer }
}

/// The request's targets, or else the architectures that all loose inputs have code for.
pub fn choose(request: &LinkRequest, sources: &[Source<'_>]) -> Result<Vec<Target>, Diagnostic> {
    let usage =
        |headline: &str, help: &str| Err(Diagnostic::error(codes::USAGE, headline).help(help));
    let has_ir = sources.iter().any(|source| source.native().is_none());
    if matches!(request.emit, Emit::LlvmIr | Emit::LtoIr) {
        return usage("only a link of IR alone can write IR", "write PTX, a cubin or a fatbin");
    } else if !request.targets.is_empty() {
        let mut targets = request.targets.clone();
        targets.retain(|target| target.cubin || !(has_ir && request.drop_in.is_some()));
        return match targets.is_empty() {
            true => usage(
                "IR cannot be left to a link at run time",
                "name a real architecture, such as sm_90",
            ),
            false => Ok(targets),
        };
    }
    let with_code = |lazy: bool| -> Vec<&Native<'_>> {
        let own =
            sources.iter().filter(|source| source.origin == Origin::User && source.lazy == lazy);
        own.filter_map(Source::native).filter(|native| !native.images.is_empty()).collect()
    };
    let natives =
        Some(with_code(false)).filter(|loose| !loose.is_empty()).unwrap_or_else(|| with_code(true));
    let images =
        natives.iter().flat_map(|native| &native.images).filter(|image| image.arch.number() > 0);
    let mut archs: Vec<(Arch, bool)> =
        images.map(|image| (image.arch, image.kind == Kind::Cubin)).collect();
    archs.sort_by_key(|(arch, is_real)| (arch.number(), arch.first_ptx(), *is_real));
    archs.dedup();
    let serves_all = |arch: &Arch| {
        natives.iter().all(|native| native.chosen(want(request, (*arch).into())).is_some())
    };
    let real = archs.iter().filter(|entry| entry.1).map(|entry| entry.0).filter(serves_all);
    let all: Vec<Target> = real.filter(|_| request.emit.is_fatbin()).map(Target::from).collect();
    let every = || archs.iter().rev().map(|entry| entry.0);
    let newest = every().find(serves_all).or(every().next()).or(request.fallback_arch);
    Ok(if all.is_empty() { vec![newest.unwrap_or(Arch::SM_75).into()] } else { all })
}
