//! Undefined C++ symbols that another library defines, but for a different ABI.

use std::collections::{BTreeMap, HashMap, HashSet};

use warplink_diagnostic::{Diagnostic, codes, demangle};
use warplink_formats::host::Symbol;

use crate::finding::{Finding, readable};
use crate::loader::{Id, Process, World};
use crate::symbols::is_standard_library;

pub fn find(world: &World<'_>, process: &Process) -> Vec<Finding> {
    let modules = || process.loaded.iter().map(|id| (*id, &world.modules[*id]));
    let is_cpp =
        |symbol: &&Symbol<'_>| symbol.name.starts_with(b"_Z") && !is_standard_library(symbol.name);
    let mut undefined: HashMap<_, Vec<(Id, &[u8])>> = HashMap::new();
    let mut done = HashSet::new();
    for scope in &process.scopes {
        for &user in scope.bound.iter().filter(|id| done.insert(**id)) {
            // The scope nearly always has it, and is much shorter than the whole process.
            let providers =
                || scope.order.iter().chain(&process.loaded).map(|id| &world.modules[*id]);
            for symbol in world.modules[user].required().filter(is_cpp) {
                if !providers().any(|provider| provider.lookup(symbol).is_some()) {
                    undefined
                        .entry(leading_names(symbol.name))
                        .or_default()
                        .push((user, symbol.name));
                }
            }
        }
    }

    type Names<'a> = BTreeMap<&'a [u8], &'a [u8]>;
    let mut pairs: BTreeMap<(Id, Id), Names<'_>> = BTreeMap::new();
    let mut neutral_names = HashMap::new();
    for (provider, module) in modules().filter(|_| !undefined.is_empty()) {
        for symbol in module.dynamic.symbols.iter().filter(|s| s.is_exported()).filter(is_cpp) {
            let Some(candidates) = undefined.get(&leading_names(symbol.name)) else { continue };
            let defined = neutral(symbol.name);
            for &(user, wanted) in candidates
                .iter()
                .filter(|(user, wanted)| *user != provider && *wanted != symbol.name)
            {
                if *neutral_names.entry(wanted).or_insert_with(|| neutral(wanted)) == defined {
                    pairs.entry((user, provider)).or_default().insert(wanted, symbol.name);
                }
            }
        }
    }

    let finding = |((user, provider), names): ((Id, Id), Names<'_>)| {
        let (wanted, defined) = names.iter().min_by_key(|(wanted, _)| wanted.len())?;
        // Modules that only happen to share a package may be builds for the two ABIs.
        let meet =
            process.scopes.iter().any(|s| s.bound.contains(&user) && s.order.contains(&provider));
        let certain = (meet || world.modules[provider].is_named()) && !process.is_incomplete(user);
        let (user, provider) = (&world.modules[user], &world.modules[provider]);
        let message = format!(
            "`{}` needs `{}`, which `{}` defines only for another C++ ABI",
            user.name,
            readable(wanted),
            provider.name
        );
        let mangled = |name| String::from_utf8_lossy(name).into_owned();
        let mut diagnostic = Diagnostic::error(codes::ABI_MISMATCH, message)
            .at(user.place.clone().label(format!("needs {}", mangled(wanted))))
            .at(provider.place.clone().label(format!("defines {}", mangled(defined))))
            .help(cure(&user.name, &mangled(wanted), &mangled(defined)));
        if names.len() > 1 {
            diagnostic = diagnostic.note(format!("{} symbols differ in this way", names.len()));
        }
        Some(Finding::new(diagnostic, &[&user.name, &provider.name], names.len()).certain(certain))
    };
    pairs.into_iter().filter_map(finding).collect()
}

/// The namespaces and name that a mangled name starts with, which no ABI changes: a cheap way to
/// tell which symbols are worth demangling.
fn leading_names(mangled: &[u8]) -> Vec<&[u8]> {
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
