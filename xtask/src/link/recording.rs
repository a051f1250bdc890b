//! Catches what rustc gives its linker, so that several linkers can be run on the very same files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warplink_testkit::DeviceBuild;

use crate::process::Run;

const FOLDER_VARIABLE: &str = "XTASK_RECORD_INTO";

pub struct Recording {
    pub folder: PathBuf,
    /// rustc's arguments, less `-o`.
    pub arguments: Vec<String>,
}

/// When xtask has been run as the linker, keeps the arguments and the objects that rustc is about
/// to delete. Says whether it was.
pub fn act_as_linker() -> Result<bool> {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else {
        return Ok(false);
    };
    let (mut words, mut kept) = (std::env::args().skip(1), Vec::new());
    while let Some(word) = words.next() {
        if word == "-o" {
            fs::write(words.next().context("-o has no value")?, "")?;
        } else if word.ends_with(".o") {
            let copy = folder.join(Path::new(&word).file_name().context("an object has no name")?);
            fs::copy(&word, &copy)?;
            kept.push(copy.display().to_string());
        } else {
            kept.push(word);
        }
    }
    fs::write(folder.join("arguments"), kept.join("\n"))?;
    Ok(true)
}

impl Recording {
    /// Runs a `rustc` or `cargo` whose linker is this program.
    pub fn of(command: &mut Command, folder: PathBuf) -> Result<Recording> {
        fs::create_dir_all(&folder)?;
        command.env(FOLDER_VARIABLE, &folder).run()?;
        let arguments =
            fs::read_to_string(folder.join("arguments"))?.lines().map(String::from).collect();
        Ok(Recording { folder, arguments })
    }

    /// The release build of a crate of `workspace`.
    pub fn of_crate(workspace: &Path, package: &str, folder: PathBuf) -> Result<Recording> {
        let (linker, target_dir) =
            (std::env::current_exe()?, super::target_dir().join("recordings"));
        let build =
            DeviceBuild { workspace, target_dir: &target_dir, linker: &linker, release: true };
        Recording::of(&mut build.command(package), folder)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        self.arguments
            .iter()
            .filter(|word| [".o", ".rlib", ".ll"].iter().any(|kind| word.ends_with(kind)))
    }

    pub fn exports(&self) -> impl Iterator<Item = &str> {
        self.arguments
            .windows(2)
            .filter(|pair| pair[0] == "--export-symbol")
            .map(|pair| pair[1].as_str())
    }

    /// Warplink, as rustc would run it.
    pub fn warplink(&self, output: &Path) -> Command {
        let mut command = super::warplink();
        command.args(&self.arguments).arg("-o").arg(output);
        command
    }
}
