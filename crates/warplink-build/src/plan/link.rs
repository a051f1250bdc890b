//! The device link and the host link.

use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::host::REGISTER_PREFIX;
use warplink_link::DropIn;
use warplink_toolchain::HostCompiler;

use super::libraries::{Libraries, is_shared};
use super::{
    Action, Command, Content, GeneratedFile, Listing, Planner, Step, host, strings, translate,
};
use crate::quoting::{self, unicode};
use crate::run::thin_members;
use crate::sources::{Language, Unit};
use crate::{Product, tools};

/// The flag with which a linker lists the files that it reads.
pub const DEPENDENCY_FILE: &str = "-Wl,--dependency-file=";
/// The flag with which a linker refuses undefined symbols in a shared library.
pub const NO_UNDEFINED: &str = "-Wl,-z,defs";

impl Planner<'_> {
    /// Joins the objects that these steps make, and the binaries among `units`.
    pub(super) fn link(
        &mut self,
        host: &HostCompiler,
        mut objects: Vec<usize>,
        units: &[Unit],
    ) -> Result<(), Diagnostic> {
        let product = self.request.product;
        let binaries = units.iter().filter(|unit| unit.language == Language::Binary);
        let mut binaries: Vec<String> = binaries.filter_map(|unit| unit.path.clone()).collect();
        let mut libraries = Libraries::find(self.request, self.kit.as_ref(), &binaries)?;
        if let Some(kit) = &self.kit
            && !libraries.add_runtime(self.settings.cudart)?
            && units.iter().any(|unit| unit.language == Language::Cuda)
        {
            return Err(tools::lacks(kit, "runtime library"));
        }
        let prebuilt = libraries.linkable()?;
        let members: Vec<String> = prebuilt.iter().flat_map(|file| thin_members(file)).collect();
        if self.settings.rdc
            || prebuilt.iter().chain(&members).any(|file| self.has_relocatable_code(file))
        {
            let index = self.device_link(objects.clone(), prebuilt, Product::Object)?;
            objects.push(index);
            if let Some(runtime) = self.device_runtime()? {
                self.steps[index].reads.push(runtime.clone());
                binaries.push(runtime.clone());
                libraries.add_device_runtime(runtime);
            }
        }
        if product == Product::Object && objects.len() == 1 && binaries.is_empty() {
            return Ok(());
        }

        // A DLL records its own name.
        let output = self.request.output.as_deref();
        let name = match output.and_then(|path| path.file_name()) {
            Some(name) if cfg!(windows) => unicode(name.as_ref())?,
            _ => format!("module.{}", product.extension()),
        };
        let mut step = Step::new("link".into(), self.in_work(&name));
        let inputs = self.outputs(&objects);
        let mut command = match (product, cfg!(windows)) {
            (Product::Library, false) => {
                let is_extension = self.settings.extension.is_some();
                link_so(&step.output, host, inputs, &libraries, is_extension)?
            }
            (Product::Library, true) => self.link_dll(&mut step, host, inputs, &libraries)?,
            (_, false) => {
                let start = strings(["-r", "-nostdlib", "-o", &step.output]);
                Command::new(unicode(&host.program)?, [start, inputs, binaries].concat())
            }
            (_, true) => {
                let problem = error!(USAGE, "MSVC cannot join objects into one");
                return Err(problem.help("build a DLL, or one source with no `--rdc`"));
            }
        };
        command.arguments.extend(self.quick_linker()?);
        let may_hide =
            cfg!(unix) && !libraries.flags.iter().any(|flag| flag.contains("version-script"));
        step.shared_libraries =
            libraries.files.iter().filter(|file| is_shared(file)).cloned().collect();
        if cfg!(unix) {
            step.listing = Listing::Linker;
            command.arguments.insert(0, format!("{DEPENDENCY_FILE}{}", step.listing_path()));
        } else {
            (step.reads, step.search) = (libraries.files, libraries.folders);
        }
        step.flags = Some(self.request.link_flags.clone());
        step.destination.clone_from(&self.request.output);
        step.tools.push(command.program.clone());
        step.needs = objects;
        step.aliases = self.source_aliases();
        let shown = output.unwrap_or("the library".as_ref()).display().to_string();
        step.aliases.push((format!("`{name}`"), format!("`{shown}`")));
        step.aliases.push((step.output.clone(), shown));
        step.action = Action::Link { command, is_library: product == Product::Library, may_hide };
        self.add(step);
        Ok(())
    }

    fn outputs(&self, steps: &[usize]) -> Vec<String> {
        steps.iter().map(|index| self.steps[*index].output.clone()).collect()
    }

    /// Calls each compiled file by its source's name.
    fn source_aliases(&self) -> Vec<(String, String)> {
        let alias = |step: &Step| Some((step.output.clone(), step.source.clone()?));
        self.steps.iter().filter_map(alias).collect()
    }

    fn has_relocatable_code(&self, path: &str) -> bool {
        let registers = |bytes: Vec<u8>| memchr::memmem::find(&bytes, REGISTER_PREFIX).is_some();
        let find_out = || std::fs::read(path).map(registers);
        tools::remembered(self.session, "relocatable", path.as_ref(), find_out).unwrap_or(false)
    }

    fn device_runtime(&self) -> Result<Option<String>, Diagnostic> {
        let name = if cfg!(windows) { "cudadevrt.lib" } else { "libcudadevrt.a" };
        let mut files = self.kit()?.library_folders.into_iter().map(|folder| folder.join(name));
        files.find(|file| file.is_file()).as_deref().map(unicode).transpose()
    }

    fn link_dll(
        &self,
        step: &mut Step,
        host: &HostCompiler,
        objects: Vec<String>,
        libraries: &Libraries,
    ) -> Result<Command, Diagnostic> {
        let mut words = strings(["/NOLOGO", "/DLL", &format!("/OUT:{}", step.output)]);
        // NVIDIA's archives ask for the static C runtime, which must not be mixed with the DLL.
        let mut flags = self.settings.host_flags.iter().chain(&self.settings.cxx_flags);
        if !flags.any(|flag| flag.get(1..3) == Some("MT")) {
            words.extend(strings(["/NODEFAULTLIB:LIBCMT", "/NODEFAULTLIB:libcpmt"]));
        }
        words.extend(libraries.folders.iter().map(|folder| format!("/LIBPATH:{folder}")));
        words.extend(objects.into_iter().chain(libraries.flags.iter().cloned()));
        let (path, content) =
            (self.in_work("link.rsp"), Content::Text(quoting::response_file(&words)));
        let linker = unicode(&host.program.with_file_name("link.exe"))?;
        let mut command = Command::new(linker, vec![format!("@{path}")]);
        command.environment = host::environment(host)?;
        step.files.push(GeneratedFile { path, content });
        Ok(command)
    }

    /// Links the device code that these steps make. For an object, the result registers it.
    pub(super) fn device_link(
        &mut self,
        needs: Vec<usize>,
        mut libraries: Vec<String>,
        product: Product,
    ) -> Result<usize, Diagnostic> {
        let output = self.in_work(&format!("device.{}", product.extension()));
        let mut step = Step::new("link device code".into(), output);
        let cuda = self.session.cuda().found.iter();
        let programs = cuda.flat_map(|cuda| [&cuda.ptxas, &cuda.nvlink, &cuda.libnvvm]).flatten();
        step.tools = programs.map(|program| unicode(program)).collect::<Result<_, _>>()?;
        if self.settings.lto {
            let options = translate::for_link_time_optimization(&self.settings.cuda_flags);
            step.link_time_optimization = Some(DropIn { lto: true, options, ..DropIn::default() });
            libraries.extend(self.device_runtime()?);
        }
        step.reads.clone_from(&libraries);
        step.aliases = self.source_aliases();
        step.action = Action::DeviceLink { inputs: self.outputs(&needs), libraries, product };
        step.needs = needs;
        Ok(self.add(step))
    }
}

fn link_so(
    output: &str,
    host: &HostCompiler,
    objects: Vec<String>,
    libraries: &Libraries,
    is_extension: bool,
) -> Result<Command, Diagnostic> {
    let mut arguments = [strings(["-shared", NO_UNDEFINED, "-o", output]), objects].concat();
    for folder in &libraries.folders {
        arguments.push(format!("-L{}", quoting::real_folder(folder.as_ref())?));
    }
    let run_path = if is_extension {
        // The linker lists the undefined symbols, and Warplink judges them afterwards.
        arguments.push("-Wl,--warn-unresolved-symbols,--no-demangle".into());
        Vec::new()
    } else {
        libraries.run_path()?
    };
    for folder in run_path {
        // `-Wl,` would split it at its commas.
        arguments.extend(strings(["-Xlinker", "-rpath", "-Xlinker", &folder]));
    }
    arguments.extend(libraries.flags.iter().cloned());
    // The static runtime needs these before glibc 2.34.
    arguments.extend(strings(["-Wl,--as-needed", "-ldl", "-lrt", "-lpthread"]));
    Ok(Command::new(unicode(&host.program)?, arguments))
}
