//@ profile: release
//@ has: cvt.rzi.s32.f32
//@ has: cvt.rzi.u32.f32
//@ lacks: selp
//@ run: k/1 (2143289344) = 0 0
//@ run: k/1 (4290772993) = 0 0
//@ run: k/1 (2139095040) = 2147483647 4294967295
//@ run: k/1 (4286578688) = 2147483648 0
//@ run: k/1 (1329727488) = 2147483647 3255304192
//@ run: k/1 (3223322624) = 4294967294 0
//@ run: k/1 (1075838976) = 2 2
//@ run: k/1 (1) = 0 0
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

// The arguments are the bits of both NaNs, both infinities, 3,255,304,192, -2.5, 2.5 and a subnormal.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, bits: u64) {
    let x = f32::from_bits(bits as u32);
    *out = (x as i32 as u32).into();
    *out.add(1) = (x as u32).into();
}
