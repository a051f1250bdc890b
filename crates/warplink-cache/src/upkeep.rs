//! Keeping the cache under its cap.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::Cache;

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

struct Entry {
    used: SystemTime,
    size: u64,
    path: PathBuf,
}

/// Reads a size such as `500M` or `2GiB`; the units are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|u| *u == unit.trim_end_matches(['B', 'I']))?;
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * (1u64 << (10 * power)) as f64) as u64)
}

impl Cache {
    /// Entries and unfinished entries alone: the folder may be one that holds other things.
    fn entries(&self) -> Vec<Entry> {
        let is_hash = |name: &str| blake3::Hash::from_hex(name).is_ok();
        let is_ours =
            |name: &str| name.starts_with(".tmp") || name.split('.').next().is_some_and(is_hash);
        let files = self.store().read_dir().into_iter().flatten().flatten();
        let ours = files.filter(|file| file.file_name().to_str().is_some_and(is_ours));
        ours.filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some(Entry { used: metadata.modified().ok()?, size: metadata.len(), path: file.path() })
        })
        .collect()
    }

    pub fn usage(&self) -> Usage {
        let entries = self.entries();
        Usage { entries: entries.len() as u64, bytes: entries.iter().map(|entry| entry.size).sum() }
    }

    /// Removes every entry, and says how much that was.
    pub fn clean(&self) -> io::Result<Usage> {
        let usage = self.usage();
        for path in
            self.entries().into_iter().map(|entry| entry.path).chain([self.store().join("total")])
        {
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(usage)
    }

    /// Makes room for `size` more bytes.
    pub(crate) fn reserve(&self, size: u64) -> io::Result<()> {
        let mut options = File::options();
        let mut file =
            options.read(true).write(true).create(true).open(self.store().join("total"))?;
        // A holder that was suspended must not hang every other job.
        let mut waits = 0..2000;
        while file.try_lock().is_err() {
            waits.next().ok_or(io::ErrorKind::TimedOut)?;
            std::thread::sleep(Duration::from_micros(200));
        }
        let mut bytes = [0; 8];
        let recorded = file.read_exact(&mut bytes).ok().map(|()| u64::from_le_bytes(bytes));
        let total = match recorded {
            Some(total) if total.saturating_add(size) <= self.cap => total,
            _ => self.evict_down_to((self.cap / 5 * 4).min(self.cap - size)),
        };
        file.rewind()?;
        file.write_all(&(total + size).to_le_bytes())
    }

    fn evict_down_to(&self, most: u64) -> u64 {
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.used);
        let mut total: u64 = entries.iter().map(|entry| entry.size).sum();
        for entry in entries {
            if total > most && fs::remove_file(&entry.path).is_ok() {
                total -= entry.size;
            }
        }
        total
    }
}
