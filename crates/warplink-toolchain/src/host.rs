//! C++ compilers for the host: which are installed, and which a toolkit accepts.

use std::ffi::OsString;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{ask, entries, env, msvc, numbers, on_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    Gcc,
    Clang,
    #[strum(to_string = "MSVC")]
    Msvc,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostCompiler {
    pub program: PathBuf,
    pub family: Family,
    /// The major version, or `_MSC_VER`.
    pub version: u32,
}

impl HostCompiler {
    /// Asks the compiler what it is. MSVC is known by its folder instead.
    pub fn identify(program: &Path) -> Result<HostCompiler, String> {
        let found = |family, version| HostCompiler { program: program.into(), family, version };
        if program.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("cl")) {
            let version = msvc::version(program).ok_or("it is not under VC/Tools/MSVC/VERSION")?;
            return Ok(found(Family::Msvc, version));
        }
        let macros = ask(program, &["-E", "-dM", "-x", "c++", "-"]).map_err(|e| e.to_string())?;
        let value = |name: &str| {
            let prefix = format!("#define {name} ");
            macros.lines().find_map(|line| line.strip_prefix(&prefix)?.trim().parse().ok())
        };
        let clang = value("__clang_major__").map(|version| found(Family::Clang, version));
        clang
            .or_else(|| value("__GNUC__").map(|version| found(Family::Gcc, version)))
            .ok_or_else(|| "it is neither gcc nor clang".into())
    }

    /// What a developer prompt would set for this compiler, or what is missing for that.
    pub fn environment(&self) -> Result<Vec<(&'static str, OsString)>, String> {
        match self.family {
            Family::Msvc => msvc::environment(&self.program),
            _ => Ok(Vec::new()),
        }
    }
}

/// The versions of each family that a toolkit accepts. What its header does not limit is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostLimits([RangeInclusive<u32>; 3]);

impl HostLimits {
    /// Reads the `#if`s of `crt/host_config.h`.
    pub fn read(header: &str) -> HostLimits {
        // The last, since an earlier test of clang's version is for another system.
        let number = |test: &str| {
            let conditions = header.lines().filter(|line| line.starts_with("#if "));
            conditions.rev().find_map(|line| {
                let rest = line.split_once(test)?.1.trim_start();
                rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
            })
        };
        let below = |test| number(test).map_or(u32::MAX, |first| first.saturating_sub(1));
        HostLimits([
            0..=number("#if __GNUC__ > ").unwrap_or(u32::MAX),
            0..=below("(__clang_major__ >= "),
            number("#if _MSC_VER < ").unwrap_or(0)..=below("|| _MSC_VER >= "),
        ])
    }

    pub fn of(&self, family: Family) -> &RangeInclusive<u32> {
        &self.0[family as usize]
    }
}

/// Programs on `PATH` called `name-N`, highest first.
fn numbered(name: &str) -> Vec<PathBuf> {
    let prefix = format!("{name}-");
    let is_numbered = |path: &PathBuf| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        file.strip_prefix(&prefix).is_some_and(|rest| rest.parse::<u32>().is_ok())
    };
    let all = env::PATH.paths().into_iter().flat_map(|folder| entries(&folder, &prefix));
    let mut programs: Vec<PathBuf> = all.filter(is_numbered).collect();
    programs.sort_by_cached_key(|program| std::cmp::Reverse(numbers(program)));
    programs
}

/// The installed host compilers, the usual one first. Later ones are looked for only if asked for.
pub fn host_candidates() -> Box<dyn Iterator<Item = PathBuf>> {
    if cfg!(windows) {
        return Box::new(msvc::candidates());
    }
    let plain = ["c++", "g++", "clang++"].into_iter().filter_map(on_path);
    Box::new(plain.chain(["g++", "clang++"].into_iter().flat_map(numbered)))
}

/// The clang on `PATH`, then the numbered ones.
pub fn clang_candidates() -> impl Iterator<Item = PathBuf> {
    on_path("clang").into_iter().chain(["clang"].into_iter().flat_map(numbered))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_come_from_the_conditions_alone() {
        let limits = HostLimits::read(
            "#if __GNUC__ > 12\n#if (__clang_major__ >= 16) || (__clang_major__ < 3)\n\
             #if _MSC_VER < 1910 || _MSC_VER >= 1940\n#endif /* _MSC_VER < 1 || _MSC_VER >= 2 */\n",
        );
        assert_eq!(limits, HostLimits([0..=12, 0..=15, 1910..=1939]));
        assert!(HostLimits::read("").of(Family::Gcc).contains(&99));
    }
}
