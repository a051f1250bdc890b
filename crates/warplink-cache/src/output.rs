//! Writing a file so that it is either all new or all old.

use std::io::{self, Write};
use std::path::Path;

use warplink_diagnostic::Diagnostic;

use crate::temporary::Temporary;

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    write_with(path, |file| file.write_all(bytes))
}

pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>,
) -> Result<(), Diagnostic> {
    let attempt = || {
        // A device or a pipe, such as /dev/stdout, cannot be replaced.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fill(&mut std::fs::File::create(path)?);
        }
        // A symbolic link stays one.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let folder = path.parent().unwrap_or(&path);
        let (mut file, temporary) = Temporary::file(builder.prefix(".warplink"), folder)?;
        fill(&mut file)?;
        drop(file);
        std::fs::rename(temporary.path(), &path)
    };
    attempt().map_err(|error| Diagnostic::io("write", path, &error))
}
