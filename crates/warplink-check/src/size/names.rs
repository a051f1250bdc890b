//! The names of kernels, and of the templates that they are instances of.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use warplink_diagnostic::demangle;

const ANONYMOUS: &str = "(anonymous namespace)";

/// Gives each distinct symbol a number, so that it is kept once.
#[derive(Default)]
pub struct Symbols(Mutex<HashMap<Box<str>, u32>>);

impl Symbols {
    pub fn numbers<'a>(&self, symbols: impl Iterator<Item = &'a str>) -> Vec<u32> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let number = |symbol: &str| {
            known.get(symbol).copied().unwrap_or_else(|| {
                let next = known.len() as u32;
                known.insert(symbol.into(), next);
                next
            })
        };
        symbols.map(number).collect()
    }

    pub fn into_list(self) -> Vec<Box<str>> {
        let known = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut list = vec![Box::default(); known.len()];
        known.into_iter().for_each(|(symbol, number)| list[number as usize] = symbol);
        list
    }
}

/// A kernel's name without its template arguments and its parameters.
pub fn template(symbol: &str) -> String {
    let name = match mangled_path(symbol) {
        Some(path) => demangle(&path).into_owned(),
        None => without_arguments(&demangle(symbol)),
    };
    without_build_marks(&name)
}

/// A kernel's whole name.
pub fn kernel(symbol: &str) -> String {
    without_build_marks(&demangle(symbol))
}

/// Leaves out the namespaces that differ from build to build, so that two builds can be compared.
/// nvcc names those of private things for a hash of the source. CUB and Thrust name theirs for their
/// version and the build's architectures, as in `CUB_300001_SM_800_900`.
fn without_build_marks(name: &str) -> String {
    let is_version = |namespace: &str| {
        let rest = ["CUB_", "THRUST_", "_V_"].iter().find_map(|one| namespace.strip_prefix(one));
        rest.is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == 6)
    };
    let mut plain = String::new();
    for part in name.split_inclusive("::") {
        let Some(scope) = part.strip_suffix("::") else { return plain + part };
        let before = scope.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let namespace = &scope[before.len()..];
        if namespace.starts_with("_GLOBAL__N_") {
            plain.extend([before, ANONYMOUS, "::"]);
        } else if namespace.starts_with("_INTERNAL_") || is_version(namespace) {
            plain += before;
        } else {
            plain += part;
        }
    }
    plain
}

/// The mangled form of a C++ kernel's namespaces and name alone. Demangling the arguments too would
/// take longer than all the rest of `size`.
fn mangled_path(symbol: &str) -> Option<String> {
    let whole = symbol.strip_prefix("_Z")?;
    let is_nested = whole.starts_with('N');
    let (mut rest, mut path) = (whole.trim_start_matches('N'), String::from("_ZN"));
    loop {
        // `L` marks a `static` name.
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let digits = rest.find(|c: char| !c.is_ascii_digit())?;
        let part;
        (part, rest) =
            rest.split_at_checked(rest[..digits].parse::<usize>().ok()?.checked_add(digits)?)?;
        path += part;
        if !is_nested || rest.starts_with(['I', 'E']) {
            // Rust's legacy mangling ends with the path, which has the arguments in it.
            let is_rust = rest == "E";
            return (!is_rust).then(|| if is_nested { path + "E" } else { format!("_Z{part}") });
        }
    }
}

/// Takes a demangled name, with or without a return type.
fn without_arguments(name: &str) -> String {
    let (mut rest, mut plain) = (name.strip_prefix("void ").unwrap_or(name), String::new());
    while let Some(after) =
        rest.split_once(ANONYMOUS).filter(|(head, _)| !head.contains(['<', '(']))
    {
        plain.extend([after.0, ANONYMOUS]);
        rest = after.1;
    }
    plain += rest.split(['<', '(']).next().unwrap_or_default().trim_end_matches("::");
    if plain.is_empty() { name.into() } else { plain }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_template_is_a_name_without_arguments() {
        for (symbol, template) in [
            ("saxpy", "saxpy"),
            ("_Z5scalePf", "scale"),
            ("_ZL5scalePf", "scale"),
            ("_Z1kIiEvPT_", "k"),
            ("_Z1k3Foo", "k"),
            ("_ZN2at6native4fillILi4EfEEvPT0_", "at::native::fill"),
            ("_ZN2atL4fillEPf", "at::fill"),
            ("_ZN2at12_GLOBAL__N_14fillIfEEvPT_", "at::(anonymous namespace)::fill"),
            ("_ZN3cub17CUB_300001_SM_9006detail11EmptyKernelIvEEvv", "cub::detail::EmptyKernel"),
            ("__nv_static_4__a_b__ZN12_GLOBAL__N_11kIiEEvPT_", "(anonymous namespace)::k"),
            ("_ZN7kernels3add17h0123456789abcdefE", "kernels::add"),
            ("_ZN30_GLOBAL__N__0c0c7144_4_a_cu_f51kEv", "(anonymous namespace)::k"),
            ("_Z99short", "_Z99short"),
            ("<b>", "<b>"),
        ] {
            assert_eq!(super::template(symbol), template, "{symbol}");
        }
    }
}
