//! The typical kernels' run times, against CUDA C++ and against a bare trap.

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaSlice, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use kernels::typical;
use warplink_kernel::host::{Gpu, Grid};

use crate::{Result, load};

const ROUNDS: usize = 15;
const LENGTH: usize = 1 << 25;
/// The most that either geometric mean may be.
const BOUND: f64 = 1.03;
/// Each kernel, with its threads and the size of its problem.
const LAUNCHES: [(&str, usize, usize); 9] = [
    ("stream", LENGTH, LENGTH),
    ("reduction", 1 << 18, LENGTH),
    ("stencil", LENGTH, LENGTH),
    ("matmul", 2048 * 2048, 2048),
    ("nbody", 1 << 15, 1 << 15),
    ("hash", 1 << 22, 1 << 22),
    ("histogram", 1 << 18, LENGTH),
    ("scan", LENGTH, LENGTH),
    ("greatest_f32", 1 << 18, LENGTH),
];

struct Buffers {
    a: CudaSlice<f32>,
    b: CudaSlice<f32>,
    out: CudaSlice<f32>,
}

fn in_rust(gpu: &Gpu, (name, threads, n): (&str, usize, usize), all: &mut Buffers) -> Result<()> {
    let (grid, Buffers { a, b, out }) = (Grid::covering(threads, 256), all);
    let (a, b, short) = (&*a, &*b, "the buffer is too short");
    // SAFETY: the blocks have 256 threads, and any bits suit the types that the buffers are viewed as.
    unsafe {
        match name {
            "stream" => typical::stream(gpu, grid, a, b, out),
            "reduction" => typical::reduction(gpu, grid, a, out),
            "stencil" => typical::stencil(gpu, grid, a, out),
            "matmul" => typical::matmul(gpu, grid, a, b, out, n),
            "nbody" => typical::nbody(
                gpu,
                grid,
                &a.transmute::<typical::Body>(n).ok_or(short)?,
                &mut out.transmute_mut::<[f32; 3]>(n).ok_or(short)?,
            ),
            "hash" => typical::hash(gpu, grid, a, out),
            "histogram" => {
                typical::histogram(gpu, grid, a, &mut out.transmute_mut::<u32>(256).ok_or(short)?)
            }
            "scan" => typical::scan(gpu, grid, a, out),
            _ => typical::greatest_f32(gpu, grid, a, out),
        }?;
    }
    Ok(())
}

/// The modules are nvcc's, Rust's with a bare trap, Rust's with reports, and any others of Rust's.
pub fn run(modules: &[&str]) -> Result<()> {
    let [nvcc, _, _, ..] = modules else { return Err("three modules are needed".into()) };
    let machines = modules[1..].iter().map(|module| load(module)).collect::<Result<Vec<_>>>()?;
    let (first, stream) = (&machines[0], machines[0].device.stream());
    // SAFETY: all work goes to one stream. cudarc's own events would be timed with the kernels.
    unsafe { stream.context().disable_event_tracking() };
    let nvcc = stream.context().load_module(Ptx::from_binary(std::fs::read(nvcc)?))?;
    let fractions = |seed: usize| -> Vec<f32> {
        let fraction = |index: usize| (index.wrapping_mul(seed) >> 40) as u16 as f32 / 65536.0;
        (0..LENGTH).map(fraction).collect()
    };
    let [a, b] =
        [0x9e37_79b9_7f4a_7c15, 0x5851_f42d_4c95_7f2d].map(|seed| first.up(&fractions(seed)));
    let mut buffers = Buffers { a, b, out: stream.alloc_zeros(LENGTH)? };

    println!(
        "{}; median of {ROUNDS}, in us\nkernel\t{}",
        stream.context().name()?,
        modules.join("\t")
    );
    let (mut rows, mut differing) = (Vec::new(), Vec::new());
    for launch @ (name, threads, n) in LAUNCHES {
        let in_cuda = nvcc.load_function(name)?;
        let queue = |variant: usize, all: &mut Buffers| -> Result<()> {
            if variant > 0 {
                return in_rust(&machines[variant - 1].device, launch, all);
            }
            let grid_dim = (threads as u32 / 256, 1, 1);
            let shape = LaunchConfig { grid_dim, block_dim: (256, 1, 1), shared_mem_bytes: 0 };
            let mut builder = stream.launch_builder(&in_cuda);
            // SAFETY: every kernel of typical.cu takes these, and stays within `LENGTH` elements.
            unsafe { builder.arg(&all.a).arg(&all.b).arg(&mut all.out).arg(&n).launch(shape) }?;
            Ok(())
        };
        let mut results = Vec::new();
        for variant in 0..modules.len() {
            stream.memset_zeros(&mut buffers.out)?;
            queue(variant, &mut buffers)?;
            results.push(stream.clone_dtoh(&buffers.out.slice(..1 << 22))?);
        }
        // nvcc fuses multiplications and additions. The histogram's counts are compared as bits.
        let floor = if name == "nbody" { 100.0 } else { 0.0 };
        let is_near = |(a, b): (&f32, &f32)| {
            a.to_bits() == b.to_bits()
                || (b.is_normal() && (a - b).abs() <= 1e-3 * b.abs().max(floor))
        };
        if !results.iter().all(|result| result.iter().zip(&results[0]).all(is_near)) {
            differing.push(name);
        }

        let mut samples = vec![Vec::new(); modules.len()];
        for _ in 0..ROUNDS {
            for (variant, samples) in samples.iter_mut().enumerate() {
                // An untimed launch keeps the GPU busy while the timed one is queued.
                queue(variant, &mut buffers)?;
                let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
                queue(variant, &mut buffers)?;
                let end = stream.record_event(Some(CU_EVENT_DEFAULT))?;
                samples.push(f64::from(start.elapsed_ms(&end)?) * 1000.0);
            }
        }
        samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
        let row: Vec<f64> = samples.iter().map(|samples| samples[ROUNDS / 2]).collect();
        println!("{name}{}", row.iter().map(|time| format!("\t{time:.1}")).collect::<String>());
        rows.push(row);
    }
    let mean = |over: usize, under: usize| {
        let logarithms = rows.iter().map(|row| (row[over] / row[under]).ln());
        (logarithms.sum::<f64>() / rows.len() as f64).exp()
    };
    for (variant, module) in modules.iter().enumerate().skip(1) {
        let [of_nvcc, of_trap] = [0, 1].map(|under| mean(variant, under));
        println!("{module}, geometric mean: {of_nvcc:.3} of nvcc, {of_trap:.3} of the bare trap");
    }
    if !differing.is_empty() {
        Err(format!("these differ from nvcc's results: {differing:?}").into())
    } else if mean(2, 0).max(mean(2, 1)) > BOUND {
        Err(format!("{} is over {BOUND}", modules[2]).into())
    } else {
        Ok(())
    }
}
