//! Runs each step as soon as those that it needs have run. The thread that finishes a step goes on with
//! the steps that this has made ready, so no thread holds a core while it waits.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use warplink_session::jobs;

use crate::Step;

struct Order<'o, W> {
    limit: NonZeroUsize,
    steps: &'o [Step],
    work: W,
    /// For each step: the steps that need it, how many it still waits for, and its distance from the start.
    users: Vec<Vec<usize>>,
    waiting: Vec<AtomicUsize>,
    depths: Vec<usize>,
    /// The least depth at which a step has failed.
    failed_at: AtomicUsize,
}

/// Runs the steps with the sorted indices `needed`. Gives the failures at the least depth that has any, so
/// that what is reported does not depend on which step happened to end first.
pub fn run<E: Send>(
    limit: NonZeroUsize,
    steps: &[Step],
    needed: &[usize],
    work: impl Fn(usize) -> Result<(), E> + Sync,
) -> Vec<E> {
    let (mut users, mut depths) = (vec![Vec::new(); steps.len()], vec![0; steps.len()]);
    let mut waiting = vec![0; steps.len()];
    for &index in needed {
        for &need in steps[index].needs.iter().filter(|need| needed.binary_search(need).is_ok()) {
            users[need].push(index);
            waiting[index] += 1;
            depths[index] = depths[index].max(depths[need] + 1);
        }
    }
    let first: Vec<usize> = needed.iter().copied().filter(|index| waiting[*index] == 0).collect();
    let waiting = waiting.into_iter().map(AtomicUsize::new).collect();
    let order = Order { limit, steps, work, users, waiting, depths, failed_at: usize::MAX.into() };
    let mut failures = order.start(&first);
    failures.retain(|(index, _)| order.depths[*index] == order.failed_at.load(Ordering::SeqCst));
    failures.sort_by_key(|(index, _)| *index);
    failures.into_iter().map(|(_, failure)| failure).collect()
}

impl<E: Send, W: Fn(usize) -> Result<(), E> + Sync> Order<'_, W> {
    fn start(&self, ready: &[usize]) -> Vec<(usize, E)> {
        let is_cuda = |index: &usize| {
            self.steps[*index].source.as_ref().is_none_or(|name| name.ends_with(".cu"))
        };
        let carry_on = |&index: &usize| {
            if self.depths[index] > self.failed_at.load(Ordering::SeqCst) {
                return Vec::new();
            }
            if let Err(failure) = (self.work)(index) {
                self.failed_at.fetch_min(self.depths[index], Ordering::SeqCst);
                return vec![(index, failure)];
            }
            let is_ready = |user: &usize| self.waiting[*user].fetch_sub(1, Ordering::SeqCst) == 1;
            self.start(&self.users[index].iter().copied().filter(is_ready).collect::<Vec<_>>())
        };
        let failures = jobs::map_nested(self.limit, ready, |index| is_cuda(index).into(), carry_on);
        failures.into_iter().flatten().collect()
    }
}
