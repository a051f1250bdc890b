//! nvcc's command.
//!
//! nvcc runs its own steps through a shell and escapes little. So it is given only text that is
//! known to survive: anything else goes round it, in a file that the host compiler reads.

use std::path::{Path, PathBuf};

use warplink_diagnostic::Diagnostic;
use warplink_target::Target;
use warplink_toolchain::{HostCompiler, Kit, env};

use super::{Action, Content, GeneratedFile, Listing, Planner, Step, host, search_query, strings};
use crate::quoting::{self, include_directive, is_plain, survives_nvcc, unicode};
use crate::sources::Unit;
use crate::{Product, tools};

const TAKE_A_PATH: [&str; 5] = ["-I", "-isystem", "-iquote", "-idirafter", "-B"];

impl Planner<'_> {
    pub(super) fn nvcc(
        &mut self,
        unit: &Unit,
        host: &HostCompiler,
        product: Product,
        targets: &[Target],
    ) -> Result<usize, Diagnostic> {
        let (settings, kit) = (self.settings, self.kit()?);
        let mut step = self.compile_step(unit, product.extension(), &settings.cuda_preprocessor);
        let nvcc = self.reachable_nvcc(&mut step, &kit)?;
        let (mut source, source_flags) = self.source_file(&mut step, unit);
        if !survives_nvcc(&source) {
            source = self.generate(&mut step, "cu", include_directive(&source)?);
            step.aliases.push((format!("In file included from {source}:1:\n"), String::new()));
        }

        let mut arguments = strings([match product {
            Product::Ptx => "-ptx",
            Product::Cubin => "-cubin",
            Product::Fatbin => "-fatbin",
            _ => "-c",
        }]);
        arguments.extend(["-ccbin".into(), self.reachable_host(&mut step, host)?]);
        // Otherwise nvcc runs vcvars64.bat, which sets up the default toolset and not the chosen one.
        arguments.extend(cfg!(windows).then(|| "--use-local-env".into()));
        arguments.push(format!("-std={}", settings.cuda_standard.replace("gnu++", "c++")));
        arguments.extend(
            targets.iter().flat_map(|target| generate_code(*target, product, settings.lto)),
        );
        arguments.extend(settings.rdc.then(|| "-rdc=true".into()));

        // nvcc puts its own `-O` after the flags that it forwards, so the default goes among those.
        let has_level = |flag: &String| flag.starts_with("-O") || flag.starts_with("--optimize");
        let host_flags =
            host::flags(&settings.host_flags, !settings.cuda_flags.iter().any(has_level));
        step.for_editors =
            self.cuda_for_editors(unit, kit.nvcc.as_deref().unwrap_or(nvcc.as_ref()))?;
        let environment = self.forward(&mut step, &mut arguments, host_flags, source_flags)?;
        arguments.extend(settings.cuda_flags.iter().cloned());
        let shared_flags = arguments[1..].to_vec();
        arguments.extend(step.file_arguments(&source));

        step.listing = Listing::Nvcc;
        step.flags = Some([&settings.cuda_flags[..], &settings.host_flags].concat());
        let parts = kit.nvcc_parts().into_iter().chain([host.program.clone()]);
        step.tools = parts.map(|part| unicode(&part)).collect::<Result<_, _>>()?;
        let mut command = self.launched(nvcc, arguments);
        command.environment = [host::environment(host)?, environment].concat();
        // nvcc hands an empty C++ source straight to the host compiler, with the same folders.
        let query = [
            "-c",
            "-Xcompiler=-v",
            "-x",
            "c++",
            "/dev/null",
            "-o",
            &format!("{}.query", step.output),
        ];
        step.search_query = search_query(&command, &shared_flags, &query);
        step.action = Action::Compile(command);
        Ok(self.add(step))
    }

    /// Adds the flags of the preprocessor and the host compiler, and gives the variables that carry
    /// some of them.
    fn forward(
        &self,
        step: &mut Step,
        arguments: &mut Vec<String>,
        mut host_flags: Vec<String>,
        source_flags: Vec<String>,
    ) -> Result<Vec<(String, String)>, Diagnostic> {
        let preprocessor = &self.settings.cuda_preprocessor;
        let mut folders = source_flags;
        folders.extend(preprocessor.folders.iter().map(|folder| format!("-I{folder}")));
        for folder in &preprocessor.system_folders {
            folders.extend(strings([if cfg!(windows) { "-I" } else { "-isystem" }, folder]));
        }
        // A final backslash would escape nvcc's closing quote.
        let survives = |folder: &String| survives_nvcc(folder) && !folder.ends_with('\\');
        // They all go one way, to keep their order.
        if folders.iter().all(survives) { &mut *arguments } else { &mut host_flags }
            .extend(folders);

        let is_forwardable = |flag: &String| is_plain(flag) && !flag.ends_with('\\');
        let plain = host_flags.iter().take_while(|flag| is_forwardable(flag)).count();
        let mut rest = host_flags.split_off(plain);
        // A flag and its separate value must stay together.
        let has_value = |flag: &mut String| {
            let next = rest.first();
            next.is_some_and(|next| !next.starts_with(['-', '/']) || TAKE_A_PATH.contains(&&**flag))
        };
        let flag = host_flags.pop_if(has_value);
        rest.splice(..0, flag);
        let mut environment = Vec::new();
        if !rest.is_empty() && cfg!(windows) {
            // nvcc already hands cl.exe a response file, and those may not nest.
            let inherited = env::CL.get().unwrap_or_default();
            let words = quoting::response_file(&rest).replace('\n', " ");
            environment.push((env::CL.0.into(), words + &inherited.to_string_lossy()));
        } else if !rest.is_empty() {
            let file = self.generate(step, "rsp", quoting::response_file(&rest));
            host_flags.push(format!("@{file}"));
        }
        arguments.extend(host_flags.iter().map(|flag| format!("-Xcompiler={flag}")));

        // Macros cannot go to the host compiler, which would expand them again in its last pass.
        let mut header = String::new();
        for flag in &preprocessor.macros {
            match flag[2..].split_once('=').unwrap_or((&flag[2..], "1")) {
                _ if flag.starts_with("-U") || (is_plain(flag) && !flag.contains('\\')) => {
                    arguments.push(flag.clone())
                }
                (name, value) => header += &format!("#define {name} {value}\n\n"),
            }
        }
        for forced in &preprocessor.forced_headers {
            header += &include_directive(forced)?;
        }
        if !header.is_empty() {
            arguments.extend(["-include".into(), self.generate(step, "h", header)]);
        }
        Ok(environment)
    }

    /// nvcc puts its own folder on its shell's command lines.
    fn reachable_nvcc(&self, step: &mut Step, kit: &Kit) -> Result<String, Diagnostic> {
        let nvcc = kit.nvcc.as_ref().ok_or_else(|| tools::lacks(kit, "nvcc"))?;
        let inside = nvcc.strip_prefix(&kit.root).unwrap_or(nvcc);
        unicode(&self.reachable(step, &kit.root, "toolkit")?.join(inside))
    }

    fn reachable_host(&self, step: &mut Step, host: &HostCompiler) -> Result<String, Diagnostic> {
        let (folder, name) = (host.program.parent(), host.program.file_name());
        let folder = self.reachable(step, folder.unwrap_or(&host.program), "host")?;
        unicode(&folder.join(name.unwrap_or_default()))
    }

    /// The folder itself, or a link to it whose path survives.
    fn reachable(&self, step: &mut Step, folder: &Path, name: &str) -> Result<PathBuf, Diagnostic> {
        let real = unicode(folder)?;
        if survives_nvcc(&real) || cfg!(windows) {
            return Ok(folder.into());
        }
        let link = self.in_work(name);
        step.aliases.push((link.clone(), real.clone()));
        step.files.push(GeneratedFile { path: link.clone(), content: Content::Link(real) });
        Ok(link.into())
    }
}

fn generate_code(target: Target, product: Product, lto: bool) -> Vec<String> {
    let source = target.arch.compute_name();
    if lto {
        // The PTX lets the link check the symbols, and prove that every kernel survives.
        let codes = [source.replace("compute_", "lto_"), source.clone()];
        return codes.map(|code| format!("-gencode=arch={source},code={code}")).into();
    }
    let (cubin, ptx) = match product {
        Product::Ptx => (false, true),
        Product::Cubin => (true, false),
        _ => (target.cubin, target.ptx),
    };
    let codes = [cubin.then(|| target.arch.to_string()), ptx.then(|| source.clone())];
    codes.into_iter().flatten().map(|code| format!("-gencode=arch={source},code={code}")).collect()
}
