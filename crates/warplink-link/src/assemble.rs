//! Assemble: PTX to cubins with ptxas, and for an incremental link nvlink.

use std::borrow::Cow;
use std::path::Path;

use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes, demangle};
use warplink_formats::ptx;
use warplink_target::{Arch, ArchSuffix, Version};
use warplink_toolchain::ptxas_version;

use crate::session::Session;
use crate::timing::{CountedCache, Timing};
use crate::tool::{self, Invocation, Made, Refusal, ToolInput, readable};
use crate::tools::cuda_part;
use crate::vouch::{self, Doubt};
use crate::worker::Image;
use crate::{LinkRequest, LiveSymbol, jobs, native, repair, stack};

/// ptxas writes this count into the cubin, so it must not follow `-j`.
const PTXAS_THREADS: &str = "2";
/// Below this much PTX, ptxas's threads cost more than they gain.
const WORTH_THREADS: usize = 100 << 10;

pub enum Failure {
    /// Inline assembly needs this PTX version.
    NeedsPtx(Version, Diagnostic),
    Other(Diagnostic),
}

impl Failure {
    pub fn into_diagnostic(self) -> Diagnostic {
        let (Failure::NeedsPtx(_, problem) | Failure::Other(problem)) = self;
        problem
    }
}

impl From<Diagnostic> for Failure {
    fn from(problem: Diagnostic) -> Self {
        Failure::Other(problem)
    }
}

pub struct Assembler<'a> {
    session: &'a Session,
    request: &'a LinkRequest,
    symbols: &'a [LiveSymbol],
    /// The inline assembly of the inputs, to blame for what ptxas rejects.
    assembly: &'a [(String, Place)],
    pub cache: CountedCache<'a>,
}

impl<'a> Assembler<'a> {
    pub fn new(
        session: &'a Session,
        request: &'a LinkRequest,
        symbols: &'a [LiveSymbol],
        assembly: &'a [(String, Place)],
    ) -> Self {
        let cache = CountedCache::new(session.cache.as_ref());
        Assembler { session, request, symbols, assembly, cache }
    }

    /// Sees that PTX which is written as such would load, as far as the toolkit's ptxas can tell, and
    /// warns of its stack. `is_generated` says that a back end wrote all but its inline assembly.
    pub fn check(&self, text: &[u8], is_generated: bool) -> Result<Vec<Diagnostic>, Failure> {
        let text = String::from_utf8_lossy(text);
        let module = ptx::Module::parse(&text).map_err(crate::package::unwritable)?;
        if let Ok(ptxas) = cuda_part(self.session.cuda(), "ptxas", |cuda| &cuda.ptxas) {
            let (source, prefix) = match vouch::doubt(&text, &module, is_generated) {
                Doubt::None => (None, ""),
                Doubt::Legality(reduced) => (Some(reduced.into()), "compute"),
                Doubt::Size => (Some(text.clone()), "sm"),
            };
            // A toolkit that has dropped an old architecture still reads its PTX.
            let newer = (module.arch.number() < Arch::SM_75.number()).then_some(Arch::SM_75);
            for (source, arch) in source.iter().flat_map(|source| {
                [module.arch].into_iter().chain(newer).map(move |arch| (source, arch))
            }) {
                let mut options =
                    vec![format!("-arch={}", arch.to_string().replacen("sm", prefix, 1))];
                options.extend(self.request.relocatable.then(|| "-c".into()));
                match self.tool(ptxas, &options, "ptx", &[source.as_bytes()]) {
                    Err(Refusal::Log(log)) if is_beyond_ptxas(&log) => {}
                    Err(refusal) => return Err(self.explain(refusal, ptxas, module.arch, source)),
                    Ok(_) => break,
                }
            }
        }
        Ok(self.stack_warnings(&module, ""))
    }

    fn stack_warnings(&self, module: &ptx::Module<'_>, log: &str) -> Vec<Diagnostic> {
        if stack::may_be_unbounded(module) {
            stack::warnings(module, log, self.symbols)
        } else {
            Vec::new()
        }
    }

    fn explain(&self, refusal: Refusal, ptxas: &Path, arch: Arch, source: &str) -> Failure {
        match refusal {
            Refusal::NotRun(problem) => problem.into(),
            Refusal::Log(log) => native::exceeded_in_ptx(source, arch, &log, self.symbols)
                .map_or_else(|| rejected(ptxas, arch, source, &log, self.assembly), Failure::Other),
        }
    }

    pub fn report(&self, timing: &mut Timing) {
        self.cache.report(timing);
    }

    /// A cubin for each image.
    pub fn run(
        &self,
        images: &[&Image],
        warnings: &mut Diagnostics,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let mut modules: Vec<(usize, &[u8])> = Vec::new();
        for (index, image) in images.iter().enumerate() {
            modules.extend(image.parts.iter().map(|part| (index, part.as_bytes())));
            modules.extend(image.parts.is_empty().then_some((index, &image.code[..])));
        }
        let meter = self.session.meter("assembling");
        meter.plan(modules.len());
        let made = jobs::map(
            self.session.jobs,
            &modules,
            |module| module.1.len(),
            |(index, text)| {
                let made =
                    self.ptxas(text, images[*index].target.arch, !images[*index].parts.is_empty());
                meter.advance();
                made
            },
        );
        let mut objects: Vec<(&Image, Vec<Made>)> =
            images.iter().map(|image| (*image, Vec::new())).collect();
        for ((index, text), made) in modules.iter().zip(made) {
            let made = made?;
            if let Ok(module) = ptx::Module::parse(&String::from_utf8_lossy(text)) {
                warnings.extend(self.stack_warnings(&module, &made.log));
            }
            warnings.extend(tool_warnings(&made.log));
            objects[*index].1.push(made);
        }
        let joined = jobs::map(
            self.session.jobs,
            &objects,
            |_| 0,
            |(image, objects)| match image.parts.is_empty() {
                true => Ok(Made { bytes: objects[0].bytes.clone(), log: String::new() }),
                false => self.nvlink(objects, image.target.arch),
            },
        );
        let finish = |made: Result<Made, Failure>| {
            made.map(|made| {
                warnings.extend(tool_warnings(&made.log));
                made.bytes
            })
        };
        joined.into_iter().map(finish).collect()
    }

    /// A part is assembled for a device link.
    pub fn ptxas(&self, text: &[u8], arch: Arch, is_part: bool) -> Result<Made, Failure> {
        let ptxas = cuda_part(self.session.cuda(), "ptxas", |cuda| &cuda.ptxas)?;
        let source = String::from_utf8_lossy(text);
        let mut options = vec![format!("-arch={arch}")];
        let mut source = Cow::Borrowed(&*source);
        if is_part || self.request.relocatable {
            options.push("-c".into());
            source = repair::expose_recursion(&source).into_owned().into();
        }
        let text = source.as_bytes();
        if source
            .lines()
            .find(|line| line.starts_with(".target"))
            .is_some_and(|line| line.contains("debug"))
        {
            options.push("-g".into());
        } else if source.contains(".file") {
            options.push("-lineinfo".into());
        }
        if ptx::Module::parse(&source).is_ok_and(|module| stack::may_be_unbounded(&module)) {
            options.push("-v".into());
        }
        let run = |options: &[String]| self.tool(ptxas, options, "ptx", &[text]);
        let threaded = [&options[..], &["--split-compile".into(), PTXAS_THREADS.into()]].concat();
        let made = match (!is_part && text.len() > WORTH_THREADS).then(|| run(&threaded)) {
            // Early releases of CUDA 12 lack the option.
            Some(Err(Refusal::Log(log))) if log.contains("split-compile") => run(&options),
            Some(made) => made,
            None => run(&options),
        };
        made.map_err(|refusal| self.explain(refusal, ptxas, arch, &source))
    }

    fn nvlink(&self, objects: &[Made], arch: Arch) -> Result<Made, Failure> {
        let nvlink = cuda_part(self.session.cuda(), "nvlink", |cuda| &cuda.nvlink)?;
        let inputs: Vec<&[u8]> = objects.iter().map(|object| &object.bytes[..]).collect();
        let refused = |log: String| {
            Diagnostic::error(
                codes::ASSEMBLER_FAILED,
                format!("nvlink could not join the units for {arch}"),
            )
            .note(readable(&log))
            .help("link without `--incremental`")
        };
        let made = self.tool(nvlink, &[format!("-arch={arch}")], "cubin", &inputs);
        made.map_err(|refusal| match refusal {
            Refusal::NotRun(problem) => problem.into(),
            Refusal::Log(log) => refused(log).into(),
        })
    }

    fn tool(
        &self,
        tool: &Path,
        options: &[String],
        extension: &str,
        inputs: &[&[u8]],
    ) -> Result<Made, Refusal> {
        let inputs = inputs.iter().enumerate();
        let inputs =
            inputs.map(|(index, bytes)| ToolInput::new(format!("{index}.{extension}"), bytes));
        let invocation = Invocation {
            options: options.to_vec(),
            inputs: inputs.collect(),
            ..Invocation::default()
        };
        invocation.run(tool, &self.cache)
    }
}

pub fn tool_warnings(log: &str) -> impl Iterator<Item = Diagnostic> {
    let messages = log.lines().filter_map(|line| tool::message(line, "warning"));
    messages.map(|message| Diagnostic::warning(codes::ASSEMBLER_WARNING, readable(message)))
}

/// Says that a toolkit lacks an architecture, and how to choose another.
pub fn lacks_arch(ptxas: &Path, arch: Arch) -> Diagnostic {
    let toolkit = ptxas_version(ptxas)
        .map_or("this CUDA toolkit".into(), |version| format!("CUDA {version}"));
    Diagnostic::error(codes::UNSUPPORTED_ARCH, format!("{toolkit} cannot assemble code for {arch}"))
        .note(format!("using {}", ptxas.display()))
        .help("choose a target: `--arch sm_80` for `warplink link`, or `-C target-cpu=sm_80` in RUSTFLAGS for rustc")
}

/// Whether ptxas is too old, or too new, to say anything about the code.
fn is_beyond_ptxas(log: &str) -> bool {
    log.contains("is not defined for option") || log.contains("Unsupported .version")
}

/// Which target would take the instruction that a log of ptxas complains of.
pub fn advice_on_target(log: &str) -> Option<String> {
    let arch_after = |text: &str| {
        let (_, rest) = log.split_once(text)?;
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?.parse::<Arch>().ok()
    };
    if let Some(needed) = arch_after("requires .target ") {
        return Some(format!("it needs `--arch {needed}` or a later one"));
    }
    let own =
        arch_after("not supported on .target '").filter(|own| own.suffix() != ArchSuffix::Specific);
    let needed = match own {
        _ if log.contains("'wgmma") && log.contains("not supported on") => 90,
        Some(own) if log.contains("'tcgen05") && !(100..120).contains(&own.number()) => 100,
        Some(own) if own.number() >= 90 => own.number(),
        _ => return None,
    };
    Some(format!(
        "use `--arch sm_{needed}a`: that target has the features of one generation, and its code runs on no other"
    ))
}

pub fn rejected(
    ptxas: &Path,
    arch: Arch,
    source: &str,
    log: &str,
    assembly: &[(String, Place)],
) -> Failure {
    if log.contains("is not defined for option") {
        return lacks_arch(ptxas, arch).into();
    }
    let mut problem =
        Diagnostic::error(codes::ASSEMBLER_FAILED, format!("ptxas rejected the code for {arch}"))
            .note(readable(log));
    let line = log
        .split_once(", line ")
        .and_then(|(_, rest)| rest.split(';').next()?.parse::<usize>().ok());
    if let Some(line) = line.and_then(|number| source.lines().nth(number.checked_sub(1)?)) {
        let items = ptx::Module::parse(source).map(|module| module.items).unwrap_or_default();
        let holder =
            items.iter().find(|item| item.text.as_bytes().as_ptr_range().contains(&line.as_ptr()));
        let within =
            holder.map(|item| format!(" in `{}`", demangle(item.name))).unwrap_or_default();
        problem = problem.note(format!("the line{within}: {}", line.trim()));
        let words = || ptx::Tokens::new(line).map(|range| &line[range]);
        let written = || {
            words().filter(|word| {
                word.starts_with(|c: char| c.is_ascii_alphabetic() || "._".contains(c))
            })
        };
        let is_its_source = |(text, _): &&(String, Place)| {
            written().count() > 0 && written().all(|word| text.contains(word))
        };
        problem
            .places
            .extend(assembly.iter().filter(is_its_source).take(3).map(|(_, place)| place.clone()));
    }
    if let Some(advice) = advice_on_target(log) {
        return problem.help(advice).into();
    }
    problem = problem.help(match log.contains("Unsupported .version") {
        true => "this ptxas is older than the PTX that the code needs: set CUDA_HOME to a newer toolkit",
        false => "check inline assembly and the target architecture; `--emit ptx` shows what ptxas was given",
    });
    let versions = log
        .split("requires PTX ISA .version ")
        .skip(1)
        .filter_map(|rest| rest.split(' ').next()?.parse().ok());
    match versions.max() {
        Some(version) => Failure::NeedsPtx(version, problem),
        None => problem.into(),
    }
}
