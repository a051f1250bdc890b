//! Assemble: PTX to cubins. PTX that is written as such is checked instead.

use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_formats::ptx::Module;
use warplink_session::jobs;
use warplink_target::Arch;

use super::explain;
use crate::model::{Compiled, Image, LiveSymbol, Options, Stop, malformed, title};
use crate::nvidia::{Complaint, Log, Refusal, ToolInput, Tools, nvlink, ptxas};
use crate::ptx::vouch::{self, Doubt};
use crate::ptx::{expose_recursion, stack};
use crate::resolve::Plan;

pub struct Assembler<'a> {
    pub tools: Tools<'a>,
    pub options: &'a Options,
    pub compiled: &'a Compiled,
    pub symbols: &'a [LiveSymbol],
}

/// A cubin, and the warnings about it.
type Assembled = (Vec<u8>, Vec<Diagnostic>);

impl Assembler<'_> {
    /// Gives a cubin to each image that is one PTX module and is to have one.
    pub fn assemble(
        &self,
        plans: &[Plan<'_>],
        images: &mut [Image],
        warnings: &mut Diagnostics,
    ) -> Result<(), Stop> {
        let is_ours = |(plan, image): &(&Plan<'_>, &Image)| {
            image.code.is_some()
                && !self.options.emit.is_ir()
                && !(plan.needs_nvlink && self.options.wants_cubin(image.target))
        };
        let tasks: Vec<_> =
            plans.iter().zip(&*images).enumerate().filter(|(_, task)| is_ours(task)).collect();
        let meter = self.tools.session.meter("assembling");
        meter.plan(
            tasks.iter().filter(|(_, (plan, _))| self.options.wants_cubin(plan.target)).count(),
        );
        let outcomes = jobs::map(
            self.tools.session.job_limit(),
            &tasks,
            |_| 0,
            |&(index, (plan, image))| {
                let text = String::from_utf8_lossy(image.code.as_deref().unwrap_or_default());
                if !self.options.wants_cubin(image.target) {
                    return Ok((index, None, self.check(&text)?));
                }
                let outcome = if image.parts.is_empty() {
                    self.ptxas(&text, image.target.arch, self.options.relocatable, None)
                } else {
                    self.in_parts(image)
                };
                meter.advance();
                match (outcome, &plan.linked[..]) {
                    (Err(Stop::Failed(problems)), &[only]) => {
                        let blame = |problem: Diagnostic| {
                            if problem.places.is_empty() {
                                problem.at(plan.place(only))
                            } else {
                                problem
                            }
                        };
                        Err(Stop::Failed(problems.into_iter().map(blame).collect()))
                    }
                    (outcome, _) => outcome.map(|(cubin, warnings)| (index, Some(cubin), warnings)),
                }
            },
        );
        for outcome in outcomes {
            let (index, cubin, more) = outcome?;
            images[index].cubin = cubin;
            warnings.extend(more);
        }
        Ok(())
    }

    fn in_parts(&self, image: &Image) -> Result<Assembled, Stop> {
        let (arch, mut warnings, limit) =
            (image.target.arch, Vec::new(), self.tools.session.job_limit());
        let parts = jobs::map(limit, &image.parts, String::len, |part| {
            self.ptxas(part, arch, true, Some(&Place::file("a unit")))
        });
        let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
        let inputs = parts
            .iter()
            .zip(0..)
            .map(|((bytes, _), index)| ToolInput::new(format!("{index}.cubin"), bytes));
        let run =
            nvlink::Run { inputs: inputs.collect(), trusts_host_code: true, ..Default::default() };
        let output = run
            .link(&self.tools, self.options, arch)
            .map_err(|refusal| self.explain(refusal, arch, "", None))?;
        warnings.extend(parts.iter().flat_map(|part| part.1.clone()).chain(output.log.warnings()));
        Ok((output.bytes, warnings))
    }

    /// Sees that PTX would load, as far as the toolkit's ptxas can tell, and warns of its stack.
    fn check(&self, text: &str) -> Result<Vec<Diagnostic>, Stop> {
        let module = Module::parse(text).map_err(malformed)?;
        let has_ptxas = ptxas::path(&self.tools).is_ok();
        let doubt = if has_ptxas {
            vouch::doubt(text, &module, self.compiled.is_generated)
        } else {
            Doubt::None
        };
        // A toolkit that has dropped an old architecture still reads its PTX.
        let newer = (module.arch.number() < Arch::SM_75.number()).then_some(Arch::SM_75);
        for arch in [module.arch].into_iter().chain(newer) {
            let run =
                ptxas::Run { arch, is_relocatable: self.options.relocatable, lists_frames: false };
            let (source, outcome) = match &doubt {
                Doubt::None => break,
                Doubt::Legality(reduced) => (&**reduced, run.check(&self.tools, reduced)),
                Doubt::Size => (text, run.assemble(&self.tools, text, false)),
            };
            match outcome {
                // ptxas is too old, or too new, to say anything about the code.
                Err(Refusal::Log(log))
                    if log.has(Complaint::UnknownArch) || log.has(Complaint::NewerPtx) => {}
                Err(refusal) => return Err(self.explain(refusal, module.arch, source, None)),
                Ok(_) => break,
            }
        }
        Ok(stack::warnings(&module, &Log::default(), self.symbols))
    }

    /// `input` is where the PTX is from, if it is one input of a device link.
    pub fn ptxas(
        &self,
        text: &str,
        arch: Arch,
        is_relocatable: bool,
        input: Option<&Place>,
    ) -> Result<Assembled, Stop> {
        let text = if is_relocatable { expose_recursion(text) } else { text.into() };
        let module = Module::parse(&text).map_err(malformed)?;
        let run =
            ptxas::Run { arch, is_relocatable, lists_frames: stack::may_be_unbounded(&module) };
        let output = run.assemble(&self.tools, &text, input.is_none());
        let output = output.map_err(|refusal| self.explain(refusal, arch, &text, input))?;
        // In a device link, nvlink warns of the stack.
        let mut warnings = if input.is_none() {
            stack::warnings(&module, &output.log, self.symbols)
        } else {
            Vec::new()
        };
        warnings.extend(output.log.warnings());
        Ok((output.bytes, warnings))
    }

    fn explain(&self, refusal: Refusal, arch: Arch, source: &str, input: Option<&Place>) -> Stop {
        let log = match refusal {
            Refusal::NotRun(problem) => return problem.into(),
            Refusal::Log(log) => {
                Log(log.0.replace(ptxas::INPUT, &input.map_or("<linked PTX>".into(), title)))
            }
        };
        let mut problem = match ptxas::path(&self.tools) {
            Ok(path) if log.has(Complaint::UnknownArch) => ptxas::lacks_arch(path, arch),
            _ => explain::of_ptxas(&log, source, arch, self.symbols, &self.compiled.assembly),
        };
        problem.places.extend(input.cloned());
        let versions = log.complaints().filter_map(|complaint| {
            if let Complaint::NeedsPtx(version) = complaint { Some(version) } else { None }
        });
        match versions.max() {
            Some(version) if log.advice_on_target().is_none() => Stop::Retry(version, problem),
            _ => problem.into(),
        }
    }
}
