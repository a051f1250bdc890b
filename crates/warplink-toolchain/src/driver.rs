//! Asking NVIDIA's driver which GPUs this machine has.

#![allow(unsafe_code)]

use std::ffi::c_int;

use libloading::Library;
use warplink_target::{Arch, ArchSuffix};

/// The architectures of this machine's GPUs, or why there are none.
pub fn installed_gpus() -> Result<Vec<Arch>, String> {
    const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
    type Attribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int;
    let missing = |error| format!("NVIDIA's driver is not installed: {error}");
    // SAFETY: the signatures are those of `cuda.h`, and each pointer is to a live local. The
    // library is leaked because an initialized driver has threads running in it.
    unsafe {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let driver = Box::leak(Box::new(Library::new(name).map_err(missing)?));
        let init = driver.get::<unsafe extern "C" fn(u32) -> c_int>(b"cuInit").map_err(missing)?;
        let attribute = driver.get::<Attribute>(b"cuDeviceGetAttribute").map_err(missing)?;
        let status = init(0);
        let arch = |device| {
            let [major, minor] = COMPUTE_CAPABILITY.map(|which| {
                let mut value = 0;
                (attribute(&mut value, which, device) == 0).then_some(value.unsigned_abs())
            });
            Some(Arch::new(major? * 10 + minor?, ArchSuffix::None))
        };
        let gpus: Vec<Arch> = (0..64).map_while(arch).collect();
        if gpus.is_empty() {
            Err(format!("the driver sees no GPU (CUDA error {status})"))
        } else {
            Ok(gpus)
        }
    }
}
