//! The plan: every command and generated file of a build, as data. Making it writes nothing.

mod clang;
mod device;
mod host;
mod libraries;
mod link;
mod nvcc;
mod nvrtc;
mod preamble;
mod precompiled;
mod step;
mod translate;

use std::cell::OnceCell;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use warplink_cache::{Cache, Digest};
use warplink_diagnostic::{Diagnostic, Place, error};
use warplink_session::Session;
use warplink_toolchain::{HostCompiler, Kit, env};

pub use libraries::is_shared;
pub use link::{DEPENDENCY_FILE, NO_UNDEFINED};
pub use preamble::Assumptions;
pub use step::{Action, Command, Content, GeneratedFile, Image, Listing, Plan, Step};

use crate::flags::{Preprocessor, Settings};
use crate::quoting::{self, absolute, is_plain, survives_nvcc, unicode};
use crate::sources::{Language, Unit};
use crate::{BuildRequest, Compiler, Product, tools};

/// How the name of every build's scratch folder starts.
pub const WORK_PREFIX: &str = "warplink-build-";

struct Planner<'a> {
    session: &'a Session,
    request: &'a BuildRequest,
    settings: &'a Settings,
    /// Absent when no source needs one.
    kit: Option<Kit>,
    clang: OnceCell<Result<HostCompiler, Diagnostic>>,
    launcher: Option<String>,
    work: String,
    steps: Vec<Step>,
}

pub fn make(
    session: &Session,
    request: &BuildRequest,
    settings: &Settings,
    units: &[Unit],
) -> Result<Plan, Diagnostic> {
    check(request, settings, units)?;
    let has_cuda = units.iter().any(|unit| unit.language == Language::Cuda);
    let launcher = request.launcher.as_ref().map(|name| tools::program(name, "the launcher"));
    let mut planner = Planner {
        session,
        request,
        settings,
        kit: match tools::kit(session) {
            Err(problem) if has_cuda && request.compiler != Compiler::Nvrtc => return Err(problem),
            kit => kit.ok(),
        },
        clang: OnceCell::new(),
        launcher: launcher.transpose()?.as_deref().map(unicode).transpose()?,
        work: work_folder()?,
        steps: Vec::new(),
    };
    if request.product.has_host_code() {
        let host = planner.host_compiler(units)?;
        let mut objects = Vec::new();
        for unit in units {
            objects.extend(match (unit.language, planner.compiler_of(unit)) {
                (Language::Binary, _) => None,
                (Language::Cuda, Compiler::Clang) => Some(planner.clang_object(unit)?),
                (_, Compiler::Clang) if settings.extension.is_some() => {
                    Some(planner.clang_cxx_object(unit)?)
                }
                (Language::Cuda, _) => Some(planner.nvcc_product(unit, &host, Product::Object)?),
                _ => Some(planner.host_object(unit, &host)?),
            });
        }
        planner.link(&host, objects, units)?;
    } else {
        planner.device_code(units)?;
    }
    if let Some(layout) = &settings.extension {
        // Precompiled headers know fewer roots, since they serve other projects too.
        for step in planner.steps.iter_mut().filter(|step| step.extension() != "pch") {
            step.roots = layout.roots.clone();
        }
    }
    Ok(Plan {
        extension: settings.extension.clone(),
        targets: settings.targets.clone(),
        why_targets: settings.why_targets.clone(),
        work: planner.work,
        steps: planner.steps,
    })
}

fn compiler_of(request: &BuildRequest, settings: &Settings, unit: &Unit) -> Compiler {
    match &settings.extension {
        Some(layout) if layout.fallen.contains(&unit.identity()) => Compiler::Nvcc,
        _ => request.compiler,
    }
}

fn check(request: &BuildRequest, settings: &Settings, units: &[Unit]) -> Result<(), Diagnostic> {
    let product = request.product;
    let not_cuda = units.iter().find(|unit| unit.language != Language::Cuda);
    let avoids_nvcc = |unit: &Unit| {
        unit.language == Language::Cuda && compiler_of(request, settings, unit) != Compiler::Nvcc
    };
    // A library or an object keeps the PTX of its sources, for the driver to link.
    let needs_linked_ptx = match product {
        Product::Ptx => true,
        Product::Fatbin => settings.targets.iter().any(|target| target.ptx),
        Product::Cubin => settings.targets.iter().any(|target| !target.cubin),
        _ => false,
    };
    if request.compiler == Compiler::Nvrtc && product.has_host_code() {
        Err(error!(USAGE, "NVRTC compiles no host code, so it cannot make a library or an object")
            .help("end the output's name in .cubin, .fatbin or .ptx, or use `--compiler clang`"))
    } else if request.compiler == Compiler::Clang && cfg!(windows) {
        Err(error!(USAGE, "`--compiler clang` is not available on Windows")
            .help("use nvcc or NVRTC"))
    } else if settings.lto && units.iter().any(avoids_nvcc) {
        Err(error!(USAGE, "link-time optimization needs nvcc")
            .help("leave out `-dlto` or `--compiler`"))
    } else if settings.lto && needs_linked_ptx {
        Err(error!(USAGE, "link-time optimization makes machine code, and no PTX").help(
            "leave out `-dlto`, build a library, or ask for machine code alone, as `--arch sm_90` does",
        ))
    } else if let Some(unit) = not_cuda
        && !product.has_host_code()
    {
        Err(error!(USAGE, "device code is built from .cu sources alone, not `{}`", unit.name)
            .at(Place::file(&unit.name)))
    } else if settings.targets.len() > 1 && matches!(product, Product::Ptx | Product::Cubin) {
        Err(error!(USAGE, "only a fatbin or a library can hold several architectures")
            .note(format!("there are several because {}", settings.why_targets))
            .help("end the output's name in .fatbin, or give one `--arch`"))
    } else {
        Ok(())
    }
}

/// Whether nvcc can be given generated files under this path.
fn is_usable(path: &str) -> bool {
    if cfg!(windows) { survives_nvcc(path) } else { is_plain(path) }
}

/// A new name in a temporary folder whose path nvcc can take: nvcc's own files go there too.
fn work_folder() -> Result<String, Diagnostic> {
    let others: Vec<PathBuf> = if cfg!(windows) {
        env::SYSTEM_ROOT.path().map(|root| root.join("Temp")).into_iter().collect()
    } else {
        vec!["/tmp".into(), "/var/tmp".into()]
    };
    let usable = |folder: &String| is_usable(folder) && Path::new(folder).is_dir();
    let own = std::env::temp_dir();
    let folder = [&own].into_iter().chain(&others).filter_map(|f| absolute(f).ok()).find(usable);
    let folder = folder.ok_or_else(|| {
        error!(IO, "cannot compile in `{}`", own.display()).help(
            "set TMPDIR, or TMP on Windows, to a folder with only letters and digits in its path",
        )
    })?;
    // The id tells a forked child from its parent, whose random state it has.
    let name = format!("{WORK_PREFIX}{:016x}", RandomState::new().hash_one(std::process::id()));
    Ok(quoting::join(folder.trim_end_matches(std::path::MAIN_SEPARATOR), &name))
}

pub fn strings<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

impl Planner<'_> {
    fn kit(&self) -> Result<Kit, Diagnostic> {
        self.kit.clone().map_or_else(|| tools::kit(self.session), Ok)
    }

    fn clang(&self) -> Result<HostCompiler, Diagnostic> {
        self.clang.get_or_init(|| tools::clang(self.session)).clone()
    }

    fn compiler_of(&self, unit: &Unit) -> Compiler {
        compiler_of(self.request, self.settings, unit)
    }

    fn host_compiler(&self, units: &[Unit]) -> Result<HostCompiler, Diagnostic> {
        let is_waived = |flag: &String| flag.ends_with("-allow-unsupported-compiler");
        let is_for_nvcc = units.iter().any(|unit| {
            unit.language == Language::Cuda && self.compiler_of(unit) == Compiler::Nvcc
        }) && !self.settings.cuda_flags.iter().any(is_waived);
        let limits = if is_for_nvcc { self.kit.as_ref().map(Kit::limits) } else { None };
        tools::host(self.session, self.settings.host_compiler.as_deref(), limits)
    }

    /// Adds a step unless one with that output is there, and gives its index.
    fn add(&mut self, step: Step) -> usize {
        self.steps.iter().position(|known| known.output == step.output).unwrap_or_else(|| {
            self.steps.push(step);
            self.steps.len() - 1
        })
    }

    fn in_work(&self, name: &str) -> String {
        quoting::join(&self.work, name)
    }

    /// A step that compiles `unit` into a file whose name ends in `suffix`.
    fn compile_step(&self, unit: &Unit, suffix: &str, preprocessor: &Preprocessor) -> Step {
        let output = self.in_work(&format!("{}.{suffix}", unit.identity()));
        let mut step = Step::new(format!("compile {}", unit.name), output);
        step.source = Some(unit.shown().into());
        step.source_digest = Some(Digest::of(&unit.bytes));
        step.reads.extend(unit.path.clone());
        step.search = preprocessor.search_path();
        step.search.extend(folder_of(unit));
        step.system_folders = self.system_folders();
        step.destination.clone_from(&self.request.output);
        if cfg!(windows) {
            step.search.extend(env::INCLUDE.folders());
        }
        step
    }

    /// The folders of the system's and the toolkit's headers, as spelled and as they really are.
    fn system_folders(&self) -> Vec<String> {
        let toolkit = self.kit.iter().flat_map(|kit| [Some(kit.root.clone()), kit.include.clone()]);
        let folders = toolkit.flatten().chain(["/usr/include", "/usr/lib"].map(PathBuf::from));
        let both = folders.flat_map(|folder| [unicode(&folder), quoting::real_folder(&folder)]);
        let installed = self.settings.extension.iter();
        let installed =
            installed.flat_map(|layout| [&layout.framework_headers, &layout.cuda_headers]);
        both.flatten().chain(installed.flatten().cloned()).collect()
    }

    /// Has the step write a file, and gives its path. A launcher hashes paths, so for one the file
    /// is put in the cache, where its path is always the same.
    fn generate(&self, step: &mut Step, extension: &str, text: String) -> String {
        let digest = Digest::of(&text);
        let stable = |cache: &Cache| absolute(&cache.file_path(digest, extension)).ok();
        let cache = if self.launcher.is_some() { self.session.cache() } else { None };
        let path = cache.and_then(stable).filter(|path| is_usable(path));
        let path = path.unwrap_or_else(|| self.in_work(&format!("{digest:.12}.{extension}")));
        step.files.push(GeneratedFile { path: path.clone(), content: Content::Text(text) });
        path
    }

    /// The file to give a compiler for `unit`, and flags that go with it.
    fn source_file(&self, step: &mut Step, unit: &Unit) -> (String, Vec<String>) {
        if let Some(path) = &unit.path
            && unit.is_readable
        {
            return (path.clone(), Vec::new());
        }
        let extension = match unit.language {
            Language::Cuda => "cu",
            Language::C => "c",
            _ => "cpp",
        };
        let text = quoting::line_directive(unit.shown()) + &String::from_utf8_lossy(&unit.bytes);
        step.unreal.push(unit.shown().into());
        let flags = match folder_of(unit) {
            // `-I` would also serve the `<...>` of headers that are precompiled without it.
            Some(folder)
                if self.settings.extension.is_some()
                    && self.compiler_of(unit) == Compiler::Clang =>
            {
                vec!["-iquote".into(), folder]
            }
            Some(folder) => vec![format!("-I{folder}")],
            None => Vec::new(),
        };
        (self.generate(step, extension, text), flags)
    }

    /// What an editor needs to parse a `.cu` source, in flags that nvcc and clang both take.
    fn cuda_for_editors(&self, unit: &Unit, compiler: &Path) -> Result<Vec<String>, Diagnostic> {
        let mut preprocessor = self.settings.cuda_preprocessor.clone();
        preprocessor.folders.extend(self.toolkit_headers()?);
        let start =
            strings([&unicode(compiler)?, "-c", &format!("-std={}", self.settings.cuda_standard)]);
        Ok([start, preprocessor.flags(), strings([unit.shown()])].concat())
    }

    /// A compiler's command, behind the launcher.
    fn launched(&self, program: String, arguments: Vec<String>) -> Command {
        let mut command = Command::new(program, arguments);
        command.launcher = self.launcher.clone();
        command
    }
}

fn folder_of(unit: &Unit) -> Option<String> {
    let Some(path) = &unit.path else { return unit.text_folder.clone() };
    Some(Path::new(path).parent()?.to_str()?.to_owned())
}

/// The compiler's command with other last arguments, and without the headers that it is forced to read.
fn search_query(command: &Command, flags: &[String], last: &[&str]) -> Option<Command> {
    let is_forced =
        |index: usize| flags[index.saturating_sub(1)..=index].iter().any(|flag| flag == "-include");
    let kept =
        (0..flags.len()).filter(|index| !is_forced(*index)).map(|index| flags[index].clone());
    let arguments = kept.chain(last.iter().map(|word| (*word).to_owned())).collect();
    // MSVC cannot be asked.
    cfg!(unix).then(|| Command { arguments, ..command.clone() })
}

/// The files that flags name, as in `@FILE`, `-Wl,--version-script=FILE` or `FILE.a`.
pub fn files_named(flags: &[String]) -> Vec<String> {
    let parts = flags.iter().flat_map(|flag| {
        let value = flag.split_once(['=', '@', ':']).map(|split| split.1);
        flag.split([',', '=', '@']).chain([flag.as_str()]).chain(value).sorted().dedup()
    });
    parts.filter(|part| Path::new(part).is_file()).map(String::from).collect()
}
