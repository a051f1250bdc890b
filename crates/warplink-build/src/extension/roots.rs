//! Folders that the cache knows by a label, so that a result is found again after they have moved.
//!
//! A *portable path* has a label in place of such a folder. It names no real file.

use serde::{Deserialize, Serialize};

/// How every portable path starts.
const PORTABLE: &str = "/.warplink/";
/// The flags that have a path joined to them, and do not put that path in the result.
const TAKE_A_PATH: [&str; 7] =
    ["-I", "-L", "--cuda-path=", "--ptxas-path=", "-ffile-prefix-map=", "-fmacro-prefix-map=", ""];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Root {
    label: String,
    folder: String,
}

/// The longest folder comes first, since one may lie inside another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roots(Vec<Root>);

/// What follows `folder` in a path, or in the `OLD=NEW` of a prefix map.
fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || rest.starts_with(['/', '=']) { Some(rest) } else { None }
}

impl Roots {
    /// The system's own folders do not move, and compilers find much in them unasked.
    pub fn add(&mut self, label: &str, folder: String) {
        let is_known = self.0.iter().any(|root| root.folder == folder || root.label == label);
        if !is_known && !["/", "/usr", "/usr/include", "/usr/local"].contains(&folder.as_str()) {
            self.0.push(Root { label: label.into(), folder });
            self.0.sort_by_key(|root| std::cmp::Reverse(root.folder.len()));
        }
    }

    pub fn portable(&self, path: &str) -> Option<String> {
        let of = |root: &Root| Some(root.portable_folder() + inside(path, &root.folder)?);
        self.0.iter().find_map(of)
    }

    /// The real path for a portable one. Any other path stays as it is.
    pub fn real(&self, path: &str) -> String {
        let of = |root: &Root| Some(root.folder.clone() + inside(path, &root.portable_folder())?);
        if path.starts_with(PORTABLE) {
            self.0.iter().find_map(of).unwrap_or_else(|| path.into())
        } else {
            path.into()
        }
    }

    /// A word of a command line, with its path made portable if it is a path or a flag that takes one.
    pub fn portable_word(&self, word: &str) -> String {
        let forwarded = word.strip_prefix("-Xcompiler=").unwrap_or(word);
        let with = |flag: &&str| {
            let path = forwarded.strip_prefix(flag)?;
            Some(word[..word.len() - path.len()].to_owned() + &self.portable(path)?)
        };
        TAKE_A_PATH.iter().find_map(with).unwrap_or_else(|| word.into())
    }

    /// The folders that the text names.
    pub fn named_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a String> {
        self.0.iter().map(|root| &root.folder).filter(|folder| text.contains(*folder))
    }

    /// Only the roots that some of these portable words use.
    pub fn used_by(&self, words: &[String]) -> Roots {
        let is_used = |root: &&Root| {
            let folder = root.portable_folder();
            let tails = words.iter().filter_map(|word| Some(&word[word.find(PORTABLE)?..]));
            tails.into_iter().any(|path| inside(path, &folder).is_some())
        };
        Roots(self.0.iter().filter(is_used).cloned().collect())
    }

    /// Each portable folder, and the real one.
    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        let mut pairs: Vec<_> =
            self.0.iter().map(|root| (root.portable_folder(), root.folder.clone())).collect();
        pairs.sort();
        pairs.into_iter()
    }

    /// The flags that make a compiler write labels in place of folders. `kind` is `macro` for
    /// `__FILE__` alone, and `file` for debug information too. Of two that match, the later counts.
    pub fn prefix_maps(&self, kind: &str) -> Vec<String> {
        let flag = |root: &Root| format!("-f{kind}-prefix-map={}={}", root.folder, root.label);
        self.0.iter().rev().map(flag).collect()
    }

    /// The same for the portable paths, which precompiled headers hold.
    pub fn portable_prefix_map(kind: &str) -> String {
        format!("-f{kind}-prefix-map={PORTABLE}=")
    }

    /// Gives the flags of [`Self::prefix_maps`], among portable words, an order that does not depend on
    /// the lengths of the folders' names.
    pub fn sort_prefix_maps(words: &mut [String]) {
        let is_own = |word: &str| {
            let map = word.split_once(&format!("-prefix-map={PORTABLE}"));
            map.and_then(|map| map.1.split_once('=')).is_some_and(|(old, new)| old == new)
        };
        words.chunk_by_mut(|one, next| is_own(one) && is_own(next)).for_each(<[_]>::sort);
    }
}

impl Root {
    fn portable_folder(&self) -> String {
        format!("{PORTABLE}{}", self.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_stay_out_of_the_result_become_portable() {
        let mut roots = Roots::default();
        roots.add("project", "/home/a".into());
        roots.add("torch", "/home/a/venv/torch".into());
        for (word, portable) in [
            ("-I/home/a/venv/torch/include", "-I/.warplink/torch/include"),
            ("/home/a/k.cu", "/.warplink/project/k.cu"),
            ("/home/ab/k.cu", "/home/ab/k.cu"),
            ("-DDATA=/home/a/data", "-DDATA=/home/a/data"),
            ("-Wl,-rpath,/home/a", "-Wl,-rpath,/home/a"),
        ] {
            assert_eq!(roots.portable_word(word), portable);
        }
        assert_eq!(roots.real("/.warplink/torch/a.h"), "/home/a/venv/torch/a.h");
    }

    #[test]
    fn prefix_maps_are_alike_wherever_the_roots_are() {
        let words = |torch: &str| {
            let mut roots = Roots::default();
            roots.add("project", "/home/project".into());
            roots.add("torch", torch.into());
            let maps = roots.prefix_maps("macro");
            let mut words: Vec<_> = maps.iter().map(|map| roots.portable_word(map)).collect();
            Roots::sort_prefix_maps(&mut words);
            words
        };
        assert_eq!(words("/torch"), words("/home/project/venv/torch"));
    }
}
