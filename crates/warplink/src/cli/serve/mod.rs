//! `warplink serve`: a process that does many small jobs for the Python package. Starting takes longer
//! than a cached build, and loading NVIDIA's libraries longer than compiling a small kernel.
//!
//! A request is a line of JSON and then the inputs' bytes. So is a reply, with the code; a build prints
//! its JSON records before it.

mod cubin;
mod numba;
mod store;

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use clap::Parser;
use serde::{Deserialize, Serialize};
use serde_json::json;
use warplink::{Diagnostic, Diagnostics};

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
    sizes: Vec<u64>,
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
    #[serde(skip)]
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
    let mut line = String::new();
    if stdin.read_line(&mut line)? == 0 {
        return Ok(None);
    }
    let Request { task, sizes } = serde_json::from_str(&line)?;
    let input = |size| {
        let mut bytes = Vec::new();
        match stdin.by_ref().take(size).read_to_end(&mut bytes)? as u64 == size {
            true => Ok(bytes),
            false => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
        }
    };
    Ok(Some((task, sizes.into_iter().map(input).collect::<Result<_, _>>()?)))
}

fn reply(outcome: Result<Product, Diagnostics>) -> io::Result<()> {
    let product = outcome.unwrap_or_else(|warnings| Product { warnings, ..Product::default() });
    let header = json!({
        "diagnostics": product.warnings.iter().map(Rendered::from).collect::<Vec<_>>(),
        "info_log": product.info_log,
        "error_log": product.error_log,
        "cached": product.was_cached,
        "size": product.code.len(),
    });
    // The first line break and the mark set the reply apart from whatever nvJitLink prints.
    let mut stdout = io::stdout().lock();
    stdout.write_all(&[format!("\nreply {header}\n").as_bytes(), &product.code].concat())?;
    stdout.flush()
}
