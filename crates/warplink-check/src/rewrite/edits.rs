//! A new file, described as changes to the old one so that neither has to be in memory.

use std::borrow::Cow;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;

/// Bytes of the new file.
#[derive(Clone)]
pub enum Piece<'a> {
    Bytes(Cow<'a, [u8]>),
    Zeros(usize),
}

pub fn length(pieces: &[Piece<'_>]) -> usize {
    let of_one = |piece: &Piece<'_>| match piece {
        Piece::Bytes(bytes) => bytes.len(),
        Piece::Zeros(count) => *count,
    };
    pieces.iter().map(of_one).sum()
}

/// A range of the old file, and what takes its place.
#[derive(Clone)]
pub struct Edit<'a> {
    pub old: Range<usize>,
    pub new: Vec<Piece<'a>>,
}

impl<'a> Edit<'a> {
    pub fn overwrite(offset: usize, bytes: &[u8]) -> Edit<'a> {
        Edit { old: offset..offset + bytes.len(), new: vec![Piece::Bytes(bytes.to_vec().into())] }
    }

    /// How many bytes shorter the edit makes the file.
    pub fn freed(&self) -> usize {
        self.old.len() - length(&self.new)
    }

    /// The same edit, filled up with zeros so that nothing after it moves.
    pub fn padded(mut self) -> Edit<'a> {
        self.new.push(Piece::Zeros(self.freed()));
        self
    }

    /// The same edit of a part of the file, when that part moves from one offset to another.
    pub fn moved(self, from: usize, to: usize) -> Edit<'a> {
        Edit { old: self.old.start - from + to..self.old.end - from + to, new: self.new }
    }
}

/// Sorts the edits. Returns false if two of them overlap, or one lies outside a file of this size.
pub fn arrange(edits: &mut [Edit<'_>], size: usize) -> bool {
    edits.sort_by_key(|edit| edit.old.start);
    edits.windows(2).all(|pair| pair[0].old.end <= pair[1].old.start)
        && edits.last().is_none_or(|last| last.old.end <= size)
}

/// Writes `old` with edits that have been arranged.
pub fn write(old: &[u8], edits: &[Edit<'_>], out: impl Write) -> io::Result<()> {
    let (mut out, mut done) = (BufWriter::with_capacity(1 << 18, out), 0);
    for edit in edits {
        out.write_all(&old[done..edit.old.start])?;
        for piece in &edit.new {
            match piece {
                Piece::Bytes(bytes) => out.write_all(bytes)?,
                Piece::Zeros(count) => {
                    io::copy(&mut io::repeat(0).take(*count as u64), &mut out)?;
                }
            }
        }
        done = edit.old.end;
    }
    out.write_all(&old[done..])?;
    out.flush()
}
