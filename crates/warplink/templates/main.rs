use cudarc::driver::{CudaContext, sys};
use warplink_kernel::host::Grid;

/// `load`, and a function that launches each kernel.
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: it only tries to load NVIDIA's driver.
    if !unsafe { sys::is_culib_present() } {
        return Err(
            "there is no NVIDIA driver here; `cargo test` runs the kernels on the CPU".into()
        );
    }
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let gpu = kernels::load(&stream)?;

    let numbers: Vec<f32> = (0..1000_u16).map(f32::from).collect();
    let x = stream.clone_htod(&numbers)?;
    let mut y = stream.clone_htod(&numbers)?;
    kernels::saxpy(&gpu, Grid::covering(y.len(), 256), 2.0, &x, &mut y)?;

    let expected: Vec<f32> = numbers.iter().map(|number| 3.0 * number).collect();
    assert_eq!(stream.clone_dtoh(&y)?, expected);
    println!("{} results from {} are right", y.len(), context.name()?);
    Ok(())
}
