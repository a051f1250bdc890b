//! `println!`: Rust's format strings, translated to those of `printf`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitStr, Result, Token, parse_quote};

/// The most that CUDA's `printf` takes.
const MOST_VALUES: usize = 32;

pub struct Input {
    format: LitStr,
    values: Vec<(Option<Ident>, Expr)>,
}

impl Parse for Input {
    fn parse(input: ParseStream<'_>) -> Result<Input> {
        let format = if input.is_empty() { parse_quote!("") } else { input.parse()? };
        let mut values = Vec::new();
        while !input.is_empty() {
            input.parse::<Token![,]>()?;
            if input.peek(Ident) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
                let (name, _): (Ident, Token![=]) = (input.parse()?, input.parse()?);
                values.push((Some(name), input.parse()?));
            } else if !input.is_empty() {
                values.push((None, input.parse()?));
            }
        }
        Ok(Input { format, values })
    }
}

/// What follows the colon of a placeholder.
struct Style<'a> {
    alignment: Option<char>,
    /// With its leading zero, if it has one.
    width: &'a str,
    precision: Option<&'a str>,
    radix: Option<char>,
}

impl<'a> Style<'a> {
    fn parse(text: &'a str) -> Option<Style<'a>> {
        let alignment = text.chars().next().filter(|first| "<>".contains(*first));
        let radix = text.chars().last().filter(|last| "xX".contains(*last));
        let numbers =
            &text[usize::from(alignment.is_some())..text.len() - usize::from(radix.is_some())];
        let (width, precision) = match numbers.split_once('.') {
            Some((width, precision)) => (width, Some(precision)),
            None => (numbers, None),
        };
        let is_number = |digits: &str| digits.parse::<u16>().is_ok() && !digits.starts_with('+');
        let is_valid = (width.is_empty() || is_number(width)) && precision.is_none_or(is_number);
        is_valid.then_some(Style { alignment, width, precision, radix })
    }

    /// The conversion for each kind of value, in the order of `Kind`; empty where there is none.
    fn conversions(&self) -> [String; 5] {
        let Style { alignment, width, precision, radix } = *self;
        // In Rust a leading zero overrides the alignment, and in C it is the other way round.
        let is_left = alignment == Some('<') && !width.starts_with('0');
        let number = format!("%{}{width}", if is_left { "-" } else { "" });
        let integer = |letter| match precision {
            Some(_) => String::new(),
            None => format!("{number}ll{}", radix.unwrap_or(letter)),
        };
        let float = |digits| match (radix, precision) {
            (Some(_), _) => String::new(),
            (None, Some(precision)) => format!("{number}.{precision}f"),
            (None, None) => format!("{number}.{digits}g"),
        };
        let text = match (radix, precision, width.trim_start_matches('0')) {
            (None, None, width) if alignment == Some('>') || width.is_empty() => {
                format!("%{width}s")
            }
            (None, None, width) => format!("%-{width}s"),
            _ => String::new(),
        };
        [integer('d'), integer('u'), float(9), float(17), text]
    }
}

enum Piece<'a> {
    /// As `printf` spells it.
    Text(String),
    /// What stands before the colon, and the style.
    Value(&'a str, Style<'a>),
}

fn pieces(format: &str) -> std::result::Result<Vec<Piece<'_>>, String> {
    let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), format);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            '{' | '}' if rest.starts_with(first) => {
                text.push(first);
                rest = &rest[1..];
            }
            '{' => {
                let (inside, after) = rest.split_once('}').ok_or("a `{` is never closed")?;
                let (value, style) = inside.split_once(':').unwrap_or((inside, ""));
                let style = Style::parse(style).ok_or_else(|| {
                    format!("the GPU cannot print `{{{inside}}}`: it has `<`, `>`, `0`, a width, a precision, `x` and `X`")
                })?;
                pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Value(value, style)]);
                rest = after;
            }
            '}' => return Err("a `}` was never opened; `}}` prints one".into()),
            '\0' => return Err("the GPU cannot print a zero byte".into()),
            '%' => text.push_str("%%"),
            other => text.push(other),
        }
    }
    pieces.push(Piece::Text(text + "\n"));
    Ok(pieces)
}

pub fn expand(Input { format, mut values }: Input) -> Result<TokenStream> {
    let (text, fault) = (format.value(), |why: String| Error::new(format.span(), why));
    let private = quote!(::warplink_kernel::__private);
    // For each placeholder: the value that it shows, and whether in hexadecimal.
    let (mut shown, mut parts, mut next, mut size) = (Vec::new(), Vec::new(), 0.., 1);
    for piece in pieces(&text).map_err(fault)? {
        let (value, style) = match piece {
            Piece::Value(value, style) => (value, style),
            Piece::Text(text) => {
                size += text.len();
                parts.push(quote!(#text));
                continue;
            }
        };
        let named = values.iter().position(|(name, _)| name.as_ref().is_some_and(|n| n == value));
        let position = if value.is_empty() { next.next() } else { named.or(value.parse().ok()) };
        let index = match position {
            Some(index) if index < values.len() => index,
            Some(index) => return Err(fault(format!("there is no argument {index}"))),
            None => {
                let mut name: Ident = LitStr::new(value, format.span()).parse()?;
                name.set_span(format.span());
                values.push((Some(name.clone()), parse_quote!(#name)));
                values.len() - 1
            }
        };
        let (ty, conversions) = (format_ident!("T{index}"), style.conversions());
        size += conversions.iter().map(String::len).max().unwrap_or(0);
        parts.push(quote!(#private::conversion::<#ty>([#(#conversions),*])));
        shown.push((index, style.radix.is_some()));
    }
    if shown.len() > MOST_VALUES {
        return Err(fault(format!("the GPU prints at most {MOST_VALUES} values at once")));
    } else if let Some(unused) = (0..values.len()).find(|at| shown.iter().all(|one| one.0 != *at)) {
        return Err(Error::new_spanned(&values[unused].1, "this argument is never used"));
    }

    let own = |index: usize| Ident::new(&format!("value{index}"), Span::mixed_site());
    let names: Vec<Ident> = (0..values.len()).map(own).collect();
    let types: Vec<Ident> = (0..values.len()).map(|index| format_ident!("T{index}")).collect();
    let words = shown.iter().map(|(index, is_hexadecimal)| {
        let (ty, name) = (&types[*index], &names[*index]);
        quote!(<#ty as #private::Print>::word(&#name, #is_hexadecimal))
    });
    let for_rust = values.iter().zip(&names).map(|((label, _), name)| match label {
        Some(label) => quote!(#label = #name),
        None => quote!(#name),
    });
    let expressions = values.iter().map(|value| &value.1);
    Ok(quote! {
        match (#(&(#expressions),)*) {
            (#(#names,)*) => {
                #[inline(always)]
                #[allow(clippy::too_many_arguments)]
                fn on_the_gpu<#(#types: #private::Print + ?Sized),*>(#(#names: &#types),*) {
                    let format = const { &#private::concatenate::<#size>(&[#(#parts),*]) };
                    #(let #names = #names.hold();)*
                    unsafe { #private::printf(format, &[#(#words),*]) }
                }
                on_the_gpu(#(#names),*);
                #[cfg(not(target_arch = "nvptx64"))]
                #private::on_the_cpu(::core::format_args!(#format, #(#for_rust),*));
            }
        }
    })
}
