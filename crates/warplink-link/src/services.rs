//! What a build borrows from a [`Session`].

use std::path::PathBuf;
use std::process::Command;

use warplink_cache::Cache;

use crate::worker::OWN_EXECUTABLE;
use crate::{Session, jobs};

#[doc(hidden)]
impl Session {
    pub fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    /// A program that calls [`init`](crate::init).
    pub fn worker_program(&self) -> Option<PathBuf> {
        let own = || OWN_EXECUTABLE.get().cloned();
        self.worker.clone().or_else(own).or_else(|| warplink_toolchain::on_path("warplink"))
    }

    /// Applies `work` to every item within the job limit, starting the heaviest first.
    pub fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        weight: impl Fn(&T) -> usize,
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        jobs::map(self.jobs, items, weight, work)
    }

    /// Lets a child take its share of the jobs.
    pub fn share_jobs(&self, command: &mut Command) {
        jobs::share_jobserver(command);
    }
}
