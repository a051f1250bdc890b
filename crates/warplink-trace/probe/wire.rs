//! The log that every traced process appends to. The probe and its reader both compile this file.
//! It never outlives a run, so it may change freely.
//!
//! A record is [`HEAD`] bytes and then two strings, padded to 8 bytes:
//!
//! ```text
//! 0 u32 size   4 u32 kind   8 u32 process   12 u32 thread   16 u64 time   24 u64 count
//! 32 u32 size of the text   36 u32 size of the second text   40 u64 × WORDS
//! ```
//!
//! The size is written first and the kind last, so a killed writer leaves zeros or a record of kind 0.

pub const WORDS: usize = 9;
pub const HEAD: usize = 40 + 8 * WORDS;

/// The log starts with these numbers: where the next record goes, how much of the file has disk
/// space behind it, and how many records found no room.
pub const NEXT: usize = 0;
pub const BACKED: usize = 8;
pub const LOST: usize = 16;
pub const FIRST_RECORD: usize = 64;

/// Marks the place in the probe's file that takes its settings, each ended by a zero.
pub const SETTINGS_MARK: &[u8; 24] = b"warplink probe settings:";
pub const SETTINGS_SIZE: usize = 8192;

/// The spare bytes of static thread-local storage that every program starts with; `room.rs` says why.
/// Many more would not fit the smallest threads' stacks.
pub const ROOM: usize = 6144;
pub const ROOM_TUNABLE: &str = "glibc.rtld.optional_static_tls=";

/// The order of the settings.
pub mod setting {
    pub const LOG: usize = 0;
    pub const PROBE: usize = 1;
    /// Three of `NAME=value`, for the environment of every program. One may be empty.
    pub const VARIABLES: usize = 2;
    /// The CUPTI that the user chose, if any, and then others to try.
    pub const CHOSEN_CUPTI: usize = 5;
}

/// The kinds of record, with their words and texts. A library is known by an address in it.
pub mod kind {
    /// pid, parent's pid, the process that it is a fork of; the arguments
    pub const PROCESS: u32 = 1;
    /// start, end, bias, flags, requester, `LA_SER_*`, inode, size, modification time; path
    pub const LOAD: u32 = 2;
    /// start
    pub const UNLOAD: u32 = 3;
    /// A copy of the image that the thread's next failing call was given.
    pub const IMAGE: u32 = 4;
    /// start. The library has been relocated, and its constructors come next.
    pub const READY: u32 = 5;
    /// user, address, relocation type, 1 if the user may have a definition too; symbol
    pub const BINDING: u32 = 6;
    /// handle, runtime, data, start time
    pub const FATBIN: u32 = 7;
    /// fatbin's handle, runtime, host address; symbol
    pub const KERNEL: u32 = 8;
    /// fatbin's handle, runtime, host address, size; symbol
    pub const VARIABLE: u32 = 9;
    /// result, flags, caller, runtime, subject, output, stub, start time, device + 1; function, name
    pub const CALL: u32 = 10;
    /// caller, its runtime, stub, the stub's runtime
    pub const DROPPED: u32 = 11;
    /// caller, outer subject, inner subject, start time, size, kernels; ELF header, some kernels
    pub const MODULE: u32 = 12;
    /// start time, end time, `CUpti_ActivityJitOperationType`, `CUpti_ActivityJitEntryType`
    pub const JIT: u32 = 13;
    /// driver, version; the environment's switches
    pub const DRIVER: u32 = 14;
    /// index, major, minor; name
    pub const GPU: u32 = 15;
    /// The end of the driver's own log, after a failing call.
    pub const DRIVER_LOG: u32 = 16;
    /// library or 0, result of subscribing, result of asking for JIT records
    pub const CUPTI: u32 = 17;
    /// runtime; function
    pub const UNHOOKED: u32 = 18;
    /// result; name, description
    pub const DRIVER_ERROR: u32 = 19;
    /// pid; path. Its count becomes 0 if the program could not be run.
    pub const EXEC: u32 = 20;
}

/// The flags of a library.
pub mod flag {
    pub const DEVICE_CODE: u64 = 1;
    /// It imports from the runtime or the driver.
    pub const CALLS_CUDA: u64 = 2;
    /// It holds a runtime, whose functions are hooked.
    pub const RUNTIME: u64 = 4;
    /// It leaves registration to a shared runtime.
    pub const IMPORTS_RUNTIME: u64 = 8;
    pub const DRIVER: u64 = 16;
    pub const PROGRAM: u64 = 32;
    pub const UNREADABLE: u64 = 64;
    /// It imports what a static runtime does, which may be all that shows of one.
    pub const LIKE_RUNTIME: u64 = 128;
    pub const SHARED_RUNTIME: u64 = 256;
    /// It is the driver's copy of the probe.
    pub const PROBE: u64 = 512;
}

/// The flags of a call.
pub const NESTED: u64 = 1;
pub const OF_DRIVER: u64 = 2;

pub const R_X86_64_64: u64 = 1;
pub const R_X86_64_GLOB_DAT: u64 = 6;
pub const R_X86_64_JUMP_SLOT: u64 = 7;
/// Stands for a relocation type where a symbol was bound by `dlsym`.
pub const DLSYM: u64 = 1 << 32;

/// CUPTI's `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`, and a result for a missing function.
pub const MULTIPLE_SUBSCRIBERS: u32 = 39;
pub const NOT_FOUND: u32 = u32::MAX;

/// What the subject of a call is.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    Launch,
    Kernel,
    Variable,
    /// An image in memory, or a file. The first argument receives a handle.
    Load,
    /// A handle or a host address. The first argument receives another handle.
    Find,
    /// It has none, but is where a program usually learns that CUDA does not work.
    Plain,
}

/// A function that is about a kernel, a variable or an image.
pub struct Api {
    pub name: &'static str,
    pub role: Role,
    /// Which word of the arguments is the subject, and which is a name.
    pub subject: Option<usize>,
    pub text: Option<usize>,
}

const fn api(name: &'static str, role: Role, subject: usize) -> Api {
    Api { name, role, subject: Some(subject), text: None }
}

const fn file(name: &'static str) -> Api {
    Api { name, role: Role::Load, subject: None, text: Some(1) }
}

const fn plain(name: &'static str) -> Api {
    Api { name, role: Role::Plain, subject: None, text: None }
}

const fn by_name(name: &'static str) -> Api {
    Api { name, role: Role::Find, subject: Some(1), text: Some(2) }
}

/// From `cuda_runtime_api.h`, `crt/device_functions.h` and CUPTI's `generated_cuda_meta.h`.
pub static APIS: &[Api] = &[
    api("cudaLaunchKernel", Role::Launch, 0),
    api("__cudaLaunchKernel", Role::Launch, 0),
    api("cudaLaunchKernelExC", Role::Launch, 1),
    api("cudaLaunchCooperativeKernel", Role::Launch, 0),
    api("__cudaGetKernel", Role::Find, 1),
    api("cudaGetKernel", Role::Find, 1),
    api("cudaGetFuncBySymbol", Role::Find, 1),
    api("cudaFuncGetAttributes", Role::Kernel, 1),
    api("cudaFuncSetAttribute", Role::Kernel, 0),
    api("cudaFuncSetCacheConfig", Role::Kernel, 0),
    api("cudaOccupancyMaxActiveBlocksPerMultiprocessor", Role::Kernel, 1),
    api("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", Role::Kernel, 1),
    api("cudaMemcpyToSymbol", Role::Variable, 0),
    api("cudaMemcpyToSymbolAsync", Role::Variable, 0),
    api("cudaMemcpyFromSymbol", Role::Variable, 1),
    api("cudaMemcpyFromSymbolAsync", Role::Variable, 1),
    api("cudaGetSymbolAddress", Role::Variable, 1),
    api("cudaGetSymbolSize", Role::Variable, 1),
    api("cudaLibraryLoadData", Role::Load, 1),
    file("cudaLibraryLoadFromFile"),
    by_name("cudaLibraryGetKernel"),
    plain("cudaGetDeviceCount"),
    plain("cudaSetDevice"),
    plain("cudaMalloc"),
    plain("cudaDeviceSynchronize"),
    api("cuLaunchKernel", Role::Launch, 0),
    api("cuLaunchKernelEx", Role::Launch, 1),
    api("cuLaunchCooperativeKernel", Role::Launch, 0),
    api("cuFuncGetAttribute", Role::Kernel, 2),
    api("cuFuncSetAttribute", Role::Kernel, 0),
    api("cuFuncLoad", Role::Kernel, 0),
    api("cuKernelGetName", Role::Kernel, 1),
    api("cuKernelGetAttribute", Role::Kernel, 2),
    api("cuKernelSetAttribute", Role::Kernel, 1),
    api("cuOccupancyMaxActiveBlocksPerMultiprocessor", Role::Kernel, 1),
    api("cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", Role::Kernel, 1),
    api("cuLibraryLoadData", Role::Load, 1),
    api("cuModuleLoadData", Role::Load, 1),
    api("cuModuleLoadDataEx", Role::Load, 1),
    api("cuModuleLoadFatBinary", Role::Load, 1),
    file("cuLibraryLoadFromFile"),
    file("cuModuleLoad"),
    by_name("cuLibraryGetKernel"),
    by_name("cuModuleGetFunction"),
    api("cuLibraryGetModule", Role::Find, 1),
    api("cuKernelGetFunction", Role::Find, 1),
];

/// A function's name without a suffix such as `_ptsz` or `_v2`.
pub fn base_name(name: &[u8]) -> &[u8] {
    let end = name.iter().skip(2).position(|byte| *byte == b'_');
    end.map_or(name, |end| &name[..end + 2])
}

pub fn find_api(name: &[u8]) -> Option<&'static Api> {
    let name = base_name(name);
    APIS.iter().find(|api| api.name.as_bytes() == name)
}

/// Whether a symbol is named as the runtime's or the driver's functions are.
pub fn is_cuda_function(name: &[u8]) -> bool {
    let follows = |start: &[u8]| {
        name.strip_prefix(start).and_then(|rest| rest.first()).is_some_and(u8::is_ascii_uppercase)
    };
    follows(b"cu") || follows(b"cuda") || follows(b"__cuda")
}
