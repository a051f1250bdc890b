//! The host compiler's command, and the flags that all host code gets.

use warplink_diagnostic::{Diagnostic, error};
use warplink_toolchain::{HostCompiler, Kit};

use super::{Action, Listing, Planner, search_query, strings};
use crate::Product;
use crate::quoting::unicode;
use crate::sources::{Language, Unit};

/// The defaults that the user's flags do not replace, then those flags.
pub fn flags(own: &[String], optimizes: bool) -> Vec<String> {
    // Each default, and how the flags that replace it start.
    let defaults: &[(&str, &[&str])] = if cfg!(windows) {
        &[
            ("/O2", &["O1", "O2", "Od", "Ox", "RTC"]),
            ("/MD", &["MD", "MT"]),
            ("/EHsc", &["EH"]),
            // Without it `__cplusplus` is 199711 whatever the standard, and C++20 headers refuse it.
            ("/Zc:__cplusplus", &["Zc:__cplusplus"]),
            ("/utf-8", &["utf-8", "source-charset", "execution-charset"]),
        ]
    } else {
        &[("-O2", &["O"]), ("-fPIC", &["fPIC"])]
    };
    let is_replaced = |starts: &[&str]| {
        let is_forwarded = |index: usize| index > 0 && own[index - 1].starts_with("-X");
        let direct = own.iter().enumerate().filter(|(index, _)| !is_forwarded(*index));
        let mut names = direct.filter_map(|(_, flag)| flag.strip_prefix(['-', '/']));
        names.any(|name| starts.iter().any(|start| name.starts_with(start)))
    };
    let kept =
        defaults.iter().skip(usize::from(!optimizes)).filter(|default| !is_replaced(default.1));
    kept.map(|default| default.0.to_owned()).chain(own.iter().cloned()).collect()
}

pub fn environment(host: &HostCompiler) -> Result<Vec<(String, String)>, Diagnostic> {
    let variables = host.environment().map_err(|why| {
        error!(MISSING_TOOL, "cannot use `{}`: {why}", host.program.display())
            .help("install Visual Studio's \"Desktop development with C++\"")
    })?;
    variables.into_iter().map(|(name, value)| Ok((name.into(), unicode(value.as_ref())?))).collect()
}

impl Planner<'_> {
    pub(super) fn host_object(
        &mut self,
        unit: &Unit,
        host: &HostCompiler,
    ) -> Result<usize, Diagnostic> {
        let settings = self.settings;
        let mut step =
            self.compile_step(unit, Product::Object.extension(), &settings.cxx_preprocessor);
        let (source, source_flags) = self.source_file(&mut step, unit);
        let mut preprocessor = settings.cxx_preprocessor.clone();
        preprocessor.system_folders.extend(self.toolkit_headers()?);
        let (is_c, standard) = (unit.language == Language::C, &settings.cxx_standard);

        let mut arguments = match (cfg!(windows), is_c) {
            (true, true) => strings(["/nologo", "/c", "/TC"]),
            (true, false) => {
                strings(["/nologo", "/c", "/TP", &format!("/std:{}", msvc_standard(standard))])
            }
            (false, true) => strings(["-c", "-x", "c"]),
            (false, false) => strings(["-c", &format!("-std={standard}")]),
        };
        arguments.extend(
            [source_flags, preprocessor.flags(), flags(&settings.cxx_flags, true)].concat(),
        );
        step.for_editors =
            [&[unicode(&host.program)?], &arguments[..], &[unit.shown().into()]].concat();
        let shared_flags = arguments.clone();
        if cfg!(windows) {
            step.listing = Listing::Notes;
            arguments.extend(strings(["/showIncludes", &source, &format!("/Fo{}", step.output)]));
        } else {
            step.listing = Listing::Make;
            arguments.extend(step.file_arguments(&source));
        }

        step.flags = Some(settings.cxx_flags.clone());
        step.tools.push(unicode(&host.program)?);
        let mut command = self.launched(unicode(&host.program)?, arguments);
        command.environment = environment(host)?;
        let language = if is_c { "c" } else { "c++" };
        step.search_query = search_query(
            &command,
            &shared_flags,
            &["-E", "-v", "-x", language, "/dev/null", "-o", &format!("{}.query", step.output)],
        );
        step.action = Action::Compile(command);
        Ok(self.add(step))
    }

    pub(super) fn toolkit_headers(&self) -> Result<Vec<String>, Diagnostic> {
        self.kit.iter().flat_map(Kit::header_folders).map(|folder| unicode(&folder)).collect()
    }
}

/// MSVC names only these three, and ignores another with a warning.
fn msvc_standard(standard: &str) -> String {
    match standard.rsplit('+').next() {
        Some("98" | "03" | "11" | "14") => "c++14".into(),
        Some(year @ ("17" | "20")) => format!("c++{year}"),
        _ => "c++latest".into(),
    }
}
