//! As much of the CUDA driver API as the suite needs.

use std::ffi::{c_char, c_void, CString};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;

use anyhow::{ensure, Context, Result};
use libloading::Library;

type Handle = *mut c_void;

/// `CU_LIMIT_STACK_SIZE`.
const STACK_SIZE: u32 = 0;

static DRIVER: OnceLock<Library> = OnceLock::new();

/// Calls a driver function, with each argument's C type given.
macro_rules! cuda {
    ($name:ident($($value:expr => $ty:ty),*)) => {{
        let driver = DRIVER.get().context("the driver is not loaded")?;
        let symbol = stringify!($name).as_bytes();
        // SAFETY: the types are those of `cuda.h`, and each pointer is valid for the call.
        let status = unsafe { driver.get::<unsafe extern "C" fn($($ty),*) -> i32>(symbol)?($($value),*) };
        ensure!(status == 0, "{} gave CUDA error {status}", stringify!($name));
    }};
}

/// Makes the first GPU current.
pub fn start() -> Result<()> {
    // SAFETY: NVIDIA's driver is safe to load.
    let library = unsafe { Library::new("libcuda.so.1") }?;
    DRIVER.get_or_init(|| library);
    let mut context = null_mut();
    cuda!(cuInit(0 => u32));
    cuda!(cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => i32));
    cuda!(cuCtxSetCurrent(context => Handle));
    Ok(())
}

pub struct Module(Handle);

impl Module {
    /// The stack limit stays at the driver's default, unless a file beside the module has the figure
    /// that its link advised.
    pub fn load(path: &Path) -> Result<Module> {
        if let Ok(advised) = std::fs::read_to_string(format!("{}.stack", path.display())) {
            let (advised, mut limit) = (advised.parse::<usize>()?, 0);
            cuda!(cuCtxGetLimit(&mut limit => *mut usize, STACK_SIZE => u32));
            cuda!(cuCtxSetLimit(STACK_SIZE => u32, limit.max(advised) => usize));
        }
        let mut image = std::fs::read(path).with_context(|| path.display().to_string())?;
        image.push(0);
        let mut handle = null_mut();
        cuda!(cuModuleLoadData(&mut handle => *mut Handle, image.as_ptr() => *const u8));
        Ok(Module(handle))
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (mut handle, name) = (null_mut(), CString::new(name)?);
        cuda!(cuModuleGetFunction(&mut handle => *mut Handle, self.0 => Handle, name.as_ptr() => *const c_char));
        Ok(Kernel(handle))
    }
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 2],
    pub threads: [u32; 2],
    pub shared: u32,
}

impl Grid {
    /// Exactly this many threads: up to 256, or a multiple of that.
    pub fn of(threads: usize) -> Grid {
        Grid {
            blocks: [threads.div_ceil(256) as u32, 1],
            threads: [threads.min(256) as u32, 1],
            shared: 0,
        }
    }
}

pub struct Kernel(Handle);

impl Kernel {
    /// Each argument is in the low bytes of a word.
    fn enqueue(&self, grid: Grid, arguments: &[u64]) -> Result<()> {
        let pointers: Vec<*const u64> = arguments.iter().map(std::ptr::from_ref).collect();
        let Grid { blocks, threads, shared } = grid;
        cuda!(cuLaunchKernel(
            self.0 => Handle, blocks[0] => u32, blocks[1] => u32, 1 => u32, threads[0] => u32,
            threads[1] => u32, 1 => u32, shared => u32, null_mut() => Handle,
            pointers.as_ptr() => *const *const u64, null_mut() => Handle
        ));
        Ok(())
    }

    pub fn launch(&self, grid: Grid, arguments: &[u64]) -> Result<()> {
        self.enqueue(grid, arguments)?;
        cuda!(cuCtxSynchronize());
        Ok(())
    }

    /// The microseconds between device events around a launch. With `warm_up` an untimed one goes first, so
    /// that the GPU is busy while the timed one is queued.
    pub fn time(&self, grid: Grid, arguments: &[u64], warm_up: bool) -> Result<f64> {
        let (mut events, mut milliseconds) = ([null_mut(); 2], 0.0);
        for event in &mut events {
            cuda!(cuEventCreate(event => *mut Handle, 0 => u32));
        }
        if warm_up {
            self.enqueue(grid, arguments)?;
        }
        cuda!(cuEventRecord(events[0] => Handle, null_mut() => Handle));
        self.enqueue(grid, arguments)?;
        cuda!(cuEventRecord(events[1] => Handle, null_mut() => Handle));
        cuda!(cuCtxSynchronize());
        cuda!(cuEventElapsedTime(&mut milliseconds => *mut f32, events[0] => Handle, events[1] => Handle));
        for event in events {
            cuda!(cuEventDestroy_v2(event => Handle));
        }
        Ok(f64::from(milliseconds) * 1000.0)
    }
}

/// An array with one copy on each side. `T` must be plain data.
pub struct Buffer<T> {
    pub host: Vec<T>,
    pub address: u64,
}

impl<T: Copy> Buffer<T> {
    pub fn new(host: Vec<T>) -> Result<Self> {
        let mut address = 0;
        cuda!(cuMemAlloc_v2(&mut address => *mut u64, size_of_val(&host[..]) => usize));
        let buffer = Buffer { host, address };
        buffer.upload().map(|()| buffer)
    }

    pub fn upload(&self) -> Result<()> {
        let size = size_of_val(&self.host[..]);
        cuda!(cuMemcpyHtoD_v2(self.address => u64, self.host.as_ptr() => *const T, size => usize));
        Ok(())
    }

    pub fn download(&self) -> Result<Vec<T>> {
        let (mut copy, size) = (self.host.clone(), size_of_val(&self.host[..]));
        cuda!(cuMemcpyDtoH_v2(copy.as_mut_ptr() => *mut T, self.address => u64, size => usize));
        Ok(copy)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let free = || {
            cuda!(cuMemFree_v2(self.address => u64));
            Ok(())
        };
        // After a fault the context is gone, and the memory with it.
        let _: Result<()> = free();
    }
}
