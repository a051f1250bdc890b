//! Six typical kernels. `typical.cu` has the same ones in CUDA C++.

#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx, core_intrinsics, stdarch_nvptx)]
#![allow(internal_features)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _grid_dim_x, _syncthreads, _thread_idx_x};

use support::thread;

support::trap_on_panic!();

extern "C" {
    /// 512 floats of shared memory, from `shared.ll`: Rust cannot declare any.
    fn shared_floats() -> *mut f32;
}

support::kernels! {
    fn stream(a: *const f32, b: *const f32, out: *mut f32, n: usize) {
        let i = thread();
        if i < n {
            *out.add(i) = *a.add(i) + 3.0 * *b.add(i);
        }
    }

    fn reduction(a: *const f32, _b: *const f32, out: *mut f32, n: usize) {
        let (partial, lane) = (shared_floats(), _thread_idx_x() as usize);
        let (mut sum, mut i) = (0.0, thread());
        while i < n {
            sum += *a.add(i);
            i += (_grid_dim_x() * _block_dim_x()) as usize;
        }
        *partial.add(lane) = sum;
        let mut half = 128;
        while half > 0 {
            _syncthreads();
            if lane < half {
                *partial.add(lane) += *partial.add(lane + half);
            }
            half /= 2;
        }
        if lane == 0 {
            *out.add(_block_idx_x() as usize) = *partial;
        }
    }

    fn stencil(a: *const f32, _b: *const f32, out: *mut f32, n: usize) {
        let i = thread();
        if i >= 4096 && i + 4096 < n {
            let around = *a.add(i - 1) + *a.add(i + 1) + *a.add(i - 4096) + *a.add(i + 4096);
            *out.add(i) = 0.5 * *a.add(i) + 0.125 * around;
        }
    }

    fn matmul(a: *const f32, b: *const f32, out: *mut f32, n: usize) {
        let (tile_a, tile_b) = (shared_floats(), shared_floats().add(256));
        let (x, y) = (_thread_idx_x() as usize % 16, _thread_idx_x() as usize / 16);
        let (block, tiles) = (_block_idx_x(), n as u32 / 16);
        let (row, column) = ((block / tiles) as usize * 16 + y, (block % tiles) as usize * 16 + x);
        let mut sum = 0.0;
        for tile in 0..tiles as usize {
            *tile_a.add(y * 16 + x) = *a.add(row * n + tile * 16 + x);
            *tile_b.add(y * 16 + x) = *b.add((tile * 16 + y) * n + column);
            _syncthreads();
            for k in 0..16 {
                sum += *tile_a.add(y * 16 + k) * *tile_b.add(k * 16 + x);
            }
            _syncthreads();
        }
        *out.add(row * n + column) = sum;
    }

    fn nbody(a: *const f32, _b: *const f32, out: *mut f32, n: usize) {
        let bodies = core::slice::from_raw_parts(a.cast::<[f32; 4]>(), n);
        let (me, mut force) = (bodies[thread()], [0.0; 3]);
        for other in bodies {
            let d = [other[0] - me[0], other[1] - me[1], other[2] - me[2]];
            let square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
            let scale = other[3] / (square * core::intrinsics::sqrtf32(square));
            force = [force[0] + d[0] * scale, force[1] + d[1] * scale, force[2] + d[2] * scale];
        }
        *out.cast::<[f32; 3]>().add(thread()) = force;
    }

    fn hash(a: *const f32, _b: *const f32, out: *mut f32, n: usize) {
        let i = thread();
        if i < n {
            let mut h = (*a.add(i)).to_bits();
            for round in 0..256u32 {
                h = (h ^ round).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
                h ^= h >> 13;
            }
            *out.add(i) = (h >> 8) as f32;
        }
    }
}
