//! How long each phase took, and what the cache did for it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use warplink_cache::{Cache, Key};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    pub phase: String,
    pub seconds: f64,
    pub cache_hits: u32,
    pub cache_misses: u32,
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
            self.laps.push(Timing {
                phase: phase.into(),
                seconds: 0.0,
                cache_hits: 0,
                cache_misses: 0,
            });
        }
        self.laps[index].seconds += seconds;
        &mut self.laps[index]
    }
}

/// The cache, if there is one, with counts of its use.
pub struct CountedCache<'c> {
    cache: Option<&'c Cache>,
    hits: AtomicU32,
    misses: AtomicU32,
}

impl<'c> CountedCache<'c> {
    pub fn new(cache: Option<&'c Cache>) -> Self {
        CountedCache { cache, hits: AtomicU32::new(0), misses: AtomicU32::new(0) }
    }

    /// The stored result for `key`, or else what `make` gives, which is then stored.
    pub fn get_or<E>(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let Some(cache) = self.cache else { return make() };
        if let Some(bytes) = cache.get(key) {
            self.hits.fetch_add(1, Ordering::Relaxed);
            return Ok(bytes);
        }
        self.misses.fetch_add(1, Ordering::Relaxed);
        make().inspect(|bytes| cache.put(key, bytes))
    }

    pub fn report(&self, timing: &mut Timing) {
        timing.cache_hits += self.hits.swap(0, Ordering::Relaxed);
        timing.cache_misses += self.misses.swap(0, Ordering::Relaxed);
    }
}
