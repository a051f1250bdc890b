//! Asking NVIDIA's driver which GPUs this machine has.

#![allow(unsafe_code)]

use std::ffi::c_int;

use libloading::Library;
use warplink_target::{Arch, ArchSuffix, Version};

use crate::{entries, env, fingerprint};

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

fn missing(error: libloading::Error) -> String {
    format!("NVIDIA's driver is not installed: {error}")
}

/// Changes whenever this process could see other GPUs, and costs no start of the driver. `None`
/// where that cannot be told: without Linux's device files.
pub fn gpu_fingerprint() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let is_gpu = |path: &&std::path::PathBuf| path.to_string_lossy().ends_with(char::is_numeric);
    let devices = entries("/dev".as_ref(), "nvidia");
    let devices: Vec<String> =
        devices.iter().filter(is_gpu).map(|path| fingerprint(path)).collect();
    let choice =
        [env::CUDA_VISIBLE_DEVICES, env::CUDA_DEVICE_ORDER].map(|name| std::env::var_os(name.0));
    (!devices.is_empty()).then(|| format!("{boot} {devices:?} {choice:?}"))
}

/// The architectures of this machine's GPUs, or why there are none.
pub fn installed_gpus() -> Result<Vec<Arch>, String> {
    const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
    type Attribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int;
    // SAFETY: the signatures are those of `cuda.h`, and each pointer is to a live local. The
    // library is leaked because an initialized driver has threads running in it.
    unsafe {
        let driver = Box::leak(Box::new(Library::new(DRIVER).map_err(missing)?));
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

/// The CUDA release that this machine's driver supports, or why that cannot be told.
pub fn installed_driver() -> Result<Version, String> {
    type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut number = 0;
    // SAFETY: the signature is that of `cuda.h`, and the pointer is to a live local. The call
    // needs no `cuInit`, so it leaves no thread running in the library.
    let status = unsafe {
        let driver = Library::new(DRIVER).map_err(missing)?;
        driver.get::<GetVersion>(b"cuDriverGetVersion").map_err(missing)?(&mut number)
    };
    match (status, number.unsigned_abs()) {
        (0, number @ 1..) => Ok(Version::new(number / 1000, number % 1000 / 10)),
        _ => Err(format!("the driver does not tell its version (CUDA error {status})")),
    }
}
