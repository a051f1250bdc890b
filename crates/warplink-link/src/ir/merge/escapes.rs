//! Finds the constants whose address can leave the unit that takes it.
//!
//! `unnamed_addr` allows equal constants to be merged. It does not allow one constant to have two
//! addresses, as it would if each unit had a copy: a pointer that one kernel stores must still point
//! into the constant when another kernel loads it. So a constant whose address escapes loses the
//! mark, which gives it one owner in the split.

use std::collections::{HashMap, HashSet};

use warplink_codegen::llvm::{Module, Opcode, Value, ValueKind};
use warplink_formats::types::Type;

use crate::model::ANONYMOUS;
use crate::resolve::Program;

/// Intrinsics that keep nothing of the pointers that they are given.
const FORGETFUL: [&str; 4] = ["llvm.mem", "llvm.lifetime.", "llvm.assume", "llvm.nvvm.ldg."];

pub fn pin_addresses(module: &Module<'_>, program: &Program) {
    let mut finder = Finder { program, parameters: HashMap::new(), private: HashMap::new() };
    let constants =
        module.symbols().filter(|value| value.is_constant_variable() && value.has_any_address());
    let constants: Vec<(Value<'_>, bool)> =
        constants.map(|value| (value, finder.escapes(value, 0))).collect();
    let mut pinned = HashMap::new();
    for &(constant, _) in constants.iter().filter(|(_, escapes)| *escapes) {
        constant.set_any_address(false);
        if let Some(content) = content(constant) {
            pinned.entry(content).or_insert(constant);
        }
    }
    // rustc repeats a literal in each crate that uses it. Those that equal a pinned one become that one.
    for (constant, _) in constants {
        let first = content(constant).and_then(|content| pinned.get(&content).copied());
        if let Some(first) = first.filter(|first| *first != constant) {
            first.raise_alignment(constant.alignment());
            constant.replace_uses_with(first);
        }
    }
}

/// The initializer of a literal in global memory. LLVM keeps one object for equal initializers.
fn content(constant: Value<'_>) -> Option<Value<'_>> {
    let is_literal = constant.name().starts_with(ANONYMOUS) && constant.ty() == Type::POINTER;
    if is_literal { constant.operands().next() } else { None }
}

struct Finder<'m, 'p> {
    program: &'p Program,
    /// Whether a pointer escapes through each parameter.
    parameters: HashMap<Value<'m>, bool>,
    /// Whether every unit that calls a function has its own copy of it.
    private: HashMap<Value<'m>, bool>,
}

impl<'m> Finder<'m, '_> {
    fn escapes(&mut self, start: Value<'m>, depth: u32) -> bool {
        let (mut pending, mut seen) = (vec![start], HashSet::from([start]));
        while let Some(pointer) = pending.pop() {
            for user in pointer.users() {
                let is_derived = user.kind() == ValueKind::Composite
                    || matches!(user.opcode(), Some(Opcode::Offset | Opcode::Choice));
                if is_derived {
                    pending.extend(seen.insert(user).then_some(user));
                } else if !matches!(pointer.ty(), Type::Pointer(_))
                    || self.leaks(pointer, user, depth)
                {
                    return true;
                }
            }
        }
        false
    }

    fn leaks(&mut self, pointer: Value<'m>, user: Value<'m>, depth: u32) -> bool {
        let callee = match (user.opcode(), user.callee()) {
            (Some(Opcode::Load | Opcode::Compare), _) => return false,
            (Some(Opcode::Store), _) => return user.operands().next() == Some(pointer),
            (_, Some(callee)) if callee.is_intrinsic() => {
                return !FORGETFUL.iter().any(|name| callee.name().starts_with(name));
            }
            (_, Some(callee)) if self.is_private(callee) => callee,
            _ => return true,
        };
        let positions = user.arguments().enumerate().filter(|(_, argument)| *argument == pointer);
        positions.map(|(index, _)| callee.parameters().nth(index)).any(|parameter| {
            parameter.is_none_or(|parameter| self.escapes_through(parameter, depth + 1))
        })
    }

    fn escapes_through(&mut self, parameter: Value<'m>, depth: u32) -> bool {
        if let Some(known) = self.parameters.get(&parameter) {
            return *known;
        }
        // Recursion counts as an escape, which errs on the safe side.
        self.parameters.insert(parameter, true);
        let escapes = depth > 200 || self.escapes(parameter, depth);
        self.parameters.insert(parameter, escapes);
        escapes
    }

    fn is_private(&mut self, function: Value<'m>) -> bool {
        *self.private.entry(function).or_insert_with(|| {
            function.kind() == ValueKind::Function
                && !function.is_declaration()
                && self.program.definition(&function.name()).is_some_and(|d| d.root.is_none())
                && !function.is_address_taken()
        })
    }
}
