#![no_std]

use warplink_kernel::prelude::*;

/// `y = a * x + y`, with one thread for each element.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &PerThread<f32>) {
    if let Some(y) = y.own() {
        y.set(a * x[thread::global().x] + y.get());
    }
}

#[cfg(test)]
mod tests {
    use warplink_kernel::host::{Cpu, Grid};

    #[test]
    fn saxpy_scales_and_adds() {
        let (x, mut y) = ([1.0, 2.0, 3.0], [10.0, 20.0, 30.0]);
        super::saxpy(&Cpu::new(), Grid::covering(3, 32), 2.0, &x, &mut y).unwrap();
        assert_eq!(y, [12.0, 24.0, 36.0]);
    }
}
