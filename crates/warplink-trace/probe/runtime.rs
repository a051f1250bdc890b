//! The hooks on a CUDA runtime, shared or static. Their arguments are those of `crt/host_runtime.h`.

use core::sync::atomic::Ordering::Relaxed;

use crate::calls::Call;
use crate::detour::{Arguments, Hook, Patcher};
use crate::elf::{self, Elf, Symbol, Symbols};
use crate::objects::{Known, Object};
use crate::wire::{self, Api, flag, kind};
use crate::{State, bindings, exec, handover, image, state, sys};

#[derive(Clone, Copy)]
pub enum Action {
    Initialize,
    Exec,
    ClaimCupti,
    Fatbin,
    Kernel,
    Variable,
    Push,
    Pop,
    Call(&'static Api),
}

fn action(symbol: Symbol<'_>) -> Option<Action> {
    let start = symbol.start();
    if !(start.starts_with(b"cuda") || start.starts_with(b"__cuda")) {
        return None;
    }
    let name = symbol.name();
    Some(match name {
        b"__cudaRegisterFatBinary" => Action::Fatbin,
        b"__cudaRegisterFunction" => Action::Kernel,
        b"__cudaRegisterVar" | b"__cudaRegisterManagedVar" => Action::Variable,
        b"__cudaPushCallConfiguration" => Action::Push,
        b"__cudaPopCallConfiguration" => Action::Pop,
        _ if matches!(&name[wire::base_name(name).len()..], b"" | b"_ptsz" | b"_ptds") => {
            Action::Call(wire::find_api(name)?)
        }
        _ => return None,
    })
}

/// The symbol table that names a runtime's functions in this object, if there is one.
pub fn find<'a>(elf: Elf<'a>, object: &Object) -> Option<Symbols<'a>> {
    let may_hold = object.uses_cuda() && object.flags & flag::IMPORTS_RUNTIME == 0;
    let tables = match object.known {
        Known::Runtime => [elf::DYNSYM].as_slice(),
        Known::Other if may_hold => &[elf::SYMTAB, elf::DYNSYM],
        _ => &[],
    };
    tables.iter().map(|kind| elf.symbols(*kind)).find(|symbols| {
        let mut functions = symbols.iter().filter(|symbol| symbol.is_defined_function());
        functions.any(|symbol| symbol.is_named(b"__cudaRegisterFatBinary"))
    })
}

pub fn hook(state: &State, patcher: &mut Patcher, elf: Elf<'_>, symbols: Symbols<'_>) {
    for symbol in symbols.iter().filter(|symbol| symbol.is_defined_function()) {
        if action(symbol).is_some_and(|action| patcher.hook(elf, symbol, action).is_none()) {
            state.log.write(kind::UNHOOKED, &[patcher.object.range.start], [symbol.name(), b""]);
        }
    }
}

pub extern "C" fn dispatch(hook: &Hook, arguments: &Arguments, caller: usize) -> usize {
    let original = || hook.call_original(arguments);
    let Some(state) = state() else { return original() };
    let runtime = hook.object.range.start;
    match hook.action {
        Action::Initialize => bindings::read(state, hook.object),
        Action::ClaimCupti => handover::claim(state, caller),
        Action::Exec => return exec::execve(state, hook, arguments),
        Action::Fatbin => return fatbin(state, arguments[0], runtime, caller, original),
        Action::Kernel | Action::Variable => {
            let is_kernel = matches!(hook.action, Action::Kernel);
            let kind = if is_kernel { kind::KERNEL } else { kind::VARIABLE };
            let [handle, host, _, name, _, size, ..] = *arguments;
            // SAFETY: the fourth argument is the name, a C string.
            let name = unsafe { sys::text(name) };
            state.log.write(kind, &[handle, runtime, host, size], [name, b""]);
        }
        Action::Push => {
            if let Some(thread) = state.calls.thread() {
                thread.configured_by.store(caller, Relaxed);
                thread.configured_in.store(runtime, Relaxed);
            }
        }
        Action::Pop => return pop(state, runtime, caller, original),
        Action::Call(api) => return call(state, api, arguments, runtime, caller, original),
    }
    original()
}

fn fatbin(
    state: &State,
    wrapper: usize,
    runtime: usize,
    caller: usize,
    original: impl FnOnce() -> usize,
) -> usize {
    // For a library with no `DT_INIT`, this is the first sign that it has been relocated.
    state.objects.at(caller).inspect(|object| bindings::read(state, object));
    let start = sys::now();
    let handle = original();
    // SAFETY: the runtime has just read the same wrapper.
    let data = unsafe { image::unwrap(wrapper) };
    state.log.write(kind::FATBIN, &[handle, runtime, data, start], [b""; 2]);
    handle
}

/// A kernel's stub takes the configuration that `<<<>>>` left. If its runtime has none, the stub
/// returns without a launch.
fn pop(state: &State, runtime: usize, stub: usize, original: impl FnOnce() -> usize) -> usize {
    let Some(thread) = state.calls.thread() else { return original() };
    thread.hooks.fetch_add(1, Relaxed);
    let result = original();
    thread.hooks.fetch_sub(1, Relaxed);
    if result as u32 == 0 {
        thread.stub.store(stub, Relaxed);
    } else {
        let [by, within] =
            [&thread.configured_by, &thread.configured_in].map(|w| w.swap(0, Relaxed));
        let words = [by, within, stub, runtime];
        state.calls.once(state, &words, || state.log.write(kind::DROPPED, &words, [b""; 2]));
    }
    result
}

fn call(
    state: &State,
    api: &'static Api,
    arguments: &Arguments,
    runtime: usize,
    caller: usize,
    original: impl FnOnce() -> usize,
) -> usize {
    let Some(thread) = state.calls.thread().filter(|thread| thread.hooks.load(Relaxed) == 0) else {
        return original();
    };
    let mut call = Call { caller, runtime, ..Call::new(api.name.as_bytes(), Some(api), arguments) };
    if api.role == wire::Role::Launch {
        call.stub = thread.stub.swap(0, Relaxed);
        let configured_by = thread.configured_by.swap(0, Relaxed);
        if call.stub != 0 && configured_by != 0 {
            call.caller = configured_by;
        }
    }
    if state.subscription.is_the_programs.load(Relaxed) {
        // The thread may have been in a call whose end CUPTI no longer reported.
        thread.depth.store(0, Relaxed);
    }
    call.start = sys::now();
    thread.enter(&call);
    let depth = thread.depth.load(Relaxed);
    thread.hooks.store(1, Relaxed);
    let result = original();
    thread.hooks.store(0, Relaxed);
    // CUPTI may have started or stopped in between, and reported half of a call.
    thread.depth.store(depth, Relaxed);
    // SAFETY: the arguments are those that the function has just taken.
    unsafe { call.finish(state, thread, result as u32) };
    result
}
