//! What a plan is made of, and how it is shown.

use std::fmt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use warplink_cache::Digest;
use warplink_diagnostic::printable;
use warplink_link::{DropIn, Precision};
use warplink_target::{Arch, Target};

use super::Assumptions;
use crate::Product;
use crate::extension::{Layout, Roots};
use crate::quoting::{for_shell, is_same_place};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub targets: Vec<Target>,
    pub why_targets: String,
    /// The scratch folder, which exists only while steps run.
    pub work: String,
    /// Each comes after those that it needs. The last one's output is the result.
    pub steps: Vec<Step>,
    #[serde(skip)]
    pub(crate) extension: Option<Layout>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    pub name: String,
    /// The user's file that it compiles.
    pub source: Option<String>,
    /// The steps whose outputs it reads, by index.
    pub needs: Vec<usize>,
    /// Written before it runs.
    pub files: Vec<GeneratedFile>,
    pub action: Action,
    pub output: String,
    #[serde(skip)]
    pub(crate) for_editors: Vec<String>,
    #[serde(skip)]
    pub(crate) source_digest: Option<Digest>,
    /// Programs and shared libraries, which count as changed when they are replaced.
    #[serde(skip)]
    pub(crate) tools: Vec<String>,
    /// Files whose content counts, beside those in the listing.
    #[serde(skip)]
    pub(crate) reads: Vec<String>,
    #[serde(skip)]
    pub(crate) listing: Listing,
    /// Names that may be in the listing though they are no files.
    #[serde(skip)]
    pub(crate) unreal: Vec<String>,
    /// Folders that the tool is known to search, beside those that it names when asked.
    #[serde(skip)]
    pub(crate) search: Vec<String>,
    /// A command that makes the compiler print the folders in which it looks for headers.
    #[serde(skip)]
    pub(crate) search_query: Option<Command>,
    /// Folders whose headers are the toolkit's or the system's, and not the user's.
    #[serde(skip)]
    pub(crate) system_folders: Vec<String>,
    /// The user's flags for the tool, which may name files. `None` if the step takes no flags.
    #[serde(skip)]
    pub(crate) flags: Option<Vec<String>>,
    /// Where the build's result goes. A flag may name that, as `-soname` does, and it is no input.
    #[serde(skip)]
    pub(crate) destination: Option<PathBuf>,
    /// For a device link that optimizes the whole program, what nvlink is asked.
    #[serde(skip)]
    pub(crate) link_time_optimization: Option<DropIn>,
    /// Replacements that turn generated names in the tool's output into the user's.
    #[serde(skip)]
    pub(crate) aliases: Vec<(String, String)>,
    /// The folders that may be elsewhere when the result is looked for again.
    #[serde(skip)]
    pub(crate) roots: Roots,
    /// The files before this one in the listing are those of a precompiled header, whose step has them.
    #[serde(skip)]
    pub(crate) listed_from: Option<String>,
    /// What the step takes for granted of its precompiled headers.
    #[serde(skip)]
    pub(crate) assumptions: Assumptions,
    /// For the host link, the shared libraries on its command line.
    #[serde(skip)]
    pub(crate) shared_libraries: Vec<String>,
}

/// Where a tool lists the files that it read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    None,
    /// A rule for make, in the step's [`Step::listing_path`].
    Make,
    /// nvcc's form of that, which escapes only spaces.
    Nvcc,
    /// MSVC's `/showIncludes`.
    Notes,
    /// A linker's rule for make, in the step's [`Step::listing_path`].
    Linker,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    Compile(Command),
    /// The host link. If the library then exports symbols of its device code, it is linked again
    /// with a version script that hides them, unless `may_hide` is false. Last, it is checked.
    Link {
        command: Command,
        is_library: bool,
        may_hide: bool,
    },
    /// Warplink's own link of relocatable device code.
    DeviceLink {
        inputs: Vec<String>,
        libraries: Vec<String>,
        product: Product,
    },
    /// Puts images in a fatbin.
    Pack {
        images: Vec<Image>,
    },
    /// Warplink's own link of one source's bitcode, which compiles and caches its kernels one by one.
    Generate {
        input: String,
        target: Target,
        product: Product,
        /// The LLVM library of the clang that wrote the bitcode.
        llvm: String,
        precision: Precision,
    },
    /// Assembles PTX kernel by kernel. The input is PTX, which becomes a cubin; or it is a fatbin or an
    /// object that holds only PTX, which gets what each target asks for.
    Assemble {
        input: String,
        targets: Vec<Target>,
        product: Product,
    },
    /// Puts a fatbin into an object that was compiled with a stand-in for it.
    Embed {
        object: String,
        fatbin: String,
    },
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Image {
    pub path: String,
    pub arch: Arch,
    pub kind: Product,
}

/// A program's exact arguments. No shell reads them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Command {
    pub launcher: Option<String>,
    pub program: String,
    pub arguments: Vec<String>,
    /// Added to the inherited environment.
    pub environment: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GeneratedFile {
    pub path: String,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    Text(String),
    /// A symbolic link to this path.
    Link(String),
}

impl Step {
    pub(crate) fn new(name: String, output: String) -> Step {
        Step {
            name,
            source: None,
            needs: Vec::new(),
            files: Vec::new(),
            action: Action::Pack { images: Vec::new() },
            output,
            for_editors: Vec::new(),
            source_digest: None,
            tools: Vec::new(),
            reads: Vec::new(),
            listing: Listing::None,
            unreal: Vec::new(),
            search: Vec::new(),
            search_query: None,
            system_folders: Vec::new(),
            flags: None,
            destination: None,
            link_time_optimization: None,
            aliases: Vec::new(),
            roots: Roots::default(),
            listed_from: None,
            assumptions: Assumptions::default(),
            shared_libraries: Vec::new(),
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.action {
            Action::Compile(command) | Action::Link { command, .. } => Some(command),
            _ => None,
        }
    }

    /// A command that compiles the step's source where it is, and needs no generated file.
    pub fn for_editors(&self) -> Option<&[String]> {
        Some(&self.for_editors[..]).filter(|words| !words.is_empty())
    }

    pub(crate) fn listing_path(&self) -> String {
        format!("{}.d", self.output)
    }

    /// The arguments that name a compiler's source, its output and its listing.
    pub(crate) fn file_arguments(&self, source: &str) -> Vec<String> {
        super::strings(["-MD", "-MF", &self.listing_path(), source, "-o", &self.output])
    }

    pub(crate) fn is_destination(&self, path: &str) -> bool {
        self.destination.as_deref().is_some_and(|destination| is_same_place(destination, path))
    }

    pub(crate) fn is_in_system_folder(&self, path: &str) -> bool {
        self.system_folders.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    pub(crate) fn extension(&self) -> &str {
        Path::new(&self.output).extension().and_then(|text| text.to_str()).unwrap_or_default()
    }
}

impl Command {
    pub(crate) fn new(program: String, arguments: Vec<String>) -> Command {
        Command { launcher: None, program, arguments, environment: Vec::new() }
    }

    /// The launcher, the program and its arguments.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.launcher.iter().chain([&self.program]).chain(&self.arguments)
    }
}

fn line<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| for_shell(word)).join(" ")
}

/// As it could be typed.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&line(self.words()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets = self.targets.iter().map(crate::targets::name).join(", ");
        writeln!(f, "targets: {targets} ({})", self.why_targets)?;
        for (index, step) in self.steps.iter().enumerate() {
            let needs = step.needs.iter().map(|need| need + 1).join(", ");
            let after = if needs.is_empty() { needs } else { format!(", after {needs}") };
            writeln!(f, "\n{}. {}{after}", index + 1, printable(&step.name))?;
            let mut lines = Vec::new();
            for GeneratedFile { path, content } in &step.files {
                match content {
                    Content::Link(target) => lines.push(format!("link {path} to {target}")),
                    Content::Text(text) => {
                        lines.push(format!("write {path}"));
                        // A source in memory is the user's own, and may be long.
                        let shown = if text.starts_with("#line") { 1 } else { usize::MAX };
                        lines.extend(text.lines().take(shown).map(|line| format!("  | {line}")));
                    }
                }
            }
            lines.push(match &step.action {
                Action::Compile(command) | Action::Link { command, .. } => command.to_string(),
                Action::DeviceLink { inputs, libraries, .. } => {
                    format!("(Warplink) link {}", line(inputs.iter().chain(libraries)))
                }
                Action::Generate { input, .. } => format!("(Warplink) link {}", line([input])),
                Action::Assemble { input, .. } => format!("(Warplink) assemble {}", line([input])),
                Action::Embed { object, fatbin } => {
                    format!("(Warplink) embed {}", line([fatbin, object]))
                }
                Action::Pack { images } => {
                    format!("(Warplink) pack {}", line(images.iter().map(|image| &image.path)))
                }
            });
            lines.iter().try_for_each(|line| writeln!(f, "   {}", printable(line)))?;
        }
        Ok(())
    }
}
