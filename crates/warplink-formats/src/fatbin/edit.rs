//! The parts from which a smaller fatbin is put together.

use super::*;

/// Higher levels take several times as long, for a few percent.
const ZSTD_LEVEL: i32 = 9;

/// An image as one zstd frame.
pub fn compress(image: &[u8]) -> std::io::Result<Vec<u8>> {
    // Streamed, so that no room is reserved for an image that does not compress at all.
    let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
    encoder.set_pledged_src_size(Some(image.len() as u64))?;
    std::io::Write::write_all(&mut encoder, image)?;
    encoder.finish()
}

impl<'a> Fatbin<'a> {
    fn header_size(&self) -> usize {
        self.bytes.len() - self.records.iter().map(Record::size).sum::<usize>()
    }

    /// This fatbin's header, as it would be before records of `size` bytes.
    pub fn header_before(&self, size: usize) -> Vec<u8> {
        let mut bytes = self.bytes[..self.header_size()].to_vec();
        if let Ok((header, _)) = Header::mut_from_prefix(&mut bytes) {
            header.entries_size.set(size as u64);
        }
        bytes
    }

    /// Each record, with the bytes that it is stored as.
    pub fn stored_records(&self) -> impl Iterator<Item = (&Record<'a>, &'a [u8])> {
        let mut rest = &self.bytes[self.header_size()..];
        self.records.iter().map(move |record| {
            let bytes;
            (bytes, rest) = rest.split_at(record.size());
            (record, bytes)
        })
    }
}

impl Record<'_> {
    fn size(&self) -> usize {
        ENTRY_HEADER_SIZE + self.extra.len() + self.payload.len()
    }

    /// Whether `entry`, which was read from the same bytes, is stored in this record.
    pub fn holds(&self, entry: &Entry<'_>) -> bool {
        self.payload.as_ptr() == entry.stored.as_ptr()
    }

    /// The bytes of this record with `frame`, which [`compress`] made of `size` bytes, as its payload.
    /// `None` if that is no smaller.
    pub fn with_zstd(&self, frame: &[u8], size: u64) -> Option<Vec<u8>> {
        let padded_size = frame.len().next_multiple_of(8);
        if padded_size >= self.payload.len() {
            return None;
        }
        let header = EntryHeader {
            padded_size: (padded_size as u64).into(),
            compressed_size: u32::try_from(frame.len()).ok()?.into(),
            flags: (self.header.flags.get() & !FLAG_LZ4 | FLAG_ZSTD).into(),
            uncompressed_size: size.into(),
            ..self.header
        };
        Some([header.as_bytes(), self.extra, frame, &[0; 8][..padded_size - frame.len()]].concat())
    }
}

impl Entry<'_> {
    /// Whether the image could be stored with zstd, and is not.
    pub fn can_take_zstd(&self) -> bool {
        matches!(self.kind, Kind::Cubin | Kind::Ptx)
            && matches!(self.compression, Compression::None | Compression::Lz4)
            && !self.is_concatenated()
    }
}
