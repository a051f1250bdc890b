//! The resolver's diagnostics, in the user's own names.

use std::collections::BTreeMap;

use itertools::Itertools;
use warplink_diagnostic::{Diagnostic, Place, codes, demangle, error};
use warplink_formats::summary::{Kind, Operation, Use};

use super::table::Table;
use super::{Definition, SymbolId, User, known};
use crate::input::{Objects, Origin};
use crate::model::{CUDA_HELP, Root, shown, title};

/// Says where live definitions are, and how they came to be live.
pub struct Trail<'t, 'a> {
    pub objects: &'t Objects<'a>,
    pub definitions: &'t [Definition],
}

impl<'t, 'a> Trail<'t, 'a> {
    pub fn new(objects: &'t Objects<'a>, definitions: &'t [Definition]) -> Self {
        Trail { objects, definitions }
    }

    fn name(&self, definition: usize) -> &str {
        &self.objects.symbol(self.definitions[definition].id).name
    }

    fn is_generated(&self, definition: usize) -> bool {
        self.objects.origin(self.definitions[definition].id.object) == Origin::Generated
    }

    pub fn place(&self, definition: usize) -> Place {
        self.objects.defined_at(self.definitions[definition].id)
    }

    /// For a use inside a shim, the place of the operation that the shim stands for.
    pub fn use_place(&self, mut user: User) -> Place {
        while let Some(outer) = self.definitions[user.definition].user
            && self.is_generated(user.definition)
        {
            user = outer;
        }
        let id = self.definitions[user.definition].id;
        self.objects.place(id.object, id.symbol, user.site)
    }

    /// The chain from a root to `definition`, and on to the name `last`.
    pub fn reached_from(&self, definition: usize, last: Option<&str>) -> String {
        const MOST: usize = 12;
        let up = std::iter::successors(Some(definition), |index| {
            Some(self.definitions[*index].user?.definition)
        });
        let mut chain: Vec<usize> = up.filter(|index| !self.is_generated(*index)).collect();
        chain.reverse();
        let mut names: Vec<String> =
            chain.iter().map(|index| self.name(*index)).chain(last).map(shown).collect();
        if names.len() > MOST {
            let skipped = names.len() - MOST;
            names.splice(MOST / 2..MOST / 2 + skipped, [format!("({skipped} more)")]);
        }
        let root = match chain.first().and_then(|index| self.definitions[*index].root) {
            Some(Root::Kernel) => "kernel",
            Some(Root::Export) => "export",
            Some(Root::Used) => "`#[used]` symbol",
            Some(Root::Visible) => "visible symbol",
            None => "optimized code",
        };
        format!("reached from: {root} {}", names.join(" -> "))
    }
}

pub fn duplicate(objects: &Objects<'_>, definitions: &[SymbolId]) -> Diagnostic {
    let name = shown(&objects.symbol(definitions[0]).name);
    error!(DUPLICATE_SYMBOL, "{name} is defined {} times", definitions.len())
        .at_each(definitions.iter().map(|id| objects.defined_at(*id)))
        .help("keep one definition: rename the others, or make them private or weak")
}

pub fn undefined(
    trail: &Trail<'_, '_>,
    table: &Table<'_>,
    name: &str,
    users: &[(User, bool)],
    suggest: bool,
) -> Diagnostic {
    const MOST: usize = 3;
    let (first, is_call) = users[0];
    let verb = if is_call { "called" } else { "used" };
    let users = users.iter().map(|user| user.0).dedup_by(|a, b| a.definition == b.definition);
    let users: Vec<User> = users.collect();
    let mut problem = error!(UNDEFINED_SYMBOL, "{} is {verb} but never defined", shown(name))
        .at_each(users.iter().take(MOST).map(|user| trail.use_place(*user)).dedup())
        .note(trail.reached_from(first.definition, Some(name)));
    if users.len() > MOST {
        problem =
            problem.note(format!("{} more functions and variables use it", users.len() - MOST));
    }
    if demangle(name) != name {
        problem = problem.note(format!("its symbol is {name}"));
    }
    let has_libdevice =
        trail.objects.all.iter().any(|object| object.source.origin == Origin::Libdevice);
    if name.starts_with("__nv_") && !has_libdevice {
        return problem
            .note("libdevice defines such functions, but no CUDA toolkit was found")
            .help(CUDA_HELP);
    }
    problem.help.extend(known::advice(name).map(String::from));
    if suggest {
        problem.help.extend(near_matches(trail.objects, table, name));
    }
    if problem.help.is_empty() {
        problem = problem.help(match trail.objects.want {
            Some(_) => "add the object or library that defines it",
            None => {
                "add the input that defines it; `--relocatable` leaves it to a later device link"
            }
        });
    }
    problem
}

pub fn missing_export(objects: &Objects<'_>, table: &Table<'_>, name: &str) -> Diagnostic {
    let mut problem =
        error!(MISSING_EXPORT, "{} is to be exported, but no input defines it", shown(name));
    problem.help = near_matches(objects, table, name);
    problem.help("add the input that defines it, or take it off the export list")
}

/// Definitions that the user may have meant.
fn near_matches(objects: &Objects<'_>, table: &Table<'_>, name: &str) -> Vec<String> {
    // `ns::scale(float)` and `scale` are one function with another namespace, overload or mangling.
    let bare = |name: &str| {
        let full = demangle(name);
        let path = full.split(['(', '<']).next().unwrap_or_default();
        path.rsplit([':', ' ']).next().unwrap_or_default().to_lowercase()
    };
    let wanted = bare(name);
    let input = |object: usize| title(&objects.all[object].source.place);
    let mut found = BTreeMap::new();
    for object in (0..objects.all.len()).filter(|object| objects.all[*object].reader.is_some()) {
        let mut symbols = objects.summary(object).symbols().iter();
        if symbols.any(|symbol| symbol.name == name && symbol.binding.is_local()) {
            let why = "defines it, but keeps it private (`static` or `internal`)";
            found.insert((0, String::new()), format!("{} {why}", input(object)));
        }
    }
    for (other, object) in table.names() {
        let origin = objects.origin(object);
        if wanted.is_empty() || !matches!(origin, Origin::User | Origin::Libdevice) {
            continue;
        }
        let distance = strsim::damerau_levenshtein(&wanted, &bare(other));
        if distance <= (wanted.len() / 3).min(2) {
            let question =
                if distance == 0 { "do the declarations differ?" } else { "was that meant?" };
            found.insert(
                (distance + 1, other.to_owned()),
                format!("{} defines {}; {question}", input(object), shown(other)),
            );
        }
    }
    found.into_values().take(3).collect()
}

pub fn kernel_replaced(objects: &Objects<'_>, kernel: SymbolId, winner: SymbolId) -> Diagnostic {
    error!(NOT_A_KERNEL, "{} has stopped being a kernel", shown(&objects.symbol(kernel).name))
        .at(objects.defined_at(kernel).label("a kernel here"))
        .at(objects.defined_at(winner).label("but this definition is used, which is no kernel"))
        .help("rename one of them, or make both kernels")
}

/// An error for each function in the list of constructors `id`.
pub fn constructors(objects: &Objects<'_>, id: SymbolId) -> Vec<Diagnostic> {
    let summary = objects.summary(id.object);
    let listed =
        summary.references(id.symbol).into_iter().filter_map(|reference| match reference.to {
            Use::Address { symbol } if summary.symbols()[symbol].kind != Kind::Variable => {
                Some(symbol)
            }
            _ => None,
        });
    let problem = |symbol: usize| {
        let name = shown(&summary.symbols()[symbol].name);
        error!(CONSTRUCTOR, "{name} is a constructor or destructor, which nothing on a GPU would run")
            .at(objects.place(id.object, symbol, None))
            .note(format!("it is listed in {}", shown(&objects.symbol(id).name)))
            .help("give the variable a constant initializer, or call the function from a kernel that runs first")
    };
    listed.map(problem).collect()
}

pub fn thread_local(trail: &Trail<'_, '_>, definition: usize) -> Diagnostic {
    let headline =
        format!("{} is thread-local, and a GPU has no such storage", shown(trail.name(definition)));
    Diagnostic::error(codes::UNSUPPORTED_OPERATION, headline)
        .at(trail.place(definition))
        .note(trail.reached_from(definition, None))
        .help("pass the value as an argument, or index an array by the thread")
}

pub fn optional_in_relocatable(trail: &Trail<'_, '_>, name: &str, user: User) -> Diagnostic {
    error!(UNSUPPORTED_OPERATION, "{} is weak and undefined, which relocatable PTX cannot express", shown(name))
        .at(trail.use_place(user).label("its address is used here"))
        .note(trail.reached_from(user.definition, Some(name)))
        .note("the later link could not make it null, so a test for it would always say that it is present")
        .help("add the input that defines it, give it a weak definition, or declare it as an ordinary symbol")
}

pub fn cycle(trail: &Trail<'_, '_>, cycle: &[usize]) -> Diagnostic {
    let names: Vec<String> =
        cycle.iter().chain(&cycle[..1]).map(|index| shown(trail.name(*index))).collect();
    error!(CYCLIC_INITIALIZER, "the initializer of {} refers back to itself", names[0])
        .at_each(cycle.iter().take(5).map(|index| trail.place(*index)).dedup())
        .note(format!("the cycle: {}", names.join(" -> ")))
        .note(trail.reached_from(cycle[0], None))
        .help("store indices in place of the pointers, or set one pointer from a kernel")
}

pub fn impossible(
    trail: &Trail<'_, '_>,
    operation: &Operation,
    user: Option<User>,
    why: &str,
) -> Diagnostic {
    let mut what = format!("`{}`", operation.name());
    let widest = operation.signature.types().max_by_key(|ty| ty.size());
    if let Some(ty) = widest.filter(|ty| ty.size().is_some() && !operation.is_intrinsic()) {
        what = format!("{what} on {ty}");
    }
    let mut problem = error!(UNSUPPORTED_OPERATION, "{what} cannot be compiled for the GPU");
    if let Some(user) = user {
        problem = problem.at(trail.use_place(user)).note(trail.reached_from(user.definition, None));
    }
    problem.help(why)
}
