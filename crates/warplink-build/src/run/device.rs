//! The steps that Warplink does itself to a compiler's device code.

use std::fs;

use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Diagnostics, codes, error};
use warplink_formats::fatbin::{self, Fatbin, Kind};
use warplink_formats::host::CompiledObject;
use warplink_link::{Emit, LinkRequest, Precision, Refusal};
use warplink_session::{Session, jobs};
use warplink_target::{Arch, Target};

use super::{Stop, log};
use crate::plan::Image;
use crate::{Product, Step};

fn read(path: &str) -> Result<Vec<u8>, Diagnostic> {
    fs::read(path).map_err(|error| Diagnostic::io("read", path.as_ref(), &error))
}

fn unreadable(step: &Step) -> impl Fn(warplink_formats::Error) -> Diagnostic {
    |error| error!(VERIFY_FAILED, "cannot {}: {}", step.name, error.message)
}

pub fn generate(
    session: &Session,
    step: &Step,
    input: &str,
    target: Target,
    precision: Precision,
) -> Result<Diagnostics, Stop> {
    let mut request = LinkRequest::new([input]);
    request.emit = Emit::from_extension(step.output.as_ref()).unwrap_or_default();
    (request.targets, request.precision) = (vec![target], precision);
    let linked = warplink_link::link(session, &request).map_err(|problems| {
        let is_undefined = problems.iter().all(|problem| problem.code == codes::UNDEFINED_SYMBOL);
        (if is_undefined { Stop::NeedsRdc } else { Stop::Failed })(log::renamed(step, problems))
    })?;
    output::write(step.output.as_ref(), &linked.bytes)?;
    Ok(log::renamed(step, linked.warnings))
}

pub fn assemble(
    session: &Session,
    step: &Step,
    input: &str,
    targets: &[Target],
    product: Product,
) -> Result<Diagnostics, Stop> {
    let (bytes, mut printed) = (read(input)?, String::new());
    let result = match product {
        Product::Cubin => {
            let (cubin, log) = cubin(session, step, &bytes, targets[0].arch)?;
            printed = log;
            cubin
        }
        Product::Fatbin => with_cubins(session, step, &bytes, targets, &mut printed)?,
        _ => match CompiledObject::parse(&bytes).map_err(unreadable(step))? {
            Some(object) => object.with_fatbin(&with_cubins(
                session,
                step,
                object.fatbin,
                targets,
                &mut printed,
            )?),
            None => bytes.clone(),
        },
    };
    output::write(step.output.as_ref(), &result)?;
    log::judge(step, Default::default(), true, &printed)
}

/// The cubin, and ptxas's warnings.
fn cubin(
    session: &Session,
    step: &Step,
    ptx: &[u8],
    arch: Arch,
) -> Result<(Vec<u8>, String), Stop> {
    match warplink_link::assemble_ptx(
        session,
        String::from_utf8_lossy(ptx).trim_end_matches('\0'),
        arch,
    ) {
        Ok(output) => Ok((output.bytes, output.log.0)),
        Err(Refusal::NotRun(problem)) => Err(problem.into()),
        Err(Refusal::Log(log)) => {
            log::judge(step, Default::default(), false, &log.0).map(|_| Default::default())
        }
    }
}

/// Makes a fatbin with what each target asks for, of one that has each target's PTX.
fn with_cubins(
    session: &Session,
    step: &Step,
    bytes: &[u8],
    targets: &[Target],
    printed: &mut String,
) -> Result<Vec<u8>, Stop> {
    let compiled = Fatbin::parse(bytes).map_err(unreadable(step))?;
    let work = |target: &Target| {
        let mut entries = compiled.entries.iter().zip(&compiled.records);
        let found = entries.find(|(entry, _)| entry.kind == Kind::Ptx && entry.arch == target.arch);
        let lacks =
            || warplink_formats::Error::new(format!("nvcc wrote no PTX for {}", target.arch));
        let (entry, record) = found.ok_or_else(lacks).map_err(unreadable(step))?;
        let (mut own, mut log) = (Vec::new(), String::new());
        if target.cubin {
            let bytes;
            (bytes, log) =
                cubin(session, step, &entry.contents().map_err(unreadable(step))?, target.arch)?;
            let image = fatbin::Image { kind: Kind::Cubin, arch: target.arch, bytes: &bytes };
            own.push(fatbin::write(&[image]).map_err(unreadable(step))?);
        }
        own.extend(target.ptx.then(|| fatbin::join([record])));
        Ok::<_, Stop>((own, log))
    };
    let mut fatbins = Vec::new();
    for outcome in jobs::map_nested(session.job_limit(), targets, |_| 0, work) {
        let (own, log) = outcome?;
        fatbins.extend(own);
        *printed += &log;
    }
    Ok(joined(&fatbins).map_err(unreadable(step))?)
}

fn joined(fatbins: &[Vec<u8>]) -> warplink_formats::Result<Vec<u8>> {
    let fatbins: Vec<_> =
        fatbins.iter().map(|bytes| Fatbin::parse(bytes)).collect::<Result<_, _>>()?;
    Ok(fatbin::join(fatbins.iter().flat_map(|fatbin| &fatbin.records)))
}

pub fn pack(step: &Step, images: &[Image]) -> Result<Diagnostics, Diagnostic> {
    let as_fatbin = |image: &Image| {
        let (bytes, kind) =
            (read(&image.path)?, if image.kind == Product::Ptx { Kind::Ptx } else { Kind::Cubin });
        if image.kind == Product::Fatbin {
            return Ok(bytes);
        }
        fatbin::write(&[fatbin::Image { kind, arch: image.arch, bytes: &bytes }])
            .map_err(unreadable(step))
    };
    let fatbins: Vec<_> = images.iter().map(as_fatbin).collect::<Result<_, _>>()?;
    output::write(step.output.as_ref(), &joined(&fatbins).map_err(unreadable(step))?)?;
    Ok(Diagnostics::default())
}

pub fn embed(step: &Step, object: &str, fatbin: &str) -> Result<Diagnostics, Diagnostic> {
    let bytes = read(object)?;
    let whole = match CompiledObject::parse(&bytes).map_err(unreadable(step))? {
        Some(object) => object.with_fatbin(&read(fatbin)?),
        None => bytes.clone(),
    };
    output::write(step.output.as_ref(), &whole)?;
    Ok(Diagnostics::default())
}
