//! Builds of a framework's extension modules, such as PyTorch's.
//!
//! These differ from other builds in four ways. The framework's headers are precompiled once for all
//! extensions. The cache knows folders by a label and not by their path. A source that clang rejects
//! goes to the *usual compiler*, which is nvcc or the host compiler. And the library has no search
//! path, since the framework has loaded what it needs.

mod fallback;
mod roots;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes};
use warplink_session::Session;
use warplink_toolchain::Kit;

pub use roots::Roots;

use crate::flags::Settings;
use crate::quoting::{real_folder, unicode};
use crate::sources::{Language, Unit};
use crate::{BuildRequest, Built, Compiler, run, tools};
use fallback::Fallbacks;

/// What the Python package says of the framework and of the project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    /// The framework's name and version, for messages.
    framework: String,
    /// What else must be the same for a result to be used again, such as the ABI of Python.
    abi: String,
    /// The CUDA release that the framework was built with, such as `13.0`.
    cuda: Option<String>,
    /// The macro that holds the extension's name.
    name_macro: String,
    /// The folders of the framework's headers.
    headers: Vec<PathBuf>,
    /// Folders of NVIDIA's headers that are searched after the toolkit's.
    more_cuda_headers: Vec<PathBuf>,
    /// A label for each folder that may be elsewhere next time.
    roots: Vec<(String, PathBuf)>,
    /// Where sources in memory have their own headers.
    text_folder: Option<PathBuf>,
    /// Whether debug information, too, must be free of this machine's paths.
    is_distributed: bool,
    /// Whether the usual compiler takes over where clang is missing or fails.
    falls_back: bool,
    /// Is given clang's errors before the usual compiler, which is slow, tries the same source.
    #[serde(skip)]
    pub on_rejection: Option<fn(&Diagnostics)>,
}

/// What the planner knows of an extension.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Part of every cache key.
    pub context: String,
    pub name_macro: String,
    pub roots: Roots,
    pub framework_headers: Vec<String>,
    pub cuda_headers: Vec<String>,
    pub is_distributed: bool,
    /// The identities of the sources that go to the usual compiler.
    pub fallen: Vec<String>,
    /// Whether the precompiled headers must be given every macro that the source would give them.
    pub is_cautious: bool,
}

impl Layout {
    /// Whether a header is the framework's or the toolkit's, and so is not edited.
    pub fn is_installed(&self, path: &Path) -> bool {
        let mut folders = self.framework_headers.iter().chain(&self.cuda_headers);
        folders.any(|folder| path.starts_with(folder))
    }
}

pub fn build(
    session: &Session,
    request: &BuildRequest,
    extension: &Extension,
) -> Result<Built, Diagnostics> {
    // A result may turn out to be unusable, so none is written over the caller's file.
    let mut request = BuildRequest { output: None, ..request.clone() };
    let (mut units, mut settings) = crate::read(&request)?;
    let has_cuda = units.iter().any(|unit| unit.language == Language::Cuda);
    let kit = tools::kit(session).ok();
    if let Some(kit) = &kit
        && (has_cuda || request.libraries.iter().any(|name| name == "cudart"))
    {
        extension.check_toolkit(session, kit)?;
    }
    let mut layout = extension.layout(session, kit.as_ref())?;
    extension.adapt(&layout, &mut units, &mut settings)?;

    let mut advice = None;
    if extension.falls_back
        && let Err(problem) = tools::clang(session)
    {
        advice = Some(fallback::without_clang(problem)?);
        request.compiler = Compiler::Nvcc;
    }
    let may_fall = extension.falls_back && request.compiler == Compiler::Clang;
    let mut fallbacks = Fallbacks::new(session, &units, &settings, may_fall);
    let mut rejection = Diagnostics::default();
    loop {
        layout.fallen = fallbacks.identities();
        settings.extension = Some(layout.clone());
        let mut plan = match crate::plan::make(session, &request, &settings, &units) {
            Ok(plan) => plan,
            // The usual compiler cannot be used, as when the toolkit has no nvcc.
            Err(problem) => {
                rejection.push(problem);
                return Err(rejection);
            }
        };
        if fallbacks.forget_outdated(&plan) {
            continue;
        }
        let outcome = crate::run_with_rdc(session, &request, &mut settings, &units, &mut plan);
        request.cancel.check()?;
        let result = outcome.as_ref().ok().map(|built| built.path.as_path());
        if !layout.is_cautious && !run::precompiled_headers_fit(session, &plan, result) {
            layout.is_cautious = true;
            continue;
        }
        match outcome {
            Ok(mut built) => {
                built.warnings.extend(fallbacks.remember());
                if built.steps.iter().any(|step| !step.cached) {
                    built.warnings.extend(advice);
                }
                return Ok(built);
            }
            Err(problems) => {
                let problems = own_lines_first(&layout, problems);
                if !fallbacks.add_rejected(&plan, &problems) {
                    return Err(problems);
                }
                if let Some(tell) = extension.on_rejection {
                    tell(&problems);
                }
                rejection = problems;
            }
        }
    }
}

impl Extension {
    fn check_toolkit(&self, session: &Session, kit: &Kit) -> Result<(), Diagnostic> {
        let (Some(wanted), Some(include)) = (&self.cuda, &kit.include) else { return Ok(()) };
        let header = include.join("cuda_runtime_api.h");
        let Some((major, minor)) = runtime_version(session, &header) else { return Ok(()) };
        let wanted_major = wanted.split('.').next().unwrap_or_default();
        if major.to_string() == wanted_major {
            return Ok(());
        }
        let message = format!(
            "the toolkit in `{}` is CUDA {major}.{minor}, but {} was built with CUDA {wanted}",
            kit.root.display(),
            self.framework,
        );
        Err(Diagnostic::error(codes::MISSING_TOOL, message)
            .note(format!("Warplink chose that toolkit because {}", session.cuda().reason))
            .help(format!(
                "run `pip install 'warplink[cu{wanted_major}]'`, or set CUDA_HOME to a toolkit of CUDA {wanted_major}"
            )))
    }

    fn layout(&self, session: &Session, kit: Option<&Kit>) -> Result<Layout, Diagnostic> {
        let real = |folders: &[PathBuf]| -> Result<Vec<String>, Diagnostic> {
            folders.iter().map(|folder| real_folder(folder)).collect()
        };
        let mut roots = Roots::default();
        for (label, folder) in &self.roots {
            roots.add(label, real_folder(folder)?);
        }
        if let Some(kit) = kit {
            roots.add("cuda", real_folder(&kit.root)?);
            // The toolkit's programs are run by the path under which they were found.
            roots.add("toolkit", unicode(&kit.root)?);
        }
        // Warplink itself is a tool of some steps, and each environment has its own copy.
        if let Some(folder) = session.worker_program().as_deref().and_then(Path::parent) {
            roots.add("programs", unicode(folder)?);
        }
        let toolkit = kit.map(Kit::header_folders).unwrap_or_default();
        Ok(Layout {
            context: format!("{} {}", self.framework, self.abi),
            name_macro: self.name_macro.clone(),
            roots,
            framework_headers: real(&self.headers)?,
            cuda_headers: [real(&toolkit)?, real(&self.more_cuda_headers)?].concat(),
            is_distributed: self.is_distributed,
            ..Layout::default()
        })
    }

    fn adapt(
        &self,
        layout: &Layout,
        units: &mut [Unit],
        settings: &mut Settings,
    ) -> Result<(), Diagnostic> {
        for unit in units {
            match &unit.path {
                Some(path) => unit.portable_path = layout.roots.portable(path),
                None => {
                    unit.text_folder = self.text_folder.as_deref().map(real_folder).transpose()?
                }
            }
            // PyTorch gives every other source to the C++ compiler.
            if unit.language == Language::C {
                unit.language = Language::Cxx;
            }
        }
        for preprocessor in [&mut settings.cuda_preprocessor, &mut settings.cxx_preprocessor] {
            preprocessor.system_folders.extend(layout.cuda_headers.iter().cloned());
        }
        let maps = layout.roots.prefix_maps(if self.is_distributed { "file" } else { "macro" });
        settings.host_flags.splice(..0, maps.clone());
        settings.cxx_flags.splice(..0, maps);
        Ok(())
    }
}

/// The major and minor version that the runtime's header gives.
pub fn runtime_version(session: &Session, header: &Path) -> Option<(u32, u32)> {
    let read = || {
        let text = std::fs::read_to_string(header).map_err(drop)?;
        let value = text.lines().find_map(|line| line.strip_prefix("#define CUDART_VERSION"));
        value.ok_or(())?.trim().parse::<u32>().map_err(drop)
    };
    let number = tools::remembered(session, "runtime-version", header, read).ok()?;
    Some((number / 1000, number % 1000 / 10))
}

/// Puts the places in the user's own files before those in the headers that they led to.
fn own_lines_first(layout: &Layout, problems: Diagnostics) -> Diagnostics {
    let is_foreign =
        |place: &Place| layout.is_installed(place.file.as_ref()) || place.file.starts_with("/usr/");
    let reorder = |mut problem: Diagnostic| {
        if problem.code == codes::COMPILE_FAILED {
            problem.places.sort_by_key(is_foreign);
        }
        problem
    };
    problems.into_iter().map(reorder).collect()
}
