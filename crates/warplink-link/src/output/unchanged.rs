//! A device link whose files are those of an earlier one is answered without reading them.

use warplink_cache::stamp::stamp;
use warplink_cache::{Cache, Key};
use warplink_session::Session;
use warplink_toolchain::fingerprint;

use crate::model::{Linked, Options, own_fingerprint};
use crate::request::Input;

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
        self.cache.get(&self.key)
    }

    pub fn remember(&self, linked: &Linked) {
        self.cache.put(&self.key, linked);
    }
}
