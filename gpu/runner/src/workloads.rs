//! The three workloads give the CPU's results, bit for bit.

use anyhow::Result;
use glam::{Mat4, Vec3};

use crate::compare::{both, expect, expect_same, Random};
use crate::driver::{Buffer, Grid, Module};

const THREADS: usize = 512;

pub fn saxpy(module: &Module) -> Result<String> {
    let mut random = Random(1);
    let (mut x, mut y) =
        (random.buffer(THREADS, Random::unit)?, random.buffer(THREADS, Random::unit)?);
    both!(module, "saxpy", saxpy::saxpy, THREADS, (2.5f32, &mut x, &mut y, THREADS - 3));
    expect_same("y", &y).map(|()| "1 kernel".into())
}

pub fn matrix(random: &mut Random) -> Mat4 {
    Mat4::IDENTITY + Mat4::from_cols_array(&std::array::from_fn(|_| random.unit() * 0.2))
}

pub fn point(random: &mut Random) -> Vec3 {
    Vec3::new(random.unit(), random.unit(), random.unit())
}

pub fn sphere(random: &mut Random) -> (Vec3, f32) {
    (point(random) * 8.0, random.unit())
}

pub fn real(module: &Module) -> Result<String> {
    let mut random = Random(2);
    let mut bytes = random.buffer(THREADS * 200, |random| random.word() as u8)?;
    let (mut short, mut long) =
        (Buffer::new(vec![[0u8; 32]; THREADS])?, Buffer::new(vec![[0u8; 64]; THREADS])?);
    both!(module, "sha256", real::sha256, THREADS, (&mut bytes, 200usize, &mut short));
    both!(module, "sha512", real::sha512, THREADS, (&mut bytes, 200usize, &mut long));
    expect_same("sha256", &short)?;
    expect_same("sha512", &long)?;

    let mut means = Buffer::new(vec![0f64; THREADS])?;
    both!(module, "mc", real::mc, THREADS, (7u64, 50u32, &mut means));
    expect_same("mc", &means)?;

    let (mut matrices, mut points) =
        (random.buffer(THREADS, matrix)?, random.buffer(THREADS, point)?);
    both!(module, "xform", real::xform, THREADS, (&mut matrices, &mut points, 0.7f32));
    expect_same("xform", &points)?;

    let mut spheres = random.buffer(40, sphere)?;
    both!(module, "trace", real::trace, THREADS, (&mut spheres, 40usize, &mut points));
    expect_same("trace", &points)?;

    let mut values = random.buffer(THREADS * 300, |random| random.word() as u32 % 1000)?;
    both!(module, "sort", real::sort, THREADS, (&mut values, 300usize));
    expect_same("sort", &values).map(|()| "6 kernels".into())
}

struct Many<'m> {
    module: &'m Module,
    outcome: Result<usize>,
}

impl many::Visitor for Many<'_> {
    fn visit<T: many::Number>(
        &mut self,
        name: &str,
        kernel: unsafe fn(*const T, usize, *mut T, usize),
    ) {
        let check = || {
            // Every thread of `scan` writes the same places.
            let (threads, length) = (if name.starts_with("scan") { 1 } else { 256 }, 4096usize);
            let mut input = Random(3).buffer(length, |random| T::of(random.word() as u32 % 400))?;
            let mut output = Buffer::new(vec![T::of(0); length])?;
            both!(self.module, name, kernel, threads, (&mut input, length, &mut output, length));
            #[allow(clippy::eq_op, reason = "only a NaN differs from itself")]
            let agree = |a: T, b: T| a == b || (a != a && b != b);
            let verdicts: Vec<bool> = output
                .download()?
                .into_iter()
                .zip(&output.host)
                .map(|(a, b)| agree(a, *b))
                .collect();
            expect(name, &verdicts, &vec![true; length], |a, b| a == b)
        };
        if let Ok(count) = self.outcome {
            self.outcome = check().map(|()| count + 1);
        }
    }
}

pub fn many(module: &Module) -> Result<String> {
    let mut visitor = Many { module, outcome: Ok(0) };
    many::visit_all(&mut visitor);
    Ok(format!("{} kernels", visitor.outcome?))
}

/// A kernel called `memcpy` copies a byte, and the kernel `k` beside it a run of them.
pub fn memcpy(module: &Module, has_kernel: bool) -> Result<String> {
    let (from, to) =
        (Random(4).buffer(100, |random| random.word() as u8 | 1)?, Buffer::new(vec![0u8; 100])?);
    let mut wanted = to.host.clone();
    if has_kernel {
        module.kernel("memcpy")?.launch(Grid::of(1), &[to.address + 99, from.address])?;
        wanted[99] = from.host[0];
    }
    module.kernel("k")?.launch(Grid::of(1), &[to.address, from.address, 77])?;
    wanted[..77].copy_from_slice(&from.host[..77]);
    expect("bytes", &to.download()?, &wanted, |a, b| a == b).map(|()| String::new())
}
