//! Optimized code that LLVM's code generator gets wrong, in a form that it gets right. These edits come
//! last, since the optimizer would undo them.

use std::collections::HashSet;
use std::iter::successors;

use warplink_codegen::llvm::{Module, Opcode, Release, Value, ValueKind};
use warplink_formats::types::{Space, Type};

/// From this many bytes on, the code generator makes a loop of a load whose only use is a store.
const LOOP_SIZE: u64 = 128;
/// Up to this size a copy may go through registers. Larger ones would take ptxas many seconds.
const REGISTER_SIZE: u64 = 1024;

/// Leaves instructions for [`Module::sweep`].
pub fn avoid(module: &Module<'_>, release: Release) {
    for function in module.functions() {
        if function.is_kernel() {
            protect_parameters(module, function);
        }
        for instruction in function.instructions() {
            match instruction.opcode() {
                Some(Opcode::ShiftLeft | Opcode::ShiftRight) => shift(module, instruction, release),
                Some(Opcode::Store) => long_copy(module, instruction),
                _ => {}
            }
        }
    }
    module.functions().for_each(|function| move_between_spaces(module, function));
}

/// The code generator drops a long `memmove` from one address space to another. They cannot overlap.
fn move_between_spaces<'m>(module: &'m Module<'_>, function: Value<'m>) {
    let name = function.name();
    if let Some(types) = name.strip_prefix("llvm.memmove.")
        && let [to, from, _] = types.split('.').collect::<Vec<_>>()[..]
        && to != from
        && ![to, from].contains(&"p0")
    {
        module.redirect(function, &format!("llvm.memcpy.{types}"));
    }
}

fn shift<'m>(module: &'m Module<'_>, shift: Value<'m>, release: Release) {
    if release.misreads_shifts_into_sign() {
        shift.let_shift_into_sign_wrap();
    }
    if release.drops_guards_of_shifts() && shift.operands().nth(1).is_some_and(has_wide_guard) {
        module.mask_amount(shift);
    }
}

/// Whether a shift's amount comes from an integer of over 32 bits whose comparison with a constant may
/// select the result.
fn has_wide_guard(amount: Value<'_>) -> bool {
    let is_computed =
        |value: &Value<'_>| matches!(value.kind(), ValueKind::Instruction | ValueKind::Argument);
    let computed_operands = |value| Value::operands(value).filter(is_computed).collect::<Vec<_>>();
    let source = |value: &_| match computed_operands(*value)[..] {
        [only] if value.opcode() == Some(Opcode::Pure) => Some(only),
        _ => None,
    };
    let is_guard = |user: Value<'_>| {
        user.opcode() == Some(Opcode::Compare)
            && user.operands().filter(is_computed).count() == 1
            && user.users().any(|user| user.opcode() != Some(Opcode::Branch))
    };
    // The code generator sees through casts and masks, but not through a long chain of them.
    successors(Some(amount).filter(is_computed), source)
        .take(8)
        .any(|value| matches!(value.ty().scalar(), Type::Int(33..)) && value.users().any(is_guard))
}

/// The loop reads where the store stands, and from the first byte up. So it sees what was stored in
/// between, and its own bytes where the two overlap.
fn long_copy<'m>(module: &'m Module<'_>, store: Value<'m>) {
    if let Some(load) = store.operands().next().filter(|value| value.opcode() == Some(Opcode::Load))
        && module.size_of_load(load) >= LOOP_SIZE
        && load.users().nth(1).is_none()
    {
        let only_computes = |between: &Value<'_>| {
            matches!(between.opcode(), Some(Opcode::Pure | Opcode::Offset | Opcode::Load))
        };
        let mut before = store.preceding().take_while(only_computes);
        let is_immediate =
            load.is_plain_access() && store.is_plain_access() && before.any(|one| one == load);
        // The shared memory of a cluster overlaps that of a block, which a `memmove` would not see.
        let is_in_other_space =
            |value: Value<'_>| matches!(value.ty(), Type::Pointer(Space::Other(_)));
        let has_usual_spaces = !load.operands().chain(store.operands()).any(is_in_other_space);
        if is_immediate && has_usual_spaces && module.size_of_load(load) > REGISTER_SIZE {
            module.move_bytes(load, store);
        } else {
            module.freeze_stored(load, store);
        }
    }
}

fn protect_parameters<'m>(module: &'m Module<'_>, kernel: Value<'m>) {
    let Some(first) = kernel.instructions().next() else { return };
    let types = kernel.signature().map(|signature| signature.parameters).unwrap_or_default();
    for (index, (parameter, ty)) in kernel.parameters().zip(types).enumerate() {
        let has_use =
            |is_wanted: fn(Value<'m>) -> bool| final_users(parameter).into_iter().any(is_wanted);
        match ty {
            // The code generator crashes on these uses, unless it has a reason to copy the parameter.
            Type::ByValue(_) if has_use(is_comparison_or_freeze) => {
                module.expose_before(first, parameter);
            }
            // It reads `noalias readonly` memory through a cache that sees no other thread's store.
            Type::Pointer(_) if has_use(is_volatile_or_atomic_load) => {
                module.remove_parameter_attribute(kernel, index, "readonly");
            }
            _ => {}
        }
    }
}

fn is_comparison_or_freeze(user: Value<'_>) -> bool {
    matches!(user.opcode(), Some(Opcode::Compare | Opcode::Pure))
}

fn is_volatile_or_atomic_load(user: Value<'_>) -> bool {
    user.opcode() == Some(Opcode::Load) && !user.is_plain_access()
}

/// What uses a pointer, or another that was derived from it.
fn final_users(pointer: Value<'_>) -> Vec<Value<'_>> {
    let (mut seen, mut pointers, mut found) = (HashSet::new(), vec![pointer], Vec::new());
    while let Some(pointer) = pointers.pop() {
        for user in pointer.users() {
            match user.opcode() {
                Some(Opcode::Offset | Opcode::Choice) if seen.insert(user) => pointers.push(user),
                Some(Opcode::Offset | Opcode::Choice) => {}
                _ => found.push(user),
            }
        }
    }
    found
}
