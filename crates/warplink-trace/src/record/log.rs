//! Reading the probe's log. A program may have been killed in mid-record, or have written over it.

use super::wire::{self, HEAD, WORDS};

pub struct Record<'a> {
    pub kind: u32,
    pub process: u32,
    pub thread: u32,
    pub time: u64,
    pub count: u64,
    pub words: [u64; WORDS],
    pub text: &'a [u8],
    pub more: &'a [u8],
}

fn word(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

/// How many records found no room.
pub fn lost(log: &[u8]) -> u64 {
    word(log, wire::LOST)
}

pub fn records(log: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let end = log.len().min(word(log, wire::NEXT) as usize);
    let mut rest = log.get(wire::FIRST_RECORD..end).unwrap_or_default();
    std::iter::from_fn(move || {
        while rest.len() >= HEAD {
            let [size, kind] = halves(word(rest, 0));
            let (bytes, after) = rest.split_at_checked((size as usize).max(8))?;
            rest = after;
            if let Some(record) = parse(bytes, kind) {
                return Some(record);
            }
        }
        None
    })
}

fn parse(bytes: &[u8], kind: u32) -> Option<Record<'_>> {
    let ([process, thread], sizes) = (halves(word(bytes, 8)), halves(word(bytes, 32)));
    let (text, rest) = bytes.get(HEAD..)?.split_at_checked(sizes[0] as usize)?;
    let more = rest.get(..sizes[1] as usize)?;
    let words = std::array::from_fn(|index| word(bytes, 40 + 8 * index));
    let (time, count) = (word(bytes, 16), word(bytes, 24));
    (kind != 0).then_some(Record { kind, process, thread, time, count, words, text, more })
}

/// The strings of a text in which a zero ends each.
pub fn strings(text: &[u8]) -> impl Iterator<Item = String> {
    let strings = text.split_inclusive(|byte| *byte == 0);
    strings
        .map(|string| String::from_utf8_lossy(string.strip_suffix(b"\0").unwrap_or(string)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_records_are_passed_over() {
        let record = |kind: u8, text: u8| {
            let mut bytes = vec![0; HEAD + 8];
            (bytes[0], bytes[4], bytes[32], bytes[HEAD]) = (HEAD as u8 + 8, kind, 1, text);
            bytes
        };
        let (start, unwritten) = (vec![0; wire::FIRST_RECORD], vec![0; 2 * HEAD]);
        let mut log =
            [start, record(1, b'a'), record(0, b'b'), unwritten, record(2, b'c')].concat();
        log[..8].fill(0xff);
        assert_eq!(records(&log).map(|record| record.text).collect::<Vec<_>>(), [b"a", b"c"]);
        for end in 0..log.len() {
            assert!(records(&log[..end]).count() <= 1);
        }
    }
}
