//! A content-addressed store. It is disposable: every failure reads as a miss, so a full, read-only
//! or damaged cache makes a job slower and nothing else.
//!
//! An entry is a checksum and a payload, published by renaming. Readers take no lock. A running
//! total of sizes, under an OS lock, tells when to evict the least recently used entries.

mod files;
mod key;
pub mod output;
pub mod stamp;
pub mod temporary;
mod upkeep;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use files::{Digest, Lock};
pub use key::{Key, KeyBuilder};
pub use upkeep::{Usage, parse_size};

/// Names the layout and the entry format; other versions' folders are never read.
const VERSION: &str = "v2";
/// How stale an entry's time of last use may get, to spare a write on each hit.
const USE_RESOLUTION: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cache {
    folder: PathBuf,
    cap: u64,
}

impl Cache {
    pub const DEFAULT_CAP: u64 = 2 << 30;

    /// A cache in `folder` of at most `cap` bytes. Nothing is created until something is stored.
    pub fn new(folder: PathBuf, cap: u64) -> Self {
        Cache { folder, cap }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    fn store(&self) -> PathBuf {
        self.folder.join(VERSION)
    }

    /// The value that was stored under `key`, if it is there and whole.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        let mut file = File::open(self.store().join(key.to_string())).ok()?;
        let (mut checksum, mut payload) = ([0; 32], Vec::new());
        file.read_exact(&mut checksum).ok()?;
        file.read_to_end(&mut payload).ok()?;
        if key.checksum(&payload) != checksum {
            return None;
        }
        note_use(&file);
        postcard::from_bytes(&payload).ok()
    }

    pub fn put(&self, key: &Key, value: &impl Serialize) {
        let Ok(payload) = &postcard::to_stdvec(value) else { return };
        let path = self.store().join(key.to_string());
        let _ = self.publish(&path, payload.len() as u64 + 32, |file| {
            file.write_all(&key.checksum(payload))?;
            file.write_all(payload)
        });
    }

    fn create_store(&self) -> io::Result<()> {
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(self.store())
    }

    fn publish(
        &self,
        path: &Path,
        size: u64,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        if size > self.cap {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.create_store()?;
        // Counted first, so that what a killed process leaves behind is in the total too.
        self.reserve(size)?;
        let (mut file, temporary) =
            temporary::Temporary::file(&tempfile::Builder::new(), &self.store())?;
        fill(&mut file)?;
        drop(file);
        fs::rename(temporary.path(), path)
    }
}

fn note_use(file: &File) {
    let age = file.metadata().and_then(|file| file.modified()).ok().and_then(|t| t.elapsed().ok());
    if age.is_some_and(|age| age > USE_RESOLUTION) {
        let _ = file.set_modified(SystemTime::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u32) -> Key {
        Key::builder("test").part(number.to_le_bytes()).finish()
    }

    #[test]
    fn damaged_and_misplaced_entries_are_misses() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), Cache::DEFAULT_CAP);
        cache.put(&key(1), &"payload");
        assert_eq!(cache.get::<String>(&key(1)).unwrap(), "payload");
        let path = |number| cache.store().join(key(number).to_string());
        fs::copy(path(1), path(2)).unwrap();
        assert_eq!(cache.get::<String>(&key(2)), None);
        let whole = fs::read(path(1)).unwrap();
        for end in 0..whole.len() {
            fs::write(path(1), &whole[..end]).unwrap();
            assert_eq!(cache.get::<String>(&key(1)), None);
        }
        cache.put(&key(1), &"payload");
        assert!(cache.get::<String>(&key(1)).is_some());
    }

    #[test]
    fn stays_under_its_cap_and_keeps_the_newest() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 10_000);
        for number in 0..100 {
            cache.put(&key(number), &"x".repeat(966));
            assert!(cache.usage().bytes <= 10_000);
        }
        assert!(cache.get::<String>(&key(99)).is_some() && cache.get::<String>(&key(0)).is_none());
    }

    #[test]
    fn cleaning_spares_files_that_are_not_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), Cache::DEFAULT_CAP);
        cache.put(&key(1), &"payload");
        let foreign = cache.store().join("notes.txt");
        fs::write(&foreign, "mine").unwrap();
        assert_eq!(cache.clean().unwrap().entries, 1);
        assert!(foreign.exists() && cache.get::<String>(&key(1)).is_none());
    }

    #[test]
    fn an_unusable_folder_is_no_cache() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(file.path().join("below"), Cache::DEFAULT_CAP);
        cache.put(&key(1), &"payload");
        assert_eq!(cache.get::<String>(&key(1)), None);
    }
}
