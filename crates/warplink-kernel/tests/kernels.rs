//! The kernels of the GPU suite, on the CPU, against plain loops.

#![allow(unsafe_code, clippy::missing_safety_doc, reason = "some of the kernels can race")]

extern crate alloc;

#[path = "../../../gpu/kernels/src/features.rs"]
pub mod features;
#[path = "../../../gpu/kernels/src/typical.rs"]
pub mod typical;

include!("../../../gpu/kernels/cpu.rs");

#[test]
fn every_kernel_gives_what_a_plain_loop_does() {
    for (name, check) in CHECKS {
        println!("checking {name}");
        check(&mut Machine::default());
    }
}
