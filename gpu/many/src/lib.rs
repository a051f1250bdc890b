//! Five generic algorithms, instantiated as the 200 kernels of `list.rs`.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, stdarch_nvptx))]

use core::ops::{Add, Mul, Sub};
use core::slice::{from_raw_parts, from_raw_parts_mut};

support::trap_on_panic!();

pub trait Number:
    Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> + Sub<Output = Self>
{
    fn of(x: u32) -> Self;
    fn to_f32(self) -> f32;
}

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        impl Number for $ty {
            fn of(x: u32) -> Self {
                x as $ty
            }

            fn to_f32(self) -> f32 {
                self as f32
            }
        }
    )*};
}

numbers!(f32 f64 i32 u64);

fn gemm<T: Number, const K: usize, const S: u32>(a: &[T], out: &mut [T], i: usize) {
    let mut tile = [[T::of(S); 4]; 4];
    for step in a[i..].chunks_exact(4 + K).take(64) {
        for x in 0..4 {
            for y in 0..4 {
                tile[x][y] = tile[x][y] + step[x] * step[(y * K) % (4 + K)];
            }
        }
    }
    for x in 0..16 {
        out[i * 16 + x] = tile[x / 4][x % 4];
    }
}

fn stencil<T: Number, const K: usize, const S: u32>(a: &[T], out: &mut [T], i: usize) {
    let mut sum = T::of(0);
    for y in 0..3 {
        for x in 0..K {
            sum = sum + a[i + y * 1024 + x] * T::of(S + (x * y) as u32);
        }
    }
    out[i] = sum;
}

fn topk<T: Number, const K: usize, const S: u32>(a: &[T], out: &mut [T], i: usize) {
    let mut best = [T::of(S); K];
    for &value in &a[i..] {
        let mut value = value;
        for kept in best.iter_mut() {
            if value > *kept {
                core::mem::swap(&mut value, kept)
            }
        }
    }
    out[i * K..][..K].copy_from_slice(&best);
}

fn softmax<T: Number, const K: usize, const S: u32>(a: &[T], out: &mut [T], i: usize) {
    let row = &a[i * K..][..K];
    let most = row.iter().fold(f32::MIN, |most, value| most.max(value.to_f32()));
    let sum: f32 = row.iter().map(|value| libm::expf(value.to_f32() - most)).sum();
    for (result, value) in out[i * K..].iter_mut().zip(row) {
        *result = T::of((libm::tanhf(libm::expf(value.to_f32() - most) / sum) * S as f32) as u32);
    }
}

#[allow(clippy::needless_range_loop, reason = "the benchmark is of this very code")]
fn scan<T: Number, const K: usize, const S: u32>(a: &[T], out: &mut [T], i: usize) {
    let mut window = [T::of(1); K];
    for (j, &value) in a[i..].iter().enumerate() {
        let mut sum = value;
        for k in 0..K {
            sum = sum * T::of(S) - window[k];
        }
        window.rotate_left(1);
        window[K - 1] = sum;
        out[j] = sum;
    }
}

/// Is given each kernel in turn.
#[cfg(not(target_arch = "nvptx64"))]
pub trait Visitor {
    fn visit<T: Number>(&mut self, name: &str, kernel: unsafe fn(*const T, usize, *mut T, usize));
}

macro_rules! list {
    ($($name:ident: $algorithm:ident, $ty:ty, $k:literal, $s:literal;)*) => {
        support::kernels! {$(
            fn $name(a: *const $ty, n: usize, out: *mut $ty, m: usize) {
                let (a, out) = (from_raw_parts(a, n), from_raw_parts_mut(out, m));
                $algorithm::<$ty, $k, $s>(a, out, support::thread())
            }
        )*}

        #[cfg(not(target_arch = "nvptx64"))]
        pub fn visit_all(visitor: &mut impl Visitor) {
            $(visitor.visit(stringify!($name), $name);)*
        }
    };
}

include!("list.rs");
