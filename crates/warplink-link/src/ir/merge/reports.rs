//! Makes panics cheap in a program whose handler is that of the `warplink-kernel` crate.
//!
//! That handler gives a location and any literal message to the runtime's *report*, which prints
//! them and traps. It is right as it stands, and two edits improve on it:
//!
//! - A panic calls the report directly. That keeps `core::fmt` out of the kernel, and lets a failed
//!   bounds check pass on its index and length.
//! - A location that only a report reads gets a stand-in, with column 0 and a key for its line. The
//!   real numbers go to one table, outside every kernel's unit, so moving lines recompiles no kernel.

use std::collections::{BTreeMap, HashMap, HashSet};

use warplink_cache::Key;
use warplink_codegen::llvm::{Module, Opcode, Value, ValueKind};
use warplink_diagnostic::demangle;
use warplink_formats::types::{Space, Type};

use super::panics::{doom_with_message, is_final, is_on_stack, leading_to, plain_calls};
use crate::lower::kernel_crate::{LINES, Message, REPORT};
use crate::model::ANONYMOUS;
use crate::resolve::Program;

pub fn simplify(module: &mut Module<'_>, program: &Program) {
    if program.definition(REPORT).is_none() {
        return;
    }
    Panics::find(module, program).inspect(Panics::report_directly);
    module.sweep();
    Panics::find(module, program).inspect(Panics::move_lines_to_the_table);
}

/// The file of a `core::panic::Location`, and its bytes: the file's length, the line and the column.
fn location(value: Value<'_>) -> Option<(Value<'_>, [u8; 16])> {
    let (file, bytes) = value.as_address_and_bytes::<16>()?;
    // The file's name ends in a zero byte.
    let length = u64::from_le_bytes(*bytes.first_chunk()?).checked_add(1)?;
    (file.content_type().size() == Some(length) && bytes[12..] != [0; 4]).then_some((file, bytes))
}

/// The length of a `fmt::Arguments` that is a literal: its words are then the text, and twice the
/// length plus one as a pointer. Older releases of Rust have another form, which the handler reads.
fn literal_length(text: Value<'_>, tag: Value<'_>) -> Option<u64> {
    if !text.is_constant_variable() || tag.kind() != ValueKind::Composite {
        return None;
    }
    let (size, tag) = (text.content_type().size()?, tag.operands().next()?.as_word()?);
    (tag == 2 * size + 1).then_some(size)
}

/// Whether a value is a function, or a constant that leads to one as a vtable does.
fn names_code<'m>(value: Value<'m>, seen: &mut HashSet<Value<'m>>) -> bool {
    match value.kind() {
        ValueKind::Function => true,
        ValueKind::Variable | ValueKind::Composite if seen.insert(value) => {
            value.operands().any(|part| names_code(part, seen))
        }
        _ => false,
    }
}

/// Whether an argument of `call` may bring formatting code with it, by itself or from the stack.
fn may_format<'m>(argument: Value<'m>, call: Value<'m>, seen: &mut HashSet<Value<'m>>) -> bool {
    if !is_on_stack(Some(argument)) {
        return names_code(argument, seen);
    }
    let mut pending = vec![argument.base()];
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        for user in address.users().filter(|user| *user != call) {
            let is_marker = |callee: Value<'m>| callee.name().starts_with("llvm.lifetime.");
            match user.opcode() {
                Some(Opcode::Offset) => pending.push(user),
                Some(Opcode::Store) => {
                    if user.operands().take(1).any(|stored| may_format(stored, call, seen)) {
                        return true;
                    }
                }
                _ if user.callee().is_some_and(is_marker) => {}
                _ => return true,
            }
        }
    }
    false
}

struct Panics<'m, 'c> {
    module: &'m Module<'c>,
    program: &'m Program,
    report: Value<'m>,
    /// The functions that call the report, and those that do nothing but lead to them.
    panicking: Vec<Value<'m>>,
    /// Each function by its last parameter, which is where rustc passes a caller's location.
    by_last_parameter: HashMap<Value<'m>, Value<'m>>,
}

impl<'m, 'c> Panics<'m, 'c> {
    fn find(module: &'m Module<'c>, program: &'m Program) -> Option<Self> {
        let report = module.functions().find(|function| function.name() == REPORT)?;
        let is_handler = |function: &Value<'m>| {
            function.has_attribute("noreturn")
                && function.instructions().any(|call| call.callee() == Some(report))
        };
        let mut panicking: Vec<Value<'m>> = module.functions().filter(is_handler).collect();
        panicking.extend(leading_to(module, program, panicking.iter().copied().collect()));
        let functions = module.functions().filter(|function| is_final(*function, program));
        let by_last_parameter =
            functions.filter_map(|function| Some((function.parameters().last()?, function)));
        let by_last_parameter = by_last_parameter.collect();
        Some(Panics { module, program, report, panicking, by_last_parameter })
    }

    /// Whether a value is always the address of a location.
    fn is_location(&self, value: Value<'m>, seen: &mut HashSet<Value<'m>>) -> bool {
        if !seen.insert(value) || location(value).is_some() {
            return true;
        }
        if value.opcode() == Some(Opcode::Choice) && value.ty() == Type::POINTER {
            let mut choices = value.operands().filter(|operand| operand.ty() == Type::POINTER);
            return choices.all(|choice| self.is_location(choice, seen));
        }
        self.by_last_parameter.get(&value).is_some_and(|function| {
            let is_visible =
                self.program.definition(&function.name()).is_some_and(|d| d.is_visible());
            !is_visible
                && !function.is_address_taken()
                && function.users().all(|call| {
                    call.arguments().last().is_some_and(|last| self.is_location(last, seen))
                })
        })
    }

    /// An argument for the report's parameter at `index`.
    fn number(&self, index: usize, number: u64) -> Value<'m> {
        let parameter = self.report.parameters().nth(index).expect("the link checks the signature");
        self.module.number_like(parameter, number)
    }

    /// The message for a call of the function `name`, with the text, the length and the index that go
    /// with it. `arguments` are those before the location. `None` leaves the call as it is.
    fn message(
        &self,
        name: &str,
        call: Value<'m>,
        arguments: &[Value<'m>],
    ) -> Option<(Message, [Value<'m>; 3])> {
        let (word, no_text, zero) = (Type::Int(64), self.number(2, 0), self.number(3, 0));
        Some(match (name, arguments) {
            ("core::panicking::panic_bounds_check", &[index, length])
                if index.ty() == word && length.ty() == word =>
            {
                (Message::Bounds, [no_text, length, index])
            }
            (
                "core::panicking::panic"
                | "core::option::expect_failed"
                | "core::result::unwrap_failed",
                &[text, length, ..],
            ) if text.ty() == Type::POINTER && length.ty() == word => {
                (Message::Text, [text, length, zero])
            }
            (
                "core::panicking::panic_fmt" | "core::panicking::panic_nounwind_fmt",
                &[text, tag, ..],
            ) if literal_length(text, tag).is_some() => {
                (Message::Text, [text, self.number(3, literal_length(text, tag)?), zero])
            }
            _ if name.starts_with("core::slice::index::slice_") => {
                (Message::Range, [no_text, zero, zero])
            }
            _ if arguments.iter().any(|one| may_format(*one, call, &mut HashSet::new())) => {
                (Message::None, [no_text, zero, zero])
            }
            _ => return None,
        })
    }

    fn report_directly(&self) {
        for function in &self.panicking {
            let name = function.name();
            let name = demangle(&name);
            for call in plain_calls(*function) {
                let arguments: Vec<Value<'m>> = call.arguments().collect();
                let Some((&place, rest)) = arguments.split_last() else { continue };
                if !self.is_location(place, &mut HashSet::new()) {
                    continue;
                }
                let Some((message, [text, length, index])) = self.message(&name, call, rest) else {
                    continue;
                };
                // A text may be on the stack, and then the stores that wrote it are needed.
                if message == Message::Text {
                    self.module.doom(call);
                } else {
                    doom_with_message(self.module, call);
                }
                let arguments = [place, self.number(1, message as u64), text, length, index];
                let direct = self.module.call_before(call, self.report, &arguments);
                // Merged calls would choose their arguments on the path that does not panic.
                self.module.add_attribute(direct, "nomerge");
            }
        }
    }

    /// Whether `user` does nothing with a location but hand it on towards the report.
    fn only_reports(
        &self,
        place: Value<'m>,
        user: Value<'m>,
        seen: &mut HashSet<Value<'m>>,
    ) -> bool {
        let next = match user.callee() {
            Some(callee) if callee == self.report => return true,
            Some(callee)
                if user.arguments().position(|a| a == place)
                    == user.arguments().count().checked_sub(1) =>
            {
                if self.panicking.contains(&callee) {
                    return true;
                }
                callee.parameters().last().filter(|last| self.by_last_parameter.contains_key(last))
            }
            None if user.opcode() == Some(Opcode::Choice) => Some(user),
            _ => None,
        };
        let Some(next) = next else { return false };
        !seen.insert(next) || next.users().all(|user| self.only_reports(next, user, seen))
    }

    fn move_lines_to_the_table(&self) {
        let Some(lines) = self.module.symbols().find(|symbol| symbol.name() == LINES) else {
            return;
        };
        let mut table: BTreeMap<u32, [u8; 8]> = BTreeMap::new();
        for function in self.module.functions() {
            let mut stand_ins = HashMap::new();
            let may_pass =
                |user: &Value<'m>| matches!(user.opcode(), Some(Opcode::Call | Opcode::Choice));
            for user in function.instructions().filter(may_pass) {
                for (index, place) in user.operands().enumerate() {
                    let Some((file, mut bytes)) = location(place) else { continue };
                    if !self.only_reports(place, user, &mut HashSet::new()) {
                        continue;
                    }
                    let ordinal = stand_ins.len();
                    let stand_in = *stand_ins.entry(place).or_insert_with(|| {
                        let key = free_key(&function.name(), ordinal, &table);
                        table.extend(bytes.last_chunk().map(|numbers| (key, *numbers)));
                        bytes[8..].copy_from_slice(&u64::from(key).to_le_bytes());
                        let content = self.module.address_and_bytes(file, &bytes);
                        let stand_in =
                            self.module.add_constant(&format!("{ANONYMOUS}at{key}"), content, 8);
                        stand_in.set_any_address(true);
                        stand_in
                    });
                    user.set_operand(index, stand_in);
                }
            }
        }
        let rows = table.iter().map(|(key, numbers)| [&key.to_le_bytes()[..], numbers].concat());
        let rows = rows.flatten().collect::<Vec<u8>>();
        if !rows.is_empty() {
            let rows = self.module.constant_bytes(&rows);
            let rows = self.module.add_constant(&format!("{LINES}$rows"), rows, 4);
            // rustc gives a static the type of its bytes, which cannot hold an address.
            lines.set_name("");
            lines.replace_uses_with(self.module.add_variable(LINES, rows, Space::Generic, 8));
        }
    }
}

/// A key that depends only on the function and on the location's position among its own.
fn free_key(function: &str, ordinal: usize, taken: &BTreeMap<u32, [u8; 8]>) -> u32 {
    let hash = Key::builder("location").part(function).part(ordinal.to_le_bytes()).finish();
    let mut key = u32::from_str_radix(&hash.to_string()[..8], 16).unwrap_or(0);
    while taken.contains_key(&key) {
        key = key.wrapping_add(1);
    }
    key
}
