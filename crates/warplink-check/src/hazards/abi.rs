//! Undefined C++ symbols that another library defines, but for a different ABI.

use std::collections::{BTreeMap, HashMap};

use warplink_diagnostic::{Diagnostic, Place, codes, demangle, warning};

use super::Undefined;
use crate::finding::{Finding, examples, readable};
use crate::loader::{Id, Module, World};
use crate::symbols::is_standard_library;

pub fn may_depend_on_abi(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z") && !is_standard_library(symbol)
}

pub fn differ_only_by_abi(one: &[u8], other: &[u8]) -> bool {
    one != other
        && may_depend_on_abi(other)
        && leading_names(one) == leading_names(other)
        && neutral(one) == neutral(other)
}

/// Takes the symbols that some library defines for another ABI.
pub(super) fn find(world: &World<'_>, undefined: &mut Vec<Undefined<'_, '_, '_>>) -> Vec<Finding> {
    let mut by_names: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, one) in
        undefined.iter().enumerate().filter(|(_, one)| may_depend_on_abi(one.name()))
    {
        by_names.entry(leading_names(one.name())).or_default().push(index);
    }
    if by_names.is_empty() {
        return Vec::new();
    }
    let mut pairs: BTreeMap<(Id, Id), BTreeMap<usize, &[u8]>> = BTreeMap::new();
    let mut is_explained = vec![false; undefined.len()];
    for (provider, module) in world.modules.iter().enumerate() {
        let exports = module.dynamic.symbols.iter().filter(|symbol| symbol.is_exported());
        for symbol in exports.filter(|symbol| may_depend_on_abi(symbol.name)) {
            for &index in by_names.get(&leading_names(symbol.name)).into_iter().flatten() {
                let (one, user) = (&undefined[index], undefined[index].unresolved.user);
                // Modules that only happen to share a package may be builds for the two ABIs.
                let meet = module.is_named() || one.opening.scope.closure.contains(&provider);
                if meet
                    && user != provider
                    && !is_explained[index]
                    && differ_only_by_abi(one.name(), symbol.name)
                {
                    is_explained[index] = true;
                    pairs.entry((user, provider)).or_default().insert(index, symbol.name);
                }
            }
        }
    }
    let finding = |((user, provider), names): ((Id, Id), BTreeMap<usize, &[u8]>)| {
        let (index, defined) =
            names.iter().min_by_key(|(index, _)| undefined[**index].name().len())?;
        let (user, provider) = (&world.modules[user], &world.modules[provider]);
        let mut diagnostic = mismatch(
            (&user.name, &user.place, undefined[*index].name()),
            (&provider.name, &provider.place, defined),
        );
        if names.len() > 1 {
            diagnostic = diagnostic.note(format!("{} symbols differ in this way", names.len()));
        }
        let finding = Finding::new(diagnostic, &[&user.name, &provider.name], names.len());
        Some(finding.certain(undefined[*index].is_certain()))
    };
    let findings = pairs.into_iter().filter_map(finding).collect();
    let mut is_explained = is_explained.into_iter();
    undefined.retain(|_| is_explained.next() == Some(false));
    findings
}

/// A file's name and place, and its spelling of the symbol.
type Side<'a> = (&'a str, &'a Place, &'a [u8]);

pub fn mismatch((user, at, wanted): Side<'_>, (provider, home, defined): Side<'_>) -> Diagnostic {
    let message = format!(
        "`{user}` needs `{}`, which `{provider}` defines only for another C++ ABI",
        readable(wanted)
    );
    let [wanted, defined] = [wanted, defined].map(String::from_utf8_lossy);
    Diagnostic::error(codes::ABI_MISMATCH, message)
        .at(at.clone().label(format!("needs {wanted}")))
        .at(home.clone().label(format!("defines {defined}")))
        .help(cure(user, &wanted, &defined))
}

/// Wheels whose name promises one ABI of `std::string`, as in `+cu12torch2.6cxx11abiFALSE`, and
/// whose files need symbols of the other from outside the wheel.
pub fn mislabelled_wheels(world: &World<'_>) -> Vec<Finding> {
    let finding = |module: &Module<'_>| {
        let wheel = &world.inputs.containers[module.container()?];
        wheel.wheel.as_ref()?;
        let file = wheel.path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let label = file.replace(['.', '_'], "");
        let promises_new = match label.split_once("cxx11abi")?.1 {
            rest if rest.starts_with("false") || rest.starts_with('0') => false,
            _ => !label.contains("precxx11abi"),
        };
        let is_other_abi = |name: &[u8]| {
            let name = demangle(&String::from_utf8_lossy(name)).into_owned();
            if promises_new {
                name.contains("std::string") || name.contains("std::basic_string<")
            } else {
                name.contains("std::__cxx11::") || name.contains("[abi:cxx11]")
            }
        };
        let neighbours =
            || world.modules.iter().filter(|other| other.container() == module.container());
        let foreign = module.required().filter(|symbol| {
            symbol.library.is_none_or(|library| !library.starts_with(b"libstdc++"))
                && may_depend_on_abi(symbol.name)
                && is_other_abi(symbol.name)
                && !neighbours().any(|other| other.lookup(symbol).is_some())
        });
        let names: Vec<&[u8]> = foreign.map(|symbol| symbol.name).collect();
        names.first()?;
        let (promised, needed) = if promises_new { ("new", "old") } else { ("old", "new") };
        let diagnostic = warning!(ABI_MISMATCH, "the wheel's name promises the {promised} C++ ABI, but `{}` needs symbols of the {needed} one",
            module.name)
            .at(module.place.clone())
            .note(format!(
                "with libraries of the {promised} ABI, these are undefined:\n{}",
                examples(&names, "")
            ))
            .help(format!(
                "build it with -D_GLIBCXX_USE_CXX11_ABI={}, or rename the wheel",
                u8::from(promises_new)
            ));
        Some(Finding::new(diagnostic, &[&module.name], names.len()).certain(false))
    };
    world.modules.iter().filter_map(finding).collect()
}

/// The namespaces and name that a mangled name starts with, which no ABI changes: a cheap way to
/// tell which symbols are worth demangling.
pub fn leading_names(mangled: &[u8]) -> Vec<&[u8]> {
    let nested = mangled.starts_with(b"_ZN");
    let mut rest = &mangled[mangled.iter().position(u8::is_ascii_digit).unwrap_or(0)..];
    let mut names = Vec::new();
    while names.is_empty() || nested {
        let (digits, after) =
            rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
        let Some((name, after)) = length.and_then(|length| after.split_at_checked(length)) else {
            break;
        };
        names.extend(Some(name).filter(|name| !is_abi_namespace(&String::from_utf8_lossy(name))));
        rest = after;
    }
    names
}

/// An inline namespace that only records how the code was built.
fn is_abi_namespace(name: &str) -> bool {
    let numbered = |start| {
        name.strip_prefix(start)
            .is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    matches!(name, "__cxx11" | "__ndk1")
        || ["__", "THRUST_", "CUB_", "_V_"].into_iter().any(numbered)
}

/// The demangled name without what tells ABIs apart.
fn neutral(mangled: &[u8]) -> String {
    let name =
        demangle(&String::from_utf8_lossy(mangled)).replace("[abi:cxx11]", "").replace(' ', "");
    let parts: Vec<&str> = name.split("::").filter(|part| !is_abi_namespace(part)).collect();
    parts.join("::").replace(
        "std::basic_string<char,std::char_traits<char>,std::allocator<char>>",
        "std::string",
    )
}

fn cure(user: &str, wanted: &str, defined: &str) -> String {
    match (wanted.contains("cxx11"), defined.contains("cxx11")) {
        _ if wanted.contains("St3__1") != defined.contains("St3__1") => {
            "build both with the same C++ library: one uses libc++ and the other libstdc++".into()
        }
        (true, false) => format!("build `{user}` with -D_GLIBCXX_USE_CXX11_ABI=0"),
        (false, true) => format!("build `{user}` with -D_GLIBCXX_USE_CXX11_ABI=1"),
        _ => "build both with the same Thrust, CUB and libcu++, for the same architectures".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{leading_names, neutral};

    #[test]
    fn only_the_abi_is_ignored() {
        let same = |one: &str, other: &str| {
            let (one, other) = (one.as_bytes(), other.as_bytes());
            leading_names(one) == leading_names(other) && neutral(one) == neutral(other)
        };
        assert!(same(
            "_ZN3c104failERKSs",
            "_ZN3c104failERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
        ));
        assert!(same("_Z4namev", "_Z4nameB5cxx11v"));
        assert!(same(
            "_Z3runN6thrust23THRUST_300001_SM_800_NS3tagE",
            "_Z3runN6thrust23THRUST_300001_SM_900_NS3tagE"
        ));
        assert!(!same("_Z5scalef", "_Z5scaled"));
    }
}
