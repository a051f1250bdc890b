//! Six kernels over crates from crates.io: hashes, Monte Carlo, geometry, a path tracer and a sort.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, stdarch_nvptx))]

use core::slice::{from_raw_parts, from_raw_parts_mut};

use glam::{Mat4, Quat, Vec3};
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use sha2::{Digest, Sha256, Sha512};
use support::thread;

support::trap_on_panic!();

fn uniform(random: &mut Random) -> f32 {
    (random.next_u32() >> 8) as f32 / 16777216.0
}

/// The distance to the nearest sphere that the ray hits, and that sphere's index.
fn nearest(spheres: &[(Vec3, f32)], origin: Vec3, direction: Vec3) -> Option<(f32, usize)> {
    let hits = spheres.iter().enumerate().filter_map(|(index, (centre, radius))| {
        let offset = origin - *centre;
        let along = offset.dot(direction);
        let discriminant = along * along - offset.length_squared() + radius * radius;
        (discriminant > 0.0).then(|| (-along - libm::sqrtf(discriminant), index))
    });
    hits.min_by(|a, b| a.0.total_cmp(&b.0))
}

support::kernels! {
    fn sha256(data: *const u8, length: usize, out: *mut [u8; 32]) {
        let i = thread();
        *out.add(i) = Sha256::digest(from_raw_parts(data.add(i * length), length)).into();
    }

    fn sha512(data: *const u8, length: usize, out: *mut [u8; 64]) {
        let i = thread();
        *out.add(i) = Sha512::digest(from_raw_parts(data.add(i * length), length)).into();
    }

    fn mc(seed: u64, paths: u32, out: *mut f64) {
        let i = thread();
        let mut random = Random::seed_from_u64(seed + i as u64);
        let mut sum = 0.0;
        for _ in 0..paths {
            let z = libm::sqrt(-2.0 * libm::log(uniform(&mut random) as f64 + 1e-9))
                * libm::cos(core::f64::consts::TAU * uniform(&mut random) as f64);
            sum += libm::fmax(100.0 * libm::exp(0.2 * z) - 100.0, 0.0)
                + libm::erf(z)
                + libm::pow(z.abs(), 1.3);
        }
        *out.add(i) = sum / paths as f64;
    }

    fn xform(matrices: *const Mat4, points: *mut Vec3, angle: f32) {
        let i = thread();
        let turn = Quat::from_axis_angle(Vec3::Y, angle).slerp(Quat::from_mat4(&*matrices), 0.3);
        let inverse = (*matrices.add(i)).inverse();
        *points.add(i) = inverse.project_point3(turn * *points.add(i)).normalize();
    }

    fn trace(spheres: *const (Vec3, f32), count: usize, out: *mut Vec3) {
        let i = thread();
        let spheres = from_raw_parts(spheres, count);
        let mut random = Random::seed_from_u64(i as u64);
        let mut direction = Vec3::new(uniform(&mut random), uniform(&mut random), 1.0).normalize();
        let (mut origin, mut colour) = (Vec3::ZERO, Vec3::ONE);
        for _ in 0..8 {
            let Some((distance, hit)) = nearest(spheres, origin, direction) else { break };
            origin += direction * distance;
            let normal = (origin - spheres[hit].0).normalize();
            let angle = core::f32::consts::TAU * uniform(&mut random);
            let scatter = Vec3::new(libm::sinf(angle), libm::cosf(angle), uniform(&mut random));
            direction = (normal + scatter).normalize();
            colour *= 0.7;
        }
        *out.add(i) = colour.powf(0.45);
    }

    fn sort(values: *mut u32, length: usize) {
        from_raw_parts_mut(values.add(thread() * length), length).sort_unstable();
    }
}
