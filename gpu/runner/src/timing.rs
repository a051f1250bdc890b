//! Kernel run times: Warplink's code against the stock sequence's, and against nvcc's.

use std::path::Path;

use anyhow::Result;

use crate::compare::{expect, Random};
use crate::driver::{Buffer, Grid, Module};
use crate::workloads::{matrix, point, sphere};

const ROUNDS: usize = 9;

/// The median times of one kernel from several modules, taken in turn.
fn times(
    modules: &[Module],
    name: &str,
    grid: Grid,
    arguments: &[u64],
    reset: Option<&dyn Fn() -> Result<()>>,
) -> Result<Vec<f64>> {
    let kernels = modules.iter().map(|module| module.kernel(name)).collect::<Result<Vec<_>>>()?;
    let mut samples = vec![Vec::new(); modules.len()];
    for _ in 0..ROUNDS {
        for (kernel, samples) in kernels.iter().zip(&mut samples) {
            reset.iter().try_for_each(|reset| reset())?;
            samples.push(kernel.time(grid, arguments, reset.is_none())?);
        }
    }
    samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    Ok(samples.iter().map(|samples| samples[ROUNDS / 2]).collect())
}

type Row = (String, Vec<f64>);

struct Many<'m> {
    modules: &'m [Module],
    rows: Vec<Result<Row>>,
}

impl many::Visitor for Many<'_> {
    fn visit<T: many::Number>(&mut self, name: &str, _: unsafe fn(*const T, usize, *mut T, usize)) {
        let time = || {
            // Each thread of the first two reads the whole input.
            let (threads, length) = match name.split('_').next() {
                Some("topk" | "scan") => (1 << 13, 1 << 13),
                _ => (1 << 20, 13 << 20),
            };
            let input = Buffer::new(
                (0..length)
                    .map(|index: usize| {
                        T::of((index.wrapping_mul(2_654_435_761) >> 7) as u32 % 400)
                    })
                    .collect(),
            )?;
            let output = Buffer::new(vec![T::of(0); threads * 16])?;
            let arguments = [input.address, length as u64, output.address, threads as u64 * 16];
            Ok((name.to_owned(), times(self.modules, name, Grid::of(threads), &arguments, None)?))
        };
        self.rows.push(time());
    }
}

fn load(bundle: &Path, workload: &str, variants: &[&str]) -> Result<Vec<Module>> {
    variants
        .iter()
        .map(|variant| Module::load(&bundle.join(format!("{workload}.{variant}.cubin"))))
        .collect()
}

fn workloads(bundle: &Path, variants: &[&str]) -> Result<Vec<Row>> {
    const THREADS: usize = 1 << 17;
    let (mut random, mut rows) = (Random(10), Vec::new());
    let mut add = |modules: &[Module],
                   name: &str,
                   threads,
                   arguments: &[u64],
                   reset: Option<&dyn Fn() -> Result<()>>| {
        times(modules, name, Grid::of(threads), arguments, reset)
            .map(|times| rows.push((name.to_owned(), times)))
    };
    let (x, y) = (random.buffer(1 << 25, Random::unit)?, random.buffer(1 << 25, Random::unit)?);
    add(
        &load(bundle, "saxpy", variants)?,
        "saxpy",
        1 << 25,
        &[0, x.address, y.address, 1 << 25],
        None,
    )?;

    let real = load(bundle, "real", variants)?;
    let (matrices, points) = (random.buffer(1 << 21, matrix)?, random.buffer(1 << 21, point)?);
    let (spheres, values) =
        (random.buffer(40, sphere)?, random.buffer(THREADS * 100, |random| random.word() as u32)?);
    add(&real, "sha256", THREADS, &[x.address, 512, y.address], None)?;
    add(&real, "sha512", THREADS, &[x.address, 512, y.address], None)?;
    add(&real, "mc", THREADS, &[7, 50, y.address], None)?;
    add(
        &real,
        "xform",
        1 << 21,
        &[matrices.address, points.address, 0.7f32.to_bits().into()],
        None,
    )?;
    add(&real, "trace", 1 << 20, &[spheres.address, 40, y.address], None)?;
    add(&real, "sort", THREADS, &[values.address, 100], Some(&|| values.upload()))?;

    let mut visitor = Many { modules: &load(bundle, "many", variants)?, rows: Vec::new() };
    many::visit_all(&mut visitor);
    rows.into_iter().map(Ok).chain(visitor.rows).collect()
}

fn typical(bundle: &Path, variants: &[&str]) -> Result<Vec<Row>> {
    const LENGTH: usize = 1 << 25;
    let modules = load(bundle, "typical", variants)?;
    let mut random = Random(11);
    let (a, b) = (random.buffer(LENGTH, Random::unit)?, random.buffer(LENGTH, Random::unit)?);
    let out = Buffer::new(vec![0f32; LENGTH])?;
    let launches = [
        ("stream", LENGTH, LENGTH),
        ("reduction", 1 << 18, LENGTH),
        ("stencil", LENGTH, LENGTH),
        ("matmul", 2048 * 2048, 2048),
        ("nbody", 1 << 15, 1 << 15),
        ("hash", 1 << 22, 1 << 22),
    ];
    let row = |(name, threads, n): (&str, usize, usize)| {
        let (grid, arguments) = (Grid::of(threads), [a.address, b.address, out.address, n as u64]);
        let result = |module: &Module| {
            out.upload().and(module.kernel(name)?.launch(grid, &arguments)).and(out.download())
        };
        let wanted = result(&modules[0])?;
        for module in &modules[1..] {
            // The compilers may fuse different pairs of operations.
            expect(name, &result(module)?, &wanted, |a, b| {
                (a - b).abs() <= 1e-3 * b.abs().max(100.0 * f32::from(name == "nbody"))
            })?;
        }
        Ok((name.to_owned(), times(&modules, name, grid, &arguments, None)?))
    };
    launches.into_iter().map(row).collect()
}

/// Prints each kernel's time for the first variant, and the other variants' ratios to it.
fn print(variants: &[&str], rows: &[Row]) {
    println!("kernel\t{} (us)\t{}", variants[0], variants[1..].join("\t"));
    for (name, times) in rows {
        let ratios: Vec<String> =
            times[1..].iter().map(|time| format!("{:.3}", time / times[0])).collect();
        println!("{name}\t{:.1}\t{}", times[0], ratios.join("\t"));
    }
    for (column, variant) in variants.iter().enumerate().skip(1) {
        let ratios = || rows.iter().map(|(name, times)| (times[column] / times[0], name));
        let mean = (ratios().map(|(ratio, _)| ratio.ln()).sum::<f64>() / rows.len() as f64).exp();
        let over = ratios().filter(|(ratio, _)| *ratio > 1.05).count();
        if let Some((worst, name)) = ratios().max_by(|a, b| a.0.total_cmp(&b.0)) {
            println!("# {variant} / {}: geometric mean {mean:.3}, worst {worst:.3} ({name}), {over} of {} over 1.05", variants[0], rows.len());
        }
    }
}

/// Times every variant of the workloads that the bundle has. The first is the one to compare with.
pub fn run(bundle: &Path, first: Option<&str>) -> Result<()> {
    let present = |workload: &str, peer| {
        let mut variants = vec![first.unwrap_or(peer)];
        let others = [peer, "split", "llvm23", "fma", "other"];
        variants.extend(others.into_iter().filter(|variant| *variant != first.unwrap_or(peer)));
        variants.retain(|variant| bundle.join(format!("{workload}.{variant}.cubin")).exists());
        variants
    };
    let variants = present("many", "stock");
    print(&variants, &workloads(bundle, &variants)?);
    let variants = present("typical", "nvcc");
    print(&variants, &typical(bundle, &variants)?);
    Ok(())
}
