//! Set-up, tests and benchmarks.

mod build;
mod check;
mod dlink;
mod fuzz;
mod link;
mod process;
mod setup;

use anyhow::Result;
use clap::Parser;

use process::{Run, cargo};

#[derive(Parser)]
enum Task {
    /// Fetch the pinned tools into .tools
    Setup,
    /// Time links against llvm-bitcode-linker's sequence (about 10 minutes)
    Bench,
    /// Time device links against `nvcc -dlink`
    BenchDlink {
        /// Only compile the inputs, which are kept
        #[arg(long)]
        compile: bool,
    },
    /// Bundle device-linked programs that check their own results on a GPU
    GpuDlink,
    /// Fuzz the readers
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 300)]
        seconds: u32,
        /// One target [default: all]
        target: Option<String>,
    },
    /// Bundle linked kernels with a runner that checks them against the CPU, and run it
    Gpu {
        /// Also time the kernels against the stock sequence's and nvcc's
        #[arg(long)]
        time: bool,
    },
    /// Rebuild every recorded collision of two libraries, and count what `check` finds
    Collisions,
    /// Compare `inspect` and `check` with cuobjdump on real wheels (about 4 GB)
    BenchCheck,
    /// Run clippy on the code for Windows, and build warplink.exe
    Windows,
    /// Set up, then run the tests
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

fn main() -> Result<()> {
    if link::recording::act_as_linker()? {
        return Ok(());
    }
    match Task::parse() {
        Task::Bench => link::bench::run(),
        Task::BenchDlink { compile } => dlink::bench::run(compile),
        Task::GpuDlink => dlink::gpu::run(),
        Task::Fuzz { seconds, target } => fuzz::run(seconds, target.as_deref()),
        Task::Gpu { time } => link::gpu::run(time),
        Task::Setup => setup::all(),
        Task::Collisions => check::collisions(),
        Task::BenchCheck => check::bench(),
        Task::Windows => build::for_windows(),
        Task::Test { args } => {
            setup::all()?;
            cargo().args(["test", "--workspace", "--locked"]).args(args).run()
        }
    }
}
