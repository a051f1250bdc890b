//! Aliases, which PTX has only for some functions. Each use becomes a use of what the alias names,
//! and an alias that the host looks up becomes a copy of the function.

use std::collections::HashMap;

use warplink_formats::ir::{
    Function, ItemKind, Lexer, Module, Patch, TokenKind, Variable, replace_tokens,
};

use crate::resolve::Program;

/// `text` with each alias in it replaced.
fn resolved(text: &str, aliases: &HashMap<&str, &str>, depth: usize) -> String {
    replace_tokens(text, |token, _| {
        let is_alias = token.kind == TokenKind::Global && depth <= aliases.len();
        if is_alias {
            Some(resolved(aliases.get(&*token.name())?, aliases, depth + 1))
        } else {
            None
        }
    })
}

pub fn replace<'a>(module: &Module<'a>, patch: &mut Patch<'a>, program: &Program) {
    let variables = module
        .of_kind(ItemKind::Variable)
        .filter_map(|item| Some((item, Variable::parse(item.text)?)));
    let aliases = variables.filter(|(_, variable)| variable.is_alias());
    let aliases: HashMap<&str, &str> =
        aliases.filter_map(|(item, alias)| Some((&*item.name, alias.value?))).collect();
    let annotations = module.annotations();
    let mut number = module.unused_number();
    for item in &module.items {
        if !(item.is_symbol() && aliases.contains_key(&*item.name)) {
            patch.replace(item.text, resolved(item.text, &aliases, 0));
            continue;
        }
        patch.replace(item.text, "");
        let value = resolved(aliases[&*item.name], &aliases, 0);
        let target = Lexer::new(&value)
            .filter(|token| token.kind == TokenKind::Global)
            .find_map(|token| module.lookup(&token));
        let is_root = program.definition(&item.name).is_some_and(|alias| alias.root.is_some());
        let Some(target) =
            target.filter(|target| is_root && module.items[*target].kind == ItemKind::Define)
        else {
            continue;
        };
        let (text, name) =
            (resolved(module.items[target].text, &aliases, 0), format!("@{}", item.name));
        let mut copy = Patch::new(&text);
        if let Some(function) = Function::parse(&text) {
            copy.replace(function.name.text, &name);
            // One subprogram cannot describe two functions.
            super::debug::strip_function(&function, &mut copy);
        }
        patch.append_patched(copy);
        for (_, entry) in annotations.iter().filter(|(subject, _)| *subject == target) {
            let elements =
                module.node(entry).map(|node| node.elements.join(", ")).unwrap_or_default();
            let renamed = resolved(
                &elements,
                &HashMap::from([(&*module.items[target].name, name.as_str())]),
                0,
            );
            patch
                .append(&format!("!{number} = !{{{renamed}}}\n!nvvm.annotations = !{{!{number}}}"));
            number += 1;
        }
    }
}
