//! `warplink serve-numba`: the back end of the Python package's Numba plug-in. One process serves many
//! kernels, since loading NVIDIA's libraries takes longer than compiling a small one.
//!
//! A request is a line of JSON and then the inputs' bytes. So is a reply, with the code.

mod compile;
mod cubin;

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use warplink::{Diagnostic, Diagnostics};
use warplink_cache::{Cache, Key, KeyBuilder};
use warplink_toolchain::fingerprint;

use super::report::Rendered;

/// The libraries that Numba chose: the PTX and LTO-IR must suit whatever else it links them with.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    libnvvm: PathBuf,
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
    Compile(compile::Task),
    Cubin(cubin::Task),
}

/// The result of a task, which is what the cache holds.
#[derive(Default, Serialize, Deserialize)]
struct Product {
    #[serde(skip)]
    code: Vec<u8>,
    warnings: Diagnostics,
    info_log: String,
    error_log: String,
    #[serde(skip)]
    was_cached: bool,
}

struct Store {
    cache: Option<Cache>,
    /// Of the tools, Warplink among them.
    key: KeyBuilder,
}

impl Store {
    fn new(args: &Args) -> Store {
        let own = std::env::current_exe().ok();
        let tools =
            [own.as_ref(), Some(&args.libnvvm), args.libdevice.as_ref(), args.nvjitlink.as_ref()];
        let tools = tools.map(|path| path.map(|path| fingerprint(path)).unwrap_or_default());
        let key = tools.iter().fold(Key::builder("numba"), KeyBuilder::part);
        Store { cache: warplink_link::default_cache(), key }
    }

    fn get_or(
        &self,
        task: &impl Serialize,
        inputs: &[Vec<u8>],
        make: impl FnOnce() -> Result<Product, Diagnostics>,
    ) -> Result<Product, Diagnostics> {
        let Some(cache) = &self.cache else { return make() };
        let key = self.key.clone().part(json!(task).to_string());
        let key = inputs.iter().fold(key, KeyBuilder::part).finish();
        let stored = cache.get(&key).and_then(|entry| {
            let mut parts = entry.splitn(2, |byte| *byte == b'\n');
            let product = serde_json::from_slice(parts.next()?).ok()?;
            Some(Product { code: parts.next()?.to_vec(), was_cached: true, ..product })
        });
        stored.map_or_else(
            || {
                make().inspect(|product| {
                    cache.put(
                        &key,
                        &[json!(product).to_string().as_bytes(), b"\n", &product.code].concat(),
                    )
                })
            },
            Ok,
        )
    }
}

pub fn serve(args: Args) -> Result<(), Diagnostics> {
    let store = Store::new(&args);
    let mut compiler = compile::Compiler::new(&args, &store);
    let mut linker = cubin::Linker::new(&args, &store);
    let mut converse = || {
        while let Some((task, inputs)) = receive(&mut io::stdin().lock())? {
            reply(match task {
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
