//! The smallest useful kernel.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, stdarch_nvptx))]

support::trap_on_panic!();

support::kernels! {
    fn saxpy(a: f32, x: *const f32, y: *mut f32, n: usize) {
        let i = support::thread();
        if i < n {
            *y.add(i) += a * *x.add(i);
        }
    }
}
