//! Carries out what section names ask for. They are how Rust, which has no syntax for either, puts a
//! static in shared or constant memory and gives a kernel launch bounds.

use std::collections::HashMap;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ir::{Function, ItemKind, Lexer, Module, Patch, TokenKind, Variable};
use warplink_formats::summary::Symbol;
use warplink_formats::text::offset_in;
use warplink_formats::types::Space;

use crate::model::{LiveSymbol, Options, shown};

pub fn apply(
    text: String,
    options: &Options,
    symbols: &[LiveSymbol],
    problems: &mut Diagnostics,
) -> Result<String, Diagnostics> {
    if !text.contains("section \".") {
        return Ok(text);
    }
    let text = super::edit(text, |module, patch| {
        move_variables(module, patch, options, symbols, problems);
        bound_kernels(module, patch);
    })?;
    problems.checkpoint()?;
    Ok(text)
}

fn move_variables<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    options: &Options,
    symbols: &[LiveSymbol],
    problems: &mut Diagnostics,
) {
    let (mut casts, mut emptied) = (HashMap::new(), Vec::new());
    for item in module.of_kind(ItemKind::Variable) {
        let Some(variable) = Variable::parse(item.text) else { continue };
        let Some(clause) = variable.clause("section") else { continue };
        let section = Lexer::new(clause).nth(1);
        let Some(space) = section.and_then(|name| Symbol::space_of_section(&name.name())) else {
            continue;
        };
        // libNVVM refuses a variable that names a section.
        let start = offset_in(item.text, clause);
        let comma = item.text[..start].rfind(',').unwrap_or(start);
        patch.replace(&item.text[comma..start + clause.len()], "");
        if variable.space != Space::Generic {
            continue;
        }
        if let (Space::Shared, Some(value)) = (space, variable.value) {
            let symbol = symbols.iter().find(|symbol| symbol.name == item.name);
            problems.extend(lost_initializer(&item.name, value, symbol));
            patch.replace(value, "undef");
            emptied.push(&item.name);
        }
        let keyword = if space == Space::Shared { "global" } else { variable.keyword };
        let first =
            Lexer::new(variable.qualifiers).find(|word| word.text == "externally_initialized");
        patch.insert_before(first.map_or(variable.keyword, |word| word.text), format!("{space} "));
        patch.replace(variable.keyword, keyword);
        let (name, ty) = (variable.name.text, variable.ty);
        let cast = if options.abilities.has_typed_pointers && !module.text.contains(" ptr ") {
            format!("addrspacecast ({ty} {space}* {name} to {ty}*)")
        } else {
            format!("addrspacecast (ptr {space} {name} to ptr)")
        };
        casts.insert(item.name.clone(), cast);
    }
    if casts.is_empty() {
        return;
    }
    for item in module.items.iter().filter(|item| !emptied.contains(&&item.name)) {
        for (token, _) in Lexer::globals(item.text).skip(usize::from(item.is_symbol())) {
            casts.get(&token.name()).into_iter().for_each(|cast| patch.replace(token.text, cast));
        }
    }
}

/// What to say of an initializer of shared memory, unless it gives no byte a value.
fn lost_initializer(name: &str, value: &str, symbol: Option<&LiveSymbol>) -> Option<Diagnostic> {
    let (mut has_zeros, mut has_others) = (false, false);
    let mut lexer = Lexer::new(value);
    while let Some(token) = lexer.next() {
        let is_number = token.text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        match (token.kind, token.text) {
            // The length of an array type.
            _ if lexer.peek_text() == "x" => {}
            (_, "0" | "0.000000e+00" | "false" | "null" | "zeroinitializer") => has_zeros = true,
            (TokenKind::String, _) if token.name().bytes().all(|byte| byte == 0) => {
                has_zeros = true
            }
            (TokenKind::String | TokenKind::Global, _) | (_, "true") => has_others = true,
            _ => has_others |= is_number,
        }
    }
    let name = shown(symbol.map_or(name, |symbol| &symbol.original));
    let problem = if has_others {
        let headline = format!("{name} is in the section `.shared`, which cannot be initialized");
        Diagnostic::error(codes::SHARED_INITIALIZER, headline)
    } else if has_zeros {
        let headline = format!("{name} is in the section `.shared`, so it does not start as zeros");
        Diagnostic::warning(codes::SHARED_INITIALIZER, headline)
    } else {
        return None;
    };
    let help = "declare it as `MaybeUninit::uninit()`, and have the block's threads write it";
    Some(problem.at_each(symbol.map(|symbol| symbol.place.clone())).help(help))
}

/// Turns a section such as `.warplink.kernel,maxntidx=256` into annotations, which every LLVM reads.
fn bound_kernels<'a>(module: &Module<'a>, patch: &mut Patch<'a>) {
    let mut number = module.unused_number();
    for item in module.of_kind(ItemKind::Define) {
        let Some(function) = Function::parse(item.text) else { continue };
        let mut lexer = Lexer::new(function.after_parameters);
        let Some((word, section)) = lexer.find(|word| word.text == "section").zip(lexer.next())
        else {
            continue;
        };
        let name = section.name();
        if !Symbol::is_kernel_section(&name) {
            continue;
        }
        patch.replace(&function.after_parameters[word.start..section.end()], "");
        for bound in name.split(',') {
            let Some((key @ ("maxntidx" | "minctasm"), value)) = bound.split_once('=') else {
                continue;
            };
            let Ok(value) = value.parse::<u16>() else { continue };
            let kernel = function.name.text;
            patch.append(&format!("!nvvm.annotations = !{{!{number}}}"));
            patch.append(&format!("!{number} = !{{ptr {kernel}, !\"{key}\", i32 {value}}}"));
            number += 1;
        }
    }
}
