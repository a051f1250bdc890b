//! Symbols that nothing defines, each explained by its likeliest cause.

use std::collections::BTreeMap;

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::{Symbol, System};

use super::Undefined;
use super::abi::leading_names;
use super::versions::better_copy;
use crate::finding::{Finding, examples, readable};
use crate::loader::{CudaLibrary, Id, Module, World, is_system_library};
use crate::python::is_torch_symbol;
use crate::vendor::is_nvidias;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The symbol is of this CUDA library, as `-l` takes it, which the file does not need.
    NotLinked(&'static str),
    /// It is a kernel of this file, whose stub is not exported.
    PrivateKernel(Id),
    /// This file defines it, but is not among those that the user needs.
    OutOfReach(Id),
    OtherTorch,
    Unknown,
}

pub fn find(world: &World<'_>, undefined: Vec<Undefined<'_, '_, '_>>) -> Vec<Finding> {
    let mut groups: BTreeMap<(Id, Cause), Vec<Undefined<'_, '_, '_>>> = BTreeMap::new();
    for one in undefined {
        groups.entry((one.unresolved.user, cause(world, &one))).or_default().push(one);
    }
    groups.into_iter().map(|((user, cause), group)| finding(world, user, cause, &group)).collect()
}

fn cause(world: &World<'_>, one: &Undefined<'_, '_, '_>) -> Cause {
    let (name, closure) = (one.name(), &one.opening.scope.closure);
    if let Some(library) = CudaLibrary::of_symbol(name) {
        let mut linked = one.opening.needs.iter().filter(|need| !need.at_run_time);
        if !linked.any(|need| need.library.as_ref().is_some_and(|own| own.owns(name))) {
            return Cause::NotLinked(library);
        }
    }
    if let Some(provider) = one.unresolved.defined_by {
        return Cause::OutOfReach(provider);
    }
    if is_torch_symbol(name) && closure.iter().any(|id| world.modules[*id].is_torchs()) {
        return Cause::OtherTorch;
    }
    let holds_kernel = |id: &Id| {
        let module = &world.modules[*id];
        (module.source.is_some() || (closure.contains(id) && !is_nvidias(&module.name)))
            && module.host.has_device_sections()
            && world.registered(*id).is_kernel(name)
    };
    (0..world.modules.len()).find(holds_kernel).map_or(Cause::Unknown, Cause::PrivateKernel)
}

/// The cure for a reference to a kernel whose stub another file keeps to itself.
pub fn private_kernel(diagnostic: Diagnostic, holder: &str, name: &[u8]) -> Diagnostic {
    if readable(name).contains('<') {
        diagnostic
            .note("since CUDA 13, nvcc makes the stub of a template kernel private to the file that defines it")
            .help(format!("compile `{holder}` and its users with `-static-global-template-stub=false -device-entity-has-hidden-visibility=false`, or launch the kernel from the file that defines it"))
    } else {
        diagnostic
            .note("since CUDA 13, nvcc does not export kernels from a shared library")
            .help(format!("compile `{holder}` with `-device-entity-has-hidden-visibility=false`, or launch the kernel from there"))
    }
}

/// The export in reach that is most like `wanted`: the same symbol in another version, the same
/// function with other parameters, or the same name in another namespace.
fn near_match<'w, 'a>(
    world: &'w World<'a>,
    one: &Undefined<'_, '_, '_>,
) -> Option<(&'w Module<'a>, &'w Symbol<'a>)> {
    let (wanted, names) = (one.name(), leading_names(one.name()));
    let last = if wanted.starts_with(b"_Z") { *names.last()? } else { wanted };
    let finder = memchr::memmem::Finder::new(last);
    let likeness = |symbol: &Symbol<'_>| {
        let own = if symbol.name.starts_with(b"_Z") {
            leading_names(symbol.name)
        } else {
            vec![symbol.name]
        };
        let shared = wanted.iter().zip(symbol.name).take_while(|(one, other)| one == other).count();
        let is_near =
            own.last() == Some(&last) && (own.len() < 2 || names.len() < 2 || own[0] == names[0]);
        is_near.then_some((own == names, shared))
    };
    let modules = one.opening.scope.closure.iter().filter(|id| **id != one.unresolved.user);
    let exports = modules.map(|id| &world.modules[*id]).flat_map(|module| {
        let symbols = module.dynamic.symbols.iter().filter(|symbol| symbol.is_exported());
        symbols
            .filter(|symbol| finder.find(symbol.name).is_some())
            .map(move |symbol| (module, symbol))
    });
    let ranked = exports.filter_map(|(module, symbol)| Some((likeness(symbol)?, module, symbol)));
    ranked.max_by_key(|(likeness, ..)| *likeness).map(|(_, module, symbol)| (module, symbol))
}

fn spelled(symbol: &Symbol<'_>) -> String {
    let version = symbol.version.map(|version| format!("@{}", String::from_utf8_lossy(version)));
    format!("{}{}", String::from_utf8_lossy(symbol.name), version.unwrap_or_default())
}

fn finding(world: &World<'_>, user: Id, cause: Cause, group: &[Undefined<'_, '_, '_>]) -> Finding {
    let (module, names) = (&world.modules[user], Vec::from_iter(group.iter().map(Undefined::name)));
    let name = &module.name;
    let near = match cause {
        Cause::OtherTorch | Cause::Unknown => {
            group.iter().take(20).find_map(|one| Some((one, near_match(world, one)?)))
        }
        _ => None,
    };
    let first = near.map_or(&group[0], |(one, _)| one);
    let what = match names.len() {
        1 => format!("`{}`", readable(first.name())),
        all => format!("`{}` and {} more", readable(first.name()), all - 1),
    };
    let error =
        |message| Diagnostic::error(codes::UNDEFINED_SYMBOL, message).at(module.place.clone());
    let mut diagnostic = match cause {
        Cause::NotLinked(library) => {
            error(format!("`{name}` uses {what}, but is not linked against `lib{library}`"))
                .help(format!("link it with `-l{library}`, after the objects that use it"))
        }
        Cause::PrivateKernel(holder) => {
            let holder = &world.modules[holder];
            let message = format!(
                "`{name}` needs the kernel {what}, which `{}` does not export",
                holder.name
            );
            private_kernel(
                error(message).at(holder.place.clone().label("holds it")),
                &holder.name,
                first.name(),
            )
        }
        Cause::OutOfReach(provider) => {
            let provider = &world.modules[provider];
            error(format!("`{name}` uses {what}, but is not linked against `{}`", provider.name))
                .at(provider.place.clone().label("defines it"))
                .help("link against that library, or load it first with RTLD_GLOBAL")
        }
        Cause::OtherTorch => other_torch(
            world,
            first,
            error(format!("`{name}` was built for another version of PyTorch: it needs {what}")),
        ),
        Cause::Unknown => unknown(
            world,
            first,
            error(format!("`{name}` needs {what}, which none of its libraries defines")),
        ),
    };
    let symbol = first.unresolved.symbol;
    let failure = match module.host.system {
        System::Linux => format!("the loader stops with \"undefined symbol: {}\"", spelled(symbol)),
        System::Windows => {
            "the loader stops with \"The specified procedure could not be found\"".into()
        }
    };
    let mut notes = vec![failure];
    if let Some((_, (provider, other))) = near {
        let shown = if other.name == symbol.name { spelled(other) } else { in_full(other.name) };
        notes.push(format!(
            "it needs `{}`\n`{}` has `{shown}`",
            in_full(symbol.name),
            provider.name
        ));
        diagnostic = diagnostic.at(provider.place.clone().label("has a near match"));
    }
    if names.len() > 1 {
        notes.push(examples(&names, ""));
    }
    diagnostic.notes.splice(0..0, notes);
    Finding::new(diagnostic, &[name], names.len()).certain(group.iter().any(Undefined::is_certain))
}

/// Near matches often differ in their last parameter, so they are not cut short.
fn in_full(symbol: &[u8]) -> String {
    warplink_diagnostic::demangle(&String::from_utf8_lossy(symbol)).into_owned()
}

fn other_torch(
    world: &World<'_>,
    one: &Undefined<'_, '_, '_>,
    diagnostic: Diagnostic,
) -> Diagnostic {
    let library = one.opening.scope.closure.iter().find(|id| world.modules[**id].is_torchs());
    let present = library.and_then(|id| world.owner(*id)).map(|torch| &torch.version);
    let requirements =
        world.owner(one.unresolved.user).into_iter().flat_map(|owner| &owner.requirements);
    let wanted = requirements.filter(|one| one.name == "torch").find_map(|one| one.pinned.as_ref());
    let rebuild = "rebuild it against the PyTorch that is installed, or install a build that was made for that one";
    match (wanted, present) {
        (Some(wanted), Some(present)) if !present.starts_with(wanted.trim_end_matches('*')) => {
            diagnostic
                .note(format!("it requires torch {wanted}, and torch {present} is there"))
                .help(format!("run `pip install 'torch=={wanted}'`, or {rebuild}"))
        }
        (_, Some(present)) => diagnostic.note(format!("torch {present} is there")).help(rebuild),
        (_, None) => diagnostic.help(rebuild),
    }
}

fn unknown(
    world: &World<'_>,
    one: &Undefined<'_, '_, '_>,
    mut diagnostic: Diagnostic,
) -> Diagnostic {
    let symbol = one.unresolved.symbol;
    let needs = one.opening.needs.iter().filter(|need| need.user == one.unresolved.user);
    let suspects = needs.filter(|need| match symbol.library {
        Some(library) => library == need.name.as_bytes(),
        None => need.library.is_none() && !is_system_library(&need.name),
    });
    for need in suspects.take(super::PLACES) {
        let Some((provider, _)) = need.found else { continue };
        diagnostic = diagnostic.at(world.modules[provider]
            .place
            .clone()
            .label(format!("{}, and lacks it", need.how())));
        let defines = |own: &Symbol<'_>| {
            own.is_exported() && own.name == symbol.name && own.satisfies(symbol)
        };
        if let Some(copy) = better_copy(world, need, |copy| copy.symbols.iter().any(defines)) {
            return diagnostic.help(format!(
                "the copy at `{}` defines it: put its folder first on the search path",
                copy.shown()
            ));
        }
    }
    diagnostic.help("use the versions of its libraries that it was built against, or link the one that defines it")
}
