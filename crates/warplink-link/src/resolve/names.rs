//! Final names, and the edits that give them.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ptx;
use warplink_formats::summary::{Binding, Kind, Shape};
use warplink_formats::types::Space;

use super::walk::{Target, Walk};
use super::{Action, Definition, Edit, Program, Replacement, Trail};
use crate::input::Objects;
use crate::model::{ANONYMOUS, Root, reach, shown};

/// Identifiers that ptxas takes for keywords.
fn is_keyword(name: &str) -> bool {
    matches!(name, "function_name" | "inlined_at" | "A7")
}

/// Names that back ends declare inside function bodies, where they would hide a symbol.
fn is_hidden_in_bodies(name: &str, is_function: &dyn Fn(&str) -> bool) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.len() < name.len()
        && (matches!(stem, "param" | "retval" | "func_retval" | "__local_depot" | "prototype_")
            || stem.strip_suffix("_param_").is_some_and(is_function))
}

/// `name` if PTX allows it. Otherwise each byte but letters, digits and `_` becomes `$` and two hex
/// digits. That depends on the name alone, so separately linked modules agree.
pub fn legal_spelling(name: &str) -> String {
    if ptx::is_identifier(name) && !is_keyword(name) {
        return name.to_owned();
    }
    let mut spelled = String::new();
    for (index, byte) in name.bytes().enumerate() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => spelled.push(char::from(byte)),
            b'0'..=b'9' if index > 0 => spelled.push(char::from(byte)),
            _ => drop(write!(spelled, "${byte:02x}")),
        }
    }
    if spelled == name { format!("{name}$$") } else { spelled }
}

struct Namer {
    taken: HashSet<String>,
    /// The last suffix tried for each stem.
    suffixes: HashMap<String, u32>,
}

impl Namer {
    fn claim(&mut self, stem: String) -> String {
        let mut name = stem.clone();
        while self.taken.contains(&name) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            name = format!("{stem}${suffix}");
        }
        self.taken.insert(name.clone());
        name
    }
}

/// The name that a definition would like.
fn wanted(
    objects: &Objects<'_>,
    definition: &Definition,
    is_function: &dyn Fn(&str) -> bool,
) -> String {
    let symbol = objects.symbol(definition.id);
    let mut name = symbol.name.as_str();
    if definition.root.is_none() {
        let is_nameless = symbol.binding == Binding::Private
            || !ptx::is_identifier(name)
            || name.starts_with("alloc_");
        if symbol.constant && symbol.any_address && is_nameless {
            return format!("{ANONYMOUS}{}_{}", definition.id.object, definition.id.symbol);
        }
        // ThinLTO's suffix is a hash of the whole module, and would change with every edit.
        name = name.split_once(".llvm.").map_or(name, |(stem, _)| stem);
    }
    if name.starts_with(ANONYMOUS) || is_hidden_in_bodies(name, is_function) {
        format!("$${}", legal_spelling(name))
    } else {
        legal_spelling(name)
    }
}

/// Names every definition and import. The rest of the result is left at its defaults.
pub fn assign(objects: &Objects<'_>, mut walk: Walk<'_>, problems: &mut Diagnostics) -> Program {
    let functions = walk.definitions.iter().filter(|definition| definition.kind != Kind::Variable);
    let functions: HashSet<&str> =
        functions.map(|definition| objects.symbol(definition.id).name.as_str()).collect();
    let wish = |definition| wanted(objects, definition, &|name| functions.contains(name));
    let wishes: Vec<String> = walk.definitions.iter().map(wish).collect();
    let imported = walk.bound.iter().filter(|(_, target)| **target == Target::Import);
    let mut imports: BTreeMap<&str, String> =
        imported.map(|((id, _), _)| (objects.symbol(*id).name.as_str(), String::new())).collect();

    // Legal names go first, so that no new spelling displaces one. Among equals, the one that is
    // looked up from outside keeps the name.
    let mut namer = Namer { taken: walk.table.in_assembly.clone(), suffixes: HashMap::default() };
    namer.taken.retain(|name| !imports.contains_key(name.as_str()));
    let mut order: Vec<usize> = (0..wishes.len()).collect();
    order.sort_by_key(|index| {
        let definition = &walk.definitions[*index];
        (
            definition.root != Some(Root::Kernel),
            !definition.is_visible(),
            !walk.named_in_assembly.contains(index),
            definition.binding.is_local(),
            definition.id,
        )
    });
    let mut is_named = vec![false; wishes.len()];
    for is_first_round in [true, false] {
        for (original, name) in imports.iter_mut().filter(|(_, name)| name.is_empty()) {
            if !is_first_round || legal_spelling(original) == *original {
                *name = namer.claim(legal_spelling(original));
            }
        }
        for index in &order {
            let keeps_name = wishes[*index] == walk.definitions[*index].name
                && !namer.taken.contains(&wishes[*index]);
            if (keeps_name || !is_first_round) && !std::mem::replace(&mut is_named[*index], true) {
                walk.definitions[*index].name = namer.claim(wishes[*index].clone());
            }
        }
    }

    problems.extend(notices(objects, &walk));

    let replacements = walk.shims.iter().map(|(of, shim)| (of.clone(), replacement(&walk, *shim)));
    let mut headers = walk.included.iter().map(|object| objects.summary(*object).header());
    Program {
        edits: edits(objects, &walk, &imports),
        replacements: replacements.collect(),
        imports: imports.into_values().collect(),
        by_name: walk.definitions.iter().map(|own| own.name.clone()).zip(0..).collect(),
        has_assembly: headers.any(|header| !header.assembly.is_empty()),
        assembly: walk.assembly,
        named_in_assembly: walk.named_in_assembly,
        definitions: walk.definitions,
        operations: walk.operations,
        ..Program::default()
    }
}

/// Tells of what the host will not find under the name that it had.
fn notices(objects: &Objects<'_>, walk: &Walk<'_>) -> Vec<Diagnostic> {
    let trail = Trail::new(objects, &walk.definitions);
    let mut found = Vec::new();
    for &index in &walk.named_in_assembly {
        let name = &objects.symbol(walk.definitions[index].id).name;
        if *name != walk.definitions[index].name {
            let headline = format!(
                "assembly uses {} by name, but the output needs that name for something else",
                shown(name)
            );
            let problem = Diagnostic::error(codes::RENAMED_SYMBOL, headline).at(trail.place(index));
            found.push(problem.help("rename it, or pass it to the assembly as an operand"));
        }
    }
    for (index, definition) in walk.definitions.iter().enumerate().filter(|(_, d)| d.is_visible()) {
        let symbol = objects.symbol(definition.id);
        let name = shown(&symbol.name);
        if symbol.alias && definition.kind == Kind::Variable {
            let target =
                walk.edges[index].first().map_or("", |target| &walk.definitions[*target].name);
            let is_error = definition.root == Some(Root::Export);
            let report = if is_error { Diagnostic::error } else { Diagnostic::warning };
            let headline = format!("{name} is an alias of a variable, and PTX has no such thing");
            found.push(report(codes::RENAMED_SYMBOL, headline).at(trail.place(index)).help(format!(
                "device code is not affected; the host must look up `{target}`, which has to be exported"
            )));
        } else if symbol.name != definition.name {
            let headline = format!("{name} is called `{}` in the output", definition.name);
            let why = if legal_spelling(&symbol.name) == symbol.name {
                "the output needs that name for something else"
            } else {
                "a PTX name has only letters, digits, `_` and `$`, and is not reserved"
            };
            found.push(
                Diagnostic::warning(codes::RENAMED_SYMBOL, headline)
                    .at(trail.place(index))
                    .note(why)
                    .help("look it up by the new name on the host, or rename it in the source"),
            );
        }
    }
    found
}

fn edits(
    objects: &Objects<'_>,
    walk: &Walk<'_>,
    imports: &BTreeMap<&str, String>,
) -> BTreeMap<usize, BTreeMap<usize, Edit>> {
    let mut edits: BTreeMap<usize, BTreeMap<usize, Edit>> =
        walk.included.iter().map(|object| (*object, BTreeMap::new())).collect();
    for definition in &walk.definitions {
        let edit = Edit { action: Action::Define(definition.name.clone()), ..Edit::default() };
        edits.entry(definition.id.object).or_default().insert(definition.id.symbol, edit);
    }
    // Uses of a symbol's address come before its calls.
    for ((id, _), target) in &walk.bound {
        let action = match target {
            Target::Definition(index) => Action::Import(walk.definitions[*index].name.clone()),
            Target::Import => Action::Import(imports[objects.symbol(*id).name.as_str()].clone()),
            Target::Null | Target::Undefined => Action::Null,
        };
        let edit = edits.entry(id.object).or_default().entry(id.symbol).or_default();
        let symbol = objects.symbol(*id);
        if *target == Target::Import
            && matches!(objects.shape(*id), Shape::Variable { space: Space::Generic, .. })
        {
            edit.space = walk.table.spaces.get(&symbol.name).copied();
        }
        match (&edit.action, action) {
            (Action::Drop, action) => edit.action = action,
            (Action::Define(own) | Action::Import(own), Action::Import(name)) if *own != name => {
                edit.calls = Some(name)
            }
            _ => {}
        }
    }
    edits
}

fn replacement(walk: &Walk<'_>, shim: usize) -> Replacement {
    let reached = reach([shim], |index| walk.edges[index].iter().copied());
    let name = |index: usize| walk.definitions[index].name.clone();
    Replacement { shim: name(shim), except_in: reached.into_iter().map(name).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_legal_and_distinct() {
        let names = [
            "a.b",
            "a<b",
            "a$2eb.",
            "a.b.",
            "σ",
            "1st",
            "_",
            "$",
            "",
            "WARP_SZ",
            "inlined_at",
            "%r1",
            "ok$_1",
        ];
        let spelled: HashSet<String> = names.iter().map(|name| legal_spelling(name)).collect();
        assert_eq!(spelled.len(), names.len());
        assert!(spelled.iter().all(|name| ptx::is_identifier(name) && !is_keyword(name)));
        assert!(spelled.contains("ok$_1") && spelled.contains("a$2eb"));
    }
}
