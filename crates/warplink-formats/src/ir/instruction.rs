//! The instructions of a function body.

use serde::{Deserialize, Serialize};

use super::lexer::{Lexer, Token, TokenKind, split_commas};
use super::module::Module;
use super::types::{seek_type, skip_type};
use crate::summary::Operation;
use crate::text::offset_in;
use crate::types::{Signature, Type};

/// The instructions that a link tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[rustfmt::skip]
pub enum Opcode {
    Call, Invoke, Resume, IndirectBr, CallBr,
    Alloca, Load, Store, AtomicRmw, CmpXchg, Fence,
    #[strum(serialize = "va_arg")]
    VaArg,
    FAdd, FSub, FMul, FDiv, FRem, FCmp, FpExt, FpTrunc, FpToUi, FpToSi, UiToFp, SiToFp,
    Other,
}

pub struct Instruction<'a> {
    pub text: &'a str,
    pub opcode: Opcode,
    /// The opcode, as a slice of the text.
    pub word: &'a str,
    /// All that follows the opcode, attachments included.
    pub operands: &'a str,
}

pub struct Call<'a> {
    /// The symbol called, also through a constant cast.
    pub callee: Option<Token<'a>>,
    /// The text of inline assembly.
    pub assembly: Option<Token<'a>>,
    /// The result type, or the whole function type.
    ty: &'a str,
    /// Without the parentheses.
    pub arguments: &'a str,
}

impl Call<'_> {
    pub fn signature(&self, module: &Module<'_>) -> Option<Signature> {
        // A spelled-out function type lacks `byval`, so it serves for variadic calls alone.
        match module.parse_type(self.ty)?.signature {
            Some(signature) if signature.variadic => Some(signature),
            Some(Signature { result, .. }) => {
                Some(Signature { result, ..module.signature("void", self.arguments)? })
            }
            None => module.signature(self.ty, self.arguments),
        }
    }
}

/// Whether an instruction or a label starts at `token`, which is in no bracket.
fn starts_here(token: &Token<'_>, previous: &str, after: &Lexer<'_>) -> bool {
    let is_label = || after.rest().starts_with(':');
    match (token.kind, token.text) {
        (TokenKind::Local, _) => after.peek_text() == "=",
        (TokenKind::Word, "call") => !matches!(previous, "=" | "tail" | "musttail" | "notail"),
        (
            TokenKind::Word,
            "store" | "br" | "ret" | "switch" | "unreachable" | "fence" | "resume" | "indirectbr"
            | "invoke" | "callbr" | "tail" | "musttail" | "notail" | "atomicrmw" | "cmpxchg"
            | "load" | "va_arg" | "frem" | "uselistorder",
        ) => previous != "=",
        (TokenKind::Word, word) => word.starts_with("#dbg_") || is_label(),
        (TokenKind::String, _) => is_label(),
        _ => false,
    }
}

pub fn instructions(body: &str) -> Vec<Instruction<'_>> {
    let mut lexer = Lexer::new(body);
    let (mut found, mut start, mut end, mut previous, mut depth) = (Vec::new(), None, 0, "", 0);
    while let Some(token) = lexer.next() {
        let is_label = token.text == ":" && depth == 0;
        if is_label {
            start = None;
        } else if depth == 0 && (start.is_none() || starts_here(&token, previous, &lexer)) {
            found.extend(start.and_then(|start| Instruction::parse(&body[start..end])));
            start = Some(token.start);
        }
        depth += token.depth();
        (end, previous) = (token.end(), token.text);
    }
    found.extend(start.and_then(|start| Instruction::parse(&body[start..end])));
    found
}

impl<'a> Instruction<'a> {
    fn parse(text: &'a str) -> Option<Instruction<'a>> {
        let mut lexer = Lexer::new(text);
        let word = lexer.find(|token| {
            token.kind == TokenKind::Word && !matches!(token.text, "tail" | "musttail" | "notail")
        })?;
        let opcode = word.text.parse().unwrap_or(Opcode::Other);
        Some(Instruction { text, opcode, word: word.text, operands: lexer.rest() })
    }

    /// The value of an attachment such as `!dbg`, and the whole attachment with its comma.
    pub fn attachment(&self, name: &str) -> Option<(&'a str, &'a str)> {
        if !self.operands.contains(name) {
            return None;
        }
        let (mut lexer, mut comma) = (Lexer::new(self.operands), 0);
        loop {
            match lexer.next()? {
                token if token.text == name => break,
                token => comma = token.start,
            }
        }
        let start = lexer.peek()?.start;
        if lexer.next()?.kind != TokenKind::Node {
            lexer.group()?;
        }
        Some((&self.operands[start..lexer.offset()], &self.operands[comma..lexer.offset()]))
    }

    /// The text from the opcode to the end, which leaves out the name of the result.
    pub fn after_result(&self) -> &'a str {
        &self.text[offset_in(self.text, self.word)..]
    }

    /// Whether this only tells a debugger where a variable or label is.
    pub fn is_debug_record(&self) -> bool {
        let callee = || self.call()?.callee;
        self.word.starts_with("#dbg_")
            || callee().is_some_and(|c| c.name().starts_with("llvm.dbg."))
    }

    pub fn call(&self) -> Option<Call<'a>> {
        if !matches!(self.opcode, Opcode::Call | Opcode::Invoke) {
            return None;
        }
        let mut lexer = Lexer::new(self.operands);
        seek_type(&mut lexer)?;
        let ty = skip_type(&mut lexer)?;
        let (mut callee, mut assembly) = (None, None);
        let first = lexer.next()?;
        match first.text {
            "asm" => {
                assembly = lexer.find(|token| token.kind == TokenKind::String);
                lexer.nth(1);
            }
            "bitcast" | "addrspacecast" | "inttoptr" | "getelementptr" => {
                let mut inside = Lexer::new(lexer.group()?);
                callee = inside.find(|token| token.kind == TokenKind::Global);
            }
            _ => callee = Some(first).filter(|token| token.kind == TokenKind::Global),
        }
        Some(Call { callee, assembly, ty, arguments: lexer.group()? })
    }

    /// The operands of an arithmetic instruction or conversion: their type, their values, the type
    /// after `to`, and the text from the opcode to the last of these.
    pub fn arithmetic(&self) -> Option<(&'a str, Vec<&'a str>, Option<&'a str>, &'a str)> {
        let mut lexer = Lexer::new(self.operands);
        seek_type(&mut lexer)?;
        let ty = skip_type(&mut lexer)?;
        let mut values = split_commas(lexer.rest());
        values.retain(|value| !value.starts_with('!'));
        let last = *values.last()?;
        let offset = |part: &str| offset_in(self.text, part);
        let whole = &self.text[offset(self.word)..offset(last) + last.len()];
        let mut lexer = Lexer::new(last);
        while !matches!(lexer.peek_text(), "to" | "") {
            lexer.skip_one()?;
        }
        let end = lexer.offset();
        if lexer.eat("to") {
            Some((ty, vec![&last[..end]], Some(lexer.rest().trim_start()), whole))
        } else {
            Some((ty, values, None, whole))
        }
    }

    /// What this instruction does, when a GPU may lack it.
    pub fn operation(&self, module: &Module<'_>) -> Option<Operation> {
        let plain = |result, parameters| Some(Operation::new(self.opcode, "", result, parameters));
        match self.opcode {
            Opcode::Call => {
                let call = self.call()?;
                let name = Some(call.callee?.name()).filter(|name| name.starts_with("llvm."))?;
                let signature = call.signature(module)?;
                Some(Operation { opcode: self.opcode, detail: name.into(), signature })
            }
            Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Load | Opcode::Store => {
                let atomic = self.atomic()?;
                let ty = module.ty(atomic.ty)?;
                Some(Operation::new(self.opcode, atomic.strongest_ordering(), ty, Vec::new()))
            }
            Opcode::VaArg => {
                let [list, ty, ..] = split_commas(self.operands)[..] else { return None };
                plain(module.ty(ty)?, vec![module.ty(list)?])
            }
            Opcode::Alloca => {
                let count = Lexer::new(split_commas(self.operands).get(1)?).last()?;
                if count.kind == TokenKind::Local { plain(Type::Void, Vec::new()) } else { None }
            }
            Opcode::Invoke
            | Opcode::Resume
            | Opcode::IndirectBr
            | Opcode::CallBr
            | Opcode::Fence => plain(Type::Void, Vec::new()),
            Opcode::Other => None,
            _ => self.arithmetic_operation(module),
        }
    }

    fn arithmetic_operation(&self, module: &Module<'_>) -> Option<Operation> {
        let (ty, values, to, _) = self.arithmetic()?;
        let ty = module.ty(ty)?;
        let operands = vec![ty.clone(); values.len()];
        if self.opcode != Opcode::FCmp {
            let result = to.map_or(Some(ty), |to| module.ty(to))?;
            return Operation::arithmetic(self.opcode, "", result, operands);
        }
        let mut flags = Lexer::new(self.operands);
        seek_type(&mut flags)?;
        let predicate = Lexer::new(&self.operands[..flags.offset()]).last()?.text;
        let result = match ty {
            Type::Vector(count, _) => Type::Vector(count, Box::new(Type::Int(1))),
            _ => Type::Int(1),
        };
        Operation::arithmetic(self.opcode, predicate, result, operands)
    }
}
