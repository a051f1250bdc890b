//! Variables whose content the optimizer must not take from their initializers.

use std::collections::{BTreeSet, HashSet};

use warplink_formats::ir::{ItemKind, Lexer, Module, Patch, Variable};
use warplink_formats::types::Space;

use crate::ptx::AHEAD;
use crate::resolve::Program;

pub fn hide_contents<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    program: &Program,
    breaks_cycles: bool,
) {
    let named = |&(from, to): &(usize, usize)| {
        (&*program.definitions[from].name, &*program.definitions[to].name)
    };
    let mut cycles: HashSet<(&str, &str)> = HashSet::new();
    if breaks_cycles {
        cycles.extend(program.cycles.iter().map(named));
    }
    let mut stand_ins = BTreeSet::new();
    for item in module.of_kind(ItemKind::Variable) {
        let Some(variable) = Variable::parse(item.text).filter(|v| !v.is_alias()) else { continue };
        let Some(value) = variable.value else { continue };
        let mut is_opaque = variable.space == Space::Constant
            && variable.keyword == "constant"
            && program.definition(&item.name).is_some_and(|definition| definition.is_visible());
        for (token, _) in Lexer::globals(value) {
            if cycles.contains(&(&*item.name, &*token.name())) {
                patch.replace(token.text, format!("@{}{AHEAD}", token.name()));
                stand_ins.extend(module.lookup(&token));
                is_opaque = true;
            }
        }
        // The host may fill visible constant memory, and a stand-in must not be folded into code.
        if is_opaque && !variable.has_qualifier("externally_initialized") {
            patch.insert_before(variable.keyword, "externally_initialized ");
        }
    }
    for item in stand_ins.into_iter().map(|index| &module.items[index]) {
        let Some(variable) = Variable::parse(item.text) else { continue };
        let alignment =
            variable.clause("align").map(|clause| format!(", {clause}")).unwrap_or_default();
        let (name, space, ty) = (&item.name, variable.space, variable.ty);
        patch.append(&format!("@{name}{AHEAD} = external {space} global {ty}{alignment}"));
    }
}
