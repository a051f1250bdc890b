//! The device link and the host link.

use std::path::{Path, PathBuf};

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::REGISTER_PREFIX;
use warplink_link::Session;
use warplink_toolchain::{HostCompiler, env};

use super::{Action, Command, Planner, Step, files_named, host, strings};
use crate::flags::Words;
use crate::quoting::{self, absolute, unicode};
use crate::sources::{Language, Unit};
use crate::{Cudart, Product, tools};

/// The libraries of a link, found as the linker would find them.
#[derive(Default)]
struct Libraries {
    /// The user's folders, then the toolkit's.
    folders: Vec<String>,
    /// The user's link flags, with each library spelled so that the linker finds it.
    flags: Vec<String>,
    files: Vec<String>,
}

fn is_shared(path: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".so") || name.contains(".so.")
}

fn is_linkable(path: &str) -> bool {
    [".a", ".o", ".lib", ".obj"].iter().any(|end| path.to_ascii_lowercase().ends_with(end))
}

/// `libNAME.so.N`: wheels cannot hold the link that `-l` looks for.
fn versioned(folder: &Path, name: &str) -> Option<PathBuf> {
    let prefix = format!("lib{name}.so.");
    let version =
        |path: &PathBuf| path.file_name()?.to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok();
    let files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    files.filter(|path| version(path).is_some()).max_by_key(version)
}

impl Libraries {
    /// Adds a library by its name after `-l`.
    fn add(&mut self, name: &str) -> Result<(), Diagnostic> {
        let names = match name.strip_prefix(':') {
            Some(file) => vec![file.to_owned()],
            None if cfg!(windows) => vec![format!("{}.lib", name.trim_end_matches(".lib"))],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let system = ["/usr/local/lib", &multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
        let own = || self.folders.iter().map(PathBuf::from);
        let inherited = if cfg!(windows) { env::LIB } else { env::LIBRARY_PATH }.paths();
        let plain =
            |folder: &Path| names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        let found = own().find_map(|folder| plain(&folder).or_else(|| versioned(&folder, name)));
        let found =
            found.or_else(|| inherited.iter().chain(&system).find_map(|folder| plain(folder)));
        let file = found.as_ref().and_then(|path| path.file_name()?.to_str());
        self.flags.push(match file {
            _ if cfg!(windows) => names[0].clone(),
            Some(file) if !names.iter().any(|name| name == file) => format!("-l:{file}"),
            _ => format!("-l{name}"),
        });
        // With `-Bstatic` the linker takes the archive instead.
        let archive = found.as_ref().map(|path| path.with_file_name(format!("lib{name}.a")));
        let is_static =
            self.flags.iter().rfind(|flag| flag.contains("-Bstatic") || flag.contains("-Bdynamic"));
        let archive = archive.filter(|path| {
            path.is_file() && is_static.is_some_and(|flag| flag.contains("-Bstatic"))
        });
        self.files.extend(archive.or(found).as_deref().map(unicode).transpose()?);
        Ok(())
    }
}

impl Planner<'_> {
    /// The user's libraries, and the CUDA runtime if it is wanted.
    fn libraries(&self, units: &[Unit]) -> Result<Libraries, Diagnostic> {
        let request = self.request;
        let mut libraries = Libraries::default();
        let (mut words, mut rest) = (Words(&request.link_flags), Vec::new());
        let mut folders = request.library_folders.clone();
        while !words.0.is_empty() {
            let for_msvc =
                words.0[0].get(1..9).is_some_and(|name| name.eq_ignore_ascii_case("LIBPATH:"));
            match words.value(&["-L"]) {
                Some(folder) => folders.push(folder.into()),
                None if for_msvc => {
                    folders.extend(words.any().map(|flag| flag[9..].trim_matches('"').into()))
                }
                None => rest.extend(words.any().filter(|flag| !flag.is_empty()).cloned()),
            }
        }
        let toolkit = self.kit.iter().flat_map(|kit| &kit.library_folders);
        let stubs =
            toolkit.clone().map(|folder| folder.join("stubs")).filter(|stubs| stubs.is_dir());
        folders.extend(toolkit.cloned().chain(stubs));
        libraries.folders =
            folders.iter().map(|folder| absolute(folder)).collect::<Result<_, _>>()?;

        let binaries = units.iter().filter(|unit| unit.language == Language::Binary);
        libraries.flags.extend(binaries.filter_map(|unit| unit.path.clone()));
        libraries.files.clone_from(&libraries.flags);
        libraries.files.extend(files_named(&rest));
        let mut words = Words(&rest);
        while let Some(flag) = words.0.first() {
            let is_bare =
                cfg!(windows) && flag.ends_with(".lib") && !flag.contains(['/', '\\', ':']);
            let name = if is_bare { words.any().map(String::as_str) } else { words.value(&["-l"]) };
            match name {
                Some(name) => libraries.add(name)?,
                None => libraries.flags.extend(words.any().cloned()),
            }
        }
        request.libraries.iter().try_for_each(|name| libraries.add(name))?;

        let has_runtime = libraries.flags.iter().any(|flag| flag.contains("cudart"));
        if let Some(kit) = self.kit.as_ref().filter(|_| !has_runtime) {
            let is_static = self.settings.cudart == Cudart::Static;
            let (name, known) =
                (if is_static { "cudart_static" } else { "cudart" }, libraries.files.len());
            // A library with no device code should not need the runtime in order to load.
            libraries.flags.extend(cfg!(unix).then(|| "-Wl,--as-needed".into()));
            libraries.add(name)?;
            if libraries.files.len() == known {
                libraries.flags.pop();
                if units.iter().any(|unit| unit.language == Language::Cuda) {
                    return Err(tools::lacks(kit, &format!("library `{name}`")));
                }
            }
        }
        Ok(libraries)
    }

    pub(super) fn link(
        &mut self,
        host: &HostCompiler,
        objects: &[usize],
        units: &[Unit],
    ) -> Result<(), Diagnostic> {
        let product = self.request.product;
        let libraries = self.libraries(units)?;
        let mut needs = objects.to_vec();
        let outputs = |planner: &Self, steps: &[usize]| -> Vec<String> {
            steps.iter().map(|index| planner.steps[*index].output.clone()).collect()
        };

        let is_runtime = |file: &String| file.contains("cudart") || file.contains("cudadevrt");
        let prebuilt = libraries.files.iter().filter(|file| is_linkable(file) && !is_runtime(file));
        let prebuilt: Vec<String> = prebuilt.cloned().collect();
        let has_device_link = self.settings.rdc
            || prebuilt.iter().any(|file| has_relocatable_code(self.session, file));
        let mut device_runtime = None;
        if has_device_link {
            let name = if cfg!(windows) { "cudadevrt.lib" } else { "libcudadevrt.a" };
            let candidates =
                self.kit()?.library_folders.into_iter().map(|folder| folder.join(name));
            device_runtime = candidates
                .into_iter()
                .find(|file| file.is_file())
                .as_deref()
                .map(unicode)
                .transpose()?;
            let output = self.in_work(&format!("registration.{}", Product::Object.extension()));
            let mut step = Step::new("link device code".into(), output);
            step.needs.clone_from(&needs);
            step.reads.extend(device_runtime.clone());
            needs.push(self.device_link(
                step,
                outputs(self, objects),
                Product::Object,
                prebuilt,
            )?);
        }
        if product == Product::Object && needs.len() == 1 && units.len() == 1 {
            return Ok(());
        }

        // A DLL records its own name.
        let name = self
            .request
            .output
            .as_ref()
            .filter(|_| cfg!(windows))
            .and_then(|path| path.file_name());
        let name = name.map_or_else(
            || Ok(format!("module.{}", product.extension())),
            |name| unicode(name.as_ref()),
        )?;
        let mut step = Step::new("link".into(), self.in_work(&name));
        let mut inputs = outputs(self, &needs);
        step.needs = needs;
        let command = match product {
            Product::Object if cfg!(windows) => {
                return Err(Diagnostic::error(
                    codes::USAGE,
                    "MSVC cannot join several objects into one",
                )
                .help("build a DLL, or one source with no `--rdc`"));
            }
            Product::Object => {
                inputs.extend(
                    units
                        .iter()
                        .filter(|unit| unit.language == Language::Binary)
                        .filter_map(|unit| unit.path.clone()),
                );
                inputs.extend(device_runtime.clone());
                let arguments = [strings(["-r", "-nostdlib", "-o", &step.output]), inputs].concat();
                Command::new(unicode(&host.program)?, arguments)
            }
            _ if cfg!(windows) => {
                self.link_dll(&mut step, host, inputs, &libraries, &device_runtime)?
            }
            _ => Command::new(
                unicode(&host.program)?,
                link_so(&step.output, inputs, &libraries, &device_runtime)?,
            ),
        };
        // Shared libraries run to gigabytes, and none of their content ends up in the result.
        (step.tools, step.reads) =
            libraries.files.into_iter().chain(device_runtime).partition(|file| is_shared(file));
        step.aliases = self.source_aliases();
        let shown = self.request.output.as_deref().unwrap_or("the library".as_ref());
        step.aliases.push((step.output.clone(), shown.display().to_string()));
        step.tools.push(command.program.clone());
        let may_hide =
            cfg!(unix) && !libraries.flags.iter().any(|flag| flag.contains("version-script"));
        step.action = Action::Link { command, is_library: product == Product::Library, may_hide };
        self.add(step);
        Ok(())
    }

    /// Calls each compiled file by its source's name.
    fn source_aliases(&self) -> Vec<(String, String)> {
        self.steps
            .iter()
            .filter_map(|step| Some((step.output.clone(), step.source.clone()?)))
            .collect()
    }

    fn link_dll(
        &self,
        step: &mut Step,
        host: &HostCompiler,
        objects: Vec<String>,
        libraries: &Libraries,
        device_runtime: &Option<String>,
    ) -> Result<Command, Diagnostic> {
        let mut words = strings(["/NOLOGO", "/DLL", &format!("/OUT:{}", step.output)]);
        // NVIDIA's archives ask for the static C runtime, which must not be mixed with the DLL.
        if !self.settings.host_flags.iter().any(|flag| flag.get(1..3) == Some("MT")) {
            words.extend(strings(["/NODEFAULTLIB:LIBCMT", "/NODEFAULTLIB:libcpmt"]));
        }
        words.extend(libraries.folders.iter().map(|folder| format!("/LIBPATH:{folder}")));
        words.extend(
            objects.into_iter().chain(libraries.flags.iter().chain(device_runtime).cloned()),
        );
        let file = self.in_work("link.rsp");
        let content = super::Content::Text(quoting::response_file(&words));
        step.files.push(super::GeneratedFile { path: file.clone(), content });
        let mut command = Command::new(
            unicode(&host.program.with_file_name("link.exe"))?,
            vec![format!("@{file}")],
        );
        command.environment = host::environment(host)?;
        Ok(command)
    }

    pub(super) fn device_link(
        &mut self,
        mut step: Step,
        inputs: Vec<String>,
        product: Product,
        libraries: Vec<String>,
    ) -> Result<usize, Diagnostic> {
        let cuda = self.session.cuda().found.iter();
        let programs = cuda.flat_map(|cuda| [&cuda.ptxas, &cuda.nvlink]).flatten();
        step.tools = programs.map(|program| unicode(program)).collect::<Result<_, _>>()?;
        step.reads.extend(libraries.clone());
        step.aliases = self.source_aliases();
        step.action = Action::DeviceLink { inputs, libraries, product };
        Ok(self.add(step))
    }
}

fn has_relocatable_code(session: &Session, path: &str) -> bool {
    let registers = |bytes: Vec<u8>| memchr::memmem::find(&bytes, REGISTER_PREFIX).is_some();
    let find_out = || std::fs::read(path).map(registers);
    tools::remembered(session, "relocatable", path.as_ref(), find_out).unwrap_or(false)
}

fn link_so(
    output: &str,
    objects: Vec<String>,
    libraries: &Libraries,
    device_runtime: &Option<String>,
) -> Result<Vec<String>, Diagnostic> {
    let mut arguments = [strings(["-shared", "-Wl,-z,defs", "-o", output]), objects].concat();
    arguments.extend(libraries.folders.iter().map(|folder| format!("-L{folder}")));
    let mut run_path: Vec<&str> = Vec::new();
    for file in libraries.files.iter().filter(|file| is_shared(file)) {
        let folder = Path::new(file).parent().and_then(Path::to_str).unwrap_or_default();
        let is_default = ["/usr/lib", "/usr/lib64"].contains(&folder)
            || (folder.starts_with("/usr/lib/") && folder.ends_with("-linux-gnu"));
        if is_default
            || folder.ends_with("/stubs")
            || !folder.starts_with('/')
            || run_path.contains(&folder)
        {
            continue;
        }
        if folder.contains(':') {
            let message = format!("the library could not find `{file}` when it is loaded");
            return Err(Diagnostic::error(codes::MISSING_LIBRARY, message)
                .note("the loader splits its search path at each `:`")
                .help("rename the folder, or link statically, as `--cudart static` does"));
        }
        run_path.push(folder);
    }
    // `-Wl,` would split a path at its commas.
    arguments.extend(
        run_path.iter().flat_map(|folder| strings(["-Xlinker", "-rpath", "-Xlinker", folder])),
    );
    // The device runtime calls the CUDA runtime, so it comes first.
    let runtime = libraries.flags.iter().position(|flag| flag.contains("cudart"));
    let (before, after) = libraries.flags.split_at(runtime.unwrap_or(libraries.flags.len()));
    arguments.extend(before.iter().chain(device_runtime).chain(after).cloned());
    // The static runtime needs these before glibc 2.34.
    arguments.extend(strings(["-Wl,--as-needed", "-ldl", "-lrt", "-lpthread"]));
    Ok(arguments)
}
