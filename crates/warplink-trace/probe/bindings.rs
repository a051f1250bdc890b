//! Where a library's symbols really bound. The loader reports only calls through the PLT, so the
//! rest is read from the relocated words themselves.

use core::sync::atomic::Ordering::Relaxed;

use crate::State;
use crate::elf::number;
use crate::objects::{Known, Object};
use crate::wire::{self, R_X86_64_64, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, flag, kind};

/// Does its work once for each object, which must have been relocated.
pub fn read(state: &State, user: &Object) {
    if !user.uses_cuda() || user.is_ready.swap(true, Relaxed) {
        return;
    }
    let mut last: Option<&Object> = None;
    let mut previous = 0;
    for entry in user.relocations.iter().flat_map(|table| table.chunks_exact(24)) {
        let (how, index) = (number::<4>(entry, 8), number::<4>(entry, 12));
        let place = user.bias.wrapping_add(number::<8>(entry, 0));
        if !matches!(how as u64, R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
            || index == 0
            || core::mem::replace(&mut previous, index) == index
            || !user.range.contains(&place)
        {
            continue;
        }
        // SAFETY: the loader has written this word of the object.
        let value = unsafe { (place as *const usize).read_unaligned() };
        let address = value.wrapping_sub(number::<8>(entry, 16));
        // A slot that is still to be bound lazily points into the object's own PLT.
        if address == 0 || user.range.contains(&address) {
            continue;
        }
        last = last.filter(|object| object.range.contains(&address));
        last = last.or_else(|| state.objects.at(address));
        let symbol = user.symbols.get(index);
        if last.is_some_and(|provider| may_matter(provider, symbol.start(), symbol.is_defined())) {
            let words = [user.range.start, address, how, usize::from(symbol.is_defined())];
            state.log.write(kind::BINDING, &words, [symbol.name(), b""]);
        }
    }
    state.log.write(kind::READY, &[user.range.start], [b""; 2]);
}

fn may_matter(provider: &Object, name: &[u8], may_cross: bool) -> bool {
    (may_cross && provider.uses_cuda())
        || provider.flags & flag::DEVICE_CODE != 0
        || wire::is_cuda_function(name)
}

pub fn bound_lazily(state: &State, user: &Object, provider: &Object, address: usize, name: &[u8]) {
    let may_cross = user.flags & flag::DEVICE_CODE != 0;
    if !core::ptr::eq(user, provider) && may_matter(provider, name, may_cross) {
        // Whether the user has a definition too is left to the reader, which has the time to look.
        let words =
            [user.range.start, address, R_X86_64_JUMP_SLOT as usize, usize::from(may_cross)];
        state.log.write(kind::BINDING, &words, [name, b""]);
    }
}

/// This is how a runtime finds its driver, and how Python finds either.
pub fn looked_up(state: &State, user: &Object, provider: &Object, name: &[u8]) {
    // For a library with no `DT_INIT`, this may be the first sign that it has been relocated.
    read(state, provider);
    let is_cuda = provider.flags & (flag::DRIVER | flag::RUNTIME) != 0;
    if is_cuda && wire::is_cuda_function(name) && user.known != Known::Cupti {
        let (user, provider) = (user.range.start, provider.range.start);
        state.calls.once(state, &[user, provider], || {
            state.log.write(kind::BINDING, &[user, provider, wire::DLSYM as usize], [name, b""])
        });
    }
}
