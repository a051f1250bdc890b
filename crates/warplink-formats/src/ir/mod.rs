//! Textual LLVM IR, from libNVVM's LLVM 7 dialect to today's. It is read just far enough to
//! summarize it, cut it into pieces and edit it in place; LLVM or libNVVM judges the rest.

mod atomic;
mod global;
mod instruction;
mod lexer;
mod module;
mod patch;
mod summary;
mod types;
mod upgrade;

pub use atomic::{Atomic, ORDERINGS};
pub use global::{Function, Variable};
pub use instruction::{Call, Instruction, Opcode, instructions};
pub use lexer::{Lexer, Token, TokenKind, quote, split_commas};
pub use module::{Item, ItemKind, Module, Node};
pub use patch::{Patch, replace_tokens};
pub use summary::TextSummary;
pub use types::split_type;
pub use upgrade::upgrade;

/// Whether the text starts as IR does.
pub fn is_ir(text: &str) -> bool {
    let mut lexer = Lexer::new(text);
    match lexer.next() {
        Some(first) => module::item_started_by(first, &lexer).is_some(),
        None => text.trim_start().starts_with(';'),
    }
}
