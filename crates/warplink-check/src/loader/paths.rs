//! The entries of search paths, as glibc reads them.

use std::path::{Component, Path, PathBuf};

use warplink_formats::host::{Form, Machine};

use super::{Module, Via};
use crate::input::Location;

pub fn origin(module: &Module<'_>, at: &Location) -> Location {
    // Only a program's own path has its links resolved.
    let real = match at {
        Location::Disk(path) if module.host.form == Form::Program => path.canonicalize().ok(),
        _ => None,
    };
    let folder = real.as_deref().unwrap_or(at.path()).parent().unwrap_or(Path::new(""));
    at.with(if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
}

/// Replaces `$NAME` and `${NAME}`. A longer word, such as `$ORIGINAL`, is no token.
fn replace_token(entry: &str, name: &str, value: &str) -> String {
    let braced = entry.replace(&format!("${{{name}}}"), value);
    let token = format!("${name}");
    let mut parts = braced.split(&token);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_longer = part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        replaced += if is_longer { &token } else { value };
        replaced += part;
    }
    replaced
}

pub fn uses_origin(entry: &str) -> bool {
    replace_token(entry, "ORIGIN", "") != entry
}

/// One entry of a search path, with its tokens replaced. `None` if it leads out of the environment
/// that wheels are installed into.
pub fn expand(entry: &str, owner: &Module<'_>, at: &Location) -> Option<(Location, Via)> {
    if !entry.contains('$') {
        return Some((Location::Disk(entry.into()), Via::Rpath));
    }
    let platform = if owner.host.machine == Machine::Aarch64 { "aarch64" } else { "x86_64" };
    // This is glibc's own folder, which Debian names differently.
    let multiarch = format!("lib/{platform}-linux-gnu");
    let lib = if Path::new("/").join(&multiarch).is_dir() { &multiarch } else { "lib64" };
    let entry = replace_token(&replace_token(entry, "LIB", lib), "PLATFORM", platform);
    if !uses_origin(&entry) {
        return Some((Location::Disk(entry.into()), Via::Rpath));
    }
    let start = origin(owner, at);
    let joined = PathBuf::from(replace_token(&entry, "ORIGIN", &start.path().to_string_lossy()));
    let Location::Site(_) = start else { return Some((Location::Disk(joined), Via::Origin)) };
    let mut path = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir if !path.pop() => return None,
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    Some((Location::in_environment(&path), Via::Origin))
}

/// The subfolders of `glibc-hwcaps` that this processor can use, best first. The levels are those of
/// the x86-64 psABI.
pub fn hardware_levels() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let v2 = has!("sse4.2") && has!("ssse3") && has!("popcnt") && has!("cmpxchg16b");
        let v3 = v2 && has!("avx2") && has!("bmi2") && has!("fma") && has!("movbe");
        let v4 = v3 && has!("avx512bw") && has!("avx512cd") && has!("avx512dq") && has!("avx512vl");
        let levels = [("x86-64-v4", v4), ("x86-64-v3", v3), ("x86-64-v2", v2)];
        levels.into_iter().filter(|(_, usable)| *usable).map(|(name, _)| name).collect()
    }
    #[cfg(not(target_arch = "x86_64"))]
    Vec::new()
}
