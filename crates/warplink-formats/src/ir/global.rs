//! The parts of a function or variable, as slices of its text.

use itertools::Itertools;

use super::lexer::{Lexer, Token, TokenKind, split_commas};
use super::types::{address_space, seek_type, skip_type};
use crate::text::offset_in;
use crate::types::Space;

/// Linkage, preemption, visibility and DLL storage: the words that say how a symbol links.
#[rustfmt::skip]
const LINK_WORDS: &[&str] = &[
    "private", "internal", "available_externally", "linkonce", "weak", "common", "appending",
    "extern_weak", "linkonce_odr", "weak_odr", "external", "dso_local", "dso_preemptable",
    "default", "hidden", "protected", "dllimport", "dllexport",
];

fn link_words<'a>(lexer: &mut Lexer<'a>) -> &'a str {
    let (text, start) = (lexer.rest(), lexer.offset());
    while LINK_WORDS.contains(&lexer.peek_text()) {
        lexer.next();
    }
    &text[..lexer.offset() - start]
}

/// Takes `!name !12` pairs.
fn skip_attachments(lexer: &mut Lexer<'_>) {
    while lexer.peek().is_some_and(|token| token.kind == TokenKind::MetadataName) {
        lexer.nth(1);
    }
}

pub struct Function<'a> {
    /// With the space before them; empty, just after `define`, when there are none.
    pub link_words: &'a str,
    /// Calling convention, result attributes and result type.
    pub before_name: &'a str,
    pub result: &'a str,
    pub name: Token<'a>,
    /// Without the parentheses.
    pub parameters: &'a str,
    /// Attributes, section, comdat, personality and attachments.
    pub after_parameters: &'a str,
    /// Without the braces.
    pub body: Option<&'a str>,
}

impl<'a> Function<'a> {
    pub fn parse(text: &'a str) -> Option<Function<'a>> {
        let mut lexer = Lexer::new(text);
        let is_definition = lexer.next()?.text == "define";
        skip_attachments(&mut lexer);
        let link_words = link_words(&mut lexer);
        let start = lexer.offset();
        seek_type(&mut lexer)?;
        let result = skip_type(&mut lexer)?;
        let name = lexer.next().filter(|token| token.kind == TokenKind::Global)?;
        let parameters = lexer.group()?;
        let tail = lexer.offset();
        while !matches!(lexer.peek_text(), "{" | "") {
            lexer.skip_one()?;
        }
        let after_parameters = &text[tail..lexer.offset()];
        // The body runs to the item's end, so it need not be read here.
        let body = is_definition.then(|| text[lexer.peek()?.end()..].strip_suffix('}')).flatten();
        let before_name = &text[start..name.start];
        (is_definition == body.is_some()).then_some(Function {
            link_words,
            before_name,
            result,
            name,
            parameters,
            after_parameters,
            body,
        })
    }

    /// The `!dbg` attachment's node.
    pub fn subprogram(&self) -> Option<&'a str> {
        let mut lexer = Lexer::new(self.after_parameters);
        lexer.find(|token| token.text == "!dbg")?;
        Some(lexer.next()?.text)
    }

    /// The type of the function itself, such as `void (i32*)`.
    pub fn type_text(&self) -> String {
        let types = split_commas(self.parameters).into_iter();
        let mut types = types.filter_map(|text| skip_type(&mut Lexer::new(text)));
        format!("{} ({})", self.result, types.join(", "))
    }

    /// The comdat clause, such as `comdat($f)`.
    pub fn comdat(&self) -> Option<&'a str> {
        let mut lexer = Lexer::new(self.after_parameters);
        let word = lexer.find(|token| token.text == "comdat")?;
        if lexer.peek_text() == "(" {
            lexer.group()?;
        }
        Some(&self.after_parameters[word.start..lexer.offset()])
    }
}

pub struct Variable<'a> {
    pub name: Token<'a>,
    /// With the space before them; empty, just after `=`, when there are none.
    pub link_words: &'a str,
    /// From there up to and including `keyword`.
    pub qualifiers: &'a str,
    /// `global`, `constant`, `alias` or `ifunc`
    pub keyword: &'a str,
    pub space: Space,
    pub ty: &'a str,
    /// The initializer, or what an alias names; without a type.
    pub value: Option<&'a str>,
    /// Such as `align 4` and `!dbg !7`.
    pub clauses: Vec<&'a str>,
}

impl<'a> Variable<'a> {
    pub fn parse(text: &'a str) -> Option<Variable<'a>> {
        let mut lexer = Lexer::new(text);
        let name = lexer.next()?;
        lexer.eat("=");
        let link_words = link_words(&mut lexer);
        let (start, mut space) = (lexer.offset(), Space::Generic);
        while !matches!(lexer.peek_text(), "global" | "constant" | "alias" | "ifunc") {
            match address_space(&mut lexer) {
                Some(number) => space = number,
                None => lexer.skip_one()?,
            }
        }
        let keyword = lexer.next()?.text;
        let qualifiers = &text[start..lexer.offset()];
        let ty = skip_type(&mut lexer)?;
        let has_initializer = !matches!(lexer.peek_text(), "," | "")
            && !link_words.split_whitespace().any(|word| word.starts_with("extern"));
        let mut clauses = split_commas(lexer.rest());
        let value = match keyword {
            "alias" | "ifunc" if !clauses.is_empty() => {
                let mut aliasee = Lexer::new(clauses.remove(0));
                let casts = ["bitcast", "getelementptr", "addrspacecast", "inttoptr"];
                if !casts.contains(&aliasee.peek_text()) {
                    skip_type(&mut aliasee)?;
                }
                Some(aliasee.rest().trim_start())
            }
            _ => has_initializer.then(|| clauses.remove(0)),
        };
        Some(Variable { name, link_words, qualifiers, keyword, space, ty, value, clauses })
    }

    /// The rest of `text`, from which this was parsed.
    pub fn after_link_words(&self, text: &'a str) -> &'a str {
        &text[offset_in(text, self.qualifiers)..]
    }

    pub fn is_alias(&self) -> bool {
        self.keyword == "alias"
    }

    pub fn has_qualifier(&self, word: &str) -> bool {
        Lexer::new(self.qualifiers).any(|token| token.text == word)
    }

    pub fn clause(&self, keyword: &str) -> Option<&'a str> {
        self.clauses.iter().copied().find(|clause| Lexer::new(clause).peek_text() == keyword)
    }
}
