//! A kernel for each part of `warplink-kernel` that the typical ones leave out.

use alloc::boxed::Box;
use alloc::vec::Vec;

use warplink_kernel::atomic::{Device, Integer, Number, System, fence};
use warplink_kernel::prelude::*;
use warplink_kernel::println;

/// Each thread's position and the sizes, in the order of the threads of the whole grid.
#[kernel]
pub fn positions(out: &View<[u32; 12]>) {
    let (at, all) = (thread::global(), grid::threads());
    let parts = [thread::index(), block::index(), block::size(), grid::size()];
    let words = core::array::from_fn(|i| [parts[i / 3].x, parts[i / 3].y, parts[i / 3].z][i % 3]);
    // SAFETY: no two threads have one position.
    unsafe { out.write((at.z * all.y + at.y) * all.x + at.x, words) };
}

/// It has padding after `small` and at the end.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Mixed {
    pub small: u8,
    pub wide: f64,
    pub pair: [i16; 2],
}

#[kernel(max_threads = 64, min_blocks = 2)]
pub fn by_value(first: i8, mixed: Mixed, none: &[u64], odd: [u8; 3], out: &PerThread<[f64; 7]>) {
    let Mixed { small, wide, pair } = mixed;
    let [a, b] = pair.map(f64::from);
    let found = [first.into(), small.into(), wide, a, b, none.len() as f64, odd[2].into()];
    out.own().inspect(|own| own.set(found));
}

#[kernel]
pub fn lanes(values: &[i64], out: &PerThread<[i64; 11]>) {
    let own = values[thread::global().x];
    let found = [
        warp::shuffle(own, warp::lane() * 7),
        warp::shuffle_up(own, 3),
        warp::shuffle_down(own, 5),
        warp::shuffle_xor(own as i32, 9).into(),
        warp::ballot(own < 0).into(),
        warp::any(own % 40 == 0).into(),
        warp::all(own % 40 != 1).into(),
        warp::sum(own),
        warp::min(own),
        warp::max(own as f64) as i64,
        block::sync_count(own < 0).into(),
    ];
    warp::sync();
    out.own().inspect(|own| own.set(found));
}

#[kernel(instances(update_f32 = <f32>, update_f64 = <f64>, update_u32 = <u32>, update_i64 = <i64>))]
pub fn update<T: Number>(values: &[T], out: &[Atomic<T>]) {
    let own = values[thread::global().x];
    out[0].fetch_add(own);
    out[1].fetch_min(own);
    out[2].fetch_max(own);
}

#[kernel(instances(update_bits_i32 = <i32>, update_bits_u64 = <u64>))]
pub fn update_bits<T: Integer>(values: &[T], out: &[Atomic<T, System>]) {
    let own = values[thread::global().x];
    out[0].fetch_sub(own);
    out[1].fetch_and(own);
    out[2].fetch_or(own);
    out[3].fetch_xor(own);
    out[4].fetch_min(own);
    out[5].fetch_max(own);
}

/// Every thread adds one to a plain number, under a lock.
#[kernel]
pub fn locked(lock: &[Atomic<u32>], count: &View<u32>) {
    while lock[0].compare_exchange(0, 1).is_err() {}
    fence::<Device>();
    // SAFETY: only the thread that holds the lock is here.
    unsafe { count.write(0, count.read(0) + 1) };
    fence::<Device>();
    lock[1].store(lock[0].swap(0));
}

constant!(pub static WEIGHTS: [f32; 4] = [1.0, 2.0, 3.0, 4.0]);

#[kernel]
pub fn weigh(out: &PerThread<f32>) {
    out.own().inspect(|own| own.set(WEIGHTS.get()[thread::global().x % 4]));
}

/// One block reverses as many values as its dynamic shared memory holds. The branches around the
/// barrier tempt rustc to copy it.
#[kernel]
pub unsafe fn reverse(values: &View<u64>) {
    let (tile, step) = (block::dynamic_shared::<u64>(), block::size().x as usize / 2);
    let (first, is_busy) = (thread::index().x as usize / 2, thread::index().x % 2 == 1);
    // SAFETY: a thread writes only its own elements, and the barrier comes before it reads others.
    unsafe {
        if is_busy {
            (first..tile.len()).step_by(step).for_each(|i| tile.write(i, values.read(i)));
        }
        block::sync();
        if is_busy {
            let last = tile.len() - 1;
            (first..tile.len()).step_by(step).for_each(|i| values.write(i, tile.read(last - i)));
        }
    }
}

/// Every method of `Float`, for `x` between 0 and 1. The first [`EXACT`] are correctly rounded.
#[macro_export]
macro_rules! every_method {
    ($x:expr) => {{
        let (x, y) = ($x, $x * 8.0);
        [
            y.sqrt(),
            y.floor(),
            y.ceil(),
            y.trunc(),
            y.round(),
            y.round_ties_even(),
            y.fract(),
            y.mul_add(x, -y),
            y.powi(3),
            y.powf(x),
            y.exp(),
            y.exp2(),
            y.ln(),
            y.log2(),
            y.log10(),
            y.log(10.0),
            y.sin(),
            y.cos(),
            y.tan(),
            y.sin_cos().1,
            x.exp_m1(),
            x.ln_1p(),
            y.cbrt(),
            y.hypot(x),
            x.asin(),
            x.acos(),
            y.atan(),
            y.atan2(-x),
            y.sinh(),
            y.cosh(),
            x.tanh(),
            y.asinh(),
            (y + 2.0).acosh(),
            (x / 2.0).atanh(),
        ]
    }};
}
pub const EXACT: usize = 8;

#[kernel]
pub fn math(x: &[f32], single: &PerThread<[f32; 34]>, double: &PerThread<[f64; 34]>) {
    let x = x[thread::global().x];
    single.own().inspect(|own| own.set(every_method!(x)));
    double.own().inspect(|own| own.set(every_method!(f64::from(x))));
}

/// The sum of a vector that has grown, and how far a box is from its alignment.
#[kernel]
pub fn allocate(count: u64, out: &PerThread<[u64; 2]>) {
    #[repr(align(256))]
    struct Aligned(u64);

    let mut numbers = Vec::new();
    for number in 0..count {
        numbers.push(Box::new(Aligned(number + thread::global().x as u64)));
    }
    // A volatile read keeps LLVM from assuming the alignment that is to be checked.
    let address = |number: &Aligned| {
        let address = (&raw const *number).addr() as u64;
        // SAFETY: it is a local variable.
        unsafe { (&raw const address).read_volatile() }
    };
    let sum = numbers.iter().map(|number| number.0).sum();
    out.own().inspect(|own| own.set([sum, numbers.iter().map(|n| address(n) % 256).sum()]));
}

/// Prints lines that are the same on the GPU and on the CPU.
#[kernel]
pub fn print(x: f32, n: i32) {
    let word = if n < 0 { "below" } else { "above" };
    println!("100% {{plain}}");
    println!("{n} {n:x} {0:05} {0:<6}| {1:X} {big}", n, 255_u8, big = u64::MAX);
    println!("{x} {x:.3} {:9.1}| {:<7.2}|", f64::from(x) * 100.0, -x);
    println!("{word} {word:7}| {word:>7}| {} {}", n < 0, 'é');
}

/// Thread 5 of block 1 panics in the way that `how` chooses. A comment names each line's report.
#[kernel]
pub fn fail(how: u32, index: usize, values: &[u32], out: &View<u32>) {
    if (block::index().x, thread::index().x) != (1, 5) {
        return;
    }
    let value = match how {
        0 => values[index], // 0: index out of bounds: the len is 4 but the index is 7
        1 => panic!("100% literal"), // 1: 100% literal
        2 => *values.get(index).expect("no such value"), // 2: no such value
        3 => panic!("formatted {}", index as f32), // 3
        4 => values[1..index][0], // 4: range out of bounds
        5 => 1 / values[0], // 5: attempt to divide by zero
        _ => 0,
    };
    // SAFETY: one thread is here.
    unsafe { out.write(index, value) }; // 6: index out of bounds: the len is 2 but the index is 7
}
