//! The parts of an atomic instruction or a fence.

use super::instruction::{Instruction, Opcode};
use super::lexer::{Lexer, split_commas};
use super::types::{seek_type, skip_type};
use crate::text::offset_in;

/// From the weakest to the strongest.
pub const ORDERINGS: [&str; 6] =
    ["unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];

/// Each field is a slice of the instruction's text.
#[derive(Default)]
pub struct Atomic<'a> {
    /// The type and the value of each operand. A `load` has only its pointer.
    pub operands: Vec<(&'a str, &'a str)>,
    /// Which operand is the address.
    pub pointer: usize,
    /// The type in memory; empty for a fence.
    pub ty: &'a str,
    /// Such as `syncscope("block")`. With none, the scope is the whole system.
    pub scope: Option<&'a str>,
    /// A `cmpxchg` has two.
    pub orderings: Vec<&'a str>,
    /// From the opcode up to the attachments.
    pub whole: &'a str,
}

impl<'a> Atomic<'a> {
    pub fn strongest_ordering(&self) -> &'static str {
        ORDERINGS.into_iter().rfind(|known| self.orderings.contains(known)).unwrap_or_default()
    }

    /// The name in `syncscope`, such as `block`; empty for the whole system.
    pub fn scope_name(&self) -> &'a str {
        self.scope.and_then(|scope| scope.split('"').nth(1)).unwrap_or_default()
    }
}

impl<'a> Instruction<'a> {
    pub fn atomic(&self) -> Option<Atomic<'a>> {
        let (count, pointer) = match self.opcode {
            Opcode::Fence => (1, 0),
            Opcode::AtomicRmw => (2, 0),
            Opcode::CmpXchg => (3, 0),
            Opcode::Load | Opcode::Store if Lexer::new(self.operands).eat("atomic") => {
                (2, usize::from(self.opcode == Opcode::Store))
            }
            _ => return None,
        };
        let mut parts = split_commas(self.operands);
        parts.retain(|part| !part.starts_with('!'));
        let offset = |part: &str| offset_in(self.text, part);
        let whole = &self.text[offset(self.word)..offset(parts.last()?) + parts.last()?.len()];
        let mut atomic = Atomic { pointer, whole, ..Atomic::default() };
        for (index, part) in parts.get(..count)?.iter().enumerate() {
            let mut lexer = Lexer::new(part);
            if self.opcode != Opcode::Fence {
                seek_type(&mut lexer)?;
                let ty = skip_type(&mut lexer)?;
                let start = lexer.offset();
                let is_past = |word| word == "syncscope" || ORDERINGS.contains(&word);
                while lexer.peek().is_some_and(|token| !is_past(token.text)) {
                    lexer.skip_one()?;
                }
                let value = part[start..lexer.offset()].trim_start();
                atomic.operands.extend((!value.is_empty()).then_some((ty, value)));
                if index == usize::from(!matches!(self.opcode, Opcode::Load | Opcode::Store)) {
                    atomic.ty = ty;
                }
            }
            while let Some(token) = lexer.next() {
                if token.text == "syncscope" {
                    lexer.group()?;
                    atomic.scope = Some(&part[token.start..lexer.offset()]);
                } else {
                    atomic.orderings.push(token.text);
                }
            }
        }
        (!atomic.orderings.is_empty()).then_some(atomic)
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::instructions;

    #[test]
    fn each_kind_gives_its_operands() {
        let body = r#"%a = atomicrmw volatile fadd ptr addrspace(1) @g, float 1.0 syncscope("block") acquire, align 4, !dbg !1
            %b = cmpxchg weak i32* %p, i32 0, i32 %v release acquire
            %c = load atomic i64, ptr getelementptr (i8, ptr @g, i64 8) seq_cst, align 8
            store atomic i8 %x, ptr %p monotonic, align 1
            fence syncscope("singlethread") acq_rel
            store i8 0, ptr %p"#;
        let seen = instructions(body).into_iter().filter_map(|i| i.atomic()).map(|atomic| {
            let pointer = atomic.operands.get(atomic.pointer).map_or("", |operand| operand.1);
            format!(
                "{} {pointer} {} {}",
                atomic.ty,
                atomic.scope_name(),
                atomic.strongest_ordering()
            )
        });
        let expected = [
            "float @g block acquire",
            "i32 %p  release",
            "i64 getelementptr (i8, ptr @g, i64 8)  seq_cst",
            "i8 %p  monotonic",
            "  singlethread acq_rel",
        ];
        assert_eq!(seen.collect::<Vec<_>>(), expected);
    }
}
