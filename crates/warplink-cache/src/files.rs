//! Entries that other programs open by path, and locks that let one process make a result for all.
//!
//! Such a file holds nothing but its content, and is named after the hash of it.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Cache, Key};

/// The hash of some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(blake3::Hash);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Digest {
        Digest(blake3::hash(bytes.as_ref()))
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Digest> {
        Ok(Digest(blake3::Hasher::new().update_reader(reader)?.finalize()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_hex())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = <&str>::deserialize(deserializer)?;
        blake3::Hash::from_hex(hex).map(Digest).map_err(serde::de::Error::custom)
    }
}

/// Held until it is dropped or its process ends.
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // Closing would not be enough while a forked child has the descriptor.
        let _ = self.file.unlock();
    }
}

impl Cache {
    /// Where a file with this content is, once it has been stored.
    pub fn file_path(&self, digest: Digest, extension: &str) -> PathBuf {
        self.store().join(format!("{digest}.{extension}"))
    }

    /// The stored file, if it is there and whole.
    pub fn file(&self, digest: Digest, extension: &str) -> Option<PathBuf> {
        let path = self.file_path(digest, extension);
        let file = File::open(&path).ok()?;
        (Digest::of_reader(&file).ok()? == digest).then(|| {
            crate::note_use(&file);
            path
        })
    }

    /// The content of the stored file, if it is there and whole.
    pub fn read_file(&self, digest: Digest, extension: &str) -> Option<Vec<u8>> {
        let (mut file, mut bytes) =
            (File::open(self.file_path(digest, extension)).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        crate::note_use(&file);
        (Digest::of(&bytes) == digest).then_some(bytes)
    }

    /// Stores `bytes`, whose hash is `digest`.
    pub fn put_file(&self, digest: Digest, extension: &str, bytes: &[u8]) -> Option<PathBuf> {
        self.file(digest, extension).or_else(|| {
            let path = self.file_path(digest, extension);
            self.publish(&path, bytes.len() as u64, |file| file.write_all(bytes)).ok()?;
            Some(path)
        })
    }

    /// Waits until nobody else is making the result for `key`, for as long as `keep_waiting` says.
    /// `None` if it did not, or if the folder cannot be locked in.
    pub fn lock(&self, key: &Key, keep_waiting: impl Fn() -> bool) -> Option<Lock> {
        self.create_store().ok()?;
        let path = self.store().join(format!("{key}.lock"));
        let file = File::options().append(true).read(true).create(true).open(&path).ok()?;
        loop {
            match file.try_lock() {
                Ok(()) => return Some(Lock { file, path }),
                Err(TryLockError::WouldBlock) if keep_waiting() => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_a_miss_until_it_is_stored_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), Cache::DEFAULT_CAP);
        let digest = Digest::of("library");
        let path = cache.put_file(digest, "so", b"library").unwrap();
        fs::write(&path, "libr").unwrap();
        assert_eq!(cache.file(digest, "so"), None);
        assert_eq!(cache.read_file(digest, "so"), None);
        cache.put_file(digest, "so", b"library");
        assert_eq!(cache.file(digest, "so"), Some(path));
        assert_eq!(cache.read_file(digest, "so").unwrap(), b"library");
        assert_eq!(cache.clean().unwrap().entries, 1);
    }

    #[test]
    fn a_lock_has_one_holder() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), Cache::DEFAULT_CAP);
        let key = Key::builder("test").finish();
        let held = cache.lock(&key, || false);
        assert!(held.is_some() && cache.lock(&key, || false).is_none());
        drop(held);
        assert!(cache.lock(&key, || false).is_some());
    }
}
