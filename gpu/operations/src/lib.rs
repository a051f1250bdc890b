//! Operations that NVPTX lacks, and state whose identity a split link has to keep.

#![no_std]
#![feature(core_intrinsics, f128)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, stdarch_nvptx))]
#![allow(internal_features)]

extern crate alloc;

use core::intrinsics as ops;
use core::sync::atomic::{AtomicU32, Ordering};

use support::thread;

support::trap_on_panic!();

#[cfg(target_arch = "nvptx64")]
mod heap {
    use core::alloc::{GlobalAlloc, Layout};

    extern "C" {
        fn malloc(size: usize) -> *mut u8;
        fn free(block: *mut u8);
    }

    struct Driver;

    // SAFETY: the driver's `malloc` aligns to 16 bytes, and nothing here needs more.
    unsafe impl GlobalAlloc for Driver {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            malloc(layout.size())
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            free(block)
        }
    }

    #[global_allocator]
    static HEAP: Driver = Driver;
}

static COUNTER: AtomicU32 = AtomicU32::new(0);
static TABLE: [u32; 4] = [2, 3, 5, 7];

fn triple(x: u32) -> u32 {
    x * 3
}

static mut CALLBACK: Option<fn(u32) -> u32> = None;

support::kernels! {
    fn quad_arithmetic(x: *const [f128; 3], out: *mut [f128; 15]) {
        let [a, b, c] = *x.add(thread());
        *out.add(thread()) = [
            a + b,
            a - b,
            a * b,
            a / b,
            a % b,
            -a,
            ops::fmaf128(a, b, c),
            ops::sqrtf128(a),
            ops::floorf128(a),
            ops::ceilf128(a),
            ops::truncf128(a),
            ops::roundf128(a),
            ops::round_ties_even_f128(a),
            a as f64 as f128,
            a as f32 as f128,
        ];
    }

    fn quad_to_integer(x: *const [f128; 3], out: *mut [i128; 5]) {
        let [a, b, _] = *x.add(thread());
        let order = [a == b, a != b, a < b, a <= b, a > b, a >= b];
        let order = order.iter().fold(0, |bits, bit| bits * 2 + i128::from(*bit));
        *out.add(thread()) = [order, a as i128, a as u128 as i128, (a as i64).into(), (a as u32).into()];
    }

    fn integer_arithmetic(x: *const [i128; 2], out: *mut [i128; 7]) {
        let [a, b] = *x.add(thread());
        *out.add(thread()) = [
            a.wrapping_mul(b),
            a.checked_mul(b).unwrap_or(1),
            a.checked_div(b).unwrap_or(1),
            a.checked_rem(b).unwrap_or(1),
            (a as u128).checked_div(b as u128).unwrap_or(1) as i128,
            (a as u128).checked_rem(b as u128).unwrap_or(1) as i128,
            a.wrapping_shl(b as u32) ^ a.wrapping_shr(b as u32),
        ];
    }

    fn integer_to_float(x: *const [i128; 2], out: *mut [f128; 7]) {
        let [a, _] = *x.add(thread());
        let narrow = [a as f64, a as u128 as f64, (a as f32).into(), (a as u128 as f32).into()];
        let [p, q, r, s] = narrow.map(f128::from);
        *out.add(thread()) = [p, q, r, s, a as f128, a as u128 as f128, a as i64 as f128];
    }

    fn float_to_integer(x: *const f64, out: *mut [i128; 4]) {
        let a = *x.add(thread());
        *out.add(thread()) = [a as i128, a as u128 as i128, a as f32 as i128, a as f32 as u128 as i128];
    }

    fn format(x: *const f64, out: *mut u32) {
        let text = alloc::format!("{} {:e} {:>8.3}", thread(), *x.add(thread()), thread() as f32 / 7.0);
        *out.add(thread()) = text.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
    }

    fn copy(to: *mut u8, from: *const u8, length: usize) {
        core::ptr::copy_nonoverlapping(from.add(thread() * length), to.add(thread() * length), length)
    }

    fn state_write(out: *mut usize) {
        COUNTER.fetch_add(2, Ordering::SeqCst);
        (&raw mut CALLBACK).write_volatile(Some(triple));
        out.write_volatile(TABLE.as_ptr() as usize);
    }

    fn state_read(table: *const usize, out: *mut [u32; 4]) {
        let stored = (&raw const CALLBACK).read_volatile();
        let same_function = stored.map(|f| f as usize) == Some(triple as fn(u32) -> u32 as usize);
        let same_table = *table == TABLE.as_ptr() as usize;
        *out = [COUNTER.load(Ordering::Acquire), stored.map_or(0, |f| f(5)), same_function.into(), same_table.into()];
    }
}
