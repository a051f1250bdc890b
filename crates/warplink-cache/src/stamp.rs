//! Telling that a file has not changed, without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// File times come from a clock that lags by up to a timer tick.
pub const TICK: Duration = Duration::from_millis(if cfg!(windows) { 17 } else { 11 });

/// Size, inode, and the time of the last change, which unlike that of modification cannot be set.
pub type Stamp = (u64, u64, u128);

/// When the file last changed, at the latest.
pub fn changed(metadata: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    let since = {
        use std::os::unix::fs::MetadataExt;
        Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?)
    };
    #[cfg(not(unix))]
    let since = metadata.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    // Some file systems count in steps of two seconds.
    let slack = Duration::from_secs(if since.subsec_nanos() == 0 { 2 } else { 0 });
    Some(SystemTime::UNIX_EPOCH + since + slack)
}

/// `None` for a file so new that another change could leave the same stamp, and on Windows, which
/// has no time that a program cannot set.
pub fn stamp(metadata: &Metadata) -> Option<Stamp> {
    #[cfg(unix)]
    let inode = Some(std::os::unix::fs::MetadataExt::ino(metadata));
    #[cfg(not(unix))]
    let inode = None;
    let changed = changed(metadata).filter(|time| time.elapsed().is_ok_and(|age| age > TICK))?;
    Some((metadata.len(), inode?, changed.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos()))
}
