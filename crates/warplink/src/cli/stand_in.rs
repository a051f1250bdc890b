//! Temporary files that stand in for what the user named: stdin, and the inputs of a repro archive.

use std::io::{self, Read};
use std::path::Path;

use warplink::{Diagnostic, Diagnostics, LinkRequest, Linked, Place};
use warplink_cache::temporary::Temporary;
use warplink_link::{MOST_PIPED_BYTES, pipe_too_long};

pub struct StandIn {
    _folder: Temporary,
    temporary_name: String,
    users_name: String,
}

impl StandIn {
    /// Puts stdin in a file if it is an input, since the worker's own stdin is taken.
    pub fn for_stdin(request: &mut LinkRequest) -> Result<Option<StandIn>, Diagnostic> {
        let is_stdin =
            |path: &Path| ["-", "/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&path);
        let inputs: Vec<_> =
            request.inputs.iter_mut().filter(|input| is_stdin(&input.path)).collect();
        let Some(name) = inputs.first().map(|input| input.path.clone()) else { return Ok(None) };
        let folder = Temporary::folder()?;
        let path = folder.path().join("stdin");
        let copy = || {
            let mut limited = io::stdin().lock().take(MOST_PIPED_BYTES + 1);
            if io::copy(&mut limited, &mut std::fs::File::create(&path)?)? > MOST_PIPED_BYTES {
                return Err(pipe_too_long());
            }
            Ok(())
        };
        copy().map_err(|error| Diagnostic::io("read", &name, &error))?;
        inputs.into_iter().for_each(|input| input.path = path.clone());
        let [temporary_name, users_name] = [path, name].map(|path| path.display().to_string());
        Ok(Some(StandIn { _folder: folder, temporary_name, users_name }))
    }

    /// Unpacks a repro archive, and gives the request that it holds.
    pub fn for_repro(archive: &Path) -> Result<(StandIn, LinkRequest), Diagnostic> {
        let folder = Temporary::folder()?;
        let request = warplink_link::unpack_repro(archive, folder.path())?;
        let [temporary_name, users_name] =
            [folder.path(), archive].map(|path| path.display().to_string());
        Ok((StandIn { _folder: folder, temporary_name, users_name }, request))
    }

    /// Puts the user's name wherever the outcome of a link has the temporary one.
    pub fn rename(&self, outcome: Result<Linked, Diagnostics>) -> Result<Linked, Diagnostics> {
        let mut linked = outcome.map_err(|problems| self.rename_diagnostics(problems))?;
        linked.warnings = self.rename_diagnostics(std::mem::take(&mut linked.warnings));
        linked.symbols.iter_mut().for_each(|symbol| self.rename_place(&mut symbol.place));
        Ok(linked)
    }

    fn rename_diagnostics(&self, diagnostics: Diagnostics) -> Diagnostics {
        let rename = |mut diagnostic: Diagnostic| {
            let Diagnostic { message, places, notes, help, .. } = &mut diagnostic;
            notes.iter_mut().chain(help).chain([message]).for_each(|text| self.rename_text(text));
            places.iter_mut().for_each(|place| self.rename_place(place));
            diagnostic
        };
        diagnostics.into_iter().map(rename).collect()
    }

    fn rename_place(&self, place: &mut Place) {
        self.rename_text(&mut place.file);
        place.source.iter_mut().for_each(|line| self.rename_text(&mut line.file));
    }

    fn rename_text(&self, text: &mut String) {
        *text = text.replace(&self.temporary_name, &self.users_name);
    }
}
