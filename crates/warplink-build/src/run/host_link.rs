//! The host link, and what is done to a library after it.

use std::path::Path;

use warplink_cache::output;
use warplink_check::{CheckOptions, SymbolClass, check, isolate};
use warplink_diagnostic::{Diagnostic, Diagnostics, Severity, codes};
use warplink_formats::host::Host;

use super::actions::Workshop;
use super::{log, undefined};
use crate::plan::{DEPENDENCY_FILE, NO_UNDEFINED};
use crate::{Command, Step};

/// How the name starts by which Python finds a module in a library.
const MODULE_ENTRY: &str = "PyInit_";

impl Workshop<'_> {
    pub(super) fn link(
        &self,
        step: &Step,
        command: &Command,
        is_library: bool,
        may_hide: bool,
    ) -> Result<Diagnostics, Diagnostics> {
        if self.plan.extension.is_some() && is_library {
            return self.link_extension(step, command);
        }
        let mut command = command.clone();
        let warning = match self.run_linker(step, &mut command) {
            Err(problem) if is_library && cfg!(unix) && lacks_pythons_symbols(&problem) => {
                self.link_python_module(step, &mut command)?.ok_or(problem)?
            }
            outcome => outcome?,
        };
        let mut findings: Diagnostics = warning.into_iter().collect();
        if !is_library {
            return Ok(findings);
        }
        if cfg!(unix) {
            self.isolate_library(step, command, may_hide)?;
        }
        findings.extend(self.check_library(step));
        findings.checkpoint()?;
        Ok(findings)
    }

    /// Leaves out the check of the libraries that the extension needs: the framework
    /// has loaded them, and reading them all takes longer than compiling an edit.
    fn link_extension(&self, step: &Step, command: &Command) -> Result<Diagnostics, Diagnostics> {
        let mut command = command.clone();
        // The undefined symbols are read from the linker's English words.
        command.environment.push(("LC_ALL".into(), "C".into()));
        let printed = self.linker_log(step, &mut command)?;
        let (mut names, rest) = undefined::split_log(&printed);
        names.retain(|name| !is_pythons(name));
        let to_keep = undefined::resolve(&step.output, &step.shared_libraries, names)?;
        if !to_keep.is_empty() {
            command.arguments.push("-Wl,--no-as-needed".into());
            for library in to_keep {
                let folder = library.parent().unwrap_or(library).display();
                let file = library.file_name().unwrap_or_default().display();
                command.arguments.extend([format!("-L{folder}"), format!("-l:{file}")]);
            }
            self.linker_log(step, &mut command)?;
        }
        isolate(&step.output, Some(Path::new(&step.output)))?;
        Ok(log::warning(step, &rest).into_iter().collect())
    }

    /// Gives the linker's warning.
    fn run_linker(
        &self,
        step: &Step,
        command: &mut Command,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        Ok(log::warning(step, &self.linker_log(step, command)?))
    }

    /// Gives what the linker printed. GNU ld before 2.35 cannot list its inputs, and is then not asked to.
    fn linker_log(&self, step: &Step, command: &mut Command) -> Result<String, Diagnostic> {
        let (status, printed) = self.execute(step, command)?;
        let request = command.arguments.iter().position(|word| word.starts_with(DEPENDENCY_FILE));
        match request {
            _ if status.success() => Ok(printed),
            Some(index) if printed.contains("--dependency-file") => {
                command.arguments.remove(index);
                self.linker_log(step, command)
            }
            _ => Err(log::failure(step, status, &printed)),
        }
    }

    /// Links a library that leaves the interpreter's symbols undefined, and no others. `None` if the
    /// library is no module of Python's.
    fn link_python_module(
        &self,
        step: &Step,
        command: &mut Command,
    ) -> Result<Option<Option<Diagnostic>>, Diagnostic> {
        let mut strict = command.clone();
        command.arguments.retain(|word| word != NO_UNDEFINED);
        let warning = self.run_linker(step, command)?;
        let bytes = std::fs::read(&step.output).map_err(|error| log::no_output(step, &error))?;
        let symbols = Host::parse(&bytes).map(|host| host.symbols()).unwrap_or_default();
        let mut defined = symbols.defined.iter().filter_map(|name| str::from_utf8(name).ok());
        let Some(entry) = defined.find(|name| name.starts_with(MODULE_ENTRY)) else {
            return Ok(None);
        };
        // No flag lets every linker allow some undefined symbols. So a second link, whose result is
        // thrown away, is given a value for each of the interpreter's.
        let names = symbols.undefined.iter().filter_map(|name| str::from_utf8(name).ok());
        let values = names
            .filter(|name| is_pythons(name))
            .map(|name| format!("-Wl,--defsym={name}={entry}"));
        strict.arguments.extend(values.chain(["-o".into(), format!("{}.trial", step.output)]));
        self.run_linker(step, &mut strict)?;
        Ok(Some(warning))
    }

    /// Binding to its own symbols is not enough for a library: another could bind to them too.
    fn isolate_library(
        &self,
        step: &Step,
        mut command: Command,
        may_hide: bool,
    ) -> Result<(), Diagnostics> {
        let isolation = isolate(&step.output, None)?;
        let script = isolation.version_script();
        let is_exposed = isolation.changes.iter().any(|change| match change.class {
            SymbolClass::Function => false,
            SymbolClass::Launcher => script.contains(&format!("\"{}\"", change.symbol)),
            _ => true,
        });
        if is_exposed && may_hide {
            let path = format!("{}.map", step.output);
            output::write(path.as_ref(), script.as_bytes())?;
            command.arguments.push(format!("-Wl,--version-script={path}"));
            self.run_linker(step, &mut command)?;
        }
        isolate(&step.output, Some(Path::new(&step.output)))?;
        Ok(())
    }

    fn check_library(&self, step: &Step) -> Diagnostics {
        let mut options = CheckOptions::default();
        options.gpus = self.plan.targets.iter().map(|target| target.arch.into()).collect();
        options.library_path = cfg!(unix).then(Vec::new);
        let mut findings = Diagnostics::default();
        for mut finding in check(&[&step.output], &options).diagnostics {
            // The linker has judged the library's own symbols, by the user's flags. Those of the
            // libraries that it needs may be defined by the program that loads it.
            if finding.code == codes::UNDEFINED_SYMBOL {
                if finding.places.first().is_some_and(|place| place.file == step.output) {
                    continue;
                }
                finding.severity = Severity::Warning;
            }
            // A DLL has no search path of its own: the program that loads it provides one.
            if cfg!(windows) && finding.code == codes::MISSING_LIBRARY {
                finding.severity = Severity::Warning;
            }
            // Whoever names only a virtual architecture has asked for that.
            if finding.code != codes::NEEDS_JIT {
                findings.push(finding);
            }
        }
        log::renamed(step, findings)
    }
}

/// Python's C API keeps the prefixes `Py` and `_Py` to itself.
fn is_pythons(name: &str) -> bool {
    let rest = name.strip_prefix("Py").or(name.strip_prefix("_Py"));
    rest.is_some_and(|rest| rest.starts_with(|c: char| c == '_' || c.is_ascii_uppercase()))
}

fn lacks_pythons_symbols(problem: &Diagnostic) -> bool {
    problem.notes.iter().flat_map(|note| log::undefined_symbols(note)).any(is_pythons)
}
