//! How long each phase took, and what the cache did for it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warplink_cache::{Cache, Key};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    pub phase: String,
    pub seconds: f64,
    pub cache_hits: u32,
    pub cache_misses: u32,
    /// Why the phase took a slower way, if it did.
    pub notes: Vec<String>,
}

pub struct Stopwatch {
    last: Instant,
    pub laps: Vec<Timing>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Stopwatch { last: Instant::now(), laps: Vec::new() }
    }

    /// Adds the time since the last lap to `phase`.
    pub fn lap(&mut self, phase: &str) -> &mut Timing {
        let seconds = std::mem::replace(&mut self.last, Instant::now()).elapsed().as_secs_f64();
        self.add(phase, seconds)
    }

    /// As `lap`, less the time of the phases `inside` it, which are added by their own names.
    pub fn lap_with(&mut self, phase: &str, inside: Vec<Timing>) {
        self.lap(phase).seconds -= inside.iter().map(|timing| timing.seconds).sum::<f64>();
        for timing in inside {
            let total = self.add(&timing.phase, timing.seconds);
            total.cache_hits += timing.cache_hits;
            total.cache_misses += timing.cache_misses;
        }
    }

    fn add(&mut self, phase: &str, seconds: f64) -> &mut Timing {
        let index = self.laps.iter().position(|lap| lap.phase == phase).unwrap_or(self.laps.len());
        if index == self.laps.len() {
            self.laps.push(Timing { phase: phase.into(), ..Timing::default() });
        }
        self.laps[index].seconds += seconds;
        &mut self.laps[index]
    }
}

/// The cache, if there is one, with counts of its use.
pub struct Memo<'c> {
    cache: Option<&'c Cache>,
    hits: AtomicU32,
    misses: AtomicU32,
}

impl<'c> Memo<'c> {
    pub fn new(cache: Option<&'c Cache>) -> Self {
        Memo { cache, hits: AtomicU32::new(0), misses: AtomicU32::new(0) }
    }

    /// The stored result for `key`, or else what `make` gives, which is then stored.
    pub fn get_or<T: Serialize + DeserializeOwned, E>(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(cache) = self.cache else { return make() };
        if let Some(value) = cache.get(key) {
            self.hits.fetch_add(1, Ordering::Relaxed);
            return Ok(value);
        }
        self.misses.fetch_add(1, Ordering::Relaxed);
        make().inspect(|value| cache.put(key, value))
    }

    pub fn report(&self, timing: &mut Timing) {
        timing.cache_hits += self.hits.swap(0, Ordering::Relaxed);
        timing.cache_misses += self.misses.swap(0, Ordering::Relaxed);
    }
}
