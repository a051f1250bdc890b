//! The programs and libraries of this process.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::elf::Symbols;
use crate::sys;
use crate::wire::flag;

/// The libraries that the probe has to tell from the program's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Libc,
    /// libdl and libgcc_s.
    System,
    Driver,
    Runtime,
    Cupti,
    Probe,
    Other,
}

impl Known {
    pub fn of(path: &[u8]) -> Known {
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
        // auditwheel puts a hash after a `-`, and an old glibc its version.
        match name.split(|byte| b".-".contains(byte)).next().unwrap_or(name) {
            b"libc" => Known::Libc,
            b"libdl" | b"libgcc_s" => Known::System,
            b"libcuda" => Known::Driver,
            b"libcudart" => Known::Runtime,
            b"libcupti" => Known::Cupti,
            _ => Known::Other,
        }
    }
}

pub struct Object {
    pub range: Range<usize>,
    pub bias: usize,
    pub flags: u64,
    pub known: Known,
    /// Whether it is in the program's own namespace, as opposed to one of `dlmopen`.
    pub is_base: bool,
    /// These three are the loader's memory, and valid until the object is closed.
    pub path: &'static [u8],
    pub symbols: Symbols<'static>,
    pub relocations: [&'static [u8]; 4],
    pub is_ready: AtomicBool,
    pub is_closed: AtomicBool,
    pub earlier: Option<&'static Object>,
}

impl Object {
    pub fn uses_cuda(&self) -> bool {
        self.flags & (flag::DEVICE_CODE | flag::CALLS_CUDA | flag::LIKE_RUNTIME | flag::RUNTIME)
            != 0
    }

    pub fn function(&self, name: &[u8]) -> Option<usize> {
        let mut symbols = self.symbols.iter();
        let symbol =
            symbols.find(|symbol| symbol.is_defined_function() && symbol.is_named(name))?;
        Some(self.bias.wrapping_add(symbol.address()))
    }
}

/// A list that only grows. The loader's lock keeps its writers apart, and readers need none.
pub struct Objects {
    newest: AtomicPtr<Object>,
    free: AtomicUsize,
    left: AtomicUsize,
    /// Goes up when code that uses CUDA is unloaded, after which an address may mean something else.
    pub generation: AtomicUsize,
}

impl Objects {
    const BLOCK: usize = 256;

    pub fn newest(&self) -> Option<&'static Object> {
        // SAFETY: it is null or was written by `add`, in pages that are never unmapped.
        unsafe { self.newest.load(Acquire).as_ref() }
    }

    pub fn add(&self, object: Object) -> Option<&'static Object> {
        if self.left.load(Relaxed) == 0 {
            self.free.store(sys::allocate(0, Self::BLOCK * size_of::<Object>())?, Relaxed);
            self.left.store(Self::BLOCK, Relaxed);
        }
        self.left.fetch_sub(1, Relaxed);
        let place = self.free.fetch_add(size_of::<Object>(), Relaxed) as *mut Object;
        // SAFETY: the place is an unused, aligned slot of a block.
        unsafe { place.write(Object { earlier: self.newest(), ..object }) };
        self.newest.store(place, Release);
        self.newest()
    }

    /// Newest first.
    pub fn open(&self) -> impl Iterator<Item = &'static Object> {
        let all = core::iter::successors(self.newest(), |object| object.earlier);
        all.filter(|object| !object.is_closed.load(Relaxed))
    }

    pub fn at(&self, address: usize) -> Option<&'static Object> {
        self.open().find(|object| object.range.contains(&address))
    }

    pub fn of(&self, known: Known) -> impl Iterator<Item = &'static Object> {
        self.open().filter(move |object| object.known == known && object.is_base)
    }

    pub fn system_function(&self, name: &[u8]) -> Option<usize> {
        self.of(Known::Libc).chain(self.of(Known::System)).find_map(|object| object.function(name))
    }
}
