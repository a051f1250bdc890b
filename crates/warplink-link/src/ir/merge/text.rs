//! Merging modules as text, which keeps libNVVM's older dialect as it is.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::ir::{
    Function, Item, ItemKind, Lexer, Module, Patch, TextSummary, Token, TokenKind, Variable, quote,
    replace_tokens,
};

use crate::input::{Objects, Reader};
use crate::ir::legalize::parse;
use crate::model::{malformed, title};
use crate::resolve::{Action, Edit, Program};

/// The text that stands for a symbol with a final name.
fn global(name: &str) -> String {
    format!("@{name}")
}

/// One module on its way into the merged text.
struct Part<'p, 'a> {
    summary: &'p TextSummary<'a>,
    edits: &'p BTreeMap<usize, Edit>,
    /// Added to the number of each metadata node and attribute group.
    offset: u32,
    /// Types whose names are taken by different ones.
    types: HashMap<String, String>,
}

/// Appends the modules that were read as text to `merged`.
pub fn merge(
    merged: String,
    objects: &Objects<'_>,
    program: &Program,
) -> Result<String, Diagnostic> {
    let texts =
        program.edits.iter().filter_map(|(object, edits)| match &objects.all[*object].reader {
            Some(Reader::Text(summary)) => Some((*object, summary, edits)),
            _ => None,
        });
    let texts: Vec<_> = texts.collect();
    if texts.is_empty() {
        return Ok(merged);
    }
    let base = parse(&merged)?;
    let (mut parts, mut offset, mut types) = (Vec::new(), base.unused_number(), HashMap::new());
    for (object, summary, edits) in texts {
        let renamed = rename_types(summary.module(), &mut types, object).ok_or_else(|| {
            let place = &objects.all[object].source.place;
            error!(INVALID_IR, "the numbered types of {} differ from another input's", title(place))
                .at(place.clone())
                .help("give the types names, or use `--backend llvm`")
        })?;
        parts.push(Part { summary, edits, offset, types: renamed });
        offset = offset.saturating_add(summary.module().unused_number());
    }

    // The one item that declares or defines each name, and the type that it gives it.
    let mut owners: HashMap<String, (usize, usize, Option<String>)> = HashMap::new();
    for defined in [true, false] {
        for (index, part) in parts.iter().enumerate() {
            for symbol in 0..part.summary.symbol_count() {
                if let Some(name) = part.name(symbol)
                    && part.defines(symbol) == defined
                {
                    owners
                        .entry(name)
                        .or_insert_with(|| (index, symbol, part.pointer_type(symbol)));
                }
            }
        }
    }
    let mut patch = Patch::new(&merged);
    let mut written: HashSet<String> =
        base.of_kind(ItemKind::Target).map(|item| item.name.to_string()).collect();
    for (index, part) in parts.iter().enumerate() {
        for (position, item) in part.summary.module().items.iter().enumerate() {
            let text = match (item.kind, part.summary.symbol_of(position)) {
                (_, Some(symbol)) => {
                    let Some(name) = part.name(symbol) else { continue };
                    let is_owner = owners
                        .get(&name)
                        .is_some_and(|owner| (owner.0, owner.1) == (index, symbol));
                    match base.symbol(&name).map(|known| &base.items[known]) {
                        Some(declaration) if part.defines(symbol) => {
                            patch.replace(declaration.text, "")
                        }
                        None if is_owner => {}
                        _ => continue,
                    }
                    part.symbol_text(symbol, item, &name, &owners)
                }
                (ItemKind::Comdat | ItemKind::Ignored, _) => continue,
                (ItemKind::Target, _) if !written.insert(item.name.to_string()) => continue,
                (ItemKind::Type, _)
                    if !written.insert(format!("%{}", part.type_name(&item.name))) =>
                {
                    continue;
                }
                _ => part.rewrite(item.text, &owners),
            };
            patch.append(&text);
        }
    }
    Ok(patch.apply().map_err(malformed)?.into_owned())
}

/// New names for the module's types, unless all that are known already are the same. `None` if a
/// numbered type would need one, since its uses cannot be told from numbered values.
fn rename_types(
    module: &Module<'_>,
    known: &mut HashMap<String, String>,
    object: usize,
) -> Option<HashMap<String, String>> {
    let body = |item: &Item<'_>| {
        Lexer::new(item.value()).map(|token| token.text).collect::<Vec<_>>().join(" ")
    };
    let differs = module
        .of_kind(ItemKind::Type)
        .any(|item| known.get(&*item.name).is_some_and(|other| *other != body(item)));
    let mut renamed = HashMap::new();
    for item in module.of_kind(ItemKind::Type) {
        if differs && known.contains_key(&*item.name) {
            item.name.parse::<u64>().err()?;
            renamed.insert(item.name.to_string(), format!("{}.warplink.{object}", item.name));
        } else {
            known.insert(item.name.to_string(), body(item));
        }
    }
    Some(renamed)
}

type Owners = HashMap<String, (usize, usize, Option<String>)>;

impl Part<'_, '_> {
    fn defines(&self, symbol: usize) -> bool {
        matches!(self.edits.get(&symbol), Some(Edit { action: Action::Define(_), .. }))
    }

    /// The final name of a symbol that stays. Intrinsics have no edits, and all stay.
    fn name(&self, symbol: usize) -> Option<String> {
        let item = self.summary.item(symbol);
        match self.edits.get(&symbol).map(|edit| &edit.action) {
            Some(Action::Define(name) | Action::Import(name)) => Some(name.clone()),
            _ if item.kind == ItemKind::Declare && item.name.starts_with("llvm.") => {
                Some(item.name.to_string())
            }
            _ => None,
        }
    }

    fn type_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.types.get(name).map_or(name, String::as_str)
    }

    /// The type of the symbol's address, with typed pointers.
    fn pointer_type(&self, symbol: usize) -> Option<String> {
        let item = self.summary.item(symbol);
        let text = match item.kind {
            ItemKind::Variable => {
                Variable::parse(item.text).map(|v| format!("{} {}*", v.ty, v.space))?
            }
            _ => Function::parse(item.text)?.type_text() + " addrspace(0)*",
        };
        let tokens = Lexer::new(&text).map(|token| match token.kind {
            TokenKind::Local => format!("%{}", quote(self.type_name(&token.name()))),
            _ => token.text.to_owned(),
        });
        Some(tokens.collect::<Vec<_>>().join(" "))
    }

    /// A definition with no linkage or comdat, or else a declaration.
    fn symbol_text(&self, symbol: usize, item: &Item<'_>, name: &str, owners: &Owners) -> String {
        let (name, rewrite) = (global(name), |text: &str| self.rewrite(text, owners));
        if item.kind == ItemKind::Variable
            && let Some(variable) = Variable::parse(item.text)
        {
            let value = if self.defines(symbol) { variable.value } else { None };
            let linkage = if value.is_some() { "" } else { " external" };
            let mut text = match (value, variable.is_alias()) {
                (Some(_), true) => {
                    return format!("{name} ={}", rewrite(variable.after_link_words(item.text)));
                }
                _ => format!(
                    "{name} ={linkage}{} {} {}",
                    variable.qualifiers,
                    rewrite(variable.ty),
                    rewrite(value.unwrap_or(""))
                ),
            };
            for clause in variable.clauses.iter().filter(|clause| !clause.starts_with("comdat")) {
                let _ = write!(text, ", {}", rewrite(clause));
            }
            return text;
        }
        let Some(function) = Function::parse(item.text) else { return String::new() };
        let head =
            format!("{}{name}({})", rewrite(function.before_name), rewrite(function.parameters));
        match function.body {
            Some(body) if self.defines(symbol) => {
                let tail =
                    function.after_parameters.replacen(function.comdat().unwrap_or(""), "", 1);
                format!("define {head}{} {{{}}}", rewrite(&tail), rewrite(body))
            }
            Some(_) => format!("declare {head}"),
            None => format!("declare {head}{}", rewrite(function.after_parameters)),
        }
    }

    fn rewrite(&self, text: &str, owners: &Owners) -> String {
        replace_tokens(text, |token, lexer| {
            let renumbered = || {
                token.number().map(|number| {
                    format!("{}{}", &token.text[..1], number.saturating_add(self.offset))
                })
            };
            let new_type = || self.types.get(&*token.name()).map(|name| quote(name));
            match token.kind {
                TokenKind::Node | TokenKind::Attributes => renumbered(),
                TokenKind::Global => Some(self.reference(token, lexer.peek_text() == "(", owners)),
                // A value or a label that shares a type's name changes with it.
                TokenKind::Local => new_type().map(|name| format!("%{name}")),
                TokenKind::Word | TokenKind::String
                    if text.ends_with('\n') && lexer.rest().starts_with(":\n") =>
                {
                    new_type()
                }
                // All device functions have one convention in PTX, but a mismatch is undefined in IR.
                TokenKind::Word if matches!(token.text, "fastcc" | "coldcc" | "ptx_device") => {
                    Some(String::new())
                }
                _ => None,
            }
        })
    }

    /// What replaces a use of a symbol: its final name, cast to the type that this module expects.
    fn reference(&self, token: &Token<'_>, is_called: bool, owners: &Owners) -> String {
        let Some(symbol) =
            self.summary.module().lookup(token).and_then(|item| self.summary.symbol_of(item))
        else {
            return token.text.into();
        };
        let edit = self.edits.get(&symbol);
        let shim = if is_called { edit.and_then(|edit| edit.calls.clone()) } else { None };
        let Some(name) = shim.or_else(|| self.name(symbol)) else {
            // Only metadata can still name what is dead.
            return if edit.is_some() { "null" } else { "undef" }.into();
        };
        let space = |ty: &str| ty.rsplit("addrspace").next().map(str::to_owned);
        match (owners.get(&name).and_then(|owner| owner.2.as_ref()), self.pointer_type(symbol)) {
            (Some(real), Some(wanted)) if *real != wanted && !name.starts_with("llvm.") => {
                let cast = if space(real) == space(&wanted) { "bitcast" } else { "addrspacecast" };
                format!("{cast} ({real} {} to {wanted})", global(&name))
            }
            _ => global(&name),
        }
    }
}
