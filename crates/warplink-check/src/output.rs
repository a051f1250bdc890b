//! Files that appear whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::path::Path;

use warplink_diagnostic::Diagnostic;

/// Fills a file beside `path` and renames it into place. A link at `path` is written through.
pub fn replace(
    path: &Path,
    permissions: Option<Permissions>,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Diagnostic> {
    let write = || {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        if real.exists() && !real.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // Created as any file is, since tempfile's own are private to their owner.
        let folder = real.parent().unwrap_or(&real);
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        fill(file.as_file_mut())?;
        permissions.map_or(Ok(()), |permissions| file.as_file().set_permissions(permissions))?;
        file.persist(real).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| Diagnostic::io("write", path, &error))
}
