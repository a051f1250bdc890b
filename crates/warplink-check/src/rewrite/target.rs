//! Where the result of `shrink` goes. It appears there whole and checked, or not at all.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Diagnostics};

use super::shrink::{Shrunk, ShrunkFile};
use crate::input::{no_room, temporary_file};

pub struct Target<'a> {
    pub input: &'a Path,
    /// `None` for a dry run.
    pub output: Option<&'a Path>,
}

impl Target<'_> {
    /// The output, if it can be replaced by renaming. A pipe cannot, nor can it be read again.
    fn regular_output(&self) -> Option<&Path> {
        self.output.filter(|path| !path.metadata().is_ok_and(|existing| !existing.is_file()))
    }

    pub fn unwritable(&self, error: &io::Error) -> Diagnostic {
        match self.regular_output() {
            Some(path) => Diagnostic::io("write", path, error),
            None => no_room(error),
        }
    }

    /// Lets `fill` write a temporary file, which becomes the output if `fill` succeeds. If it
    /// reports no change, it has written nothing, and the output is a copy of the input.
    pub fn publish(
        &self,
        fill: impl FnOnce(&mut File) -> Result<Shrunk, Diagnostics>,
    ) -> Result<Shrunk, Diagnostics> {
        let unreadable = |error| Diagnostic::io("read", self.input, &error);
        let metadata = self.input.metadata().map_err(unreadable)?;
        let is_changed = |shrunk: &Shrunk| shrunk.files.iter().any(ShrunkFile::is_changed);
        let fill = |file: &mut File| -> Result<Shrunk, Diagnostics> {
            let (shrunk, old_size) = (fill(file)?, metadata.len());
            let written = file.metadata().map_err(|error| self.unwritable(&error))?.len();
            let new_size = if is_changed(&shrunk) { written } else { old_size };
            Ok(Shrunk { old_size, new_size, ..shrunk })
        };
        let Some(path) = self.regular_output() else {
            let mut file = temporary_file()?;
            let shrunk = fill(&mut file)?;
            if let Some(path) = self.output {
                if !is_changed(&shrunk) {
                    file = File::open(self.input).map_err(unreadable)?;
                }
                output::write_with(path, |out| {
                    file.rewind().and(io::copy(&mut file, out)).map(drop)
                })?;
            }
            return Ok(shrunk);
        };
        let is_input = fs::canonicalize(path).ok() == fs::canonicalize(self.input).ok();
        let (mut outcome, mut is_given_up) = (Err(Diagnostics::default()), false);
        let written = output::write_with(path, |file| {
            outcome = fill(file);
            let is_unchanged = outcome.as_ref().is_ok_and(|shrunk| !is_changed(shrunk));
            is_given_up = outcome.is_err() || (is_unchanged && is_input);
            if is_given_up {
                // Any error removes the temporary file and leaves the output as it is.
                return Err(io::ErrorKind::Other.into());
            }
            if is_unchanged {
                io::copy(&mut File::open(self.input)?, file)?;
            }
            file.set_permissions(metadata.permissions())
        });
        if !is_given_up {
            written?;
        }
        outcome
    }
}
