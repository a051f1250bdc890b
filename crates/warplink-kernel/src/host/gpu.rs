//! A GPU as a device, through cudarc.

use core::ffi::c_void;
use core::ptr::{dangling_mut, without_provenance_mut};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::format;
use std::sync::{Arc, Mutex, PoisonError};
use std::vec::Vec;

use cudarc::driver::sys::{CUfunction_attribute, CUresult};
use cudarc::driver::{
    CudaFunction, CudaModule, CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr,
    DevicePtrMut, DeviceSlice, DriverError, SyncOnDrop, result,
};
use cudarc::nvrtc::Ptx;

use super::{Argument, Device, Error, Grid, Launch, Passed, buffer_argument, sealed};
use crate::{Constant, Dim3, Plain};

/// A module of kernels on a GPU, with the stream that launches go to.
///
/// A launch returns once it is queued. If a kernel panics, the next call that waits for the GPU
/// prints the report and fails, and the context can no longer be used.
pub struct Gpu {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    /// The kernels that have been launched, by name and signature.
    kernels: Mutex<HashMap<(&'static str, u64), Kernel>>,
}

struct Kernel {
    function: CudaFunction,
    /// The most dynamic shared memory that the driver has been asked to allow.
    shared_bytes: u32,
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Error {
        Error::Driver(error)
    }
}

impl Gpu {
    /// Loads PTX, a cubin or a fatbin. The `load` that a build script writes is the safe way to call it.
    ///
    /// # Safety
    ///
    /// `image` must be linked from the same source as the kernels that are launched on the result.
    pub unsafe fn load(stream: &Arc<CudaStream>, image: &[u8]) -> Result<Gpu, Error> {
        // The driver reads PTX up to a zero byte.
        let module = stream.context().load_module(Ptx::from_binary([image, &[0]].concat()))?;
        Ok(Gpu { stream: stream.clone(), module, kernels: Mutex::default() })
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// A variable of the module's, as bytes.
    fn variable(&self, symbol: &str, shown: &str) -> Result<CudaViewMut<'_, u8>, Error> {
        self.stream.context().bind_to_thread()?;
        self.module.get_global(symbol, &self.stream).map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_NOT_FOUND => {
                Error::Refused(format!("the loaded module has no `{shown}`"))
            }
            _ => error.into(),
        })
    }

    fn kernel(&self, &Launch { name, signature, .. }: &Launch<'_>) -> Result<Kernel, Error> {
        let stored = self.variable(&format!("__warplink_signature_{name}"), name)?;
        let stored = self.stream.clone_dtoh(&stored)?;
        self.stream.synchronize()?;
        if stored != signature.to_le_bytes() {
            return Err(mismatch(name));
        }
        Ok(Kernel { function: self.module.load_function(name)?, shared_bytes: 0 })
    }
}

fn mismatch(name: &str) -> Error {
    Error::Refused(format!(
        "`{name}` has other types in the loaded module than here: \
         build the kernels for the GPU with the same features as for the host"
    ))
}

impl Device for Gpu {
    fn set<T: Plain>(&mut self, constant: &'static Constant<T>, value: &T) -> Result<(), Error> {
        let variable = self.variable(constant.name, constant.name)?;
        if variable.len() != size_of::<T>() {
            return Err(mismatch(constant.name));
        }
        let (address, _loan) = variable.device_ptr(&self.stream);
        self.stream.context().synchronize()?;
        // SAFETY: the sizes agree, and no kernel is running.
        unsafe { result::memcpy_htod_sync(address, core::slice::from_ref(value)) }?;
        Ok(self.stream.context().synchronize()?)
    }
}

impl sealed::Runs for Gpu {
    type Loan<'a> = Option<SyncOnDrop<'a>>;

    unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), Error> {
        let Grid { blocks, threads, shared_bytes } = launch.grid;
        self.stream.context().bind_to_thread()?;
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let kernel = match kernels.entry((launch.name, launch.signature)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.kernel(launch)?),
        };
        // A block gets over 48 KiB only on request.
        if shared_bytes > kernel.shared_bytes {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            kernel.function.set_attribute(limit, shared_bytes.try_into().unwrap_or(i32::MAX))?;
            kernel.shared_bytes = shared_bytes;
        }
        let addresses = launch.arguments.iter().flatten().flatten();
        let mut addresses: Vec<*mut c_void> = addresses.map(|at| at.cast_mut().cast()).collect();
        let [blocks, threads] = [blocks, threads].map(|Dim3 { x, y, z }| (x, y, z));
        let (function, stream) = (kernel.function.cu_function(), self.stream.cu_stream());
        // SAFETY: the caller's promise, and the kernel has the signature that the arguments are for.
        unsafe {
            result::launch_kernel(function, blocks, threads, shared_bytes, stream, &mut addresses)
        }?;
        Ok(())
    }
}

/// A buffer's start and length, and what tells cudarc afterwards that the stream has used it.
type Lent<'a, T> = Result<(*mut T, usize, Option<SyncOnDrop<'a>>), Error>;

fn lent<T>((address, loan): (u64, SyncOnDrop<'_>), length: usize) -> Lent<'_, T> {
    // An empty buffer may have no address, which a Rust slice must.
    let start =
        if length == 0 { dangling_mut() } else { without_provenance_mut::<T>(address as usize) };
    if !start.is_aligned() {
        return Err(Error::Refused("a buffer is not aligned for its type of element".into()));
    }
    Ok((start, length, Some(loan)))
}

fn check_context<T>(buffer: &impl DeviceSlice<T>, gpu: &Gpu) -> Result<(), Error> {
    if buffer.stream().context().cu_ctx() == gpu.stream.context().cu_ctx() {
        Ok(gpu.stream.context().bind_to_thread()?)
    } else {
        Err(Error::Refused("a buffer belongs to another CUDA context than the kernels".into()))
    }
}

fn lend<'a, T>(buffer: &'a impl DevicePtr<T>, gpu: &'a Gpu) -> Lent<'a, T> {
    check_context(buffer, gpu)?;
    lent(buffer.device_ptr(&gpu.stream), buffer.len())
}

fn lend_mut<'a, T>(buffer: &'a mut impl DevicePtrMut<T>, gpu: &'a Gpu) -> Lent<'a, T> {
    check_context(buffer, gpu)?;
    let length = buffer.len();
    lent(buffer.device_ptr_mut(&gpu.stream), length)
}

buffer_argument!(Gpu, [], &CudaSlice<T>, lend);
buffer_argument!(Gpu, [], &CudaView<'_, T>, lend);
buffer_argument!(Gpu, [], &CudaViewMut<'_, T>, lend);
buffer_argument!(Gpu, [], &mut CudaSlice<T>, lend_mut);
buffer_argument!(Gpu, [], &mut CudaViewMut<'_, T>, lend_mut);
