//! What today's LLVM no longer reads of libNVVM's dialect.

use std::borrow::Cow;

use super::lexer::{Lexer, TokenKind};
use super::replace_tokens;
use super::types::skip_type;

const TYPED_ATTRIBUTES: [&str; 2] = ["byval", "sret"];

/// Gives each bare `byval` and `sret` the type that its pointer points to. No line moves.
pub fn upgrade(text: &str) -> Cow<'_, str> {
    let is_bare = |word: &str| {
        text.match_indices(word).any(|(at, _)| !text[at + word.len()..].starts_with('('))
    };
    if !TYPED_ATTRIBUTES.into_iter().any(is_bare) {
        return text.into();
    }
    // Where the current element starts, in each open bracket.
    let mut starts = Vec::new();
    let upgraded = replace_tokens(text, |token, after| {
        match token.kind {
            TokenKind::Open => starts.push(token.end()),
            TokenKind::Close => drop(starts.pop()),
            _ if token.text == "," => *starts.last_mut()? = token.end(),
            TokenKind::Word
                if TYPED_ATTRIBUTES.contains(&token.text) && after.peek_text() != "(" =>
            {
                let pointee =
                    skip_type(&mut Lexer::new(&text[*starts.last()?..]))?.strip_suffix('*')?;
                let is_last = |at: &usize| !pointee[*at..].contains(['*', '}', ']', '"']);
                let end = pointee.rfind("addrspace").filter(is_last).unwrap_or(pointee.len());
                return Some(format!("{}({})", token.text, pointee[..end].trim_end()));
            }
            _ => {}
        }
        None
    });
    upgraded.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn bare_attributes_get_their_types() {
        let old = "call void @f({i8, i8*}* noalias sret %r, %s addrspace(5)* byval %a, i8* byval(i8) %b) ; byval";
        let new = "call void @f({i8, i8*}* noalias sret({i8, i8*}) %r, %s addrspace(5)* byval(%s) %a, i8* byval(i8) %b) ; byval";
        assert_eq!(super::upgrade(old), new);
    }
}
