//! What resolution decides for one architecture.

use std::collections::BTreeSet;

use foldhash::HashSet;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, Severity, codes};
use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin;
use warplink_formats::host::{Form, Host, KernelReferences};
use warplink_formats::summary::{DebugLevel, Kind};
use warplink_target::Version;

use super::{Part, join, targets};
use crate::load::{Objects, Origin, Want, title};
use crate::resolve::{self, Boundary, Unusable, Walk, internal, shown, walk, weak_mismatches};
use crate::symbols::{LiveSymbol, live_symbols};
use crate::{DropIn, HostInfo};

#[derive(Default)]
pub struct Plan {
    /// The sources that are part of the program, with or without device code.
    pub included: BTreeSet<usize>,
    /// Those of them that have code for this architecture.
    pub linked: Vec<usize>,
    pub needs_runtime: bool,
    pub has_opaque_code: bool,
    pub has_debug_info: bool,
    /// Every input is plain PTX, so that the program can be assembled whole.
    pub is_all_ptx: bool,
    /// Whether nvlink may drop the kernels that no host code names.
    pub trusts_host_code: bool,
    /// The newest release that wrote a cubin, and the source of that.
    pub toolkit: Option<(Version, usize)>,
    /// The kernels that must be in the result, and the source of each.
    pub kernels: Vec<String>,
    owners: Vec<usize>,
    /// The program as one PTX module, where that is needed or every input is PTX.
    pub joined: Option<String>,
    pub symbols: Vec<LiveSymbol>,
    pub warnings: Diagnostics,
}

impl<'a> Part<'a> {
    pub fn want(&self) -> Want {
        targets::want(self.request, self.target)
    }

    pub fn walk(&self, members: Vec<usize>) -> Result<(Objects<'a>, Walk<'a>), Diagnostics> {
        let mut objects = Objects::without_llvm(self.sources.iter().copied(), Some(self.want()));
        let walk =
            walk(&mut objects, self.request, &[], &Boundary { members, ..Boundary::default() })?;
        Ok((objects, walk))
    }

    pub fn place(&self, object: usize) -> Place {
        self.sources[object].place.clone()
    }

    fn host_info(&self) -> Option<HostInfo> {
        self.request.drop_in.as_ref()?.host_info
    }
}

impl Plan {
    pub fn new(
        part: &Part<'_>,
        members: Vec<usize>,
        lists_symbols: bool,
    ) -> Result<Plan, Diagnostics> {
        let (request, want) = (part.request, part.want());
        let (objects, mut walk) = part.walk(members)?;
        let mut plan =
            Plan { included: walk.included.iter().copied().collect(), ..Plan::default() };
        let has_code = |object: &usize| {
            objects.native(*object).is_some_and(|native| native.chosen(want).is_some())
        };
        plan.linked = plan.included.iter().copied().filter(has_code).collect();
        let linked = || plan.linked.iter().copied();
        plan.needs_runtime = linked().any(|object| objects.origin(object) == Origin::DeviceRuntime);
        plan.has_opaque_code = linked().any(|object| objects.is_opaque(object));
        plan.has_debug_info =
            linked().any(|object| objects.summary(object).header().debug == DebugLevel::Full);
        plan.toolkit =
            linked().filter_map(|object| Some((objects.module(object)?.toolkit?, object))).max();
        plan.trusts_host_code = plan.trusts_host_code(part);
        plan.expect_kernels(part, &objects, &walk);

        let is_ptx = |object: usize| {
            let native = objects.native(object).filter(|native| native.host.is_none());
            native.is_some_and(|native| {
                native.images.iter().all(|image| image.kind == fatbin::Kind::Ptx)
            })
        };
        plan.is_all_ptx = request.drop_in.is_none()
            && !plan.has_debug_info
            && plan.linked.iter().copied().all(is_ptx);
        let joins = targets::wants_ptx(request, part.target)
            || (plan.is_all_ptx && !plan.linked.is_empty());
        let mut problems = std::mem::take(&mut walk.problems);
        problems.extend(plan.left_behind(part, &objects, &walk));
        problems.extend(plan.unchecked(part, &objects));
        problems.extend(weak_mismatches(&objects, &walk));
        // Otherwise nvlink judges what is undefined: it knows what the driver has, and what it drops.
        let is_for_later = !targets::wants_cubin(request, part.target) && !plan.has_opaque_code;
        if joins || is_for_later || problems.has_errors() && !plan.has_opaque_code {
            let severity =
                if joins || problems.has_errors() { Severity::Error } else { Severity::Warning };
            for mut problem in resolve::undefined(&objects, &walk) {
                problem.severity = severity;
                problems.push(problem);
            }
        }
        problems.checkpoint()?;
        if joins {
            let (ptx, program) = join::join(part, &objects, walk, &mut problems)?;
            let kernels = program.definitions.iter().filter(|d| d.kind == Kind::Kernel);
            (plan.kernels, plan.owners) = kernels.map(|k| (k.name.clone(), k.id.object)).unzip();
            (plan.joined, plan.symbols) = (Some(ptx), live_symbols(&objects, &program.definitions));
        } else if lists_symbols {
            plan.symbols = live_symbols(&objects, &walk.definitions);
        }
        plan.warnings = problems;
        Ok(plan)
    }

    /// nvlink's own rule, applied to all the inputs, since it is given only some: every object must
    /// list what its host code refers to.
    fn trusts_host_code(&self, part: &Part<'_>) -> bool {
        let sources =
            part.sources.iter().enumerate().filter(|(_, source)| source.origin == Origin::User);
        let mut natives = sources.filter_map(|(object, source)| Some((object, source.native()?)));
        let is_listed = natives.all(|(object, native)| match &native.host {
            Some(host) if host.form != Form::Object => true,
            Some(_) => {
                let is_seen =
                    !self.included.contains(&object) || native.chosen(part.want()).is_some();
                is_seen && super::nvlink::whole_object(native).is_some()
            }
            None => false,
        });
        part.request.drop_in.is_some() && is_listed && part.host_info() != Some(HostInfo::Ignore)
    }

    fn expect_kernels(&mut self, part: &Part<'_>, objects: &Objects<'_>, walk: &Walk<'_>) {
        if part.request.drop_in.as_ref().is_some_and(DropIn::lists_names) {
            return;
        }
        let may_drop = self.trusts_host_code || part.host_info() == Some(HostInfo::Use);
        let hosts = self.linked.iter().filter_map(|object| objects.native(*object)?.host.as_ref());
        let lists = hosts.filter(|_| may_drop).filter_map(|host| host.device_references());
        let named = KernelReferences::new(lists.flat_map(|[kernels, _]| kernels));
        let kernels = walk.definitions.iter().filter(|definition| definition.kind == Kind::Kernel);
        let kernels = kernels.filter(|kernel| objects.origin(kernel.id.object) == Origin::User);
        let kernels = kernels.map(|kernel| (kernel.name.clone(), kernel.id.object));
        let opaque = self.linked.iter().copied().filter(|object| objects.is_opaque(*object));
        let hidden = opaque.flat_map(|object| {
            let host = objects.native(object).and_then(|native| native.host.as_ref());
            host.into_iter().flat_map(launchable_kernels).map(move |name| (name, object))
        });
        let kept = kernels.chain(hidden).filter(|(name, _)| !may_drop || named.has(name));
        (self.kernels, self.owners) = kept.unzip();
    }

    /// Reports the objects that are part of the program, and whose device code cannot be.
    fn left_behind(
        &self,
        part: &Part<'_>,
        objects: &Objects<'_>,
        walk: &Walk<'_>,
    ) -> Vec<Diagnostic> {
        let (request, want) = (part.request, part.want());
        let live: HashSet<&str> =
            walk.definitions.iter().map(|definition| definition.name.as_str()).collect();
        let arch = if targets::wants_ptx(request, part.target) {
            want.arch.compute_name()
        } else {
            want.arch.to_string()
        };
        let report =
            |object: usize| {
                let native = objects
                    .native(object)
                    .filter(|n| n.has_device_code() && n.chosen(want).is_none())?;
                let place = part.place(object).label(format!("has {}", native.describe_images()));
                if native.images.is_empty() {
                    // In a host program, finished code registers itself.
                    let headline = format!(
                        "{} is finished code, which cannot be linked with other inputs",
                        title(&place)
                    );
                    let problem = Diagnostic::error(codes::NOT_RELOCATABLE, headline).at(place);
                    return request
                        .drop_in
                        .is_none()
                        .then(|| problem.help("compile it with `-dc`, or `ptxas -c`"));
                }
                let symbols = Unusable::definitions(native).into_iter();
                let lost = symbols.filter(|symbol| {
                    symbol.kind == Kind::Kernel && !live.contains(symbol.name.as_str())
                });
                let lost: Vec<String> = lost.map(|kernel| shown(&kernel.name)).collect();
                let is_used_elsewhere =
                    request.drop_in.as_ref().is_some_and(|drop_in| drop_in.is_one_of_several)
                        || request
                            .targets
                            .iter()
                            .any(|other| native.chosen(targets::want(request, *other)).is_some());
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
                let is_worth_it = !lost.is_empty() || (is_error && !part.sources[object].lazy);
                is_worth_it.then(|| problem.help(format!("compile it for {arch} too")))
            };
        self.included.iter().copied().filter_map(report).collect()
    }

    fn unchecked(&self, part: &Part<'_>, objects: &Objects<'_>) -> Option<Diagnostic> {
        let opaque = self.linked.iter().filter(|object| objects.is_opaque(**object));
        let opaque: Vec<usize> =
            opaque.copied().filter(|object| objects.origin(*object) == Origin::User).collect();
        let subject = match opaque[..] {
            [] => return None,
            [only] => format!("{} has", title(&part.place(only))),
            _ => format!("{} inputs have", opaque.len()),
        };
        let headline = format!("{subject} only LTO-IR, which hides its symbols");
        let problem = Diagnostic::warning(codes::UNCHECKED_LTO_IR, headline);
        Some(
            opaque.iter().take(3).map(|object| part.place(*object)).fold(problem, Diagnostic::at)
                .note("not checked there: signatures, sizes, alignments, weak definitions, and that each template, `static` or `extern \"C\"` kernel survives")
                .note("no archive member could be left out")
                .help("let the objects carry PTX too, as `-dlto -arch=sm_90` does"),
        )
    }

    /// Proves that the cubin has the kernels that it should, and lists all that it has.
    pub fn verify(&self, part: &Part<'_>, cubin: &[u8]) -> Result<Vec<String>, Diagnostics> {
        let failed = |headline: String| internal(Diagnostic::error(codes::VERIFY_FAILED, headline));
        let names = Cubin::parse(cubin).and_then(|cubin| cubin.kernel_names());
        let names = names.map_err(|error| failed(format!("the cubin is malformed: {error}")))?;
        let present: HashSet<&str> = names.iter().copied().collect();
        let lost =
            self.kernels.iter().enumerate().filter(|(_, name)| !present.contains(name.as_str()));
        let report = |(index, name): (usize, &String)| {
            let problem = failed(format!("the kernel {} is missing from the cubin", shown(name)));
            self.owners
                .get(index)
                .map(|object| part.place(*object))
                .into_iter()
                .fold(problem, Diagnostic::at)
        };
        lost.map(report).collect::<Diagnostics>().checkpoint()?;
        Ok(names.into_iter().map(String::from).collect())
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
