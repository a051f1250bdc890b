//! LLVM's bitstream container ("LLVM Bitcode File Format" in LLVM's manual).

use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

pub enum Entry<'a> {
    Block(u64, Block<'a>),
    Record { code: u64, fields: Vec<u64>, blob: &'a [u8] },
}

/// A cursor over one block. Inner blocks cost nothing unless they are read.
#[derive(Clone)]
pub struct Block<'a> {
    bytes: &'a [u8],
    bit: usize,
    width: u32,
    abbreviations: Vec<Vec<Operand>>,
}

fn malformed() -> Error {
    Error::new("the bitcode is malformed")
}

fn truncated() -> Error {
    Error::new("the bitcode is truncated")
}

impl<'a> Block<'a> {
    /// The top level of a stream, from just after its magic number.
    pub fn top(bytes: &'a [u8]) -> Self {
        Block { bytes, bit: 0, width: 2, abbreviations: Vec::new() }
    }

    /// Takes the abbreviations that the BLOCKINFO block `info` gives to blocks with this `id`.
    pub fn inherit(&mut self, mut info: Block<'a>, id: u64) -> Result<()> {
        const SET_BLOCK: u64 = 1;
        let mut described = None;
        loop {
            let entry = info.entry()?;
            let defined = std::mem::take(&mut info.abbreviations);
            if described == Some(id) {
                self.abbreviations.extend(defined);
            }
            match entry {
                Some(Entry::Record { code: SET_BLOCK, fields, .. }) => {
                    described = fields.first().copied()
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.bit / 8..).unwrap_or_default()
    }

    fn fixed(&mut self, width: u32) -> Result<u64> {
        if self.bit + width as usize > self.bytes.len() * 8 {
            return Err(truncated());
        }
        let mut window = [0; 8];
        let rest = self.rest();
        let available = rest.len().min(8);
        window[..available].copy_from_slice(&rest[..available]);
        let value = u64::from_le_bytes(window) >> (self.bit % 8);
        self.bit += width as usize;
        Ok(value & ((1 << width) - 1))
    }

    fn variable(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        Err(malformed())
    }

    /// A count of things that each take at least a bit.
    fn count(&mut self, width: u32) -> Result<usize> {
        let count = usize::try_from(self.variable(width)?).ok();
        count.filter(|count| *count <= self.rest().len() * 8).ok_or_else(truncated)
    }

    fn align(&mut self) {
        self.bit = self.bit.next_multiple_of(32);
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let bytes = self.rest().get(..length).ok_or_else(truncated)?;
        self.bit += length * 8;
        self.align();
        Ok(bytes)
    }

    /// The next block or record; `None` at the end of this block.
    pub fn entry(&mut self) -> Result<Option<Entry<'a>>> {
        loop {
            match self.fixed(self.width)? {
                0 => return Ok(None),
                1 => {
                    let (id, width) = (self.variable(8)?, self.variable(4)?);
                    self.align();
                    let words = self.fixed(32)?;
                    let bytes = self.take(usize::try_from(words * 4).map_err(|_| truncated())?)?;
                    let width = u32::try_from(width).ok().filter(|width| (2..=32).contains(width));
                    let width = width.ok_or_else(malformed)?;
                    return Ok(Some(Entry::Block(id, Block { width, ..Block::top(bytes) })));
                }
                2 => {
                    let operands = (0..self.count(5)?).map(|_| self.operand());
                    let operands = operands.collect::<Result<_>>()?;
                    self.abbreviations.push(operands);
                }
                3 => {
                    let code = self.variable(6)?;
                    let fields = (0..self.count(6)?).map(|_| self.variable(6));
                    let fields = fields.collect::<Result<_>>()?;
                    return Ok(Some(Entry::Record { code, fields, blob: &[] }));
                }
                id => return self.abbreviated(id as usize - 4).map(Some),
            }
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.fixed(1)? == 1 {
            return Ok(Operand::Literal(self.variable(8)?));
        }
        match self.fixed(3)? {
            encoding @ (1 | 2) => match (encoding, self.variable(5)?) {
                (_, 0) => Ok(Operand::Literal(0)),
                (1, width @ 1..=32) => Ok(Operand::Fixed(width as u32)),
                (_, width @ 2..=32) => Ok(Operand::Variable(width as u32)),
                _ => Err(malformed()),
            },
            3 => Ok(Operand::Array),
            4 => Ok(Operand::Char6),
            5 => Ok(Operand::Blob),
            _ => Err(malformed()),
        }
    }

    fn scalar(&mut self, operand: Operand) -> Result<u64> {
        const CHAR6: &[u8; 64] =
            b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Operand::Literal(value) => Ok(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => Ok(u64::from(CHAR6[self.fixed(6)? as usize])),
            Operand::Array | Operand::Blob => Err(malformed()),
        }
    }

    fn abbreviated(&mut self, index: usize) -> Result<Entry<'a>> {
        let mut operands = self.abbreviations.get(index).ok_or_else(malformed)?.clone().into_iter();
        let code = self.scalar(operands.next().ok_or_else(malformed)?)?;
        let (mut fields, mut blob) = (Vec::new(), &[][..]);
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    let element = operands.next().ok_or_else(malformed)?;
                    for _ in 0..self.count(6)? {
                        fields.push(self.scalar(element)?);
                    }
                }
                Operand::Blob => {
                    let length = self.count(6)?;
                    self.align();
                    blob = self.take(length)?;
                }
                scalar => fields.push(self.scalar(scalar)?),
            }
        }
        Ok(Entry::Record { code, fields, blob })
    }
}
