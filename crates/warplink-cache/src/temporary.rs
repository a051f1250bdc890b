//! Temporary files and folders, which a process that is told to end can still remove.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use warplink_diagnostic::{Diagnostic, error};

/// Everything temporary that exists now.
static EXISTING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn existing() -> MutexGuard<'static, Vec<PathBuf>> {
    EXISTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or folder that is removed when this is dropped, or by [`remove_all_and`].
pub struct Temporary(PathBuf);

impl Temporary {
    /// A new folder in the system's folder for temporary files.
    pub fn folder() -> Result<Temporary, Diagnostic> {
        let parent = std::env::temp_dir();
        let mut existing = existing();
        let folder = tempfile::Builder::new().prefix("warplink").tempdir_in(&parent);
        let path = folder.map_err(|error| no_folder(&parent, &error))?.keep();
        existing.push(path.clone());
        Ok(Temporary(path))
    }

    /// A new file in `folder`, and its handle.
    pub(crate) fn file(
        builder: &tempfile::Builder<'_, '_>,
        folder: &Path,
    ) -> io::Result<(std::fs::File, Temporary)> {
        let mut existing = existing();
        // The library's own message would name the temporary file.
        let file = builder.tempfile_in(folder).map_err(|error| io::Error::from(error.kind()))?;
        let (file, path) = file.keep()?;
        existing.push(path.clone());
        Ok((file, Temporary(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        existing().retain(|path| *path != self.0);
    }
}

/// Says that nothing can be created in `parent`, the system's folder for temporary files.
pub fn no_folder(parent: &Path, error: &io::Error) -> Diagnostic {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    error!(IO, "cannot create a temporary folder in `{}`: {}", parent.display(), error.kind())
        .help(format!("set {variable} to a folder that exists and can be written to"))
}

fn remove(path: &Path) {
    // A tool that is still running may add a file while its folder is being emptied.
    for _ in 0..3 {
        let removed =
            if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
        if !removed.is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}

/// Removes everything temporary, and calls `end` while no thread can create more.
pub fn remove_all_and(end: impl FnOnce()) {
    let existing = existing();
    existing.iter().for_each(|path| remove(path));
    end();
}
