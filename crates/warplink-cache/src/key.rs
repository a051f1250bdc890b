//! Keys: a hash of everything that affects a result.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

#[derive(Clone)]
pub struct KeyBuilder(blake3::Hasher);

impl Key {
    /// Starts a key for a result of this `step`.
    pub fn builder(step: &str) -> KeyBuilder {
        KeyBuilder(blake3::Hasher::new()).part(step)
    }

    /// Covers the key too, so that an entry under another's name is seen as damaged.
    pub(crate) fn checksum(&self, payload: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(self.0.as_bytes(), payload).into()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl KeyBuilder {
    /// Adds one part, with its length so that parts cannot run together.
    pub fn part(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// Adds any value as one part.
    pub fn value(self, value: &impl serde::Serialize) -> Self {
        self.part(postcard::to_stdvec(value).unwrap_or_default())
    }

    pub fn finish(&self) -> Key {
        Key(self.0.finalize())
    }
}
