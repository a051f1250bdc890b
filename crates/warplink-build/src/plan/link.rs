//! The device link and the host link.

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::REGISTER_PREFIX;
use warplink_toolchain::HostCompiler;

use super::libraries::{Libraries, is_shared};
use super::{Action, Command, Content, GeneratedFile, Planner, Step, host, strings};
use crate::quoting::{self, unicode};
use crate::sources::{Language, Unit};
use crate::{Product, tools};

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
        let prebuilt = libraries.linkable();
        if self.settings.rdc || prebuilt.iter().any(|file| self.has_relocatable_code(file)) {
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
        let name = match output.and_then(|path| path.file_name()).filter(|_| cfg!(windows)) {
            Some(name) => unicode(name.as_ref())?,
            None => format!("module.{}", product.extension()),
        };
        let mut step = Step::new("link".into(), self.in_work(&name));
        let inputs = self.outputs(&objects);
        let command = match (product, cfg!(windows)) {
            (Product::Library, false) => link_so(&step.output, host, inputs, &libraries)?,
            (Product::Library, true) => self.link_dll(&mut step, host, inputs, &libraries)?,
            (_, false) => {
                let start = strings(["-r", "-nostdlib", "-o", &step.output]);
                Command::new(unicode(&host.program)?, [start, inputs, binaries].concat())
            }
            (_, true) => {
                let problem = Diagnostic::error(codes::USAGE, "MSVC cannot join objects into one");
                return Err(problem.help("build a DLL, or one source with no `--rdc`"));
            }
        };
        let may_hide =
            cfg!(unix) && !libraries.flags.iter().any(|flag| flag.contains("version-script"));
        // Shared libraries run to gigabytes, and none of their content ends up in the result.
        (step.tools, step.reads) = libraries.files.into_iter().partition(|file| is_shared(file));
        step.tools.push(command.program.clone());
        step.needs = objects;
        step.aliases = self.source_aliases();
        let shown = output.unwrap_or("the library".as_ref()).display().to_string();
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
        libraries: Vec<String>,
        product: Product,
    ) -> Result<usize, Diagnostic> {
        let output = self.in_work(&format!("device.{}", product.extension()));
        let mut step = Step::new("link device code".into(), output);
        let cuda = self.session.cuda().found.iter();
        let programs = cuda.flat_map(|cuda| [&cuda.ptxas, &cuda.nvlink]).flatten();
        step.tools = programs.map(|program| unicode(program)).collect::<Result<_, _>>()?;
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
) -> Result<Command, Diagnostic> {
    let mut arguments = [strings(["-shared", "-Wl,-z,defs", "-o", output]), objects].concat();
    arguments.extend(libraries.folders.iter().map(|folder| format!("-L{folder}")));
    for folder in libraries.run_path()? {
        // `-Wl,` would split it at its commas.
        arguments.extend(strings(["-Xlinker", "-rpath", "-Xlinker", &folder]));
    }
    arguments.extend(libraries.flags.iter().cloned());
    // The static runtime needs these before glibc 2.34.
    arguments.extend(strings(["-Wl,--as-needed", "-ldl", "-lrt", "-lpthread"]));
    Ok(Command::new(unicode(&host.program)?, arguments))
}
