//! Which sources go to the usual compiler in place of clang, and telling the user so once.

use warplink_cache::{Digest, Key};
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_session::Session;
use warplink_toolchain::{env, fingerprint};

use crate::flags::Settings;
use crate::sources::{Language, Unit};
use crate::{Action, Plan, Step, run, tools};

enum Cause {
    /// The flags or the text ask for something that clang would accept and do differently.
    Unsuited(&'static str),
    /// clang has just failed, with this error.
    Rejected(Diagnostic),
    /// clang failed on the same text in an earlier build.
    Remembered,
}

pub struct Fallbacks<'a> {
    session: &'a Session,
    /// The sources that clang is to compile, unless they have a cause.
    sources: Vec<(&'a Unit, Option<Cause>)>,
}

/// The advice for a machine with no clang. A clang that the user has named must work.
pub fn without_clang(problem: Diagnostic) -> Result<Diagnostic, Diagnostic> {
    if env::WARPLINK_CLANG.get().is_some() {
        return Err(problem);
    }
    let advice = "edits rebuild far sooner with clang 17 or later: `apt install clang` or `conda install -c conda-forge clang`";
    Ok(Diagnostic::warning(codes::COMPILER_FALLBACK, advice))
}

fn why_unsuited(unit: &Unit, settings: &Settings) -> Option<&'static str> {
    let is_cuda = unit.language == Language::Cuda;
    let host_flags = if is_cuda { &settings.host_flags } else { &settings.cxx_flags };
    let has = |start: &str| host_flags.iter().any(|flag| flag.starts_with(start));
    if is_cuda && settings.lto {
        Some("`-dlto` needs nvcc")
    } else if is_cuda && memchr::memmem::find(&unit.bytes, b"__NVCC__").is_some() {
        Some("it tests for `__NVCC__`")
    } else if has("-fopenmp") {
        Some("with `-fopenmp` it must use the host compiler's OpenMP library")
    } else if ["-flto", "-fsanitize", "-fprofile", "--coverage"].into_iter().any(has) {
        Some("its flags need the compiler that links it")
    } else {
        None
    }
}

/// The sources of a step that failed. A precompiled header has those of the steps that use it, and a
/// step that finishes a source's device code has that of the step before it.
fn sources_of(plan: &Plan, index: usize) -> Vec<&String> {
    let step = &plan.steps[index];
    match (&step.source, &step.action) {
        (Some(source), _) => vec![source],
        (None, Action::Link { .. } | Action::DeviceLink { .. }) => Vec::new(),
        (None, Action::Compile(_)) => {
            let users = plan.steps.iter().filter(|user| user.needs.contains(&index));
            users.filter_map(|user| user.source.as_ref()).collect()
        }
        (None, _) => step.needs.iter().flat_map(|need| sources_of(plan, *need)).collect(),
    }
}

impl<'a> Fallbacks<'a> {
    pub fn new(session: &'a Session, units: &'a [Unit], settings: &Settings, is_on: bool) -> Self {
        let mut fallbacks = Fallbacks { session, sources: Vec::new() };
        if is_on {
            for unit in units.iter().filter(|unit| unit.language != Language::Binary) {
                let mut cause = why_unsuited(unit, settings).map(Cause::Unsuited);
                if cause.is_none() && fallbacks.has(&fallbacks.rejection_key(unit)) {
                    cause = Some(Cause::Remembered);
                }
                fallbacks.sources.push((unit, cause));
            }
        }
        fallbacks
    }

    fn has(&self, key: &Key) -> bool {
        self.session.cache().and_then(|cache| cache.get::<()>(key)).is_some()
    }

    fn mark(&self, key: &Key) {
        if let Some(cache) = self.session.cache() {
            cache.put(key, &());
        }
    }

    fn rejection_key(&self, unit: &Unit) -> Key {
        let clang = tools::clang(self.session).ok().map(|clang| fingerprint(&clang.program));
        Key::builder("build-rejected").value(&(clang, Digest::of(&unit.bytes))).finish()
    }

    pub fn identities(&self) -> Vec<String> {
        let fallen = self.sources.iter().filter(|(_, cause)| cause.is_some());
        fallen.map(|(unit, _)| unit.identity()).collect()
    }

    /// A remembered source goes back to clang if it must be compiled anyway: a changed header or flag
    /// may have been the cure. Tells whether any did.
    pub fn forget_outdated(&mut self, plan: &Plan) -> bool {
        let mut has_changed = false;
        for (unit, cause) in &mut self.sources {
            let compiles_it = |step: &&Step| step.source.as_deref() == Some(unit.shown());
            let is_cached = |step| run::is_cached(self.session, plan, step);
            if matches!(cause, Some(Cause::Remembered))
                && !plan.steps.iter().filter(compiles_it).all(is_cached)
            {
                (*cause, has_changed) = (None, true);
            }
        }
        has_changed
    }

    /// Takes from clang the sources that these errors are about. Tells whether there were any, and no
    /// error of another kind.
    pub fn add_rejected(&mut self, plan: &Plan, problems: &Diagnostics) -> bool {
        let mut rejected = Vec::new();
        for problem in problems.iter().filter(|problem| problem.is_error()) {
            let is_about = |index: &usize| {
                let rest = problem.message.strip_prefix("cannot ");
                let rest = rest.and_then(|rest| rest.strip_prefix(&plan.steps[*index].name));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
            };
            let steps = (0..plan.steps.len()).filter(is_about);
            let mut paths: Vec<&String> = steps.flat_map(|index| sources_of(plan, index)).collect();
            // The errors of Warplink's own code generation name no step, but do name the source.
            if !problem.message.starts_with("cannot compile")
                && problem.code != codes::HOST_LINK_FAILED
            {
                paths.extend(problem.places.iter().map(|place| &place.file));
            }
            let count = rejected.len();
            for (index, (unit, cause)) in self.sources.iter().enumerate() {
                if cause.is_none() && paths.iter().any(|path| *path == unit.shown()) {
                    rejected.push((index, problem));
                }
            }
            if rejected.len() == count {
                return false;
            }
        }
        for (index, problem) in rejected.iter().rev() {
            self.sources[*index].1 = Some(Cause::Rejected((*problem).clone()));
        }
        !rejected.is_empty()
    }

    /// After a build that succeeded: stores the rejections, and gives a warning for each source that
    /// has had none under its name.
    pub fn remember(&self) -> Diagnostics {
        let mut warnings = Diagnostics::default();
        for (unit, cause) in &self.sources {
            let (why, places) = match cause {
                None | Some(Cause::Remembered) => continue,
                Some(Cause::Unsuited(why)) => ((*why).to_owned(), Vec::new()),
                Some(Cause::Rejected(problem)) => {
                    self.mark(&self.rejection_key(unit));
                    let text =
                        problem.message.split_once(": ").map_or(&*problem.message, |split| split.1);
                    (format!("clang rejects it: {text}"), problem.places.clone())
                }
            };
            let name = unit.portable_path.as_deref().unwrap_or(unit.shown());
            let told = Key::builder("build-fallback-told").value(&(name, &why)).finish();
            if !self.has(&told) {
                self.mark(&told);
                let usual =
                    if unit.language == Language::Cuda { "nvcc" } else { "the host compiler" };
                let message = format!("`{}` is compiled by {usual}, since {why}", unit.name);
                let warning = Diagnostic::warning(codes::COMPILER_FALLBACK, message);
                warnings.push(warning.at_each(places.into_iter().take(1)));
            }
        }
        warnings
    }
}
