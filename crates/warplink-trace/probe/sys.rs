//! Linux's system calls on x86-64, and the few C functions that the compiler itself calls.
//! Unlike libc's, they leave the program's `errno` alone.

use core::arch::{asm, global_asm};
use core::ffi::CStr;

pub const READ_WRITE: usize = 3;
pub const READ_EXECUTE: usize = 5;
pub const PAGE: usize = 4096;

const MAP_SHARED: usize = 1;
const MAP_PRIVATE: usize = 2;
const MAP_ANONYMOUS: usize = 0x20;
const O_CLOEXEC: usize = 0o2000000;
const EINTR: usize = 4;
const EOPNOTSUPP: usize = 95;

/// The result, or the error's number.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, usize> {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    loop {
        let result: usize;
        // SAFETY: the kernel's calling convention; the caller answers for the arguments.
        unsafe {
            asm!("syscall", inlateout("rax") number => result, in("rdi") arguments[0],
                in("rsi") arguments[1], in("rdx") arguments[2], in("r10") arguments[3],
                in("r8") arguments[4], in("r9") arguments[5], out("rcx") _, out("r11") _,
                options(nostack));
        }
        match result.wrapping_neg() {
            EINTR => {}
            error @ 1..4096 => return Err(error),
            _ => return Ok(result),
        }
    }
}

fn ask(number: usize) -> usize {
    // SAFETY: used only for calls with no arguments and no effect.
    unsafe { call(number, []) }.unwrap_or(0)
}

pub fn pid() -> usize {
    ask(39)
}

pub fn parent_pid() -> usize {
    ask(110)
}

pub fn thread_id() -> usize {
    ask(186)
}

/// Differs between the threads that are alive, and takes no system call.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the loader sets up the first word of `fs` before it loads an auditor.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly)) };
    pointer
}

/// Nanoseconds of `CLOCK_MONOTONIC`.
pub fn now() -> usize {
    let mut time = [0_usize; 2];
    // SAFETY: `clock_gettime` fills the two words.
    let _ = unsafe { call(228, [1, time.as_mut_ptr() as usize]) };
    time[0] * 1_000_000_000 + time[1]
}

pub fn die(message: &[u8]) -> ! {
    // SAFETY: `write` reads the message, and `ud2` does not return.
    unsafe {
        let _ = call(1, [2, message.as_ptr() as usize, message.len()]);
        asm!("ud2", options(noreturn));
    }
}

/// Fresh zeros, at `hint` if that is free.
pub fn allocate(hint: usize, size: usize) -> Option<usize> {
    // SAFETY: without `MAP_FIXED`, `mmap` replaces nothing.
    unsafe { call(9, [hint, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, usize::MAX]) }.ok()
}

/// Nothing may use the pages afterwards.
pub unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: as the caller promises.
    let _ = unsafe { call(11, [address, size]) };
}

/// Nothing may use the pages in a way that `rights` forbid.
pub unsafe fn protect(address: usize, size: usize, rights: usize) -> bool {
    let start = address & !(PAGE - 1);
    // SAFETY: as the caller promises.
    unsafe { call(10, [start, address + size - start, rights]) }.is_ok()
}

/// Lends a buffer that is too large for a thread's stack.
pub fn with_buffer<T>(size: usize, work: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
    let address = allocate(0, size)?;
    // SAFETY: the pages are this call's own, and the borrow ends before they are unmapped.
    unsafe {
        let result = work(core::slice::from_raw_parts_mut(address as *mut u8, size));
        unmap(address, size);
        Some(result)
    }
}

/// The bytes of a C string, which must be null or stay valid.
pub unsafe fn text<'a>(address: usize) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if address == 0 { &[] } else { unsafe { CStr::from_ptr(address as _) }.to_bytes() }
}

/// Writes the parts into `buffer` as one C string.
pub fn join<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
    let mut at = 0;
    for part in parts.iter().chain(&[&b"\0"[..]]) {
        buffer.get_mut(at..at + part.len())?.copy_from_slice(part);
        at += part.len();
    }
    CStr::from_bytes_until_nul(buffer).ok()
}

pub fn decimal(number: usize, digits: &mut [u8; 20]) -> &[u8] {
    let count = number.checked_ilog10().unwrap_or(0) as usize + 1;
    for (place, digit) in digits[..count].iter_mut().rev().enumerate() {
        *digit = b'0' + (number / 10_usize.pow(place as u32) % 10) as u8;
    }
    &digits[..count]
}

/// Returns only if it fails. Both lists must be C strings up to a null.
pub unsafe fn execute(path: &CStr, arguments: usize, variables: *const usize) {
    // SAFETY: as the caller promises.
    let _ = unsafe { call(59, [path.as_ptr() as usize, arguments, variables as usize]) };
}

/// An open file. None is kept, because programs close and reuse descriptors that are not theirs.
pub struct File(usize);

#[derive(Clone, Copy, Default)]
pub struct Status {
    pub inode: usize,
    pub size: usize,
    pub modified: usize,
}

impl File {
    pub fn open(path: &CStr, writable: bool) -> Option<File> {
        let flags = O_CLOEXEC | if writable { 2 } else { 0 };
        // SAFETY: `open` reads the string.
        unsafe { call(2, [path.as_ptr() as usize, flags]) }.ok().map(File)
    }

    pub fn status(&self) -> Status {
        let mut words = [0_usize; 18];
        // SAFETY: `fstat` fills 144 bytes.
        let _ = unsafe { call(5, [self.0, words.as_mut_ptr() as usize]) };
        let modified = words[11].wrapping_mul(1_000_000_000).wrapping_add(words[12]);
        Status { inode: words[1], size: words[6], modified }
    }

    /// As much of the file as fits.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> &'a [u8] {
        let mut size = 0;
        loop {
            let rest = &mut buffer[size..];
            // SAFETY: `read` fills at most the rest of the buffer.
            match unsafe { call(0, [self.0, rest.as_mut_ptr() as usize, rest.len()]) } {
                Ok(more @ 1..) => size += more,
                _ => return &buffer[..size],
            }
        }
    }

    /// The file's absolute path, with no links in it.
    pub fn real_path<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (mut digits, mut link) = ([0; 20], [0; 48]);
        let link = join(&mut link, &[b"/proc/self/fd/", decimal(self.0, &mut digits)])?;
        let arguments = [link.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
        // SAFETY: `readlink` fills at most the buffer.
        let size = unsafe { call(89, arguments) }.ok()?;
        Some(&buffer[..size])
    }

    /// Maps the whole file: for all processes to write, or else to read.
    pub fn map(&self, size: usize, shared: bool) -> Option<usize> {
        let (rights, flags) = if shared { (READ_WRITE, MAP_SHARED) } else { (1, MAP_PRIVATE) };
        // SAFETY: without `MAP_FIXED`, `mmap` replaces nothing.
        unsafe { call(9, [0, size, rights, flags, self.0]) }.ok()
    }

    /// Gives a range disk space, without which writing to its map on a full disk is a `SIGBUS`.
    pub fn back(&self, start: usize, size: usize) -> bool {
        // SAFETY: `fallocate` touches no memory.
        matches!(unsafe { call(285, [self.0, 0, start, size]) }, Ok(_) | Err(EOPNOTSUPP))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        let _ = unsafe { call(3, [self.0]) };
    }
}

global_asm!(
    ".globl memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".hidden memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "memcmp: bcmp: xor eax, eax; xor ecx, ecx",
    "2: cmp rcx, rdx; je 3f",
    "movzx eax, byte ptr [rdi + rcx]; movzx r8d, byte ptr [rsi + rcx]; inc rcx; sub eax, r8d; jz 2b",
    "3: ret",
    "strlen: mov rax, -1",
    "4: inc rax; cmp byte ptr [rdi + rax], 0; jne 4b; ret",
    // The precompiled `core` names it. No frame here has anything to do: `_URC_CONTINUE_UNWIND`.
    "rust_eh_personality: mov eax, 8; ret",
);
