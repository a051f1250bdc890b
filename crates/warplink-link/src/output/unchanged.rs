//! A device link whose files are those of an earlier one is answered without reading them.

use warplink_cache::stamp::stamp;
use warplink_cache::{Cache, Digest, Key};
use warplink_session::Session;
use warplink_toolchain::fingerprint;

use crate::model::{Linked, Options, own_fingerprint};
use crate::request::Input;

const EXTENSION: &str = "o";

pub struct Unchanged<'s> {
    cache: &'s Cache,
    key: Key,
}

impl<'s> Unchanged<'s> {
    /// It must come before the inputs are read, so that a later change gives another key.
    pub fn of(session: &'s Session, options: &Options) -> Option<Self> {
        let does_more = options.nvlink.has_side_effects
            || options.lists_symbols
            || options.save_temps.is_some();
        if !options.is_host_step || does_more || options.inputs.iter().any(Input::is_in_memory) {
            return None;
        }
        let stamp =
            |input: &Input| stamp(&input.path.metadata().ok().filter(|file| file.is_file())?);
        let stamps = options.inputs.iter().map(stamp).collect::<Option<Vec<_>>>()?;
        let cuda = session.cuda().found.as_ref()?;
        let tools =
            [&cuda.nvlink, &cuda.ptxas, &cuda.libnvvm].map(|tool| tool.as_deref().map(fingerprint));
        let folder = std::env::current_dir().ok()?.into_os_string();
        let key = Key::builder("unchanged").part(own_fingerprint()).value(&(
            &options.request,
            stamps,
            tools,
            folder,
        ));
        Some(Unchanged { cache: session.cache()?, key: key.finish() })
    }

    pub fn recall(&self) -> Option<Linked> {
        let (linked, digest): (Linked, _) = self.cache.get(&self.key)?;
        Some(Linked { bytes: self.cache.read_file(digest, EXTENSION)?, ..linked })
    }

    /// The output gets a file of its own, since decoding an entry would copy its megabytes once more.
    pub fn remember(&self, linked: &mut Linked) {
        let bytes = std::mem::take(&mut linked.bytes);
        let digest = Digest::of(&bytes);
        self.cache.put_file(digest, EXTENSION, &bytes);
        self.cache.put(&self.key, &(&*linked, digest));
        linked.bytes = bytes;
    }
}
