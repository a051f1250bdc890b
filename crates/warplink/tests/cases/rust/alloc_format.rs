//@ except-llvm: 19 20 (their `core` formats without recursion)
//@ warning: unbounded-stack
//@ has: .entry k
//@ has: malloc
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern crate alloc;
extern "C" {
    fn malloc(n: usize) -> *mut u8;
    fn free(p: *mut u8);
}
struct A;
unsafe impl core::alloc::GlobalAlloc for A {
    unsafe fn alloc(&self, l: core::alloc::Layout) -> *mut u8 {
        malloc(l.size())
    }
    unsafe fn dealloc(&self, p: *mut u8, _: core::alloc::Layout) {
        free(p)
    }
}
#[global_allocator]
static G: A = A;
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut usize) {
    *o = alloc::format!("{} {}", *o, *o as f32).len()
}
