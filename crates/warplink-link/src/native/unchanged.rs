//! A device link whose files are those of an earlier one is answered without reading them.

use serde::{Deserialize, Serialize};
use warplink_cache::stamp::stamp;
use warplink_cache::{Cache, Key};
use warplink_diagnostic::Diagnostics;
use warplink_target::Arch;
use warplink_toolchain::fingerprint;

use crate::timing::Stopwatch;
use crate::{LinkRequest, Linked, Session};

pub struct Unchanged<'s> {
    cache: &'s Cache,
    key: Key,
    stopwatch: Stopwatch,
}

/// An entry is a line of this, and then the output.
#[derive(Serialize, Deserialize)]
struct Head(Vec<Arch>, Vec<String>, Diagnostics, String, String);

impl<'s> Unchanged<'s> {
    /// It must come before the inputs are read, so that a later change gives another key.
    pub fn of(session: &'s Session, request: &LinkRequest) -> Option<Self> {
        let stopwatch = Stopwatch::start();
        let is_plain = !request.drop_in.as_ref()?.has_side_effects
            && !session.lists_symbols
            && request.save_temps.is_none();
        let cache = session.cache.as_ref().filter(|_| is_plain)?;
        let stamps = request.inputs.iter().map(|input| {
            input.path.metadata().ok().filter(|file| file.is_file()).as_ref().and_then(stamp)
        });
        let stamps = stamps.collect::<Option<Vec<_>>>()?;
        let (cuda, own) = (session.cuda().found.as_ref()?, std::env::current_exe().ok());
        let tools = [&cuda.nvlink, &cuda.ptxas, &cuda.libnvvm, &own].into_iter().flatten();
        let known = serde_json::to_vec(&(request, stamps, std::env::current_dir().ok()?)).ok()?;
        let key = tools.fold(Key::builder("unchanged"), |key, tool| key.part(fingerprint(tool)));
        Some(Unchanged { cache, key: key.part(known).finish(), stopwatch })
    }

    pub fn recall(&mut self) -> Option<Linked> {
        let mut bytes = self.cache.get(&self.key)?;
        let end = bytes.iter().position(|byte| *byte == b'\n')?;
        let Head(archs, kernels, warnings, registration, log) =
            serde_json::from_slice(&bytes[..end]).ok()?;
        bytes.drain(..=end);
        self.stopwatch.lap("link").cache_hits = u32::try_from(archs.len()).ok()?;
        let timings = std::mem::take(&mut self.stopwatch.laps);
        Some(Linked {
            bytes,
            archs,
            kernels,
            warnings,
            symbols: Vec::new(),
            timings,
            registration,
            log,
        })
    }

    pub fn remember(&self, linked: &Linked) {
        let Linked { archs, kernels, warnings, registration, log, .. } = linked;
        if let Ok(head) = serde_json::to_vec(&(archs, kernels, warnings, registration, log)) {
            self.cache.put(&self.key, &[&head[..], b"\n", &linked.bytes].concat());
        }
    }
}
