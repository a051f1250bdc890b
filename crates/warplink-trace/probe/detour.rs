//! Making a function of a library that has just been mapped call the probe instead. A static
//! runtime is called directly, so its first bytes are the one place where all its callers pass.

use core::arch::naked_asm;

use crate::elf::{Elf, Symbol};
use crate::objects::Object;
use crate::runtime::{self, Action};
use crate::sys::{self, PAGE, READ_EXECUTE, READ_WRITE};
use crate::x86;

const SIZE: usize = 2 * PAGE;
const DT_INIT: usize = 12;

/// As many as any hooked function has. All of them take only integers and pointers.
pub type Arguments = [usize; 10];

#[repr(C, align(16))]
pub struct Hook {
    /// `lea r11, [this hook]`, and a jump to [`enter`].
    entry: [u8; 24],
    moved: [u8; x86::MOST],
    original: usize,
    pub action: Action,
    pub object: &'static Object,
}

impl Hook {
    pub fn call_original(&self, arguments: &Arguments) -> usize {
        type U = usize;
        type Function = extern "C" fn(U, U, U, U, U, U, U, U, U, U) -> U;
        // SAFETY: a C function ignores the registers and stack words beyond its own arguments.
        let original: Function = unsafe { core::mem::transmute(self.original) };
        let [a, b, c, d, e, f, g, h, i, j] = *arguments;
        original(a, b, c, d, e, f, g, h, i, j)
    }
}

/// Calls `runtime::dispatch` with the hook, the arguments and the return address.
#[unsafe(naked)]
extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push [rbp + 40]; push [rbp + 32]; push [rbp + 24]; push [rbp + 16]",
        "push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "mov rdi, r11; mov rsi, rsp; mov rdx, [rbp + 8]",
        "call {dispatch}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        dispatch = sym runtime::dispatch,
    )
}

/// Hooks functions of one object, in which no thread can be running yet.
pub struct Patcher {
    pub object: &'static Object,
    /// Pages within a jump's reach of the object, and how many hooks they hold.
    pages: Option<usize>,
    used: usize,
}

impl Patcher {
    pub fn near(object: &'static Object) -> Patcher {
        let start = object.range.start & !(PAGE - 1);
        // Below first: the heap of a program that is not position-independent grows above it.
        let below = (0..15).map(|step| start.saturating_sub(0x10000 << step));
        let above = (0..15).map(|step| object.range.end + (0x10000 << step));
        let pages = [0].into_iter().chain(below).chain(above).find_map(|hint| {
            let pages = sys::allocate(hint, SIZE)?;
            let is_near = pages.abs_diff(start) < 1 << 30;
            if !is_near {
                // SAFETY: nothing has seen the pages.
                unsafe { sys::unmap(pages, SIZE) };
            }
            is_near.then_some(pages)
        });
        Patcher { object, pages, used: 0 }
    }

    /// Adds a hook, given the address of the original or else its code, and returns its address.
    fn add(&mut self, action: Action, original: usize, code: Option<&[u8]>) -> Option<usize> {
        if (self.used + 1) * size_of::<Hook>() > SIZE {
            return None;
        }
        let pages = self.pages?;
        let place = pages + self.used * size_of::<Hook>();
        let mut hook =
            Hook { entry: [0; 24], moved: [0; x86::MOST], original, action, object: self.object };
        hook.entry[..13].copy_from_slice(b"\x4c\x8d\x1d\xf9\xff\xff\xff\xff\x25\0\0\0\0");
        hook.entry[13..21].copy_from_slice(&(enter as *const () as usize).to_le_bytes());
        if let Some(code) = code {
            hook.original = place + core::mem::offset_of!(Hook, moved);
            hook.moved = x86::relocate(code, original, hook.original)?;
        }
        // SAFETY: the pages are the probe's own, and none of their hooks can run yet.
        unsafe {
            sys::protect(pages, SIZE, READ_WRITE).then_some(())?;
            (place as *mut Hook).write(hook);
            sys::protect(pages, SIZE, READ_EXECUTE).then_some(())?;
        }
        self.used += 1;
        Some(place)
    }

    pub fn hook(&mut self, elf: Elf<'_>, function: Symbol<'_>, action: Action) -> Option<()> {
        elf.segment_of(function.address(), function.size())
            .filter(|segment| segment.executable && !segment.writable)?;
        let address = self.object.bias.wrapping_add(function.address());
        // SAFETY: the loader has mapped the segment that the function lies in.
        let code = unsafe { core::slice::from_raw_parts(address as _, function.size()) };
        let jump = x86::jump(address, self.add(action, address, Some(code))?)?;
        // SAFETY: nothing runs in the object yet. Asking for all three rights at once fails before
        // anything has changed where a policy forbids code that was written to.
        unsafe {
            sys::protect(address, x86::JUMP, READ_WRITE | READ_EXECUTE).then_some(())?;
            (address as *mut [u8; x86::JUMP]).write(jump);
            sys::protect(address, x86::JUMP, READ_EXECUTE);
        }
        Some(())
    }

    /// Puts a hook in place of `DT_INIT`, which the loader calls after relocation and before the
    /// constructors. The audit interface has no call of its own for that moment.
    pub fn hook_initializer(&mut self, elf: Elf<'_>, dynamic: usize) -> Option<()> {
        let bias = self.object.bias;
        elf.segment_of(dynamic.wrapping_sub(bias), 16).filter(|segment| segment.writable)?;
        let mut entry = dynamic as *mut [usize; 2];
        // SAFETY: the entries end with tag 0, and stay writable until the object is relocated.
        unsafe {
            while (*entry)[0] != DT_INIT {
                entry = ((*entry)[0] != 0).then(|| entry.add(1))?;
            }
            let hook = self.add(Action::Initialize, bias.wrapping_add((*entry)[1]), None)?;
            (*entry)[1] = hook.wrapping_sub(bias);
        }
        Some(())
    }
}
