//! Signs in a package's Python code of how it loads libraries. The code is searched, never run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const OPENS_BY_HAND: [&str; 6] =
    ["CDLL", "LoadLibrary", "dlopen", "load_library", "add_dll_directory", "pathfinder"];
const OPENS_GLOBALLY: [&str; 2] = ["RTLD_GLOBAL", "pathfinder"];
const ASKS_FOR_GPU: [&str; 2] = ["get_device_capability", "compute_capability"];

#[derive(Clone, Default)]
pub struct Habits {
    /// Whether it opens libraries by their paths, which then serve whatever needs their names.
    pub opens_by_hand: bool,
    /// Whether it makes the symbols of some library visible to all.
    pub opens_globally: bool,
    /// Whether it uses `cuda.pathfinder`, which finds NVIDIA's libraries wherever they are.
    pub uses_pathfinder: bool,
    /// Whether it asks which GPU it runs on, and so can keep from code that is for others.
    pub asks_for_gpu: bool,
    imports: Rc<HashSet<String>>,
}

impl Habits {
    pub(super) fn of(sources: impl Iterator<Item = String>) -> Habits {
        let (mut habits, mut imports) = (Habits::default(), HashSet::new());
        for source in sources {
            let has =
                |word: &&str| memchr::memmem::find(source.as_bytes(), word.as_bytes()).is_some();
            habits.opens_by_hand |= OPENS_BY_HAND.iter().any(has);
            habits.opens_globally |= OPENS_GLOBALLY.iter().any(has);
            habits.uses_pathfinder |= has(&"pathfinder");
            habits.asks_for_gpu |= ASKS_FOR_GPU.iter().any(has);
            let statements = source.lines().map(str::trim_start);
            let modules = statements
                .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
            for module in modules.flat_map(|list| list.split(',')) {
                imports
                    .extend(module.trim_start().split(['.', ' ', ';']).next().map(str::to_owned));
            }
        }
        Habits { imports: Rc::new(imports), ..habits }
    }

    pub fn imports(&self, package: &str) -> bool {
        self.imports.contains(package)
    }
}

/// Whether the source has the file's name in a string, or imports the module that the file is.
pub(super) fn loads(source: &str, file: &str) -> bool {
    let module = file.split('.').next().unwrap_or(file);
    let imports_module = |line: &str| {
        let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        matches!(line.split_whitespace().next(), Some("import" | "from"))
            && words.any(|word| word == module)
    };
    ['"', '\''].iter().any(|quote| source.contains(&format!("{file}{quote}")))
        || source.lines().any(imports_module)
}

/// The Python files below a folder. Links to folders are not followed.
pub(super) fn python_files(package: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![package.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else if entry.path().extension().is_some_and(|end| end == "py") {
                files.push(entry.path());
            }
        }
    }
    files
}
