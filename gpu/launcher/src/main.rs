//! Runs the crate `kernels` on a GPU, through its typed launches. `../run` calls each command.

mod output;
mod timing;

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use cudarc::driver::CudaContext;
use warplink_kernel::host::Gpu;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

mod on_cpu {
    use kernels::{every_method, features, typical};

    include!("../../kernels/cpu.rs");
}

mod on_gpu {
    use cudarc::driver::{CudaSlice, DeviceRepr};
    use kernels::{every_method, features, typical};

    pub struct Machine {
        pub device: warplink_kernel::host::Gpu,
    }

    impl Machine {
        pub fn up<T: DeviceRepr>(&self, values: &[T]) -> CudaSlice<T> {
            let stream = self.device.stream();
            if values.is_empty() { stream.null() } else { stream.clone_htod(values) }.unwrap()
        }

        pub fn down<T: DeviceRepr>(&self, buffer: &CudaSlice<T>) -> Vec<T> {
            self.device.stream().clone_dtoh(buffer).unwrap()
        }
    }

    include!("../../kernels/checks.rs");
}

fn load(module: &str) -> Result<on_gpu::Machine> {
    let (stream, image) = (CudaContext::new(0)?.default_stream(), std::fs::read(module)?);
    // SAFETY: the bundle's modules are linked from the crate `kernels`.
    Ok(on_gpu::Machine { device: unsafe { Gpu::load(&stream, &image) }? })
}

type Check<M> = (&'static str, fn(&mut M));

fn check<M>(title: &str, mut machine: M, checks: &[Check<M>]) -> Result<()> {
    let mut fails =
        |check: fn(&mut M)| catch_unwind(AssertUnwindSafe(|| check(&mut machine))).is_err();
    let failed: Vec<&str> = checks.iter().filter(|one| fails(one.1)).map(|one| one.0).collect();
    println!("{title}: {} of {} checks pass", checks.len() - failed.len(), checks.len());
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {failed:?}").into()) }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["check", "cpu"] => check("cpu", on_cpu::Machine::default(), &on_cpu::CHECKS),
        ["check", module] => load(module).and_then(|gpu| check(module, gpu, &on_gpu::CHECKS)),
        ["time", modules @ ..] => timing::run(modules),
        ["print", device] => output::print(device),
        ["panic", module, how] => output::panic(module, how),
        ["output", module] => output::check(module),
        _ => Err("see `run` for the commands".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
