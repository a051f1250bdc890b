//! Typical kernels, with every index checked. `../typical.cu` has the same ones in CUDA C++.
//!
//! Those that are `unsafe` need a grid along x, with blocks of 256 threads.

use warplink_kernel::atomic::{Block, Number};
use warplink_kernel::prelude::*;

#[kernel]
pub fn stream(a: &[f32], b: &[f32], out: &PerThread<f32>) {
    let i = thread::global().x;
    if let Some(out) = out.own() {
        out.set(a[i] + 3.0 * b[i]);
    }
}

#[kernel(max_threads = 256)]
pub unsafe fn reduction(a: &[f32], out: &View<f32>) {
    let (partial, lane) = (shared![f32; 256], thread::index().x as usize);
    let (mut sum, mut i) = (0.0, thread::global().x);
    while i < a.len() {
        sum += a[i];
        i += grid::threads().x;
    }
    // SAFETY: in each round a thread writes its own element, and reads one that nobody writes.
    unsafe {
        partial.write(lane, sum);
        let mut half = 128;
        while half > 0 {
            block::sync();
            if lane < half {
                partial.write(lane, partial.read(lane) + partial.read(lane + half));
            }
            half /= 2;
        }
        if lane == 0 {
            out.write(block::index().x as usize, partial.read(0));
        }
    }
}

#[kernel]
pub fn stencil(a: &[f32], out: &PerThread<f32>) {
    let i = thread::global().x;
    if i >= 4096
        && i + 4096 < a.len()
        && let Some(out) = out.own()
    {
        out.set(0.5 * a[i] + 0.125 * (a[i - 1] + a[i + 1] + a[i - 4096] + a[i + 4096]));
    }
}

/// The product of two matrices of `n` by `n`, with a block for each tile of 16 by 16.
#[kernel(max_threads = 256)]
pub unsafe fn matmul(a: &[f32], b: &[f32], out: &View<f32>, n: usize) {
    let (tile_a, tile_b) = (shared![f32; 256], shared![f32; 256]);
    let (x, y) = (thread::index().x as usize % 16, thread::index().x as usize / 16);
    let (block, tiles) = (block::index().x, n as u32 / 16);
    let (row, column) = ((block / tiles) as usize * 16 + y, (block % tiles) as usize * 16 + x);
    let mut sum = 0.0;
    // SAFETY: a thread writes only its own elements, and barriers part the writes from the reads.
    unsafe {
        for tile in 0..tiles as usize {
            // Both loads come first, since the GPU moves no load up past a bounds check.
            let pair = (a[row * n + tile * 16 + x], b[(tile * 16 + y) * n + column]);
            tile_a.write(y * 16 + x, pair.0);
            tile_b.write(y * 16 + x, pair.1);
            block::sync();
            for k in 0..16 {
                sum += tile_a.read(y * 16 + k) * tile_b.read(k * 16 + x);
            }
            block::sync();
        }
        out.write(row * n + column, sum);
    }
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Body {
    pub position: [f32; 3],
    pub mass: f32,
}

#[kernel]
pub fn nbody(bodies: &[Body], out: &PerThread<[f32; 3]>) {
    let (Some(out), Some(me)) = (out.own(), bodies.get(thread::global().x)) else { return };
    let (me, mut force) = (me.position, [0.0; 3]);
    for Body { position, mass } in bodies {
        let d = [position[0] - me[0], position[1] - me[1], position[2] - me[2]];
        let square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
        let scale = mass / (square * square.sqrt());
        force = [force[0] + d[0] * scale, force[1] + d[1] * scale, force[2] + d[2] * scale];
    }
    out.set(force);
}

#[kernel]
pub fn hash(a: &[f32], out: &PerThread<f32>) {
    let Some(out) = out.own() else { return };
    let mut h = a[thread::global().x].to_bits();
    for round in 0..256u32 {
        h = (h ^ round).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        h ^= h >> 13;
    }
    out.set((h >> 8) as f32);
}

/// Counts values from 0 to 1 in 256 bins.
#[kernel(max_threads = 256)]
pub unsafe fn histogram(a: &[f32], bins: &[Atomic<u32>]) {
    let (counts, lane) = (shared![u32; 256], thread::index().x as usize);
    // SAFETY: a thread clears its own element, and after the barrier all use atomics.
    let counts = unsafe {
        counts.write(lane, 0);
        block::sync();
        counts.atomics::<Block>()
    };
    let mut i = thread::global().x;
    while i < a.len() {
        counts[(a[i] * 256.0) as u32 as usize].fetch_add(1);
        i += grid::threads().x;
    }
    block::sync();
    bins[lane].fetch_add(counts[lane].load());
}

#[inline(always)]
fn scan_warp(mut value: f32) -> f32 {
    for round in 0..5 {
        let below = warp::shuffle_up(value, 1 << round);
        if warp::lane() >= 1 << round {
            value += below;
        }
    }
    value
}

/// The running sums within each block.
#[kernel(max_threads = 256)]
pub unsafe fn scan(a: &[f32], out: &PerThread<f32>) {
    let (totals, own_warp) = (shared![f32; 8], thread::index().x as usize / 32);
    let mut sum = scan_warp(a[thread::global().x]);
    // SAFETY: one lane writes each warp's total, and the barrier comes before any read.
    unsafe {
        if warp::lane() == 31 {
            totals.write(own_warp, sum);
        }
        block::sync();
        for earlier in 0..7 {
            if earlier < own_warp {
                sum += totals.read(earlier);
            }
        }
    }
    out.own().expect("the grid is larger than the output").set(sum);
}

/// The greatest value that each block sees.
#[kernel(max_threads = 256, instances(greatest_f32 = <f32, 8>, greatest_i64 = <i64, 8>))]
pub unsafe fn greatest<T: Number, const WARPS: usize>(a: &[T], out: &View<T>) {
    let (of_warps, own) = (shared![T; WARPS], thread::index().x as usize);
    let (mut best, mut i) = (a[0], thread::global().x);
    while i < a.len() {
        best = if a[i] > best { a[i] } else { best };
        i += grid::threads().x;
    }
    best = warp::max(best);
    // SAFETY: one lane writes each element, and the barrier comes before any read.
    unsafe {
        if warp::lane() == 0 {
            of_warps.write(own / 32, best);
        }
        block::sync();
        best = warp::max(of_warps.read(own % WARPS));
        if own == 0 {
            out.write(block::index().x as usize, best);
        }
    }
}
