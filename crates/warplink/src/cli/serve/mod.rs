//! `warplink serve`: a process that does many small jobs for the Python package. Starting takes longer
//! than a cached build, and loading NVIDIA's libraries longer than compiling a small kernel.
//!
//! It speaks in the workers' frames. A request is a frame of JSON and then one for each input. A reply is
//! a frame of JSON and one with the code; a build prints its JSON records before it.

mod cubin;
mod numba;
mod store;

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use clap::Parser;
use serde::{Deserialize, Serialize};
use serde_json::json;
use warplink::{Diagnostic, Diagnostics};
use warplink_session::worker::{read_frame, write_frame};

use super::report::{MessageFormat, Rendered, Report};
use store::Store;

/// The libraries that Numba chose: the PTX and LTO-IR must suit whatever else it links them with.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    libnvvm: Option<PathBuf>,
    #[arg(long)]
    libdevice: Option<PathBuf>,
    #[arg(long)]
    nvjitlink: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Request {
    task: Task,
    inputs: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Task {
    Build(Build),
    Compile(numba::Task),
    Cubin(cubin::Task),
}

#[derive(Deserialize)]
struct Build {
    words: Vec<String>,
    /// The sources among the words that are in memory, by name.
    texts: BTreeMap<PathBuf, String>,
    leave_in_cache: bool,
}

impl Build {
    fn run(self) -> Result<Product, Diagnostics> {
        #[derive(Parser)]
        #[command(name = "warplink build", no_binary_name = true)]
        struct Words {
            #[command(flatten)]
            args: super::build::Args,
        }
        let Words { mut args } =
            Words::try_parse_from(self.words).map_err(|error| super::usage_error(&error))?;
        (args.texts, args.leave_in_cache) = (self.texts, self.leave_in_cache);
        super::build::run(&args, &Report::new(MessageFormat::Json)).map(|()| Product::default())
    }
}

/// The result of a task, which is what the cache holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Product {
    #[serde(with = "serde_bytes")]
    code: Vec<u8>,
    warnings: Diagnostics,
    info_log: String,
    error_log: String,
    #[serde(skip)]
    was_cached: bool,
}

pub fn serve(args: Args) -> Result<(), Diagnostics> {
    let store = Store::new(&args);
    let mut compiler = numba::Compiler::new(&args, &store);
    let mut linker = cubin::Linker::new(&args, &store);
    let mut converse = || {
        while let Some((task, inputs)) = receive(&mut io::stdin().lock())? {
            reply(match task {
                Task::Build(build) => build.run(),
                Task::Compile(task) => compiler.run(&task, inputs),
                Task::Cubin(task) => linker.run(&task, inputs),
            })?;
        }
        Ok(())
    };
    converse().map_err(|error| Diagnostic::io("serve", Path::new("-"), &error).into())
}

fn receive(stdin: &mut impl BufRead) -> io::Result<Option<(Task, Vec<Vec<u8>>)>> {
    let Some(request) = read_frame(stdin) else { return Ok(None) };
    let Request { task, inputs } = serde_json::from_slice(&request)?;
    Ok((0..inputs).map(|_| read_frame(stdin)).collect::<Option<_>>().map(|inputs| (task, inputs)))
}

fn reply(outcome: Result<Product, Diagnostics>) -> io::Result<()> {
    let product = outcome.unwrap_or_else(|warnings| Product { warnings, ..Product::default() });
    let header = json!({
        "diagnostics": product.warnings.iter().map(Rendered::from).collect::<Vec<_>>(),
        "info_log": product.info_log,
        "error_log": product.error_log,
        "cached": product.was_cached,
    });
    write_frame(io::stdout(), header.to_string().as_bytes())?;
    write_frame(io::stdout(), &product.code)
}
