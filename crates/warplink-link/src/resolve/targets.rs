//! Which architectures a link with native code is for.

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::fatbin::Kind;
use warplink_target::{Arch, Target};

use crate::input::{Native, Origin, Source};
use crate::model::Options;

/// The request's targets, or else the architectures that all loose inputs have code for. For IR alone
/// the worker chooses, so the result may be empty.
pub fn choose_targets(
    options: &Options,
    sources: &[Source<'_>],
) -> Result<Vec<Target>, Diagnostic> {
    let usage =
        |headline: &str, help: &str| Err(Diagnostic::error(codes::USAGE, headline).help(help));
    let has_ir = sources.iter().any(|source| source.native().is_none());
    if !options.has_native_code {
        return Ok(options.targets.clone());
    } else if options.emit.is_ir() {
        return usage("only a link of IR alone can write IR", "write PTX, a cubin or a fatbin");
    } else if !options.targets.is_empty() {
        let mut targets = options.targets.clone();
        targets.retain(|target| target.cubin || !(has_ir && options.is_host_step));
        return if targets.is_empty() {
            usage(
                "IR cannot be left to a link at run time",
                "name a real architecture, such as sm_90",
            )
        } else {
            Ok(targets)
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
        natives.iter().all(|native| native.chosen(options.want((*arch).into())).is_some())
    };
    let real = archs.iter().filter(|entry| entry.1).map(|entry| entry.0).filter(serves_all);
    let all: Vec<Target> = real.map(Target::from).collect();
    let every = || archs.iter().rev().map(|entry| entry.0);
    let newest = every().find(serves_all).or(every().next()).or(options.fallback_arch);
    Ok(if all.is_empty() || !options.emit.is_fatbin() {
        vec![newest.unwrap_or(Arch::SM_75).into()]
    } else {
        all
    })
}
