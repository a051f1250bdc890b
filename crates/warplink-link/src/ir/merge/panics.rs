//! Prunes panic paths before the program is split and hashed.
//!
//! A panic's message and location are built for a handler that usually just traps. Left in, they
//! would bring `core::fmt` into every unit, give kernels a stack frame, and change every unit's key
//! when a line moves. Both prunings below rest on what the code provably does, never on a name.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use warplink_codegen::llvm::{Module, Opcode, Value, ValueKind};
use warplink_formats::summary::Binding;

use crate::lower::kernel_crate;
use crate::model::ANONYMOUS;
use crate::resolve::Program;

pub fn prune(module: &mut Module<'_>, program: &Program) {
    call_trap_directly(module, program);
    module.sweep();
    blank_unread_constants(module, program);
}

/// Whether the body seen here is the one that will run. A later link may replace a weak one.
pub fn is_final(function: Value<'_>, program: &Program) -> bool {
    function.kind() == ValueKind::Function
        && program
            .definition(&function.name())
            .is_some_and(|d| d.binding != Binding::Weak || !d.is_visible())
        && !function.is_declaration()
}

fn intrinsic(instruction: Value<'_>) -> String {
    instruction.callee().filter(|callee| callee.is_intrinsic()).map(Value::name).unwrap_or_default()
}

pub fn is_on_stack(pointer: Option<Value<'_>>) -> bool {
    pointer.is_some_and(|pointer| pointer.base().opcode() == Some(Opcode::Alloca))
}

/// Whether nothing outside the thread's stack can tell that the instruction ran.
fn is_silent(instruction: Value<'_>) -> bool {
    const HINTS: [&str; 4] =
        ["llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias.", "llvm.dbg."];
    match instruction.opcode() {
        Some(
            Opcode::Pure
            | Opcode::ShiftLeft
            | Opcode::ShiftRight
            | Opcode::Choice
            | Opcode::Compare
            | Opcode::Float(_)
            | Opcode::Offset
            | Opcode::Alloca,
        ) => true,
        Some(Opcode::Load) => instruction.is_plain_access(),
        Some(Opcode::Store) => {
            instruction.is_plain_access() && is_on_stack(instruction.operands().nth(1))
        }
        Some(Opcode::Call) => match intrinsic(instruction) {
            name if name.starts_with("llvm.mem") => is_on_stack(instruction.arguments().next()),
            name => {
                HINTS.iter().any(|hint| name.starts_with(hint))
                    || instruction
                        .callee()
                        .is_some_and(|f| f.is_intrinsic() && f.has_attribute("speculatable"))
            }
        },
        _ => false,
    }
}

/// Whether every path through the function ends in a trap, with nothing to be seen before it.
fn only_traps<'m>(function: Value<'m>, trapping: &HashSet<Value<'m>>) -> bool {
    let traps = |call: Value<'m>| call.callee().is_some_and(|callee| trapping.contains(&callee));
    let mut branches = HashMap::new();
    for block in function.blocks() {
        let Some(last) = block.block_instructions().find(|instruction| !is_silent(*instruction))
        else {
            return false;
        };
        match last.opcode() {
            Some(Opcode::Branch) => drop(branches.insert(block, last)),
            Some(Opcode::Unreachable) => {}
            _ if traps(last) => {}
            _ => return false,
        }
    }
    // What cannot be peeled off from the end is a loop, which might never reach the trap.
    loop {
        let ready = |(_, branch): &(&Value<'m>, &Value<'m>)| {
            branch.operands().all(|next| !branches.contains_key(&next))
        };
        let Some((&block, _)) = branches.iter().find(ready) else { return branches.is_empty() };
        branches.remove(&block);
    }
}

/// The functions that do nothing to be seen but call one of `ends`, which never return.
pub fn leading_to<'m>(
    module: &'m Module<'_>,
    program: &Program,
    mut ends: HashSet<Value<'m>>,
) -> Vec<Value<'m>> {
    let is_candidate =
        |f: &Value<'_>| f.has_attribute("noreturn") && !f.is_kernel() && is_final(*f, program);
    let mut candidates: Vec<Value<'_>> = module.functions().filter(is_candidate).collect();
    candidates.retain(|function| !ends.contains(function));
    let mut found = Vec::new();
    while let Some(index) = candidates.iter().position(|function| only_traps(*function, &ends)) {
        found.push(candidates.swap_remove(index));
        ends.extend(found.last());
    }
    found
}

/// The calls of a function that can be replaced by a call of another.
pub fn plain_calls(function: Value<'_>) -> Vec<Value<'_>> {
    let is_plain = |call: &Value<'_>| {
        call.opcode() == Some(Opcode::Call)
            && call.callee() == Some(function)
            && call.users().next().is_none()
    };
    function.users().filter(is_plain).unique().collect()
}

/// Dooms a call that panics, with the stores that built its message. Those are all that still names
/// the formatting code.
pub fn doom_with_message(module: &Module<'_>, call: Value<'_>) {
    let setup = call.preceding().take_while(|instruction| is_silent(*instruction));
    setup
        .filter(|instruction| instruction.opcode() == Some(Opcode::Store))
        .for_each(|store| module.doom(store));
    module.doom(call);
}

fn call_trap_directly(module: &Module<'_>, program: &Program) {
    let is_trap = |f: &Value<'_>| ["llvm.trap", kernel_crate::TRAP].contains(&&*f.name());
    for function in leading_to(module, program, module.functions().filter(is_trap).collect()) {
        for call in plain_calls(function) {
            doom_with_message(module, call);
            module.trap_before(call);
        }
    }
}

/// Finds pointers through which nothing is ever read.
struct Unread<'m, 'p> {
    program: &'p Program,
    known: HashMap<Value<'m>, bool>,
}

impl<'m> Unread<'m, '_> {
    /// Whether the pointer is only passed on to, or stored in, what is itself unread.
    fn holds(&mut self, pointer: Value<'m>, depth: u32) -> bool {
        if let Some(known) = self.known.get(&pointer) {
            return *known;
        }
        // Recursion counts as reading, which errs on the safe side.
        self.known.insert(pointer, false);
        let holds =
            depth < 200 && pointer.users().all(|user| self.use_is_blind(pointer, user, depth + 1));
        self.known.insert(pointer, holds);
        holds
    }

    fn use_is_blind(&mut self, pointer: Value<'m>, user: Value<'m>, depth: u32) -> bool {
        match user.opcode() {
            Some(Opcode::Offset) => self.holds(user, depth),
            Some(Opcode::Store) if user.is_plain_access() => {
                let operands: Vec<Value<'m>> = user.operands().collect();
                if operands[0] == pointer {
                    is_on_stack(Some(operands[1])) && self.holds(operands[1].base(), depth)
                } else {
                    is_on_stack(Some(pointer))
                }
            }
            Some(Opcode::Call) if intrinsic(user).starts_with("llvm.lifetime.") => true,
            Some(Opcode::Call) if user.callee() != Some(pointer) => {
                let passed: Vec<_> = user.arguments().positions(|one| one == pointer).collect();
                !passed.is_empty()
                    && passed.iter().all(|index| self.argument_is_unread(user, *index, depth))
            }
            _ => false,
        }
    }

    fn argument_is_unread(&mut self, call: Value<'m>, index: usize, depth: u32) -> bool {
        let callee = call.callee().filter(|callee| is_final(*callee, self.program));
        callee
            .and_then(|callee| callee.parameters().nth(index))
            .is_some_and(|parameter| self.holds(parameter, depth))
    }
}

/// Zeros stand in, since the call may promise a pointer that is aligned and not null.
fn blank_unread_constants(module: &Module<'_>, program: &Program) {
    let mut unread = Unread { program, known: HashMap::new() };
    let is_literal =
        |value: &Value<'_>| value.is_constant_variable() && value.name().starts_with(ANONYMOUS);
    for (number, literal) in
        module.symbols().filter(is_literal).collect::<Vec<_>>().into_iter().enumerate()
    {
        let mut zeros = None;
        for call in literal.users().collect::<Vec<_>>() {
            for index in call.arguments().positions(|argument| argument == literal) {
                if unread.argument_is_unread(call, index, 0) {
                    let name = format!("{ANONYMOUS}unread{number}");
                    let zeros = zeros.get_or_insert_with(|| module.zeros_like(literal, &name));
                    call.set_operand(index, *zeros);
                }
            }
        }
    }
}
