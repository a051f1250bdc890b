//! The reason for a failure that has already happened.

use std::collections::{BTreeMap, HashSet};

use warplink_diagnostic::{Code, codes};
use warplink_target::{Driver, Gpu};

use super::findings::is_the_drivers;
use super::{Failure, Jit, Machine, Subject, Verdict};

/// One reason why some kernels cannot load.
#[derive(Clone, Debug)]
pub struct Cause {
    pub code: Code,
    pub failure: Failure,
    pub kernels: HashSet<Box<str>>,
    /// What the file does have.
    pub images: String,
    pub cure: String,
}

impl Subject<'_> {
    pub fn causes(&self, gpu: Gpu, driver: Driver, jit: Jit) -> Vec<Cause> {
        let judgement = Machine::new(gpu, Some(driver), jit).judge(self.inventory, self.runtime);
        let mut failing: BTreeMap<Failure, HashSet<Box<str>>> = BTreeMap::new();
        for (name, verdict) in self.inventory.names.iter().zip(judgement.verdicts) {
            if let Some(Verdict::Fails(failure)) = verdict {
                failing.entry(failure).or_default().insert(name.clone());
            }
        }
        use codes::{DRIVER_TOO_OLD, NO_KERNEL_IMAGE};
        let cause = |(failure, kernels)| Cause {
            code: if is_the_drivers(failure) { DRIVER_TOO_OLD } else { NO_KERNEL_IMAGE },
            failure,
            kernels,
            images: self.images(failure, jit),
            cure: self.cure(failure, Some(gpu)),
        };
        failing.into_iter().map(cause).collect()
    }
}
