//! Names from inputs, made fit for people to read.

use std::borrow::Cow;

/// A Rust or C++ symbol as its author wrote it; any other name unchanged.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let name = without_decoration(name).unwrap_or(name);
    // Rust's legacy mangling is also valid C++ mangling, so it has to be tried first.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    // Without the prefix test, a C function called `f` would demangle as the type `float`.
    let cpp = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok());
    cpp.flatten().map_or(name.into(), Cow::Owned)
}

/// nvcc puts its file's identifier before a `static` name. ptxas wraps the name of a function's
/// shared variable, and numbers the copies that it makes of a function.
fn without_decoration(name: &str) -> Option<&str> {
    if name.starts_with("_Z")
        && let Some((original, number)) = name.rsplit_once('$')
    {
        return number.parse::<u32>().ok().map(|_| original);
    }
    if let Some((inner, number)) = name.strip_prefix("$__").and_then(|rest| rest.rsplit_once("__"))
    {
        return number.parse::<u32>().ok().map(|_| inner);
    }
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// Escapes control and text-direction characters, which a terminal would obey rather than show.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(hidden) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn demangles_rust_and_cpp_only() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_Z5scalef"), "scale(float)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("__nv_static_4__a_b__Z2skPi"), "sk(int*)");
        assert_eq!(demangle("$___ZZ1kPfE1s__89"), "k(float*)::s");
    }
}
