//! Assemble: PTX to cubins. PTX that is written as such is checked instead.

use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_formats::ptx::Module;
use warplink_session::{Meter, jobs};
use warplink_target::Arch;

use super::explain;
use super::parts::{self, Parts};
use crate::model::{Compiled, Image, LiveSymbol, Options, Stop, as_text, malformed, title};
use crate::nvidia::{Complaint, Log, Refusal, ToolOutput, Tools, ptxas};
use crate::ptx::vouch::{self, Doubt};
use crate::ptx::{protect_recursion, stack};
use crate::resolve::Plan;

pub struct Assembler<'a> {
    pub tools: Tools<'a>,
    pub options: &'a Options,
    pub compiled: &'a Compiled,
    pub symbols: &'a [LiveSymbol],
}

pub struct Assembled {
    pub cubin: Option<Vec<u8>>,
    pub warnings: Vec<Diagnostic>,
    /// Why it was not assembled in parts.
    pub note: Option<String>,
}

impl Assembler<'_> {
    /// Gives a cubin to each image that is one PTX module and is to have one. Returns the notes.
    pub fn assemble(
        &self,
        plans: &[Plan<'_>],
        images: &mut [Image],
        warnings: &mut Diagnostics,
    ) -> Result<Vec<String>, Stop> {
        let is_ours = |(plan, image): &(&Plan<'_>, &Image)| {
            image.code.is_some()
                && !self.options.emit.is_ir()
                && !(plan.needs_nvlink && self.options.wants_cubin(image.target))
        };
        let tasks: Vec<_> =
            plans.iter().zip(&*images).enumerate().filter(|(_, task)| is_ours(task)).collect();
        let meter = self.tools.session.meter("assembling");
        let work = |&(index, (plan, image)): &(usize, (&Plan<'_>, &Image))| {
            let text = as_text(image.code.as_deref().unwrap_or_default());
            if !self.options.wants_cubin(image.target) {
                let warnings = self.check(&text)?;
                return Ok((index, Assembled { cubin: None, warnings, note: None }));
            }
            match (self.whole_program(&text, image.target.arch, &meter), &plan.linked[..]) {
                (Err(Stop::Failed(problems)), &[only]) => {
                    let blame = |problem: Diagnostic| {
                        let place = problem.places.is_empty().then(|| plan.place(only));
                        problem.at_each(place)
                    };
                    Err(Stop::Failed(problems.into_iter().map(blame).collect()))
                }
                (outcome, _) => Ok((index, outcome?)),
            }
        };
        let mut notes = Vec::new();
        for outcome in jobs::map_nested(self.tools.session.job_limit(), &tasks, |_| 0, work) {
            let (index, assembled) = outcome?;
            images[index].cubin = assembled.cubin;
            warnings.extend(assembled.warnings);
            notes.extend(assembled.note);
        }
        Ok(notes)
    }

    /// The cubin of a linked program, which is relocatable only if the output is to be.
    pub fn whole_program(
        &self,
        text: &str,
        arch: Arch,
        meter: &Meter<'_>,
    ) -> Result<Assembled, Stop> {
        let is_relocatable = self.options.relocatable;
        let text = if is_relocatable { protect_recursion(text) } else { text.into() };
        let module = Module::parse(&text).map_err(malformed)?;
        let run =
            ptxas::Run { arch, is_relocatable, lists_frames: stack::may_be_unbounded(&module) };
        let parts = if self.options.unsplit {
            Parts::None
        } else if self.options.splits_finely {
            Parts::Finest
        } else {
            Parts::ByCost
        };
        let outcome = parts::assemble(&self.tools, (&text, &module), run, parts, meter);
        let (output, note) = outcome.map_err(|refusal| self.explain(refusal, arch, &text, None))?;
        let mut warnings = stack::warnings(&module, &output.log, self.symbols);
        warnings.extend(output.log.only_warnings().warnings());
        Ok(Assembled { cubin: Some(output.bytes), warnings, note })
    }

    /// The cubin of PTX that is one input of a device link. nvlink warns of the stack.
    pub fn for_device_link(
        &self,
        text: &str,
        arch: Arch,
        input: &Place,
    ) -> Result<ToolOutput, Stop> {
        let text = protect_recursion(text);
        let run = ptxas::Run { arch, is_relocatable: true, lists_frames: false };
        run.assemble(&self.tools, &text, false)
            .map_err(|refusal| self.explain(refusal, arch, &text, Some(input)))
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
