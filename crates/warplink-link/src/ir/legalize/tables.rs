//! Relative lookup tables, which the rustc of LLVM 20 leaves in `core`. Each entry is the 32-bit
//! distance from the table to a target, and `llvm.load.relative` reads it. PTX cannot subtract
//! addresses in an initializer, so such a table becomes one of whole addresses, and the intrinsic's
//! shim reads those.

use warplink_formats::ir::{ItemKind, Lexer, Module, Patch, Variable, split_commas};

pub const INTRINSIC: &str = "llvm.load.relative.";

pub fn widen<'a>(module: &Module<'a>, patch: &mut Patch<'a>) {
    for variable in module.of_kind(ItemKind::Variable).filter_map(|item| Variable::parse(item.text))
    {
        let Some((value, targets)) = variable.value.zip(targets(&variable)) else { continue };
        patch.replace(variable.ty, format!("[{} x ptr]", targets.len()));
        patch.replace(value, format!("[{}]", targets.join(", ")));
        variable.clause("align").into_iter().for_each(|clause| patch.replace(clause, "align 8"));
    }
}

/// The typed address that each entry leads to, if the variable is such a table.
fn targets<'a>(table: &Variable<'a>) -> Option<Vec<&'a str>> {
    const START: &str = "i32 trunc (i64 sub (i64 ptrtoint (";
    let entries = table.value.filter(|value| value.contains(START))?;
    let end = format!(" to i64), i64 ptrtoint (ptr {} to i64)) to i32)", table.name.text);
    let entries = split_commas(Lexer::new(entries).group()?).into_iter();
    entries.map(|entry| entry.strip_prefix(START)?.strip_suffix(&end)).collect()
}
