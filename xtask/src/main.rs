//! Set-up, tests and benchmarks.

mod check;
mod link;
mod process;
mod setup;
mod trace;

use anyhow::Result;
use clap::Parser;

use process::{Run, cargo};

#[derive(Parser)]
enum Task {
    /// Fetch the pinned tools into .tools
    Setup,
    /// Time links against llvm-bitcode-linker's sequence (about 10 minutes)
    Bench,
    /// Bundle linked kernels with a runner that checks them against the CPU, and run it
    Gpu {
        /// Also time the kernels against the stock sequence's and nvcc's
        #[arg(long)]
        time: bool,
    },
    /// Bundle libraries with a script that checks `trace` on an sm_90 GPU
    GpuTrace,
    /// Rebuild every recorded collision of two libraries, and count what `check` finds
    Collisions,
    /// Compare `inspect` and `check` with cuobjdump on real wheels (about 4 GB)
    BenchCheck,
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
        Task::Gpu { time } => link::gpu::run(time),
        Task::GpuTrace => trace::bundle(),
        Task::Setup => setup::all(),
        Task::Collisions => check::collisions(),
        Task::BenchCheck => check::bench(),
        Task::Test { args } => {
            setup::all()?;
            cargo().args(["test", "--workspace", "--locked"]).args(args).run()
        }
    }
}
