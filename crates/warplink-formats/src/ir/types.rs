//! Reading types.

use super::lexer::{Lexer, Token, TokenKind, split_commas};
use super::module::Module;
use crate::types::{Float, Signature, Space, Type};

/// Bounds the work on types that nest, or contain themselves, without end.
const MOST_PARTS: u32 = 100_000;
const DEEPEST: u32 = 200;

/// A type, with what typed pointers and function types say beyond [`Type`].
pub(super) struct Parsed {
    pub ty: Type,
    pub pointee_size: Option<u64>,
    pub signature: Option<Signature>,
}

fn scalar(word: &str) -> Option<Type> {
    match word {
        "void" => Some(Type::Void),
        "ptr" => Some(Type::POINTER),
        "metadata" | "label" | "token" | "opaque" | "x86_mmx" | "x86_amx" => Some(Type::Opaque),
        _ => Float::from_keyword(word)
            .map(Type::Float)
            .or_else(|| word.strip_prefix('i')?.parse().ok().map(Type::Int)),
    }
}

fn starts_type(token: &Token<'_>) -> bool {
    match token.kind {
        TokenKind::Local => true,
        TokenKind::Open => token.text != "(",
        TokenKind::Word => scalar(token.text).is_some(),
        _ => false,
    }
}

/// Skips flags and attributes up to the next type.
pub(super) fn seek_type(lexer: &mut Lexer<'_>) -> Option<()> {
    while !starts_type(&lexer.peek()?) {
        lexer.skip_one()?;
    }
    Some(())
}

pub(super) fn address_space(lexer: &mut Lexer<'_>) -> Option<Space> {
    let number = lexer.eat("addrspace").then(|| lexer.group()?.trim().parse().ok());
    number.flatten().map(Space::from_number)
}

/// Takes one type, and gives its text.
pub(super) fn skip_type<'a>(lexer: &mut Lexer<'a>) -> Option<&'a str> {
    let (text, start) = (lexer.rest(), lexer.offset());
    lexer.skip_one()?;
    while matches!(lexer.peek_text(), "addrspace" | "*" | "(") {
        lexer.skip_one()?;
    }
    Some(text[..lexer.offset() - start].trim_start())
}

/// Splits a typed value such as `i32 5` into its type and the rest.
pub fn split_type(text: &str) -> Option<(&str, &str)> {
    let mut lexer = Lexer::new(text);
    Some((skip_type(&mut lexer)?, lexer.rest().trim()))
}

struct Reader<'m, 'a> {
    module: &'m Module<'a>,
    parts: u32,
}

impl Reader<'_, '_> {
    fn read(&mut self, lexer: &mut Lexer<'_>, depth: u32) -> Option<Parsed> {
        self.parts += 1;
        if depth > DEEPEST || self.parts > MOST_PARTS {
            return None;
        }
        let mut base = lexer.clone();
        let text = skip_type(lexer)?;
        let is_typed_pointer = text.ends_with('*');
        // A pointee is not followed inside another type: a structure may point to itself.
        let mut ty = if is_typed_pointer && depth > 0 {
            base.skip_one().map(|()| Type::Opaque)?
        } else {
            self.base(&mut base, depth)?
        };
        let (mut space, mut pointee_size, mut signature) = (Space::Generic, None, None);
        while base.offset() < lexer.offset() {
            if let Some(number) = address_space(&mut base) {
                space = number;
            } else if base.eat("*") {
                (pointee_size, signature) = (ty.size(), None);
                ty = Type::Pointer(std::mem::take(&mut space));
            } else {
                let list = base.group()?;
                if !is_typed_pointer {
                    signature = self.signature(ty, list, depth + 1);
                }
                ty = Type::Opaque;
            }
        }
        if space != Space::Generic {
            ty = Type::Pointer(space);
        }
        Some(Parsed { ty, pointee_size, signature })
    }

    fn inner(&mut self, text: &str, depth: u32) -> Option<Type> {
        Some(self.read(&mut Lexer::new(text), depth + 1)?.ty)
    }

    fn base(&mut self, lexer: &mut Lexer<'_>, depth: u32) -> Option<Type> {
        let first = lexer.peek()?;
        if first.kind != TokenKind::Open {
            lexer.next();
            if first.kind != TokenKind::Local {
                return scalar(first.text);
            }
            let definition = self.module.items[self.module.lookup(&first)?].value();
            return self.inner(definition.strip_prefix("type")?, depth);
        }
        let mut inside = Lexer::new(lexer.group()?);
        let packed = first.text == "<" && inside.peek_text() == "{";
        if packed || first.text == "{" {
            let list = if packed { inside.group()? } else { inside.rest() };
            let fields = split_commas(list).into_iter().map(|field| self.inner(field, depth));
            return Some(Type::Struct { fields: fields.collect::<Option<_>>()?, packed });
        }
        let count = inside.next()?.text;
        inside.eat("x");
        let element = Box::new(self.inner(inside.rest(), depth)?);
        match first.text {
            "<" => Some(Type::Vector(count.parse().ok()?, element)),
            _ => Some(Type::Array(count.parse().ok()?, element)),
        }
    }

    fn signature(&mut self, result: Type, list: &str, depth: u32) -> Option<Signature> {
        let mut signature = Signature::new(result, Vec::new());
        for parameter in split_commas(list) {
            if parameter == "..." {
                signature.variadic = true;
                continue;
            }
            let mut lexer = Lexer::new(parameter);
            let parsed = self.read(&mut lexer, depth)?;
            signature.parameters.push(if !lexer.any(|token| token.text == "byval") {
                parsed.ty
            } else {
                Type::ByValue(match lexer.peek_text() {
                    "(" => self.inner(lexer.group()?, depth)?.size()?,
                    _ => parsed.pointee_size?,
                })
            });
        }
        Some(signature)
    }
}

impl Module<'_> {
    pub(super) fn parse_type(&self, text: &str) -> Option<Parsed> {
        Reader { module: self, parts: 0 }.read(&mut Lexer::new(text), 0)
    }

    /// The type that `text` starts with.
    pub fn ty(&self, text: &str) -> Option<Type> {
        Some(self.parse_type(text)?.ty)
    }

    /// A signature from a result type and a list of parameters or arguments.
    pub fn signature(&self, result: &str, list: &str) -> Option<Signature> {
        Reader { module: self, parts: 0 }.signature(self.ty(result)?, list, 0)
    }
}
