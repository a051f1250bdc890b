// compiler_builtins has these too, in software, and computes `cbrtf` in `f64`.
//@ has: ex2.approx
//@ has: lg2.approx
//@ lacks: compiler_builtins
//@ lacks: .f64
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern "C" {
    fn tanhf(x: f32) -> f32;
    fn erff(x: f32) -> f32;
    fn atan2f(y: f32, x: f32) -> f32;
    fn cbrtf(x: f32) -> f32;
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f32) {
    *o = atan2f(tanhf(*o), erff(cbrtf(*o)))
}
