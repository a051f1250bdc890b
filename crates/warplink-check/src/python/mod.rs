//! Python's packaging, as far as it decides what gets loaded: which distribution owns a file, what
//! that depends on, and whether its code opens libraries by hand.
//!
//! A *distribution* is a wheel, or what installing one left. A *package* is a top-level folder.

mod requirement;
mod sources;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use requirement::{Requirement, comes_with_torch, is_torch_library, is_torch_symbol};
pub use sources::Habits;

use crate::input::{Inputs, Location, Source};

pub struct Distribution {
    /// In lower case, with `-` between its words.
    pub name: String,
    pub version: String,
    pub requirements: Vec<Requirement>,
    /// The shared libraries that its `RECORD` lists.
    pub libraries: Vec<Location>,
    /// The folder that holds its `.dist-info`; `None` for a wheel.
    site: Option<PathBuf>,
    /// Whether it was installed here, so that whatever it requires should be here too.
    pub is_installed: bool,
}

impl Distribution {
    fn read(stem: &str, metadata: &str, libraries: Vec<Location>) -> Distribution {
        let mut parts = stem.split('-');
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        let requirements = headers.filter_map(|line| line.strip_prefix("Requires-Dist:"));
        Distribution {
            name: requirement::normalized(parts.next().unwrap_or_default()),
            version: parts.next().unwrap_or_default().into(),
            requirements: requirements.filter_map(Requirement::parse).collect(),
            libraries,
            site: None,
            is_installed: false,
        }
    }

    /// How to get back a file that its `RECORD` lists.
    pub fn repair(&self) -> String {
        if self.is_installed {
            format!("run `pip install --force-reinstall --no-deps {}=={}`", self.name, self.version)
        } else {
            "pack the wheel again, with that file".into()
        }
    }
}

/// Who should bring a library that is not there.
pub enum Supplier<'a> {
    /// A requirement that is neither given nor installed.
    Absent { requirement: &'a Requirement, is_optional: bool },
    /// A requirement that is there, in a build without the library.
    Lacking(&'a Distribution),
}

/// The distributions of the inputs, and the others that are installed beside them.
pub struct Packages<'a> {
    inputs: &'a Inputs,
    pub distributions: Vec<Distribution>,
    wheels: HashMap<usize, usize>,
    installed: HashMap<PathBuf, usize>,
    sites: HashSet<PathBuf>,
    habits: RefCell<HashMap<(Option<usize>, PathBuf), Habits>>,
    /// What a file that needs PyTorch's libraries requires, whether it says so or not.
    torch: Option<Requirement>,
}

pub fn is_site(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

fn listed_libraries(record: &str) -> impl Iterator<Item = &str> {
    let paths = record.lines().filter_map(|line| line.rsplitn(3, ',').nth(2));
    paths.map(|path| path.trim_matches('"')).filter(|path| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.contains(".so.") || [".so", ".dll", ".pyd"].iter().any(|end| name.ends_with(end))
    })
}

fn absolute(path: &Path) -> PathBuf {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    folder.canonicalize().unwrap_or(folder).join(path.file_name().unwrap_or_default())
}

fn text_of(path: &Path) -> String {
    crate::input::map(path).map(|bytes| String::from_utf8_lossy(&bytes).into()).unwrap_or_default()
}

impl<'a> Packages<'a> {
    pub fn find(inputs: &'a Inputs) -> Self {
        let mut packages = Packages {
            inputs,
            distributions: Vec::new(),
            wheels: HashMap::new(),
            installed: HashMap::new(),
            sites: HashSet::new(),
            habits: RefCell::default(),
            torch: Requirement::parse("torch"),
        };
        for (index, container) in inputs.containers.iter().enumerate() {
            let Some(wheel) = &container.wheel else { continue };
            let text = |file: &str| {
                let is_wanted = |name: &str| {
                    name.split_once(".dist-info/")
                        .is_some_and(|(folder, rest)| rest == file && !folder.contains('/'))
                };
                wheel.texts(&is_wanted).next().unwrap_or_default()
            };
            let stem = container.path.file_stem().unwrap_or_default().to_string_lossy();
            let libraries = listed_libraries(&text("RECORD")).map(Location::in_wheel).collect();
            packages.wheels.insert(index, packages.distributions.len());
            packages.distributions.push(Distribution::read(&stem, &text("METADATA"), libraries));
        }
        let mut searched = HashSet::new();
        let files = inputs.sources.iter().filter_map(|source| match &source.location {
            Location::Disk(path) => absolute(path).parent().map(Path::to_owned),
            Location::Site(_) => None,
        });
        let folders = inputs.containers.iter().filter(|container| container.path.is_dir());
        for start in files.chain(folders.filter_map(|folder| folder.path.canonicalize().ok())) {
            for folder in start.ancestors() {
                if !searched.insert(folder.to_owned()) {
                    break;
                }
                packages.read_site(folder);
            }
        }
        packages
    }

    fn read_site(&mut self, site: &Path) {
        let entries = site.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut folders: Vec<PathBuf> =
            entries.filter(|path| path.extension().is_some_and(|end| end == "dist-info")).collect();
        folders.sort();
        for folder in folders {
            let record = text_of(&folder.join("RECORD"));
            let paths: Vec<PathBuf> =
                listed_libraries(&record).map(|file| site.join(file)).collect();
            self.installed.extend(paths.iter().map(|p| (absolute(p), self.distributions.len())));
            let stem = folder.file_stem().unwrap_or_default().to_string_lossy();
            let libraries = paths.into_iter().map(Location::Disk).collect();
            self.distributions.push(Distribution {
                site: Some(site.to_owned()),
                is_installed: is_site(site) || folder.join("INSTALLER").is_file(),
                ..Distribution::read(&stem, &text_of(&folder.join("METADATA")), libraries)
            });
            self.sites.insert(site.to_owned());
        }
    }

    /// The top-level folder, or the lone module, that a file on disk belongs to.
    fn package_folder(&self, path: &Path) -> Option<PathBuf> {
        let is_top = |folder: &&Path| {
            folder.parent().is_some_and(|site| is_site(site) || self.sites.contains(site))
        };
        absolute(path).ancestors().find(is_top).map(Path::to_owned)
    }

    pub fn owner(&self, location: &Location, source: Option<&Source>) -> Option<&Distribution> {
        let Location::Disk(path) = location else {
            return Some(&self.distributions[*self.wheels.get(&source?.container?)?]);
        };
        let listed = self.installed.get(&absolute(path)).map(|index| &self.distributions[*index]);
        listed.or_else(|| {
            let package = self.package_folder(path)?;
            let name = requirement::normalized(package.file_name()?.to_str()?);
            let mut all = self.distributions.iter();
            all.find(|one| one.name == name && one.site.as_deref() == package.parent())
        })
    }

    /// What the Python code beside a file does about loading libraries.
    pub fn habits(&self, location: &Location, source: Option<&Source>) -> Habits {
        let container = source.and_then(|source| source.container);
        let wheel = container.and_then(|index| self.inputs.containers[index].wheel.as_ref());
        let mut known = self.habits.borrow_mut();
        if let Some(wheel) = wheel {
            let read = || Habits::of(wheel.texts(&|name| name.ends_with(".py")));
            return known.entry((container, PathBuf::new())).or_insert_with(read).clone();
        }
        let Some(package) = self.package_folder(location.path()) else { return Habits::default() };
        let read = || Habits::of(sources::python_files(&package).iter().map(|file| text_of(file)));
        known.entry((None, package.clone())).or_insert_with(read).clone()
    }

    /// Whether Python code loads an installed library: the code beside it names it, or it has the
    /// name of a package's private module, such as `_C.so`.
    pub fn is_named_by_code(&self, library: &Path) -> bool {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let files = self.package_folder(library).map(|package| sources::python_files(&package));
        name.starts_with('_')
            || files.iter().flatten().any(|file| sources::loads(&text_of(file), &name))
    }

    /// The requirements of a file's owner and, in turn, of those among them that are present. Each
    /// comes with whether only an extra asks for it, and with the distribution that meets it.
    pub fn requirements<'s>(
        &'s self,
        owner: Option<&'s Distribution>,
        uses_torch: bool,
    ) -> Vec<(&'s Requirement, bool, Option<&'s Distribution>)> {
        let own = owner.iter().flat_map(|owner| &owner.requirements);
        let implied = self.torch.iter().take(uses_torch.into());
        let mut pending: Vec<_> =
            implied.chain(own).map(|one| (one, one.extra.is_some())).collect();
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        while let Some((requirement, is_optional)) = pending.pop() {
            if !seen.insert((&requirement.text, is_optional)) {
                continue;
            }
            let present = self.distributions.iter().find(|one| one.name == requirement.name);
            let further = present.iter().flat_map(|present| &present.requirements);
            pending.extend(
                further.filter(|one| requirement.asks_for(one)).map(|one| (one, is_optional)),
            );
            found.push((requirement, is_optional, present));
        }
        found.sort_by_key(|(requirement, is_optional, _)| (*is_optional, &requirement.name));
        found
    }

    /// The requirement whose job it is to bring the library called `name`.
    pub fn supplier<'s>(
        &'s self,
        owner: Option<&'s Distribution>,
        uses_torch: bool,
        name: &str,
    ) -> Option<Supplier<'s>> {
        let all = self.requirements(owner, uses_torch);
        let absent = || all.iter().filter(|(.., present)| present.is_none());
        let named = absent().find(|(requirement, ..)| requirement.brings(name));
        let named = named
            .map(|&(requirement, is_optional, _)| Supplier::Absent { requirement, is_optional });
        let lacking = || {
            let required = all.iter().filter(|(one, optional, _)| !optional && one.is_about(name));
            required.filter_map(|(.., present)| present.map(Supplier::Lacking)).next()
        };
        let guessed = || {
            let &(requirement, ..) = absent().find(|(one, ..)| one.may_bring(name))?;
            Some(Supplier::Absent { requirement, is_optional: true })
        };
        named.or_else(lacking).or_else(guessed)
    }

    /// Each library called `name` that a `RECORD` lists, with its distribution.
    pub fn listed<'s>(
        &'s self,
        name: &'s str,
    ) -> impl Iterator<Item = (&'s Distribution, &'s Location)> {
        let all = self.distributions.iter();
        let files = all.flat_map(|one| one.libraries.iter().map(move |file| (one, file)));
        files.filter(move |(_, file)| {
            file.path().file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
        })
    }
}
