//! Set-up, tests and benchmarks.

mod check;
mod process;
mod setup;

use anyhow::Result;
use clap::Parser;

use process::{Run, cargo};

#[derive(Parser)]
enum Task {
    /// Fetch the pinned tools into .tools
    Setup,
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
    match Task::parse() {
        Task::Setup => setup::all(),
        Task::Collisions => check::collisions(),
        Task::BenchCheck => check::bench(),
        Task::Test { args } => {
            setup::all()?;
            cargo().args(["test", "--workspace", "--locked"]).args(args).run()
        }
    }
}
