//! The functions of rtld-audit(7), through which the loader tells of each library.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::detour::Patcher;
use crate::elf::{self, Elf, Section, Symbols};
use crate::objects::{Known, Object};
use crate::sys::{self, File, Status};
use crate::wire::{self, flag, kind, setting};
use crate::{STATE, State, bindings, exec, handover, log, room, runtime, state};

const LA_ACT_CONSISTENT: u32 = 0;
const LA_FLG_BINDTO_AND_BINDFROM: u32 = 3;
const LA_SYMB_DLSYM: u32 = 8;
const PATH_MAX: usize = 4096;

/// Who asked for the library that the loader is looking for, and where it looked last.
static REQUESTER: AtomicUsize = AtomicUsize::new(0);
static SEARCHED: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

#[repr(C)]
pub struct LinkMap {
    bias: usize,
    name: usize,
    dynamic: usize,
}

/// The loader's word for each object. It starts as another pointer, so the probe's own are odd.
#[repr(transparent)]
pub struct Cookie(AtomicUsize);

impl Cookie {
    fn object(&self) -> Option<&'static Object> {
        let word = self.0.load(Relaxed);
        // SAFETY: only `la_objopen` stores an odd word, which is an object's address plus one.
        (word & 1 == 1).then(|| unsafe { &*((word - 1) as *const Object) })
    }
}

unsafe extern "C" {
    /// The linker's name for the start of this copy of the probe.
    static __ehdr_start: u8;
}

#[unsafe(no_mangle)]
pub extern "C" fn la_version(offered: u32) -> u32 {
    if let Some(address) = sys::allocate(0, size_of::<State>()) {
        // SAFETY: zeros are a valid `State`, and the pages are never unmapped.
        let state = unsafe { &*(address as *const State) };
        if state.log.open().is_some() {
            STATE.store(address as *mut State, Release);
        }
    }
    offered.min(2)
}

#[unsafe(no_mangle)]
pub extern "C" fn la_objsearch(name: usize, requester: &Cookie, place: u32) -> usize {
    REQUESTER.store(requester.object().map_or(0, |object| object.range.start), Relaxed);
    SEARCHED.store(place as usize, Relaxed);
    name
}

/// The object is mapped, but none of its code has run and it is not yet relocated.
#[unsafe(no_mangle)]
pub extern "C" fn la_objopen(map: &LinkMap, namespace: isize, cookie: &Cookie) -> u32 {
    let opened = state().and_then(|state| {
        sys::with_buffer(16 * PATH_MAX, |buffer| open(state, map, namespace == 0, buffer))?
    });
    let Some(object) = opened else { return 0 };
    cookie.0.store(object as *const Object as usize + 1, Relaxed);
    if object.uses_cuda() || object.known == Known::Driver { LA_FLG_BINDTO_AND_BINDFROM } else { 0 }
}

#[unsafe(no_mangle)]
pub extern "C" fn la_objclose(cookie: &Cookie) -> u32 {
    let (Some(state), Some(object)) = (state(), cookie.object()) else { return 0 };
    // At exit the loader closes the program and then every library, but unmaps none.
    IS_EXITING.fetch_or(object.flags & flag::PROGRAM != 0, Relaxed);
    if !IS_EXITING.load(Relaxed) {
        object.is_closed.store(true, Relaxed);
        state.objects.generation.fetch_add(usize::from(object.uses_cuda()), Relaxed);
        state.log.write(kind::UNLOAD, &[object.range.start], [b""; 2]);
    }
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn la_activity(_: &Cookie, activity: u32) {
    room::HAS_STARTED.fetch_or(activity == LA_ACT_CONSISTENT, Relaxed);
}

#[unsafe(no_mangle)]
pub extern "C" fn la_preinit(_: &Cookie) {
    if let Some(state) = state() {
        state.objects.open().for_each(|object| bindings::read(state, object));
    }
}

/// Called for a lazy binding through the PLT and for `dlsym`; never for `GLOB_DAT`.
#[unsafe(no_mangle)]
pub extern "C" fn la_symbind64(
    symbol: &[usize; 3],
    _: u32,
    user: &Cookie,
    provider: &Cookie,
    flags: &u32,
    name: usize,
) -> usize {
    let address = symbol[1];
    if let (Some(state), Some(user), Some(provider)) = (state(), user.object(), provider.object()) {
        // SAFETY: the loader passes a C string.
        let name = || unsafe { sys::text(name) };
        if flags & LA_SYMB_DLSYM != 0 {
            bindings::looked_up(state, user, provider, name());
        } else if user.is_ready.load(Relaxed) {
            bindings::bound_lazily(state, user, provider, address, name());
        }
    }
    address
}

fn open(state: &State, map: &LinkMap, is_base: bool, buffer: &mut [u8]) -> Option<&'static Object> {
    // SAFETY: the loader keeps the name, a C string, for as long as the object.
    let name = unsafe { sys::text(map.name) };
    // The kernel's vDSO has no file.
    if !name.is_empty() && !name.contains(&b'/') {
        return None;
    }
    let (path, rest) = buffer.split_at_mut(PATH_MAX);
    let path =
        if name.is_empty() { program_path(map, path, rest) } else { sys::join(path, &[name]) };
    let file = path.and_then(|path| File::open(path, false));
    let status = file.as_ref().map_or(Status::default(), File::status);
    let mapped = file.as_ref().and_then(|file| file.map(status.size, false));
    // SAFETY: the map has this size, and is unmapped below after its last use.
    let bytes = mapped.map(|at| unsafe { core::slice::from_raw_parts(at as _, status.size) });
    let elf = bytes.and_then(Elf::parse).filter(|elf| is_loaded_at(*elf, map));

    if is_base && !name.is_empty() {
        elf.and_then(room::make_for);
    }
    let mut object = describe(elf, map, name, is_base);
    object.flags |= if name.is_empty() { flag::PROGRAM } else { 0 };
    let functions = elf.and_then(|elf| runtime::find(elf, &object));
    object.flags |= if functions.is_some() { flag::RUNTIME } else { 0 };
    let real = file.as_ref().and_then(|file| file.real_path(rest));
    let (range, Status { inode, size, modified }) = (&object.range, status);
    let (requester, place) = (REQUESTER.swap(0, Relaxed), SEARCHED.swap(0, Relaxed));
    let flags = object.flags as usize;
    let words = [range.start, range.end, map.bias, flags, requester, place, inode, size, modified];
    state.log.write(kind::LOAD, &words, [real.or(path.map(CStr::to_bytes)).unwrap_or(name), b""]);

    let object = state.objects.add(object);
    if let (Some(object), Some(elf)) = (object, elf) {
        if object.known == Known::Probe {
            share_state(object);
        } else if object.known == Known::Libc {
            exec::hook(Patcher::near(object), elf);
        } else if object.known == Known::Cupti {
            handover::hook(Patcher::near(object), elf);
        } else if object.uses_cuda() {
            let mut patcher = Patcher::near(object);
            patcher.hook_initializer(elf, map.dynamic);
            functions.inspect(|functions| runtime::hook(state, &mut patcher, elf, *functions));
        }
    }
    // SAFETY: nothing that outlives this function borrows from the map.
    mapped.inspect(|at| unsafe { sys::unmap(*at, status.size) });
    object
}

/// Guards against a file that was replaced after the loader mapped it.
fn is_loaded_at(elf: Elf<'_>, map: &LinkMap) -> bool {
    let dynamic = elf.segments().find(|segment| segment.kind == elf::DYNAMIC);
    dynamic.is_some_and(|dynamic| map.bias.wrapping_add(dynamic.addresses.start) == map.dynamic)
}

fn describe(elf: Option<Elf<'_>>, map: &LinkMap, path: &'static [u8], is_base: bool) -> Object {
    let is_probe = log::settings().nth(setting::PROBE).is_some_and(|own| own.to_bytes() == path);
    let known = if is_probe { Known::Probe } else { Known::of(path) };
    let mut object = Object {
        range: map.dynamic..map.dynamic + 1,
        bias: map.bias,
        flags: match known {
            Known::Driver => flag::DRIVER,
            Known::Runtime => flag::SHARED_RUNTIME,
            Known::Probe => flag::PROBE,
            _ => 0,
        },
        known,
        is_base,
        path,
        symbols: Symbols::default(),
        relocations: [&[]; 4],
        is_ready: AtomicBool::new(false),
        is_closed: AtomicBool::new(false),
        earlier: None,
    };
    if let Some(elf) = elf {
        let loads = || elf.segments().filter(|segment| segment.kind == elf::LOAD);
        let start = loads().map(|segment| segment.addresses.start).min().unwrap_or(0);
        let end = loads().map(|segment| segment.addresses.end).max().unwrap_or(0);
        object.range = map.bias.wrapping_add(start)..map.bias.wrapping_add(end);
    }
    let Some((elf, [table, strings])) = elf.and_then(|elf| Some((elf, elf.table(elf::DYNSYM)?)))
    else {
        object.flags |= flag::UNREADABLE;
        return object;
    };
    let loaded = |section: Section<'_>| {
        let size = section.bytes.len();
        if section.address == 0 {
            return None;
        }
        elf.segment_of(section.address, size)?;
        let start = map.bias.wrapping_add(section.address) as *const u8;
        // SAFETY: the loader has mapped the segment that the section lies in.
        Some(unsafe { core::slice::from_raw_parts(start, size) })
    };
    let [table, strings] = [table, strings].map(|section| loaded(section).unwrap_or_default());
    object.symbols = Symbols { table, strings };
    let tables = elf.sections().filter(|section| section.kind == elf::RELA).filter_map(loaded);
    object.relocations.iter_mut().zip(tables).for_each(|(slot, table)| *slot = table);
    if known == Known::Other {
        object.flags |= imports(object.symbols);
        object.flags |= if elf.has_section(b".nvFatBinSegment") { flag::DEVICE_CODE } else { 0 };
    }
    object
}

fn imports(symbols: Symbols<'_>) -> u64 {
    // A static runtime has no symbol of its own to be known by, but it needs all of these.
    const OF_RUNTIME: [&[u8]; 3] = [b"dlopen", b"mkfifo", b"shm_open"];
    const OF_SHARED: [&[u8]; 3] =
        [b"__cudaRegisterFatBinary", b"__cudaPopCallConfiguration", b"cudaGetLastError"];
    let (mut flags, mut of_runtime) = (0, 0);
    for symbol in symbols.iter().filter(|symbol| !symbol.is_defined()) {
        if wire::is_cuda_function(symbol.start()) {
            flags |= flag::CALLS_CUDA;
            if OF_SHARED.iter().any(|name| symbol.is_named(name)) {
                flags |= flag::IMPORTS_RUNTIME;
            }
        }
        of_runtime += OF_RUNTIME.iter().filter(|name| symbol.is_named(name)).count();
    }
    flags | if of_runtime >= OF_RUNTIME.len() { flag::LIKE_RUNTIME } else { 0 }
}

/// `/proc/self/exe` would be the loader where a program is started as `ld.so PROGRAM`.
fn program_path<'a>(map: &LinkMap, path: &'a mut [u8], buffer: &mut [u8]) -> Option<&'a CStr> {
    let maps = File::open(c"/proc/self/maps", false).map_or(&[][..], |file| file.read(buffer));
    let file = maps.split(|byte| *byte == b'\n').find_map(|line| {
        let hex = |digits| usize::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok();
        let mut fields = line.split(|byte| b"- ".contains(byte));
        let range = hex(fields.next()?)?..hex(fields.next()?)?;
        let start = line.iter().position(|byte| *byte == b'/')?;
        range.contains(&map.dynamic).then(|| &line[start..])
    });
    sys::join(path, &[file.unwrap_or(b"/proc/self/exe")])
}

/// Gives the driver's copy of the probe this copy's state.
fn share_state(copy: &Object) {
    let offset = &raw const STATE as usize - &raw const __ehdr_start as usize;
    // SAFETY: the copy is the same file, so it has `STATE` at the same offset, among zeros that the
    // loader has already mapped and will not relocate.
    let theirs = unsafe { &*((copy.range.start + offset) as *const AtomicPtr<State>) };
    theirs.store(STATE.load(Relaxed), Release);
}
