//! Questions to a driver that the program has loaded. None of them initializes it or changes
//! anything. The signatures are those of `cuda.h`.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::calls::Thread;
use crate::objects::Known;
use crate::wire::kind;
use crate::{State, sys};

const COMPUTE_CAPABILITY: [usize; 2] = [75, 76];
const LONGEST_LOG: usize = 25_600;
const LOG_TAIL: usize = 2048;
const SWITCHES: [&core::ffi::CStr; 5] = [
    c"CUDA_VISIBLE_DEVICES",
    c"CUDA_MODULE_LOADING",
    c"CUDA_FORCE_PTX_JIT",
    c"CUDA_DISABLE_PTX_JIT",
    c"CUDA_CACHE_DISABLE",
];

pub struct Driver {
    /// The process for which each was last logged, which in a fork is its parent.
    version_of: AtomicUsize,
    gpus_of: AtomicUsize,
    /// `cuptiActivityFlushAll`, once CUPTI is recording JIT compilation.
    pub flush: AtomicUsize,
    unwinder: [AtomicUsize; 2],
}

impl Driver {
    /// `_Unwind_Backtrace` and `_Unwind_GetIP`. CUPTI needs libgcc_s, so they are there and stay.
    pub fn unwinder(&self, state: &State) -> [Option<usize>; 2] {
        [(0, &b"_Unwind_Backtrace"[..]), (1, b"_Unwind_GetIP")].map(|(index, name)| {
            if self.unwinder[index].load(Relaxed) == 0 {
                self.unwinder[index].store(state.objects.system_function(name)?, Relaxed);
            }
            Some(self.unwinder[index].load(Relaxed))
        })
    }
}

/// Calls a C function that takes `given`, which must be integers and pointers that it can use.
pub unsafe fn call<const N: usize>(function: usize, given: [usize; N]) -> usize {
    let mut arguments = [0; 4];
    arguments[..N].copy_from_slice(&given);
    // SAFETY: as the caller promises; a C function ignores further arguments.
    let function: extern "C" fn(usize, usize, usize, usize) -> usize =
        unsafe { core::mem::transmute(function) };
    function(arguments[0], arguments[1], arguments[2], arguments[3])
}

pub fn out<T: ?Sized>(place: &mut T) -> usize {
    (place as *mut T).cast::<u8>() as usize
}

/// Whether the driver has the function and it succeeded. The arguments are as for [`call`].
unsafe fn ask<const N: usize>(
    state: &State,
    thread: &Thread,
    name: &[u8],
    with: [usize; N],
) -> bool {
    let function = state.objects.of(Known::Driver).find_map(|driver| driver.function(name));
    thread.quiet.fetch_add(1, Relaxed);
    // SAFETY: as the caller promises.
    let result = function.map(|function| unsafe { call(function, with) } as u32);
    thread.quiet.fetch_sub(1, Relaxed);
    result == Some(0)
}

/// The index of the thread's GPU plus one, or 0.
pub fn current_device(state: &State, thread: &Thread) -> usize {
    let (mut context, mut device) = (0_usize, 0_u32);
    // SAFETY: each fills its one argument. With no context, the second would add to the driver's log.
    let known = unsafe {
        ask(state, thread, b"cuCtxGetCurrent", [out(&mut context)])
            && context != 0
            && ask(state, thread, b"cuCtxGetDevice", [out(&mut device)])
    };
    if known { device as usize + 1 } else { 0 }
}

pub fn name_error(state: &State, thread: &Thread, result: usize) {
    state.calls.once(state, &[kind::DRIVER_ERROR as usize, result], || {
        let texts = [&b"cuGetErrorName"[..], b"cuGetErrorString"].map(|function| {
            let mut text = 0_usize;
            // SAFETY: each gives a constant C string, or null.
            unsafe {
                ask(state, thread, function, [result, out(&mut text)]);
                sys::text(text)
            }
        });
        state.log.write(kind::DRIVER_ERROR, &[result], texts)
    });
}

/// Drivers from CUDA 12.9 keep the reasons for errors, as `CUDA_LOG_FILE` would show them.
pub fn copy_log(state: &State, thread: &Thread) {
    sys::with_buffer(LONGEST_LOG, |buffer| {
        let mut size = buffer.len();
        // SAFETY: it fills at most `size` bytes, and with no iterator takes nothing from the program.
        if unsafe { ask(state, thread, b"cuLogsDumpToMemory", [0, out(buffer), out(&mut size), 0]) }
            && let Some(text @ [_, ..]) = buffer.get(..size)
        {
            let cut = text.len().saturating_sub(LOG_TAIL);
            let start = text[..cut].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            state.log.write(kind::DRIVER_LOG, &[], [&text[start..], b""]);
        }
    });
}

/// Runs between two calls of the program, when the driver holds none of its locks for this thread.
pub fn catch_up(state: &State, thread: &Thread) {
    let Some(library) = state.objects.of(Known::Driver).next() else { return };
    let process = state.log.process();
    if state.driver.version_of.swap(process, Relaxed) != process {
        let mut version = 0_u32;
        // SAFETY: it fills its one argument.
        unsafe { ask(state, thread, b"cuDriverGetVersion", [out(&mut version)]) };
        sys::with_buffer(sys::PAGE, |buffer| {
            let words = [library.range.start, version as usize];
            state.log.write(kind::DRIVER, &words, [switches(state, buffer), b""]);
        });
    }
    let mut count = 0_u32;
    if state.driver.gpus_of.load(Relaxed) != process
        // SAFETY: it fills its one argument, or fails if the driver is not initialized.
        && unsafe { ask(state, thread, b"cuDeviceGetCount", [out(&mut count)]) }
        && state.driver.gpus_of.swap(process, Relaxed) != process
    {
        (0..count as usize).for_each(|index| describe_gpu(state, thread, index));
    }
    if let flush @ 1.. = state.driver.flush.load(Relaxed)
        && thread.may_have_compiled.swap(0, Relaxed) != 0
    {
        thread.quiet.fetch_add(1, Relaxed);
        // SAFETY: `cuptiActivityFlushAll` takes its flags.
        unsafe { call(flush, [0]) };
        thread.quiet.fetch_sub(1, Relaxed);
    }
}

fn describe_gpu(state: &State, thread: &Thread, index: usize) {
    let (mut device, mut name, mut capability) = (0_u32, [0_u8; 256], [0_u32; 2]);
    // SAFETY: each fills its first argument, the name with a C string of at most the size given.
    unsafe {
        ask(state, thread, b"cuDeviceGet", [out(&mut device), index]);
        ask(state, thread, b"cuDeviceGetName", [out(&mut name), name.len() - 1, device as usize]);
        for (part, which) in capability.iter_mut().zip(COMPUTE_CAPABILITY) {
            ask(state, thread, b"cuDeviceGetAttribute", [out(part), which, device as usize]);
        }
        let words = [index, capability[0] as usize, capability[1] as usize];
        state.log.write(kind::GPU, &words, [sys::text(name.as_ptr() as usize), b""]);
    }
}

/// `NAME=value` and a zero, for each switch that is set now: the program may have set it itself.
fn switches<'a>(state: &State, buffer: &'a mut [u8]) -> &'a [u8] {
    let Some(getenv) = state.objects.system_function(b"getenv") else { return &[] };
    let mut size = 0;
    for name in SWITCHES {
        // SAFETY: `getenv` takes a C string, and gives one or null.
        let value = unsafe { sys::text(call(getenv, [name.as_ptr() as usize])) };
        if !value.is_empty() {
            let entry = sys::join(&mut buffer[size..], &[name.to_bytes(), b"=", value]);
            size += entry.map_or(0, |entry| entry.count_bytes() + 1);
        }
    }
    &buffer[..size]
}
