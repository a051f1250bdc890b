//@ profile: release
//@ warning: copied-barrier
//@ says: `activemask` in two arms
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, live: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize;
    let (is_live, mut value) = (thread < live as usize, 100);
    if is_live {
        value = out.add(64 + thread).read_volatile() as u32 + thread as u32;
    }
    let other: u32;
    core::arch::asm!("activemask.b32 {}; // {}", out(reg32) other, in(reg32) value);
    if is_live {
        out.add(thread).write_volatile(other.into());
    } else {
        out.add(thread).write_volatile(u64::from(other) + 1000);
    }
}
