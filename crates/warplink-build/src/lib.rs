//! Sources to a module. `plan` turns a request into steps of pure data, and `run` carries out those
//! whose results are not in the cache.

mod cargo;
mod extension;
mod flags;
mod plan;
mod quoting;
mod request;
mod run;
mod sources;
mod targets;
pub mod tools;
mod worker;

use std::path::PathBuf;

use serde::Serialize;
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_session::Session;
use warplink_target::Target;

pub use cargo::{BuiltCrate, CrateRequest, build_crate, embed_crate, plan_crate};
#[doc(hidden)]
pub use extension::Extension;
pub use plan::{Action, Command, Content, GeneratedFile, Image, Plan, Step};
pub use request::{BuildRequest, Compiler, Cudart, Product, Source};
pub use warplink_session::Cancel;

pub use run::read_tool_output;
pub use worker::init;

use flags::Settings;
use run::Stop;

/// The result of a build.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// The request's output, or else a file in the cache that is named after its content.
    pub path: PathBuf,
    pub targets: Vec<Target>,
    pub steps: Vec<StepReport>,
    pub warnings: Diagnostics,
}

/// What became of one step of the plan.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    pub name: String,
    pub cached: bool,
    /// Why the cache had no result.
    pub reason: Option<String>,
    pub seconds: f64,
}

/// The steps that [`build`] would take with an empty cache. Nothing is compiled.
pub fn plan(session: &Session, request: &BuildRequest) -> Result<Plan, Diagnostics> {
    let (sources, settings) = read(request)?;
    Ok(plan::make(session, request, &settings, &sources)?)
}

/// Builds the request's sources into one library, object, or module of device code.
pub fn build(session: &Session, request: &BuildRequest) -> Result<Built, Diagnostics> {
    if let Some(extension) = &request.extension {
        return extension::build(session, request, extension);
    }
    let (sources, mut settings) = read(request)?;
    let mut plan = plan::make(session, request, &settings, &sources)?;
    run_with_rdc(session, request, &mut settings, &sources, &mut plan)
}

/// Runs the plan. If a source turns out to need relocatable code, a new plan takes its place.
fn run_with_rdc(
    session: &Session,
    request: &BuildRequest,
    settings: &mut Settings,
    sources: &[sources::Unit],
    plan: &mut Plan,
) -> Result<Built, Diagnostics> {
    let outcome = match run::run(session, request, plan) {
        Err(Stop::NeedsRdc(problems)) if !settings.rdc => {
            settings.rdc = true;
            *plan = plan::make(session, request, settings, sources)?;
            run::run(session, request, plan).map(|mut built| {
                built.warnings.push(made_relocatable(problems));
                built
            })
        }
        outcome => outcome,
    };
    outcome.map_err(|(Stop::NeedsRdc(problems) | Stop::Failed(problems))| problems)
}

/// `problems` are what the compilers said of the first attempt.
fn made_relocatable(problems: Diagnostics) -> Diagnostic {
    let headline = "the device code needs a link, so it was compiled again as relocatable";
    let places = problems.into_iter().filter_map(|problem| problem.places.into_iter().next());
    Diagnostic::warning(codes::NEEDS_RDC, headline)
        .at_each(places)
        .help("add `--rdc`, which saves the first attempt")
}

fn read(request: &BuildRequest) -> Result<(Vec<sources::Unit>, Settings), Diagnostics> {
    let sources = sources::read(request)?;
    let mut settings = Settings::of(request)?;
    // With no host code to register each source's module, they must become one.
    settings.rdc |= sources.len() > 1 && !request.product.has_host_code();
    Ok((sources, settings))
}
