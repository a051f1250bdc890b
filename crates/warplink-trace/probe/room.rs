//! With an auditor, glibc sizes static thread-local storage before it has seen the program's
//! libraries, and then refuses one that needs much, as jemalloc and the sanitizers do. No code of the
//! program has run by then, so it can start again with more room.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::elf::{self, Elf};
use crate::sys::{self, File};
use crate::wire::{ROOM, ROOM_TUNABLE};

const TUNABLES: &[u8] = b"GLIBC_TUNABLES=";
const AT_BASE: usize = 7;

/// Set once the libraries that the program starts with are loaded.
pub static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static NEEDED: AtomicUsize = AtomicUsize::new(0);
static ARGUMENTS: AtomicUsize = AtomicUsize::new(0);
static VARIABLES: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(i32, usize, usize) = {
    extern "C" fn keep(_: i32, arguments: usize, variables: usize) {
        ARGUMENTS.store(arguments, Relaxed);
        VARIABLES.store(variables, Relaxed);
    }
    keep
};

/// Returns if there is room for the library, or no way to make it.
pub fn make_for(library: Elf<'_>) -> Option<()> {
    (!HAS_STARTED.load(Relaxed)).then_some(())?;
    let size = library.segments().find(|segment| segment.kind == elf::TLS)?.addresses.len();
    let needed = NEEDED.fetch_add(size, Relaxed) + size;
    let start = VARIABLES.load(Relaxed) as *const usize;
    (needed > ROOM / 2 && !start.is_null()).then_some(())?;
    // SAFETY: these are still the kernel's lists: C strings up to a null, then pairs up to a zero.
    let (count, loader) = unsafe {
        let count = (0..).take_while(|index| *start.add(*index) != 0).count();
        let pairs = (0..).map(|index| *start.add(count + 1).cast::<[usize; 2]>().add(index));
        let loader = pairs.take_while(|[key, _]| *key != 0).find(|[key, _]| *key == AT_BASE);
        (count, loader?[1])
    };
    // As `ld.so PROGRAM`, the loader has no base and has taken its own arguments away.
    (loader != 0).then_some(())?;
    // SAFETY: each is a C string.
    let texts = (0..count).map(|index| unsafe { sys::text(*start.add(index)) });
    let (index, tunables) = texts.enumerate().find(|(_, text)| text.starts_with(TUNABLES))?;
    let mut settings = tunables[TUNABLES.len()..].rsplit(|byte| *byte == b':');
    let room = settings.find_map(|setting| setting.strip_prefix(ROOM_TUNABLE.as_bytes()))?;
    let room: usize = core::str::from_utf8(room).ok()?.parse().ok()?;
    (needed + ROOM / 2 > room).then_some(())?;

    sys::with_buffer(tunables.len() + 2 * sys::PAGE, |buffer| {
        let (path, text) = buffer.split_at_mut(sys::PAGE);
        File::open(c"/proc/self/exe", false)?.real_path(path)?;
        let path = CStr::from_bytes_until_nul(path).ok()?;
        let mut digits = [0; 20];
        let digits = sys::decimal(needed + ROOM, &mut digits);
        let text = sys::join(text, &[tunables, b":", ROOM_TUNABLE.as_bytes(), digits])?;
        // SAFETY: the list is on the stack, and is as it was again before the text goes away.
        unsafe {
            let own = start.add(index).cast_mut().replace(text.as_ptr() as usize);
            sys::execute(path, ARGUMENTS.load(Relaxed), start);
            start.add(index).cast_mut().write(own);
        }
        Some(())
    })?
}
