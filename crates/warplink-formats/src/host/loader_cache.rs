//! glibc's `ld.so.cache`.

use std::ffi::CStr;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

/// The names and paths of the system's libraries, in the loader's order; none from other bytes.
pub fn loader_cache(bytes: &[u8]) -> Vec<(&str, &str)> {
    // Before glibc 2.32 a table in an older format comes first.
    let cache = memchr::memmem::find(bytes, MAGIC).map_or(&[][..], |start| &bytes[start..]);
    let word = |bytes: &[u8], at: usize| {
        Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let text = |at: usize| CStr::from_bytes_until_nul(cache.get(at..)?).ok()?.to_str().ok();
    let entries = cache.get(HEADER_SIZE..).unwrap_or_default().as_chunks::<ENTRY_SIZE>().0;
    let entries = entries.iter().take(word(cache, MAGIC.len()).unwrap_or(0));
    entries.filter_map(|entry| Some((text(word(entry, 4)?)?, text(word(entry, 8)?)?))).collect()
}
