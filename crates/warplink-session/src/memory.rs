//! Makes a job wait until the memory that it is expected to take is free, so that a large build slows
//! down and is not killed.

use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use warplink_cache::parse_size;
use warplink_toolchain::env;

/// A job that expects this much runs with no other beside it.
pub const ALL: u64 = u64::MAX;
/// Before a job of this size starts, the system is asked again: those that run may have outgrown their share.
const LARGE: u64 = 256 << 20;

/// How each version of Linux's control groups is mounted, and its names for a group's limit, its usage,
/// and the part of that which is only a cache of files.
const CONTROL_GROUPS: [(&str, [&str; 3]); 2] = [
    ("", ["memory.max", "memory.current", "inactive_file"]),
    ("memory", ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"]),
];

struct Shares {
    /// What was free when no job of this process ran.
    budget: u64,
    taken: u64,
    jobs: usize,
}

static SHARES: Mutex<Shares> = Mutex::new(Shares { budget: 0, taken: 0, jobs: 0 });
static RETURNED: Condvar = Condvar::new();

/// A job's share of memory, which it holds until it drops this.
pub struct Share(u64);

/// Waits for a share. One job may always run, whatever it expects. A job that holds a share must not ask for another.
pub fn reserve(expected: u64) -> Share {
    let mut shares = SHARES.lock().unwrap_or_else(PoisonError::into_inner);
    while shares.jobs > 0
        && (expected > shares.budget - shares.taken
            || (expected >= LARGE && expected > available()))
    {
        let again = RETURNED.wait_timeout(shares, Duration::from_millis(250));
        shares = again.unwrap_or_else(PoisonError::into_inner).0;
    }
    if shares.jobs == 0 {
        shares.budget = available();
    }
    let share = expected.min(shares.budget);
    (shares.taken, shares.jobs) = (shares.taken + share, shares.jobs + 1);
    Share(share)
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut shares = SHARES.lock().unwrap_or_else(PoisonError::into_inner);
        (shares.taken, shares.jobs) = (shares.taken - self.0, shares.jobs - 1);
        RETURNED.notify_all();
    }
}

fn available() -> u64 {
    let chosen = env::WARPLINK_MEMORY.get().and_then(|size| parse_size(size.to_str()?));
    chosen.into_iter().chain(free_under(Path::new("/"))).min().unwrap_or(ALL - 1)
}

/// The least that is free of the machine's memory and of each control group's that this process is in.
/// Only Linux has the files that tell.
fn free_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    let field = |path: &Path, name: &str| {
        read(path)?.split_whitespace().skip_while(|word| *word != name).nth(1)?.parse::<u64>().ok()
    };
    let mut free = field(&root.join("proc/meminfo"), "MemAvailable:")? << 10;
    for line in read(&root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let Some((mount, [limit, usage, cache])) =
            CONTROL_GROUPS.iter().find(|kind| kind.0 == controllers)
        else {
            continue;
        };
        // A container sees its own group as the root, whatever the path says.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join("sys/fs/cgroup").join(mount).join(group);
            let number = |name: &str| read(&folder.join(name))?.trim().parse::<u64>().ok();
            if let Some((limit, usage)) = number(limit).zip(number(usage)) {
                let cache = field(&folder.join("memory.stat"), cache).unwrap_or(0);
                free = free.min(limit.saturating_sub(usage.saturating_sub(cache)));
            }
        }
    }
    Some(free)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in
            [("proc/meminfo", "MemTotal: 9 kB\nMemAvailable:  8 kB\n")].iter().chain(files)
        {
            std::fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(name), text).unwrap();
        }
        free_under(root.path())
    }

    #[test]
    fn the_tightest_group_counts_without_its_file_cache() {
        assert_eq!(free_with(&[]), Some(8192));
        let nested = [
            ("proc/self/cgroup", "0::/jobs/one\n"),
            ("sys/fs/cgroup/jobs/one/memory.max", "max\n"),
            ("sys/fs/cgroup/jobs/one/memory.current", "100\n"),
            ("sys/fs/cgroup/jobs/memory.max", "1000\n"),
            ("sys/fs/cgroup/jobs/memory.current", "900\n"),
            ("sys/fs/cgroup/jobs/memory.stat", "anon 600\ninactive_file 300\n"),
        ];
        assert_eq!(free_with(&nested), Some(400));
        let container = [
            ("proc/self/cgroup", "3:cpu:/docker/a\n4:memory:/docker/a\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "200\n"),
        ];
        assert_eq!(free_with(&container), Some(300));
    }
}
