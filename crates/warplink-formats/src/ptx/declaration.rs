//! The sizes that PTX declarations state.

use super::{Tokens, is_identifier};
use crate::types::{Signature, Type};

/// The room that a variable or a parameter takes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
    is_array: bool,
}

fn words(text: &str) -> Vec<&str> {
    Tokens::new(text).map(|range| &text[range]).collect()
}

impl Layout {
    /// Reads a declaration such as `.shared .align 4 .b8 tile[64]`.
    pub fn of(declaration: &str) -> Option<Layout> {
        Layout::read(&words(declaration))
    }

    fn read(words: &[&str]) -> Option<Layout> {
        let (mut element, mut lanes, mut count, mut alignment) = (None, 1u64, Some(1u64), None);
        for (index, word) in words.iter().enumerate() {
            let next = || words.get(index + 1).and_then(|number| number.parse::<u64>().ok());
            match word.split_at_checked(2) {
                _ if *word == ".align" => alignment = next(),
                _ if *word == "[" => count = count?.checked_mul(next().unwrap_or(0)),
                Some((".v", number)) => lanes = number.parse().unwrap_or(lanes),
                Some((".b" | ".u" | ".s" | ".f", bits)) => {
                    element = bits.parse::<u64>().ok().map(|bits| bits / 8).or(element)
                }
                _ => {}
            }
        }
        let element = element?.checked_mul(lanes)?;
        let (size, is_array) = (element.checked_mul(count?)?, words.contains(&"["));
        Some(Layout { size, alignment: alignment.unwrap_or(element), is_array })
    }
}

/// The signature in the head of a function or a kernel, or in a `.callprototype`. PTX keeps only the
/// size of each type.
pub fn signature(head: &str) -> Option<Signature> {
    let (words, mut depth) = (words(head), 0);
    let name = words.iter().position(|word| {
        depth += i32::from(*word == "(") - i32::from(*word == ")");
        depth == 0 && (*word == "_" || is_identifier(word))
    });
    let (before, after) = words.split_at(name?);
    let list = |words: &[&str]| -> Option<Vec<Type>> {
        let start = words.iter().position(|word| matches!(*word, ".param" | ".reg"));
        let words = words[start.unwrap_or(words.len())..].split(|word| *word == ")").next()?;
        let parameter = |words: &[&str]| match Layout::read(words)? {
            Layout { is_array: false, size: size @ (..=8), .. } => Some(Type::Int(size as u32 * 8)),
            // The unsized array of a variadic function.
            Layout { size: 0, .. } => None,
            layout => Some(Type::ByValue(layout.size)),
        };
        words.split(|word| *word == ",").filter(|words| !words.is_empty()).map(parameter).collect()
    };
    Some(Signature::new(list(before)?.pop().unwrap_or(Type::Void), list(after)?))
}
