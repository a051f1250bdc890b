//! Following a process into the next program. Every `exec*` and `posix_spawn` of glibc ends in its
//! `execve`, possibly on a small stack and in memory that is still the parent's.

use core::sync::atomic::Ordering::Relaxed;

use crate::detour::{Arguments, Hook, Patcher};
use crate::elf::{self, Elf};
use crate::runtime::Action;
use crate::sys::{self, File};
use crate::wire::{kind, setting};
use crate::{State, log};

const MOST_VARIABLES: usize = 768;

pub fn hook(mut patcher: Patcher, libc: Elf<'_>) {
    let mut symbols = libc.symbols(elf::DYNSYM).iter();
    let execve = symbols.find(|symbol| symbol.is_defined_function() && symbol.is_named(b"execve"));
    execve.and_then(|execve| patcher.hook(libc, execve, Action::Exec));
}

/// Notes the program, so that one that cannot be traced is missed, and puts back the probe's
/// variables if the caller has left them out.
#[inline(never)]
pub fn execve(state: &State, hook: &Hook, arguments: &Arguments) -> usize {
    let [path, _, given, ..] = *arguments;
    // SAFETY: the path is a C string.
    let attempts =
        state.log.write_in_passing(kind::EXEC, &[sys::pid()], unsafe { sys::text(path) });
    let (mut arguments, mut variables) = (*arguments, [0; MOST_VARIABLES]);
    // SAFETY: the third argument is an environment.
    if unsafe { complete(given as *const usize, &mut variables) }.is_some() {
        arguments[2] = variables.as_ptr() as usize;
    }
    let result = hook.call_original(&arguments);
    attempts.inspect(|count| count.store(0, Relaxed));
    result
}

/// Fills `variables`, which must be zeros, if `given` lacks `LD_AUDIT`. `given` must be null, or C
/// strings up to a null.
unsafe fn complete(given: *const usize, variables: &mut [usize]) -> Option<()> {
    let mut count = 0;
    // SAFETY: as the caller promises.
    while let Some(&variable @ 1..) = unsafe { given.as_ref().map(|_| &*given.add(count)) } {
        // SAFETY: as the caller promises.
        (!unsafe { sys::text(variable) }.starts_with(b"LD_AUDIT=")).then_some(())?;
        *variables.get_mut(count)? = variable;
        count += 1;
    }
    // After a `chroot` the loader would complain of a probe that it cannot find.
    File::open(log::settings().nth(setting::PROBE)?, false)?;
    let own = log::settings().take(setting::CHOSEN_CUPTI).skip(setting::VARIABLES);
    for variable in own.filter(|variable| !variable.is_empty()) {
        *variables.get_mut(count)? = variable.as_ptr() as usize;
        count += 1;
    }
    (count < variables.len()).then_some(())
}
