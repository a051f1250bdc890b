//! Appending to the log. It is a shared map of one file, so a record is safe from a crash as soon
//! as it is written, and the records of all threads and processes are in one order.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::sys::{self, File};
use crate::wire::{self, kind, setting};

const GROWTH: usize = 1 << 20;
const LONGEST_COMMAND: usize = 4096;

static SETTINGS: [u8; wire::SETTINGS_SIZE] = {
    let mut bytes = [0; wire::SETTINGS_SIZE];
    *bytes.first_chunk_mut().unwrap() = *wire::SETTINGS_MARK;
    bytes
};

/// The strings that replaced the mark when the probe was written out.
pub fn settings() -> impl Iterator<Item = &'static CStr> {
    let mut rest: &[u8] = core::hint::black_box(&SETTINGS);
    core::iter::from_fn(move || {
        let setting = CStr::from_bytes_until_nul(rest).ok()?;
        rest = &rest[setting.count_bytes() + 1..];
        Some(setting)
    })
}

pub struct Log {
    start: AtomicUsize,
    capacity: AtomicUsize,
    pid: AtomicUsize,
    /// Where this process's own record is, in words. A pid would not tell one `exec` from the next.
    process: AtomicUsize,
}

impl Log {
    pub fn open(&self) -> Option<()> {
        let file = File::open(settings().nth(setting::LOG)?, true)?;
        let size = Some(file.status().size).filter(|size| *size >= wire::FIRST_RECORD)?;
        self.start.store(file.map(size, true)?, Relaxed);
        self.capacity.store(size, Relaxed);
        Some(())
    }

    /// Returns the record's count, which starts at 1.
    pub fn write(&self, kind: u32, words: &[usize], texts: [&[u8]; 2]) -> Option<&AtomicUsize> {
        let at = self.append(kind, Some(self.process()), words, texts)?;
        Some(self.word(at + 24))
    }

    /// As [`Log::write`], for the child of a `vfork`, which must change nothing of its parent's.
    pub fn write_in_passing(
        &self,
        kind: u32,
        words: &[usize],
        text: &[u8],
    ) -> Option<&AtomicUsize> {
        let at = self.append(kind, Some(self.process.load(Relaxed)), words, [text, b""])?;
        Some(self.word(at + 24))
    }

    /// The number of this process, which a fork takes anew when it first asks.
    pub fn process(&self) -> usize {
        let pid = sys::pid();
        if self.pid.load(Relaxed) != pid {
            let words = [pid, sys::parent_pid(), self.process.load(Relaxed)];
            let at = sys::with_buffer(LONGEST_COMMAND, |buffer| {
                let file = File::open(c"/proc/self/cmdline", false);
                let command = file.map_or(&[][..], |file| file.read(buffer));
                self.append(kind::PROCESS, None, &words, [command, b""])
            });
            self.process.store(at.flatten().unwrap_or(0) / 8, Relaxed);
            self.pid.store(pid, Relaxed);
        }
        self.process.load(Relaxed)
    }

    pub fn lose_one(&self) {
        self.word(wire::LOST).fetch_add(1, Relaxed);
    }

    fn word(&self, at: usize) -> &AtomicUsize {
        // SAFETY: callers pass an aligned offset inside the map, which is never unmapped.
        unsafe { AtomicUsize::from_ptr((self.start.load(Relaxed) + at) as *mut usize) }
    }

    fn reserve(&self, size: usize) -> Option<usize> {
        let at = self.word(wire::NEXT).fetch_add(size, Relaxed);
        let capacity = self.capacity.load(Relaxed);
        let end = at.checked_add(size).filter(|end| *end <= capacity && at.is_multiple_of(8))?;
        let backed = self.word(wire::BACKED).load(Relaxed);
        if end > backed {
            let wanted = end.next_multiple_of(GROWTH).min(capacity);
            File::open(settings().nth(setting::LOG)?, true)?
                .back(backed, wanted - backed)
                .then_some(())?;
            self.word(wire::BACKED).fetch_max(wanted, Relaxed);
        }
        Some(at)
    }

    fn append(
        &self,
        kind: u32,
        process: Option<usize>,
        words: &[usize],
        [text, more]: [&[u8]; 2],
    ) -> Option<usize> {
        let size = (wire::HEAD + text.len() + more.len()).next_multiple_of(8);
        let Some(at) = self.reserve(size) else {
            self.lose_one();
            return None;
        };
        self.word(at).store(size, Relaxed);
        let who = process.unwrap_or(at / 8) | sys::thread_id() << 32;
        let head = [who, sys::now(), 1, text.len() | more.len() << 32];
        for (index, word) in head.iter().chain(words.iter().take(wire::WORDS)).enumerate() {
            self.word(at + 8 + 8 * index).store(*word, Release);
        }
        let record = (self.start.load(Relaxed) + at) as *mut u8;
        // SAFETY: `reserve` gave these `size` bytes to this call alone.
        unsafe {
            record.add(wire::HEAD).copy_from_nonoverlapping(text.as_ptr(), text.len());
            record.add(wire::HEAD + text.len()).copy_from_nonoverlapping(more.as_ptr(), more.len());
            AtomicU32::from_ptr(record.add(4).cast()).store(kind, Release);
        }
        Some(at)
    }
}
