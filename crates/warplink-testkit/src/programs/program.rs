//! One random program: types, tables, functions, and kernels that pass state on through statics.

use std::fmt::Write;

use fastrand::Rng;

use super::expression::{LENGTH, Scope};

pub struct Program {
    /// The items of a module of the main crate.
    pub code: String,
    /// The items of a module of the crate `tables`.
    pub tables: String,
}

/// What a function that is not a kernel takes and gives.
const SIGNATURE: &str = "(v0: u64, v1: i32, mut record: Record, array: &mut [Cell; 8], table: &'static [Entry]) -> (u64, Record)";

pub fn generate(seed: u64) -> Program {
    let random = &mut Rng::with_seed(seed);
    let (functions, kernels) = (random.usize(1..4), random.usize(2..4));
    let mut scope = Scope { random, variables: Vec::new(), functions: 0 };
    let [cell, entry, a, b, c, d] = [(); 6].map(|()| scope.integer_type());
    let mut entries = || {
        [(); LENGTH].map(|()| format!("{}_i64 as {entry}", scope.random.i64(-99..9999))).join(", ")
    };
    let (first, second) = (entries(), entries());
    let tables = format!(
        "pub static FIRST: &[{entry}] = &[{first}];\npub static SECOND: [{entry}; {LENGTH}] = [{second}];\n"
    );
    let mut code = format!(
        "use tables::p{seed}::*;
        type Cell = {cell};
        type Entry = {entry};
        #[derive(Clone, Copy)]
        {}
        struct Record {{ a: {a}, b: {b}, c: [{c}; 3], d: {d} }}
        #[derive(Clone, Copy)]
        enum Choice {{ Neither, Narrow(u8), Wide({d}, bool), Whole(Record) }}
        // It has the bytes of `FIRST`, so an optimizer may merge the two in the kernels that use both.
        const TWIN: &[u64] = &unsafe {{ core::mem::transmute::<[Entry; {LENGTH}], [u64; size_of::<Entry>()]>([{first}]) }};
        const ZERO: Record = Record {{ a: 0, b: 0, c: [0; 3], d: 0 }};
        static mut CELLS: [[Cell; {LENGTH}]; THREADS] = [[1; {LENGTH}]; THREADS];
        static mut RECORDS: [Record; THREADS] = [ZERO; THREADS];
        static mut CURSORS: [*const Entry; THREADS] = [core::ptr::null(); THREADS];\n",
        scope.pick(&["", "#[repr(C)]", "#[repr(C, packed)]", "#[repr(align(16))]"])
    );
    for index in 0..functions {
        scope.variables = vec![("v0".into(), "u64"), ("v1".into(), "i32")];
        let inline = scope.pick(&["", "#[inline(never)]"]);
        let body = block(&mut scope, 3, 1);
        let _ = writeln!(
            code,
            "{inline} unsafe fn f{index}{SIGNATURE} {{\nlet (mut v0, mut v1, mut hash) = (v0, v1, v0);\n{body}(hash, record) }}"
        );
        scope.functions += 1;
    }
    let names: Vec<String> = (0..kernels).map(|index| format!("p{seed}_{index}")).collect();
    let cursor_table = scope.pick(&["FIRST", "SECOND"]);
    for (index, name) in names.iter().enumerate() {
        code += &kernel(&mut scope, name, index == 0, cursor_table);
    }
    let list: Vec<String> = names.iter().map(|name| format!("(\"{name}\", {name})")).collect();
    let _ = writeln!(
        code,
        "#[cfg(not(target_arch = \"nvptx64\"))]\npub fn main() {{ play(\"seed {seed}\", &[{}], {}) }}",
        list.join(", "),
        scope.random.u64(..)
    );
    Program { code, tables }
}

/// A kernel starts from what the one before it left in the statics, which includes a pointer into
/// `cursor_table`.
fn kernel(scope: &mut Scope<'_>, name: &str, is_first: bool, cursor_table: &str) -> String {
    let mut text = format!("kernel!({name}(hash, random, thread) {{\n");
    scope.variables.clear();
    for index in 0..4 {
        let ty = scope.integer_type();
        let _ = writeln!(text, "let mut v{index} = random.value() as {ty};");
        scope.variables.push((format!("v{index}"), ty));
    }
    text += scope.pick(&[
        "let array = &mut CELLS[thread];\n",
        "let mut local = CELLS[thread];\nlet array = &mut local;\n",
    ]);
    let table = scope.pick(&["FIRST", "&SECOND", "&[3, 1, 4, 1, 5, 9, 2, 6]"]);
    let _ =
        writeln!(text, "let mut record = RECORDS[thread];\nlet table: &'static [Entry] = {table};");
    if !is_first {
        let _ = writeln!(
            text,
            "hash = mix(hash, CURSORS[thread].offset_from({cursor_table}.as_ptr()) as u64 ^ *CURSORS[thread] as u64);"
        );
    }
    if scope.random.bool() {
        text += "hash = mix(hash, TWIN[random.below(TWIN.len())]);\n";
    }
    text += &block(scope, 5, 2);
    let _ = writeln!(text, "CURSORS[thread] = {cursor_table}.as_ptr().add({});", scope.index());
    text + "for cell in *array { hash = mix(hash, cell as u64); }\nCELLS[thread] = *array;\nRECORDS[thread] = record;\n});\n"
}

/// Statements, after which every variable that they declare is mixed into `hash`.
fn block(scope: &mut Scope<'_>, most: usize, depth: u32) -> String {
    let (outer, count) = (scope.variables.len(), scope.random.usize(most.div_ceil(2)..=most));
    let mut text: String = (0..count).map(|_| statement(scope, depth) + "\n").collect();
    let outer_variable = scope.variables[scope.random.usize(..outer)].clone();
    for (name, _) in scope.variables.drain(outer..).chain([outer_variable]) {
        let _ = writeln!(text, "hash = mix(hash, {name} as u64);");
    }
    text
}

fn statement(scope: &mut Scope<'_>, depth: u32) -> String {
    let inner = |scope: &mut Scope<'_>| block(scope, 2, depth - 1);
    match scope.random.u8(..if depth == 0 { 12 } else { 16 }) {
        0..=2 => {
            let (ty, name) = (scope.integer_type(), format!("v{}", scope.variables.len()));
            let value = scope.integer(ty, 2);
            scope.variables.push((name.clone(), ty));
            format!("let mut {name} = {value};")
        }
        3 | 4 => {
            let (name, ty) = scope.variable();
            format!("{name} = {};", scope.integer(ty, 2))
        }
        5 => format!("array[{}] = {} as Cell;", scope.index(), scope.integer("i64", 2)),
        6 => {
            let field = scope.pick(&["a", "b", "c[0]", "c[1]", "c[2]", "d"]);
            format!("record.{field} = {} as _;", scope.integer("i64", 1))
        }
        7 => match scope.random.u8(..3) {
            0 => format!("{{ let at = [{}, {}]; array.swap(at[0], at[1]); }}", scope.index(), scope.index()),
            1 => format!("{{ let at = {}; array.copy_within(at.., 0); }}", scope.index()),
            _ => format!("{{ let at = {}; array[at..].fill(hash as Cell); }}", scope.index()),
        },
        8 => stepping(scope),
        9 => format!(
            "{{ let choice = match {} % 4 {{ 0 => Choice::Neither, 1 => Choice::Narrow({}), 2 => Choice::Wide(record.d, {}), _ => Choice::Whole(record) }};
            hash = match core::hint::black_box(choice) {{ Choice::Neither => !hash, Choice::Narrow(v) => mix(hash, v.into()),
            Choice::Wide(v, c) => mix(hash ^ c as u64, v as u64), Choice::Whole(r) => mix(hash, r.b as u64 ^ r.c[1] as u64) }}; }}",
            scope.integer("u32", 0),
            scope.integer("u8", 1),
            scope.condition(0)
        ),
        10 | 11 => call(scope),
        12 | 13 => format!("if {} {{\n{}}} else {{\n{}}}", scope.condition(1), inner(scope), inner(scope)),
        14 => format!(
            "for _ in 0..{} % 6 {{\n{}if {} {{ break; }}\n}}",
            scope.integer("u32", 0),
            inner(scope),
            scope.condition(0)
        ),
        _ => format!(
            "match {} % 5 {{\n0 => {{\n{}}}\n1 | 3 => {{\n{}}}\n2 => hash ^= 77,\n_ => {{}}\n}}",
            scope.integer("u8", 1),
            inner(scope),
            inner(scope)
        ),
    }
}

/// Two pointers that step by a condition and by its opposite, as in a branchless merge.
fn stepping(scope: &mut Scope<'_>) -> String {
    let step = scope.pick(&["sub", "add"]);
    format!(
        "{{ let (c, middle) = ({}, array.as_mut_ptr().add(3));
        let (left, right) = (middle.{step}(!c as usize), middle.{step}(c as usize));
        *left = hash as Cell; *right.offset({}) = {} as Cell; }}",
        scope.condition(0),
        scope.random.isize(-2..4),
        scope.integer("i64", 0)
    )
}

fn call(scope: &mut Scope<'_>) -> String {
    if scope.functions == 0 {
        return format!("hash = mix(hash, {});", scope.integer("u64", 3));
    }
    let [first, second] = [(); 2].map(|()| scope.random.usize(..scope.functions));
    let callee = if scope.random.u8(..4) == 0 {
        format!("[f{first}, f{second}][{} % 2]", scope.integer("usize", 0))
    } else {
        format!("f{first}")
    };
    format!(
        "{{ let (callee, arguments) = ({callee}, ({}, {})); let result = callee(arguments.0, arguments.1, record, array, table);
        hash = mix(hash, result.0); record = result.1; }}",
        scope.integer("u64", 1),
        scope.integer("i32", 1)
    )
}
