//! What must hold of the live program.

use warplink_diagnostic::{Diagnostic, Diagnostics, codes, error};
use warplink_formats::ir::Opcode;
use warplink_formats::summary::{Binding, Kind, Operation, Shape};
use warplink_formats::types::{Signature, Space, Type};
use warplink_target::Target as GpuTarget;

use super::table::Table;
use super::walk::{Target, Walk};
use super::{SymbolId, Trail, Unusable, User, errors, known};
use crate::input::Objects;
use crate::lower;
use crate::model::{Abilities, Options, Root, shown};
use crate::request::Emit;

fn space_name(space: Space) -> String {
    match space {
        Space::Generic | Space::Global => "global memory".into(),
        Space::Other(number) => format!("address space {number}"),
        named => format!("{named:?} memory").to_lowercase(),
    }
}

/// Whether a use of the symbol `id`, a call if it has a signature, suits what it is bound to.
pub fn agreement(
    trail: &Trail<'_, '_>,
    id: SymbolId,
    call: Option<&Signature>,
    target: Target,
    user: User,
) -> Option<Diagnostic> {
    let symbol = trail.objects.symbol(id);
    let definition = match target {
        Target::Definition(index) => index,
        Target::Import => return system_call(trail, &symbol.name, call?, user),
        Target::Null | Target::Undefined => return None,
    };
    let winner = &trail.definitions[definition];

    let problem = |code, headline: &str, used: &str, defined: &str| {
        Diagnostic::error(code, format!("{} {headline}", shown(&symbol.name)))
            .at(trail.use_place(user).label(used))
            .at(trail.place(definition).label(defined))
            .note(trail.reached_from(user.definition, Some(&symbol.name)))
    };
    let mismatch = |code, headline: &str, [used, defined]: [String; 2]| {
        let problem =
            problem(code, headline, &format!("used as {used}"), &format!("defined as {defined}"));
        Some(problem.help("make the declaration agree with the definition"))
    };
    let kinds = |used: &str, defined: &str| {
        let headline = format!("is used as {used} but is {defined}");
        mismatch(codes::SIGNATURE_MISMATCH, &headline, [used.into(), defined.into()])
    };
    let is_native = [id, winner.id].iter().any(|id| trail.objects.native(id.object).is_some());
    // Anything under 32 bits takes as much room as that.
    let sizes = |signature: &Signature| {
        let sizes = signature.passed_sizes().into_iter();
        sizes.map(|size| size.map(|size| size.next_multiple_of(4))).collect::<Vec<_>>()
    };
    let differ =
        |used, defined| if is_native { sizes(used) != sizes(defined) } else { used != defined };
    match (call, trail.objects.shape(id), &trail.objects.shape(winner.id)) {
        (Some(_), ..) if winner.kind == Kind::Kernel => {
            let headline = "is a kernel, but is called as a device function";
            let help =
                "move the kernel's body into a device function and call that, or rename the kernel";
            Some(problem(codes::KERNEL_CALLED, headline, "called here", "the kernel").help(help))
        }
        (Some(used), _, Shape::Function(defined)) if differ(used, defined) => {
            let headline = "is called with another signature than its definition has";
            let note =
                if is_native { "PTX and cubins keep only the size of each type" } else { "" };
            let both = [used, defined].map(Signature::to_string);
            Some(mismatch(codes::SIGNATURE_MISMATCH, headline, both)?.note(note))
        }
        (Some(_), _, Shape::Variable { .. }) | (_, Shape::Function(_), Shape::Variable { .. }) => {
            kinds("a function", "a variable")
        }
        (_, Shape::Variable { .. }, Shape::Function(_)) => kinds("a variable", "a function"),
        (
            _,
            Shape::Variable { size, space },
            &Shape::Variable { size: real_size, space: real_space },
        ) => {
            // Rust can declare a variable only with no address space, and LLVM's linker then casts.
            if space_name(space) != space_name(real_space) && (space != Space::Generic || is_native)
            {
                let both =
                    [space, real_space].map(|space| format!("a variable in {}", space_name(space)));
                let headline = "is declared in another address space than it is defined in";
                return mismatch(codes::VARIABLE_MISMATCH, headline, both);
            }
            let alignment = |id: SymbolId| trail.objects.summary(id.object).alignment(id.symbol);
            // Merging IR raises a definition's alignment to that of its declarations.
            if is_native
                && !symbol.binding.is_definition()
                && let Some((used, defined)) = alignment(id).zip(alignment(winner.id))
                && used > defined
            {
                let both = [used, defined].map(|bytes| format!("aligned to {bytes} bytes"));
                let headline = "is declared with more alignment than its definition has";
                return mismatch(codes::VARIABLE_MISMATCH, headline, both);
            }
            // A size of zero is C's `extern T name[]`.
            let (size, real_size) = (size.filter(|size| *size > 0)?, real_size?);
            if size == real_size || (symbol.binding == Binding::Common && size < real_size) {
                return None;
            }
            let headline = "is declared with another size than its definition has";
            let both = [size, real_size].map(|size| format!("{size} bytes"));
            mismatch(codes::VARIABLE_MISMATCH, headline, both)
        }
        _ => None,
    }
}

fn system_call(
    trail: &Trail<'_, '_>,
    name: &str,
    call: &Signature,
    user: User,
) -> Option<Diagnostic> {
    let expected = known::system_call(name)?;
    let sizes: Vec<u64> = call.types().map(|ty| ty.size().unwrap_or(0)).collect();
    let has_floats = call.types().any(|ty| matches!(ty, Type::Float(_)));
    (sizes != expected || has_floats || call.variadic).then(|| {
        let headline = format!("`{name}` is called with another signature than the driver's has");
        Diagnostic::error(codes::SIGNATURE_MISMATCH, headline)
            .at(trail.use_place(user).label(format!("used as {call}")))
            .note(trail.reached_from(user.definition, Some(name)))
            .help(format!(
                "the driver's takes parameters of {:?} bytes and returns {}",
                &expected[1..],
                expected[0]
            ))
    })
}

/// Whether an export that is a device function was meant to be a kernel.
pub fn export<'a>(
    objects: &mut Objects<'a>,
    table: &mut Table<'a>,
    id: SymbolId,
) -> Option<Diagnostic> {
    let name =
        Some(objects.symbol(id)).filter(|symbol| symbol.kind == Kind::Function)?.name.clone();
    let others = table.definitions(objects, &name);
    let shape = |id: SymbolId| objects.shape(id);
    let problem = error!(NOT_A_KERNEL, "the export {} has stopped being a kernel", shown(&name))
        .at(objects.defined_at(id).label("a device function here"));
    if table.kernel_names.contains(&name) {
        let problem = problem.note("another module declares it as a kernel");
        return Some(problem.help("give every declaration the same ABI"));
    }
    // When rustc calls `memcmp` by itself, it gives a kernel of that name the C calling convention.
    let returns_nothing =
        |shape| matches!(shape, Shape::Function(signature) if signature.result == Type::Void);
    let mut routines = others.iter().filter(|other| objects.origin(other.object).is_runtime());
    let routine_has_result = matches!(name.as_str(), "memcmp" | "bcmp")
        || routines.any(|other| !returns_nothing(shape(*other)));
    let is_like_the_routine = matches!(shape(id), Shape::Function(s) if s.parameters.len() == 3 && name.starts_with("mem") && name != "memcmp");
    (returns_nothing(shape(id)) && routine_has_result && !is_like_the_routine).then(|| {
        problem
            .note(format!("the compiler calls the library routine `{name}` in the same module, and took the kernel for it"))
            .help("rename the kernel: the compiler has already optimized those calls for the wrong function")
    })
}

pub fn undefined(objects: &Objects<'_>, walk: &Walk<'_>) -> Vec<Diagnostic> {
    let trail = Trail::new(objects, &walk.definitions);
    let all = walk.undefined.iter().enumerate();
    let unusable = Unusable::new(objects);
    // Looking for near matches reads every name, which is too slow to do thousands of times.
    all.map(|(index, (name, users))| {
        unusable.explain(name, errors::undefined(&trail, &walk.table, name, users, index < 20))
    })
    .collect()
}

/// PTX must declare a variable before an initializer names it, and can declare only a visible one
/// ahead of its definition. Gives the pairs that close a cycle, and keeps the second of each.
pub fn cyclic_initializers(
    objects: &Objects<'_>,
    walk: &mut Walk<'_>,
    options: &Options,
    problems: &mut Diagnostics,
) -> Vec<(usize, usize)> {
    let mut closing = Vec::new();
    for cycle in cycles(walk) {
        let is_alias = |index: &usize| objects.symbol(walk.definitions[*index].id).alias;
        let is_private = options.relocatable && walk.definitions[cycle[0]].binding.is_local();
        if is_private || cycle.iter().any(is_alias) || options.emit == Emit::LtoIr {
            problems.push(errors::cycle(&Trail::new(objects, &walk.definitions), &cycle));
        }
        closing.extend(cycle.last().map(|last| (*last, cycle[0])));
    }
    for (_, named) in &closing {
        walk.definitions[*named].root.get_or_insert(Root::Used);
    }
    closing
}

fn cycles(walk: &Walk<'_>) -> Vec<Vec<usize>> {
    let is_variable = |index: &usize| walk.definitions[*index].kind == Kind::Variable;
    let (mut found, mut seen) = (Vec::new(), vec![false; walk.definitions.len()]);
    let mut on_path = seen.clone();
    for start in (0..seen.len()).filter(is_variable) {
        let mut path: Vec<(usize, usize)> = Vec::new();
        let mut next = Some(start);
        loop {
            match next.filter(is_variable) {
                Some(index) if on_path[index] => {
                    let steps = path.iter().map(|step| step.0);
                    found.push(steps.skip_while(|step| *step != index).collect::<Vec<_>>());
                }
                Some(index) if !seen[index] => {
                    (seen[index], on_path[index]) = (true, true);
                    path.push((index, 0));
                }
                _ => {}
            }
            let Some((index, edge)) = path.last_mut() else { break };
            next = walk.edges[*index].get(*edge).copied();
            *edge += 1;
            if next.is_none() {
                on_path[*index] = false;
                path.pop();
            }
        }
    }
    found.dedup();
    found
}

pub fn operations(
    objects: &Objects<'_>,
    walk: &Walk<'_>,
    targets: &[GpuTarget],
    backend: Abilities,
) -> Vec<Diagnostic> {
    let trail = Trail::new(objects, &walk.definitions);
    let lacking = walk.operations.keys().filter_map(|operation| {
        let why =
            targets.iter().find_map(|target| lower::lacks(target.arch, backend, operation))?;
        Some((operation.clone(), why))
    });
    let all =
        walk.impossible.iter().cloned().chain(lacking).chain(misaligned_argument(objects, walk));
    all.map(|(operation, why)| {
        errors::impossible(&trail, &operation, walk.operations[&operation], &why)
    })
    .collect()
}

/// A caller that LLVM 18 compiles leaves no gap after a small variadic argument, but `va_arg` expects one.
fn misaligned_argument(objects: &Objects<'_>, walk: &Walk<'_>) -> Option<(Operation, String)> {
    let llvm = objects.release().filter(|llvm| !llvm.aligns_variadic_arguments())?;
    let arguments = || walk.operations.keys().filter(|operation| operation.opcode == Opcode::VaArg);
    let size = |operation: &&Operation| operation.signature.result.size();
    let (smallest, largest) = (arguments().min_by_key(size)?, arguments().max_by_key(size)?);
    let why = format!(
        "LLVM {} misplaces variadic arguments of mixed sizes: use a later one",
        llvm.version
    );
    (size(&smallest) != size(&largest)).then(|| (largest.clone(), why))
}
