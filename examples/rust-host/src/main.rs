//! Runs the kernels that `build.rs` built from `kernels/`. With a GPU and a driver:
//!
//! ```sh
//! rustup toolchain install nightly --target nvptx64-nvidia-cuda
//! cargo +nightly run
//! ```

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

const KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
const COUNT: u32 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(Ptx::from_src(KERNELS))?;
    let (saxpy, wrap) = (module.load_function("saxpy")?, module.load_function("wrap")?);

    let numbers: Vec<f32> = (0..COUNT).map(|number| number as f32).collect();
    let x = stream.clone_htod(&numbers)?;
    let mut y = stream.clone_htod(&numbers)?;
    let shape = LaunchConfig::for_num_elems(COUNT);
    // SAFETY: the arguments are those of the kernels, and both buffers have `COUNT` elements.
    unsafe {
        stream
            .launch_builder(&saxpy)
            .arg(&1e6_f32)
            .arg(&x)
            .arg(&mut y)
            .arg(&COUNT)
            .launch(shape)?;
        stream.launch_builder(&wrap).arg(&7_f32).arg(&mut y).arg(&COUNT).launch(shape)?;
    }

    let expected: Vec<f32> = numbers.iter().map(|x| (1e6 * x + x) % 7.0).collect();
    assert_eq!(stream.clone_dtoh(&y)?, expected);
    println!("{COUNT} results from {} match the CPU's", context.name()?);
    Ok(())
}
