//! Inputs that are linked already, and only go into another container.

use itertools::Itertools;
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin::{self, Entry, Kind};
use warplink_target::Target;

use crate::input::{Origin, Source};
use crate::model::{Image, Linked, Options, damaged, title};
use crate::request::Emit;

/// `None` unless there is finished code, and nothing to link with it.
pub fn repackage(options: &Options, sources: &[Source<'_>]) -> Result<Option<Linked>, Diagnostics> {
    let own = || sources.iter().filter(|source| source.origin == Origin::User);
    let natives = own().filter_map(|source| Some((source, source.native()?)));
    let images =
        natives.flat_map(|(source, native)| std::iter::repeat(source).zip(&native.finished));
    let images: Vec<_> =
        images.filter(|(_, image)| matches!(image.kind, Kind::Cubin | Kind::Ptx)).collect();
    let is_all_finished =
        own().all(|source| source.native().is_some_and(|native| native.images.is_empty()));
    if options.is_host_step || images.is_empty() || !is_all_finished || options.emit.is_ir() {
        return Ok(None);
    }
    let (mut targets, mut kernels) = (options.targets.clone(), Vec::new());
    if targets.is_empty() {
        targets = Target::merged(images.iter().map(|(_, image)| {
            let mut target = Target::from(image.arch);
            (target.cubin, target.ptx) = (image.kind == Kind::Cubin, image.kind == Kind::Ptx);
            target
        }));
        if !options.emit.is_fatbin() {
            targets
                .retain(|target| if options.emit == Emit::Ptx { target.ptx } else { target.cubin });
        }
    }
    let refusal = |code, headline: String, places: &[&(&Source<'_>, &Entry<'_>)]| {
        Diagnostic::error(code, headline)
            .at_each(places.iter().map(|one| one.0.place.clone()).dedup())
    };
    if targets.len() != 1 && !options.emit.is_fatbin() {
        let headline = format!(
            "the inputs have {} images of that kind, and the output holds one",
            targets.len()
        );
        return Err(refusal(codes::WRONG_ARCH, headline, &Vec::from_iter(&images))
            .help("choose with `--arch`")
            .into());
    }
    let mut only = |kind: Kind, target: Target| {
        let arch = target.arch;
        let found = images.iter().filter(|(_, image)| image.kind == kind && image.arch == arch);
        let (source, image) = match &found.collect::<Vec<_>>()[..] {
            [only] => **only,
            [] => {
                let headline = format!("{} has no {kind} for {arch}", title(&images[0].0.place));
                return Err(refusal(codes::WRONG_ARCH, headline, &[&images[0]]));
            }
            found => {
                let headline =
                    format!("{} finished images for {arch} cannot be joined", found.len());
                let problem = refusal(codes::NOT_RELOCATABLE, headline, found);
                return Err(problem.help("compile them with `-dc`, or `ptxas -c`"));
            }
        };
        let cut = |error| damaged(source.place.clone(), &error);
        let bytes = image.contents().map_err(cut)?;
        if kind == Kind::Ptx {
            return Ok(warplink_formats::ptx::decode(&bytes).map_err(cut)?.as_bytes().into());
        }
        let names = Cubin::parse(&bytes).and_then(|cubin| cubin.kernel_names()).map_err(cut)?;
        kernels.extend(names.into_iter().map(String::from));
        Ok(bytes.into_owned())
    };
    let mut finished = Vec::new();
    for &target in &targets {
        let cubin = options.wants_cubin(target).then(|| only(Kind::Cubin, target)).transpose()?;
        let code = options.wants_ptx(target).then(|| only(Kind::Ptx, target)).transpose()?;
        finished.push(Image { cubin, ..Image::new(target, code) });
    }
    kernels.sort();
    kernels.dedup();
    // One fatbin stays as it is, with its compression.
    let whole =
        images[0].0.native().map(|native| native.bytes).filter(|bytes| fatbin::is_fatbin(bytes));
    let bytes = match whole {
        Some(bytes)
            if own().count() == 1 && options.targets.is_empty() && options.emit.is_fatbin() =>
        {
            super::wrap(options, bytes.to_vec())?
        }
        _ => super::contain(options, finished)?,
    };
    let archs = targets.iter().map(|target| target.arch).collect();
    Ok(Some(Linked { bytes, archs, kernels, ..Linked::default() }))
}
