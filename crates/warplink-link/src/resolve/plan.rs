//! What resolution decides for one architecture.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, Severity, codes, warning};
use warplink_formats::fatbin;
use warplink_formats::host::{Form, Host, KernelReferences};
use warplink_formats::summary::{Binding, DebugLevel, Kind, Shape};
use warplink_formats::types::Space;
use warplink_session::{Session, jobs};
use warplink_target::{Target, Version};

use super::weak::weak_mismatches;
use super::{Action, Boundary, Program, Unusable, Walk, live_symbols, names, undefined, walk};
use crate::input::{Objects, Origin, Source};
use crate::model::{Image, LiveSymbol, Options, Root, Want, shown, title};
use crate::request::HostInfo;

pub struct Plan<'a> {
    pub options: &'a Options,
    pub target: Target,
    /// The native code, and then any PTX that was compiled to join it. For IR alone there is none.
    pub sources: Vec<&'a Source<'a>>,
    pub decided: Decided,
}

/// Numbers are positions among the plan's sources.
#[derive(Default)]
pub struct Decided {
    /// The sources that are part of the program, with or without device code.
    pub included: BTreeSet<usize>,
    /// Those of them that have code for this architecture.
    pub linked: Vec<usize>,
    pub needs_runtime: bool,
    pub has_opaque_code: bool,
    pub has_debug_info: bool,
    /// Some input is more than plain PTX, so that the program cannot be assembled whole.
    pub needs_nvlink: bool,
    /// Whether nvlink may drop the kernels that no host code names.
    pub trusts_host_code: bool,
    /// The newest release that wrote a cubin, and the source of that.
    pub toolkit: Option<(Version, usize)>,
    /// The kernels that must be in the result, and where each is from.
    pub kernels: Vec<(String, Place)>,
    /// The modules to make one PTX module of, where that is the output or every input is PTX.
    pub to_join: Option<(Vec<PtxInput>, Program)>,
    /// The highest alignment that any module assumes of the dynamic shared memory.
    pub shared_alignment: Option<u64>,
    pub symbols: Vec<LiveSymbol>,
    pub warnings: Diagnostics,
}

/// A PTX module, with what becomes of each of its symbols.
pub struct PtxInput {
    pub place: Place,
    pub text: String,
    pub actions: HashMap<String, Action>,
}

impl std::ops::Deref for Plan<'_> {
    type Target = Decided;

    fn deref(&self) -> &Decided {
        &self.decided
    }
}

/// A plan for each target. `generated` has the PTX of the IR for each, if it joins native code.
/// Otherwise `images` and `symbols` are what the worker made.
pub fn plans<'a>(
    session: &Session,
    options: &'a Options,
    sources: &'a [Source<'a>],
    generated: &'a [Source<'a>],
    images: &[Image],
    symbols: &[LiveSymbol],
) -> Result<Vec<Plan<'a>>, Diagnostics> {
    if !options.has_native_code {
        // The worker has resolved all that there is.
        let kernels = symbols.iter().filter(|symbol| symbol.root == Some(Root::Kernel));
        let kernels = kernels.map(|kernel| (kernel.name.clone(), kernel.place.clone()));
        let decided = || Decided { kernels: kernels.clone().collect(), ..Decided::default() };
        let plan = |target| Plan { decided: decided(), ..Plan::new(options, target, Vec::new()) };
        return Ok(images.iter().map(|image| plan(image.target)).collect());
    }
    // One host program registers the same objects for every architecture, so all take the same members.
    let (mut members, numbers) = (BTreeSet::new(), Vec::from_iter(0..options.targets.len()));
    loop {
        let plan = |&number: &usize| {
            let natives = sources.iter().filter(|source| source.native().is_some());
            let plan = Plan::new(
                options,
                options.targets[number],
                natives.chain(generated.get(number)).collect(),
            );
            plan.decide(&members, options.lists_symbols && number == 0 && generated.is_empty())
        };
        let plans = Diagnostics::gather(jobs::map(session.job_limit(), &numbers, |_| 0, plan))?;
        if plans.iter().all(|plan| plan.included == plans[0].included) {
            return Ok(plans);
        }
        members.extend(plans.into_iter().flat_map(|plan| plan.decided.included));
    }
}

impl<'a> Plan<'a> {
    /// A plan in which nothing is decided yet.
    pub fn new(options: &'a Options, target: Target, sources: Vec<&'a Source<'a>>) -> Self {
        Plan { options, target, sources, decided: Decided::default() }
    }

    pub fn want(&self) -> Want {
        self.options.want(self.target)
    }

    /// Resolves the sources, with these archive members among them whether or not they are needed.
    pub fn walk(&self, members: &BTreeSet<usize>) -> Result<(Objects<'a>, Walk<'a>), Diagnostics> {
        let mut objects = Objects::without_llvm(self.sources.iter().copied(), Some(self.want()));
        let boundary =
            Boundary { members: members.iter().copied().collect(), ..Boundary::default() };
        let walk = walk(&mut objects, self.options, &[], &boundary)?;
        Ok((objects, walk))
    }

    pub fn place(&self, object: usize) -> Place {
        self.sources[object].place.clone()
    }

    pub fn decide(
        mut self,
        members: &BTreeSet<usize>,
        lists_symbols: bool,
    ) -> Result<Self, Diagnostics> {
        let (options, want) = (self.options, self.want());
        let (objects, mut walk) = self.walk(members)?;
        let included: BTreeSet<usize> = walk.included.iter().copied().collect();
        let has_code = |object: &usize| {
            objects.native(*object).is_some_and(|native| native.chosen(want).is_some())
        };
        let is_ptx = |object: usize| {
            let native = objects.native(object).filter(|native| native.host.is_none());
            native.is_some_and(|native| {
                native.images.iter().all(|image| image.kind == fatbin::Kind::Ptx)
            })
        };
        let linked = || included.iter().copied().filter(has_code);
        let has_debug_info =
            linked().any(|object| objects.summary(object).header().debug == DebugLevel::Full);
        self.decided = Decided {
            needs_runtime: linked().any(|object| objects.origin(object) == Origin::DeviceRuntime),
            has_opaque_code: linked().any(|object| objects.is_opaque(object)),
            has_debug_info,
            needs_nvlink: options.is_host_step
                || has_debug_info
                || linked().count() == 0
                || !linked().all(is_ptx),
            toolkit: linked()
                .filter_map(|object| Some((objects.module(object)?.toolkit?, object)))
                .max(),
            linked: linked().collect(),
            included,
            ..Decided::default()
        };
        self.decided.trusts_host_code = self.trusts_host_code();
        self.decided.kernels = self.expected_kernels(&objects, &walk);

        let joins = options.wants_ptx(self.target) || !self.needs_nvlink;
        let mut problems = std::mem::take(&mut walk.problems);
        problems.extend(self.left_behind(&objects, &walk));
        problems.extend(self.unchecked(&objects));
        problems.extend(weak_mismatches(&objects, &walk));
        // Otherwise nvlink judges what is undefined: it knows what the driver has, and what it drops.
        let is_for_later = !options.wants_cubin(self.target) || problems.has_errors();
        if joins || (is_for_later && !self.has_opaque_code) {
            let severity =
                if joins || problems.has_errors() { Severity::Error } else { Severity::Warning };
            for mut problem in undefined(&objects, &walk) {
                problem.severity = severity;
                problems.push(problem);
            }
        }
        problems.checkpoint()?;
        if joins {
            self.prepare_join(&objects, names::assign(&objects, walk, &mut problems));
        } else if lists_symbols {
            self.decided.symbols = live_symbols(&objects, &walk.definitions);
        }
        problems.checkpoint()?;
        self.decided.warnings = problems;
        Ok(self)
    }

    fn prepare_join(&mut self, objects: &Objects<'_>, program: Program) {
        let mut inputs = Vec::new();
        for (&object, edits) in &program.edits {
            let Some(text) = objects.module(object).and_then(|module| module.ptx()) else {
                continue;
            };
            let (summary, mut actions) = (objects.summary(object), HashMap::default());
            for (&index, edit) in edits {
                if summary.shape(index) == (Shape::Variable { size: Some(0), space: Space::Shared })
                {
                    self.decided.shared_alignment =
                        self.shared_alignment.max(summary.alignment(index));
                }
                // A variable that is declared inside a function stays as it is there.
                if summary.symbols()[index].binding != Binding::Private {
                    actions.insert(summary.symbols()[index].name.clone(), edit.action.clone());
                }
            }
            inputs.push(PtxInput { place: self.place(object), text: text.into(), actions });
        }
        let kernels =
            program.definitions.iter().filter(|definition| definition.kind == Kind::Kernel);
        self.decided.kernels =
            kernels.map(|kernel| (kernel.name.clone(), self.place(kernel.id.object))).collect();
        self.decided.symbols = live_symbols(objects, &program.definitions);
        self.decided.to_join = Some((inputs, program));
    }

    /// nvlink's own rule, applied to all the inputs, since it is given only some: every object must
    /// list what its host code refers to.
    fn trusts_host_code(&self) -> bool {
        let sources =
            self.sources.iter().enumerate().filter(|(_, source)| source.origin == Origin::User);
        let mut natives = sources.filter_map(|(object, source)| Some((object, source.native()?)));
        let is_listed = natives.all(|(object, native)| match &native.host {
            Some(host) if host.form != Form::Object => true,
            Some(_) => {
                let is_seen =
                    !self.included.contains(&object) || native.chosen(self.want()).is_some();
                is_seen && native.whole_object().is_some()
            }
            None => false,
        });
        self.options.is_host_step
            && is_listed
            && self.options.nvlink.host_info != Some(HostInfo::Ignore)
    }

    fn expected_kernels(&self, objects: &Objects<'_>, walk: &Walk<'_>) -> Vec<(String, Place)> {
        if self.options.nvlink.lists_names() {
            return Vec::new();
        }
        let may_drop =
            self.trusts_host_code || self.options.nvlink.host_info == Some(HostInfo::Use);
        let hosts = self.linked.iter().filter_map(|object| objects.host(*object));
        let lists = hosts.filter_map(|host| if may_drop { host.device_references() } else { None });
        let named = KernelReferences::new(lists.flat_map(|[kernels, _]| kernels));
        let kernels = walk.definitions.iter().filter(|definition| definition.kind == Kind::Kernel);
        let kernels = kernels.filter(|kernel| objects.origin(kernel.id.object) == Origin::User);
        let kernels = kernels.map(|kernel| (kernel.name.clone(), kernel.id.object));
        let opaque = self.linked.iter().copied().filter(|object| objects.is_opaque(*object));
        let hidden = opaque.flat_map(|object| {
            objects
                .host(object)
                .into_iter()
                .flat_map(launchable_kernels)
                .map(move |name| (name, object))
        });
        let kept = kernels.chain(hidden).filter(|(name, _)| !may_drop || named.has(name));
        kept.map(|(name, object)| (name, self.place(object))).collect()
    }

    /// Reports the objects that are part of the program, and whose device code cannot be.
    fn left_behind(&self, objects: &Objects<'_>, walk: &Walk<'_>) -> Vec<Diagnostic> {
        let (options, want) = (self.options, self.want());
        let live: HashSet<&str> =
            walk.definitions.iter().map(|definition| definition.name.as_str()).collect();
        let arch = want.arch_name();
        let report =
            |object: usize| {
                let native = objects
                    .native(object)
                    .filter(|n| n.has_device_code() && n.chosen(want).is_none())?;
                let place = self.place(object).label(format!("has {}", native.describe_images()));
                if native.images.is_empty() {
                    // In a host program, finished code registers itself.
                    let headline = format!(
                        "{} is finished code, which cannot be linked with other inputs",
                        title(&place)
                    );
                    let problem = Diagnostic::error(codes::NOT_RELOCATABLE, headline).at(place);
                    return (!options.is_host_step)
                        .then(|| problem.help("compile it with `-dc`, or `ptxas -c`"));
                }
                let symbols = Unusable::definitions(native).into_iter();
                let lost = symbols.filter(|symbol| {
                    symbol.kind == Kind::Kernel && !live.contains(symbol.name.as_str())
                });
                let lost: Vec<String> = lost.map(|kernel| shown(&kernel.name)).collect();
                let is_used_elsewhere = options.nvlink.is_one_of_several
                    || options
                        .targets
                        .iter()
                        .any(|other| native.chosen(options.want(*other)).is_some());
                let is_error = !is_used_elsewhere && !walk.in_case.contains(&object);
                let headline = format!("{} has no code for {arch}", title(&place));
                let report = if is_error { Diagnostic::error } else { Diagnostic::warning };
                let more = if lost.len() > 5 {
                    format!(" and {} more", lost.len() - 5)
                } else {
                    String::new()
                };
                let note = format!(
                    "these kernels would be lost: {}{more}",
                    lost[..lost.len().min(5)].join(", ")
                );
                let problem = report(codes::WRONG_ARCH, headline)
                    .at(place)
                    .note(if lost.is_empty() { "" } else { &note });
                let is_worth_it = !lost.is_empty() || (is_error && !self.sources[object].lazy);
                is_worth_it.then(|| problem.help(format!("compile it for {arch} too")))
            };
        self.included.iter().copied().filter_map(report).collect()
    }

    fn unchecked(&self, objects: &Objects<'_>) -> Option<Diagnostic> {
        let opaque = self.linked.iter().filter(|object| objects.is_opaque(**object));
        let opaque: Vec<usize> =
            opaque.copied().filter(|object| objects.origin(*object) == Origin::User).collect();
        let subject = match opaque[..] {
            [] => return None,
            [only] => format!("{} has", title(&self.place(only))),
            _ => format!("{} inputs have", opaque.len()),
        };
        let problem = warning!(UNCHECKED_LTO_IR, "{subject} only LTO-IR, which hides its symbols");
        Some(
            problem.at_each(opaque.iter().take(3).map(|object| self.place(*object)))
                .note("not checked there: signatures, sizes, alignments, weak definitions, and that each template, `static` or `extern \"C\"` kernel survives")
                .note("no archive member could be left out")
                .help("let the objects carry PTX too, as `-dlto -arch=sm_90` does"),
        )
    }
}

/// The kernels that an object's host code shows, where LTO-IR hides those of its device code. For a
/// plain kernel, nvcc defines a host function of the same name, and one called `__device_stub_NAME`.
fn launchable_kernels(host: &Host<'_>) -> Vec<String> {
    const STUB: &str = "__device_stub_";
    let defined = host.symbols().defined;
    let defined: HashSet<&str> =
        defined.into_iter().filter_map(|name| str::from_utf8(name).ok()).collect();
    let kernel = |stub: &&str| {
        // The stub's own name is mangled: `_Z`, a length, and that many characters.
        let (length, rest) = stub.strip_prefix("_Z")?.split_once(STUB)?;
        let name = rest.get(..length.parse::<usize>().ok()?.checked_sub(STUB.len())?)?;
        defined.contains(name).then(|| name.to_owned())
    };
    let mut kernels: Vec<String> = defined.iter().filter_map(kernel).collect();
    kernels.sort_unstable();
    kernels
}
