//! One look at the file system for all the steps of a build, which mostly read the same headers.

use std::num::NonZeroUsize;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use warplink_cache::stamp::{Stamp, stamp};
use warplink_session::jobs;

/// So many paths are worth a thread.
const SHARE: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    Absent,
    Present(Option<Stamp>),
}

impl State {
    fn of(path: &str) -> State {
        std::fs::metadata(path).map_or(State::Absent, |found| State::Present(stamp(&found)))
    }
}

/// Each path that has been looked at. Whoever reads a file or a folder must look at it first.
#[derive(Default)]
pub struct Survey {
    states: HashMap<String, State>,
    /// Whether a conclusion rests on something that is no path.
    pub(super) is_partial: bool,
}

/// While every path is as it was in a survey, so is all that was concluded from them.
#[derive(Serialize, Deserialize)]
pub struct Findings(Vec<(String, State)>);

impl Survey {
    pub(super) fn look(&mut self, path: &str) -> State {
        match self.states.get(path) {
            Some(state) => *state,
            None => *self.states.entry(path.into()).or_insert(State::of(path)),
        }
    }

    /// `None` if a change could go unnoticed.
    pub fn findings(self) -> Option<Findings> {
        if self.is_partial || self.states.values().any(|state| *state == State::Present(None)) {
            return None;
        }
        let mut states: Vec<_> = self.states.into_iter().collect();
        // The system is quickest at a path whose folder it has just seen.
        states.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Some(Findings(states))
    }
}

impl Findings {
    pub fn still_hold(&self, threads: NonZeroUsize) -> bool {
        let shares: Vec<_> = self.0.chunks(SHARE).collect();
        let holds = |share: &&[(String, State)]| {
            share.iter().all(|(path, state)| State::of(path) == *state)
        };
        !jobs::map(threads, &shares, |_| 0, holds).contains(&false)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use warplink_cache::stamp::TICK;

    use super::*;

    #[test]
    fn findings_hold_until_any_path_changes() {
        type Change = fn(&dyn Fn(&str) -> String) -> std::io::Result<()>;
        let changes: [Change; 5] = [
            |path| fs::write(path("file"), "b"),
            |path| fs::remove_file(path("file")),
            |path| fs::write(path("absent"), ""),
            |path| fs::write(path("folder/new"), ""),
            |path| fs::remove_file(path("link")).and(symlink("folder", path("link"))),
        ];
        for change in changes {
            let top = tempfile::tempdir().unwrap();
            let path = |name: &str| format!("{}/{name}", top.path().display());
            fs::write(path("file"), "a").unwrap();
            fs::create_dir(path("folder")).unwrap();
            symlink("file", path("link")).unwrap();
            std::thread::sleep(TICK * 2);
            let mut survey = Survey::default();
            for name in ["file", "absent", "folder", "link"] {
                survey.look(&path(name));
            }
            let findings = survey.findings().unwrap();
            assert!(findings.still_hold(NonZeroUsize::MIN));
            change(&path).unwrap();
            assert!(!findings.still_hold(NonZeroUsize::MIN));
        }
    }
}
