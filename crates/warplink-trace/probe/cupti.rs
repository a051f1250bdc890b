//! The copy of the probe that the driver loads. The numbers and layouts are those of
//! `cupti_callbacks.h` and `cupti_activity.h`, and the tests compile against those.

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::calls::{self, Call, Thread};
use crate::driver::{call, out};
use crate::elf::{self, Elf};
use crate::objects::{Known, Object};
use crate::wire::{self, MULTIPLE_SUBSCRIBERS, NOT_FOUND, kind, setting};
use crate::{State, log, state, sys};

const DOMAIN_DRIVER_API: u32 = 1;
const DOMAIN_RUNTIME_API: u32 = 2;
const DOMAIN_RESOURCE: u32 = 3;
const RESOURCE_MODULE_LOADED: u32 = 6;
const API_ENTER: u32 = 0;
pub const ACTIVITY_KIND_JIT: u32 = 52;
/// Room for enough of a cubin's kernels to tell its fatbin by.
const NAMES: usize = 8192;
const RTLD_NOW: usize = 2;
const BUFFER: usize = 1 << 16;
const SONAMES: [&[u8]; 3] = [b"libcupti.so.13", b"libcupti.so.12", b"libcupti.so"];
/// From the folder of a runtime: beside it, then in pip's layout for CUDA 12 and NVIDIA's own.
const NEARBY: [&[u8]; 4] =
    [b"", b"../../cuda_cupti/lib/", b"../extras/CUPTI/lib64/", b"../../../extras/CUPTI/lib64/"];

static NEXT_RECORD: AtomicUsize = AtomicUsize::new(0);
static TIMESTAMP: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
struct CallbackData {
    site: u32,
    function: usize,
    parameters: *const usize,
    result: *const u32,
    /// Never read: after a failed launch it has been seen to be invalid.
    symbol: usize,
    context: usize,
    context_id: u32,
    correlation: *mut usize,
}

#[repr(C)]
struct ResourceData {
    context: usize,
    stream: usize,
    module: *const ModuleData,
}

#[repr(C)]
struct ModuleData {
    id: u32,
    size: usize,
    cubin: *const u8,
}

#[repr(C)]
struct JitRecord {
    kind: u32,
    entry: u32,
    operation: u32,
    device: u32,
    start: usize,
    end: usize,
}

/// The driver calls this from `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    let Some(state) = state() else { return 1 };
    if state.subscription.is_the_programs.load(Relaxed) {
        state.log.write(kind::CUPTI, &[0, MULTIPLE_SUBSCRIBERS as usize], [b""; 2]);
        return 1;
    }
    let mut outcome = [0, NOT_FOUND as usize, 0];
    // There can be one subscriber, so another copy of CUPTI would fail in the same way.
    let mut attempt = |path: &CStr| {
        open(state, path).is_some_and(|cupti| {
            let (subscribed, jit) = subscribe(state, cupti);
            outcome = [cupti.range.start, subscribed as usize, jit as usize];
            matches!(subscribed, 0 | MULTIPLE_SUBSCRIBERS)
        })
    };
    sys::with_buffer(2 * sys::PAGE, |buffer| {
        let mut settings = log::settings().skip(setting::CHOSEN_CUPTI);
        let chosen = settings.next().unwrap_or_default();
        let mut attempt =
            |parts: &[&[u8]]| sys::join(buffer, parts).is_some_and(&mut attempt).then_some(());
        if !chosen.is_empty() {
            return attempt(&[chosen.to_bytes()]);
        }
        let folders = state.objects.of(Known::Runtime).filter_map(|runtime| {
            Some(&runtime.path[..=runtime.path.iter().rposition(|byte| *byte == b'/')?])
        });
        let mut nearby = folders.flat_map(|folder| {
            NEARBY.iter().flat_map(move |step| SONAMES.map(|name| [folder, step, name]))
        });
        let mut given = settings.take_while(|path| !path.is_empty());
        (state.objects.of(Known::Cupti).find_map(|loaded| attempt(&[loaded.path])))
            .or_else(|| nearby.find_map(|parts| attempt(&parts)))
            .or_else(|| given.find_map(|path| attempt(&[path.to_bytes()])))
            .or_else(|| SONAMES.iter().find_map(|name| attempt(&[name])))
    });
    state.log.write(kind::CUPTI, &outcome, [b""; 2]);
    1
}

fn open(state: &State, path: &CStr) -> Option<&'static Object> {
    let [dlopen, dlsym, dlerror] =
        [&b"dlopen"[..], b"dlsym", b"dlerror"].map(|name| state.objects.system_function(name));
    // SAFETY: the signatures are those of `dlfcn.h`. A failure's message is taken, so that the
    // program does not find it.
    let address = unsafe {
        let handle = call(dlopen?, [path.as_ptr() as usize, RTLD_NOW]);
        let name = c"cuptiSubscribe".as_ptr() as usize;
        let address = if handle == 0 { 0 } else { call(dlsym?, [handle, name]) };
        call(dlerror?, []);
        address
    };
    state.objects.at(address)
}

/// The results of subscribing, and of asking for records of JIT compilation.
fn subscribe(state: &State, cupti: &Object) -> (u32, u32) {
    let run = |name: &[u8], arguments: [usize; 4]| {
        // SAFETY: each use below follows the function's signature.
        match cupti.function(name).map_or(NOT_FOUND, |at| unsafe { call(at, arguments) } as u32) {
            0 => Ok(()),
            error => Err(error),
        }
    };
    let mut subscriber = 0_usize;
    let callbacks =
        run(b"cuptiSubscribe", [out(&mut subscriber), callback as *const () as _, 0, 0])
            .and_then(|()| run(b"cuptiEnableDomain", [1, subscriber, DOMAIN_DRIVER_API as _, 0]))
            .and_then(|()| run(b"cuptiEnableDomain", [1, subscriber, DOMAIN_RUNTIME_API as _, 0]))
            .and_then(|()| {
                let module = [1, subscriber, DOMAIN_RESOURCE as _, RESOURCE_MODULE_LOADED as _];
                run(b"cuptiEnableCallback", module)
            });
    let activity = callbacks.and_then(|()| {
        state.subscription.handle.store(subscriber, Relaxed);
        state.subscription.library.store(cupti.range.start, Relaxed);
        let find = |name: &[u8]| cupti.function(name).ok_or(NOT_FOUND);
        NEXT_RECORD.store(find(b"cuptiActivityGetNextRecord")?, Relaxed);
        TIMESTAMP.store(find(b"cuptiGetTimestamp")?, Relaxed);
        let buffers = [give_buffer as *const () as _, take_buffer as *const () as _, 0, 0];
        run(b"cuptiActivityRegisterCallbacks", buffers)?;
        run(b"cuptiActivityEnable", [ACTIVITY_KIND_JIT as _, 0, 0, 0])?;
        state.driver.flush.store(find(b"cuptiActivityFlushAll")?, Relaxed);
        Ok(())
    });
    (callbacks.err().unwrap_or(0), activity.err().unwrap_or(0))
}

extern "C" fn callback(_: usize, domain: u32, id: u32, data: usize) {
    let Some(state) = state() else { return };
    let Some(thread) = state.calls.thread().filter(|thread| thread.quiet.load(Relaxed) == 0) else {
        return;
    };
    // SAFETY: CUPTI passes the structure that belongs to the domain, valid during the callback.
    unsafe {
        match (domain, id) {
            (DOMAIN_RUNTIME_API, _) if thread.hooks.load(Relaxed) != 0 => {}
            (DOMAIN_DRIVER_API | DOMAIN_RUNTIME_API, _) => {
                api(state, thread, &*(data as *const CallbackData), domain == DOMAIN_DRIVER_API)
            }
            (DOMAIN_RESOURCE, RESOURCE_MODULE_LOADED) => {
                let module = (*(data as *const ResourceData)).module.as_ref();
                let module = module.filter(|module| !module.cubin.is_null());
                let cubin = module.map(|m| core::slice::from_raw_parts(m.cubin, m.size));
                loaded(state, thread, cubin.unwrap_or_default());
            }
            _ => {}
        }
    }
}

/// Whether the function returns a `cudaError_t` or a `CUresult`.
fn returns_error(function: &[u8]) -> bool {
    match wire::base_name(function) {
        b"__cudaLaunchKernel" | b"__cudaGetKernel" | b"__cudaPopCallConfiguration" => true,
        b"cudaGetErrorName" | b"cudaGetErrorString" | b"cudaCreateChannelDesc" => false,
        other => !other.starts_with(b"__"),
    }
}

/// `data` must be what CUPTI has just passed for a call.
unsafe fn api(state: &State, thread: &Thread, data: &CallbackData, of_driver: bool) {
    // SAFETY: the name is a constant C string.
    let function = unsafe { sys::text(data.function) };
    if !returns_error(function) {
        return;
    }
    let api = wire::find_api(function);
    // CUPTI's headers give no layout for the parameters of `__cuda*`.
    let known = if function.starts_with(b"__") || data.parameters.is_null() { None } else { api };
    let arguments = known.map_or(&[][..], |api| {
        let count = api.subject.max(api.text).map_or(0, |last| last + 1);
        // SAFETY: the function's parameter structure has at least the words that `api` names.
        unsafe { core::slice::from_raw_parts(data.parameters, count) }
    });
    let mut call = Call { of_driver, ..Call::new(function, api, arguments) };
    // SAFETY: CUPTI keeps this word from a call's entry to its exit, and the result at the exit.
    unsafe {
        let kept = data.correlation.as_mut();
        if data.site == API_ENTER {
            call.start = sys::now();
            kept.into_iter().for_each(|kept| *kept = call.start);
            thread.enter(&call);
        } else {
            // The call in which the driver was initialized has no entry.
            let kept = if thread.depth.load(Relaxed) > 0 { kept } else { None };
            call.start = kept.map_or(0, |kept| *kept);
            if function.starts_with(b"cuLink") {
                thread.has_news.store(1, Relaxed);
                thread.may_have_compiled.store(1, Relaxed);
            }
            call.finish(state, thread, data.result.as_ref().copied().unwrap_or(0));
        }
    }
}

fn loaded(state: &State, thread: &Thread, cubin: &[u8]) {
    let within = |word: &AtomicUsize| match thread.depth.load(Relaxed) {
        0 => 0,
        _ => word.load(Relaxed),
    };
    let symbols = Elf::parse(cubin).map(|elf| elf.symbols(elf::SYMTAB)).unwrap_or_default();
    let kernels = || symbols.iter().filter(|symbol| symbol.is_kernel());
    let words = [
        calls::caller(state, thread),
        within(&thread.outer_subject),
        within(&thread.inner_subject),
        within(&thread.outer_start),
        cubin.len(),
        kernels().count(),
    ];
    sys::with_buffer(NAMES, |buffer| {
        let mut size = 0;
        for kernel in kernels().take(64) {
            let name = sys::join(&mut buffer[size..], &[kernel.name()]);
            size += name.map_or(0, |name| name.count_bytes() + 1);
        }
        let header = cubin.get(..64).unwrap_or_default();
        state.log.write(kind::MODULE, &words, [header, &buffer[..size]]);
    });
    thread.has_news.store(1, Relaxed);
    thread.may_have_compiled.store(1, Relaxed);
}

extern "C" fn give_buffer(buffer: &mut usize, size: &mut usize, most_records: &mut usize) {
    *buffer = sys::allocate(0, BUFFER).unwrap_or(0);
    (*size, *most_records) = (if *buffer == 0 { 0 } else { BUFFER }, 0);
}

extern "C" fn take_buffer(_: usize, _: u32, buffer: usize, size: usize, valid: usize) {
    let (mut record, mut theirs) = (core::ptr::null::<JitRecord>(), 0_usize);
    // SAFETY: the signatures are CUPTI's, every record starts with its kind, and the buffer is one
    // from `give_buffer` that CUPTI has finished with.
    unsafe {
        call(TIMESTAMP.load(Relaxed), [out(&mut theirs)]);
        let offset = sys::now().wrapping_sub(theirs);
        while call(NEXT_RECORD.load(Relaxed), [buffer, valid, out(&mut record)]) as u32 == 0 {
            if let (Some(state), ACTIVITY_KIND_JIT) = (state(), *record.cast::<u32>()) {
                let JitRecord { start, end, operation, entry, .. } = *record;
                let [start, end] =
                    [start, end].map(|t| if t == 0 { 0 } else { t.wrapping_add(offset) });
                let words = [start, end, operation as usize, entry as usize];
                state.log.write(kind::JIT, &words, [b""; 2]);
            }
        }
        if size == BUFFER {
            sys::unmap(buffer, BUFFER);
        }
    }
}
