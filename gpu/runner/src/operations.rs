//! Lowered operations against the CPU: `i128`, `f128`, shuffles and votes, and shared state.

use anyhow::Result;

use crate::compare::{both, expect, expect_same, Random};
use crate::driver::{Buffer, Grid, Module};

const THREADS: usize = 1 << 15;

fn quad(random: &mut Random) -> f128 {
    const EDGES: [f128; 12] = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.5,
        3.0,
        f128::MAX,
        f128::MIN_POSITIVE,
        f128::from_bits(1),
        f128::EPSILON,
        f128::INFINITY,
        f128::NAN,
    ];
    let fraction = random.wide() >> 16;
    // Runs of zeros at the end make ties.
    let fraction = fraction & u128::MAX << (random.word() % 2 * (random.word() % 113));
    let exponent = match random.word() % 8 {
        0 => {
            return EDGES[random.word() as usize % EDGES.len()]
                * if random.word().is_multiple_of(2) { 1.0 } else { -1.0 }
        }
        1 => random.word() % 0x7fff,
        2 => random.word() % 120,
        3 => 0x3fff - 1100 + random.word() % 2200,
        4 => 0x3fff - 2 + random.word() % 4,
        _ => 0x3fff - 20 + random.word() % 160,
    };
    f128::from_bits(u128::from(random.word() % 2) << 127 | u128::from(exponent) << 112 | fraction)
}

fn integer(random: &mut Random) -> i128 {
    match random.word() % 8 {
        0 => [0, 1, -1, i128::MAX, i128::MIN][random.word() as usize % 5],
        1 => (1i128 << (random.word() % 127)) + 1 - (random.word() % 3) as i128,
        _ => random.wide() as i128 >> (random.word() % 128),
    }
}

pub fn wide(module: &Module) -> Result<String> {
    let mut random = Random(5);
    let mut quads = random.buffer(THREADS, |random| {
        let (a, b) = (quad(random), quad(random));
        // The last makes the fused sum cancel.
        [a, b, if random.word().is_multiple_of(4) { -(a * b) } else { quad(random) }]
    })?;
    let (mut results, mut whole) =
        (Buffer::new(vec![[0.0; 15]; THREADS])?, Buffer::new(vec![[0; 5]; THREADS])?);
    both!(
        module,
        "quad_arithmetic",
        operations::quad_arithmetic,
        THREADS,
        (&mut quads, &mut results)
    );
    both!(
        module,
        "quad_to_integer",
        operations::quad_to_integer,
        THREADS,
        (&mut quads, &mut whole)
    );
    expect_same("quad_arithmetic", &results)?;
    expect_same("quad_to_integer", &whole)?;

    let mut integers = random.buffer(THREADS, |random| [integer(random), integer(random)])?;
    let (mut results, mut floats) =
        (Buffer::new(vec![[0; 7]; THREADS])?, Buffer::new(vec![[0.0; 7]; THREADS])?);
    both!(
        module,
        "integer_arithmetic",
        operations::integer_arithmetic,
        THREADS,
        (&mut integers, &mut results)
    );
    both!(
        module,
        "integer_to_float",
        operations::integer_to_float,
        THREADS,
        (&mut integers, &mut floats)
    );
    expect_same("integer_arithmetic", &results)?;
    expect_same("integer_to_float", &floats)?;

    let (mut doubles, mut whole) = (
        random.buffer(THREADS, |random| quad(random) as f64)?,
        Buffer::new(vec![[0; 4]; THREADS])?,
    );
    both!(
        module,
        "float_to_integer",
        operations::float_to_integer,
        THREADS,
        (&mut doubles, &mut whole)
    );
    expect_same("float_to_integer", &whole).map(|()| format!("{THREADS} values, exact"))
}

/// The heap, `core::fmt` with its function pointers, and state that two kernels share.
pub fn state(module: &Module) -> Result<String> {
    let mut random = Random(6);
    let (mut doubles, mut hashes) =
        (random.buffer(256, |random| quad(random) as f64)?, Buffer::new(vec![0u32; 256])?);
    both!(module, "format", operations::format, 256, (&mut doubles, &mut hashes));
    expect_same("format", &hashes)?;

    let (mut from, mut to) =
        (random.buffer(256 * 37, |random| random.word() as u8)?, Buffer::new(vec![0u8; 256 * 37])?);
    both!(module, "copy", operations::copy, 256, (&mut to, &mut from, 37usize));
    expect_same("copy", &to)?;

    let (table, seen) = (Buffer::new(vec![0usize])?, Buffer::new(vec![0u32; 4])?);
    module.kernel("state_write")?.launch(Grid::of(256), &[table.address])?;
    module.kernel("state_read")?.launch(Grid::of(1), &[table.address, seen.address])?;
    expect("state", &seen.download()?, &[512, 15, 1, 1], |a, b| a == b).map(|()| String::new())
}

/// What `ir/warp.ll` should write for one thread.
fn warp_reference(values: &[u32], thread: usize) -> [u32; 12] {
    let (warp, lane) = (&values[thread / 32 * 32..][..32], thread % 32);
    let ballot = (0..32).fold(0, |bits, lane| bits | (warp[lane] & 1) << lane);
    let (has_up, has_down) = (lane >= 3, lane + 3 < 32);
    [
        warp[5],
        warp[if has_up { lane - 3 } else { lane }],
        has_up.into(),
        warp[if has_down { lane + 3 } else { lane }],
        has_down.into(),
        warp[lane ^ 9],
        (ballot == u32::MAX).into(),
        (ballot != 0).into(),
        (ballot == 0 || ballot == u32::MAX).into(),
        ballot,
        warp.iter().all(|value| *value == warp[0]).into(),
        values[63 - thread],
    ]
}

pub fn warp(module: &Module) -> Result<String> {
    let mut random = Random(7);
    for (and, or) in [(u32::MAX, 0), (u32::MAX, 1), (!1, 0), (0, 9)] {
        let (values, out) = (
            random.buffer(64, |random| random.word() as u32 & and | or)?,
            Buffer::new(vec![[0u32; 12]; 64])?,
        );
        module.kernel("warp")?.launch(Grid::of(64), &[values.address, out.address])?;
        let wanted: Vec<_> = (0..64).map(|thread| warp_reference(&values.host, thread)).collect();
        expect("warp", &out.download()?, &wanted, |a, b| a == b)?;
    }
    Ok(String::new())
}
