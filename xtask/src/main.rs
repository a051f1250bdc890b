//! Set-up, tests and benchmarks.

mod api;
mod build;
mod check;
mod dlink;
mod fuzz;
mod install;
mod kernel;
mod link;
mod other_systems;
mod process;
mod python;
mod setup;
mod size;
mod test;
mod trace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Fetch the pinned tools into .tools
    Setup,
    /// Time links against llvm-bitcode-linker's sequence (about 10 minutes)
    Bench {
        /// Measure both on LLVM 23, in place of rustc's LLVM
        #[arg(long)]
        llvm23: bool,
        /// Also compare with this earlier release of Warplink
        #[arg(long, value_name = "FILE")]
        against: Option<std::path::PathBuf>,
    },
    #[command(hide = true)]
    LlvmTool(link::stand_in::Call),
    /// Link every case and workload with this build and with another, and compare the bytes
    Compare {
        /// The other build's `warplink`
        other: std::path::PathBuf,
    },
    /// Compare merged cubins with whole-program ptxas's (about 15 minutes of one core)
    TestParts(link::parts::Options),
    /// Check the `warplink` crate's API against the last release
    TestApi,
    /// Time PTX and CUDA C++ to machine code against ptxas and nvcc (about 3 minutes)
    BenchParts,
    /// Bundle a script that checks merged cubins on a GPU
    GpuParts,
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
        /// With `--time`, also time the kernels that this other build of Warplink links
        #[arg(long, value_name = "FILE")]
        against: Option<std::path::PathBuf>,
    },
    /// Bundle generated programs with a runner that checks them against the CPU, and run it
    Differ(link::differ::Options),
    /// Run the link's cases on LLVM 18 to 23, each older one with a Rust that has it (about 3 GB)
    TestLlvm {
        /// Passed on to the cases, such as a part of a name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Bundle libraries with a script that checks `trace` on an sm_90 GPU
    GpuTrace,
    /// Rebuild every recorded collision of two libraries, and count what `check` finds
    Collisions,
    /// Hold `check` against the real loader on 4,500 more random sets of libraries
    Loader,
    /// Hold `check` against importing real wheels, healthy and broken (about 25 GB)
    RealWheels {
        /// Distributions, as their wheels spell them [default: all]
        names: Vec<String>,
    },
    /// Compare `inspect` and `check` with cuobjdump on real wheels (about 4 GB)
    BenchCheck,
    /// Compare `size` with cuobjdump, and time it and `shrink`, on real wheels (about 4 GB)
    BenchSize {
        /// A `site-packages` that has PyTorch, CuPy or xgboost [default: install all three]
        folders: Vec<std::path::PathBuf>,
    },
    /// Bundle shrunk programs with a script that checks them and PyTorch on an sm_90 GPU
    GpuSize,
    /// Use the treemap of `size --html` in Chromium, which must be on PATH with npm
    TestPage,
    /// Bundle modules from every compiler with a script that checks them on a GPU
    GpuBuild,
    /// Bundle kernels that use `warplink-kernel` with a script that checks and times them on a GPU
    GpuKernel,
    /// Time `build` against tvm-ffi's `load_inline` (about 2 minutes)
    BenchBuild,
    /// Run clippy on the code for Windows, and build warplink.exe
    Windows,
    /// Run clippy on the code for both macOS targets
    Macos,
    /// Link Rust to PTX with warplink.exe and a Windows build of LLVM, under wine (about 1 GB)
    TestWindowsLlvm,
    /// Time Numba and `load_inline` with Warplink and without
    BenchPython {
        /// `numba`, `inline` or both
        parts: Vec<String>,
    },
    /// Bundle the wheel with its GPU tests and a runner for numba-cuda's own
    GpuPython {
        /// The results of an earlier run: what failed or was left out there goes first
        #[arg(long, value_name = "DIR")]
        after: Option<std::path::PathBuf>,
    },
    /// Run all tests of `warplink.torch` on PyTorch for CUDA, then on PyTorch's own loader (5 GB)
    TestTorch(python::torch::Options),
    /// Time `warplink.torch.load_inline` against PyTorch's (about 5 minutes a round)
    BenchTorch(python::torch::Options),
    /// Bundle `warplink.torch` with clang, its GPU tests and three published extensions
    GpuTorch(python::torch::Options),
    /// Install the last commit with cargo and as a wheel, run the manual with each, and package it
    TestInstall,
    /// Run the Python tests alone
    TestPython {
        /// Passed on to pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Set up, then run the tests
    Test {
        /// Fetch nothing, and run only the tests that need nothing but Rust
        #[arg(long)]
        quick: bool,
        /// Passed on to `cargo test`; with any, the Python tests are left out
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

fn main() -> Result<()> {
    if link::recording::act_as_linker()? || python::act_as_cargo()? {
        return Ok(());
    }
    match Task::parse() {
        Task::Bench { llvm23, against } => link::bench::run(llvm23, against.as_deref()),
        Task::BenchParts => link::parts::bundle(&["cold", "edit", "cliffs"]),
        Task::GpuParts => link::parts::bundle(&[]),
        Task::LlvmTool(call) => link::stand_in::run(&call),
        Task::BenchDlink { compile } => dlink::bench::run(compile),
        Task::Compare { other } => link::compare::run(&other),
        Task::TestParts(options) => link::parts::run(options),
        Task::TestApi => api::test(),
        Task::GpuDlink => dlink::gpu::run(),
        Task::Fuzz { seconds, target } => fuzz::run(seconds, target.as_deref()),
        Task::Gpu { time, against } => link::gpu::run(time, against.as_deref()),
        Task::Differ(options) => link::differ::run(&options),
        Task::TestLlvm { args } => link::releases::test(&args),
        Task::GpuTrace => trace::bundle(),
        Task::Setup => setup::all(),
        Task::Collisions => check::collisions(),
        Task::Loader => check::loader(),
        Task::RealWheels { names } => check::real_wheels(&names),
        Task::BenchCheck => check::bench(),
        Task::BenchSize { folders } => size::bench::run(&folders),
        Task::GpuSize => size::gpu::bundle(),
        Task::TestPage => size::test_page(),
        Task::GpuBuild => build::gpu::bundle(),
        Task::GpuKernel => kernel::bundle(),
        Task::BenchBuild => build::bench(),
        Task::Windows => build::for_windows(),
        Task::Macos => other_systems::lint_for_macos(),
        Task::TestWindowsLlvm => other_systems::link_under_wine(),
        Task::BenchPython { parts } => python::bench(&parts),
        Task::GpuPython { after } => python::gpu::bundle(after.as_deref()),
        Task::TestTorch(options) => python::torch::test_all(&options),
        Task::BenchTorch(options) => python::torch::bench(&options),
        Task::GpuTorch(options) => python::torch::bundle(&options),
        Task::TestInstall => install::test(),
        Task::TestPython { args } => python::test(&args),
        Task::Test { quick, args } => test::run(quick, &args),
    }
}
