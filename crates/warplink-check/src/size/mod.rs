//! `size`: where the bytes of files go, and what could be saved.
//!
//! A *stored* size is a share of the bytes on disk, after any compression. Stored sizes always add
//! up: those of the kernels to their image's, those of the images and the host code to their file's.

mod image;
mod measure;
mod names;
mod page;
mod savings;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use warplink_diagnostic::{Diagnostic, Diagnostics};

use image::Bytes;
use measure::File;
use names::Symbols;
use savings::Savings;
pub use savings::{Saving, SavingKind};

use crate::input::{Inputs, Scratches};

const FRAMING: &str = "(fatbin headers and padding)";

/// The sizes of some files, in stored bytes. `host`, `device` and `other` add up to `total`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    pub total: u64,
    /// All that is not device code in programs, libraries, objects and archives.
    pub host: u64,
    pub device: u64,
    /// The members of wheels that are not binaries, and the wheels' own headers.
    pub other: u64,
    /// The largest first. They may overlap, so they do not add up.
    pub savings: Vec<Saving>,
    #[serde(skip)]
    files: Vec<File>,
    #[serde(skip)]
    symbols: Vec<Box<str>>,
}

/// A way to divide the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Breakdown {
    /// The device code, by architecture and kind of image. `count` is that of the images.
    Arch,
    /// The binaries with their host code. `count` is that of the images.
    File,
    /// The device code, by the archive member or source file that it came from. `count` is that
    /// of the images.
    Object,
    /// The device code, by the names of kernels without their arguments. `count` is that of the
    /// distinct kernels.
    Template,
    /// The device code, by kernel. `count` is that of the images that hold the kernel.
    Kernel,
}

/// One row of a [`Breakdown`]. A name in parentheses stands for bytes that belong to no row.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Part {
    pub name: String,
    pub count: usize,
    pub stored: u64,
    /// How much of `stored` is device code.
    pub device: u64,
    /// The size once decompressed. For a file, that is its size outside its wheel.
    pub size: u64,
}

/// How the stored size of one row has changed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Growth {
    pub name: String,
    pub old: u64,
    pub new: u64,
    pub old_count: usize,
    pub new_count: usize,
}

/// Measures files, wheels and folders. Of a folder, only the binaries count.
pub fn size(paths: &[impl AsRef<Path>]) -> Result<Sizes, Diagnostics> {
    let mut problems = Diagnostics::default();
    let inputs = Inputs::find(paths, &mut problems);
    let (symbols, scratches) = (Symbols::default(), Scratches::default());
    let (mut files, mut savings) = (Vec::new(), Savings::default());
    let has_rivals = paths.len() > 1;
    // A few files at a time, so that the members of a wheel are not all unpacked at once.
    for batch in inputs.sources.chunks(4 * rayon::current_num_threads()) {
        let measure = |source| File::measure(&inputs, source, has_rivals, &symbols, &scratches);
        for result in batch.par_iter().map(measure).collect::<Vec<_>>() {
            match result {
                Ok(Some((file, own))) => {
                    files.push(file);
                    savings.merge(own);
                }
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
    }
    let mut total: u64 =
        files.iter().filter(|file| !file.is_in_wheel).map(|file| file.bytes.stored).sum();
    for wheel in inputs.containers.iter().filter(|container| container.wheel.is_some()) {
        match wheel.path.metadata() {
            Ok(metadata) => total += metadata.len(),
            Err(error) => problems.push(Diagnostic::io("read", &wheel.path, &error)),
        }
    }
    problems.checkpoint()?;
    let binaries: u64 = files.iter().map(|file| file.bytes.stored).sum();
    let device = files.iter().map(File::device).sum();
    Ok(Sizes {
        total,
        host: binaries - device,
        device,
        other: total.saturating_sub(binaries),
        savings: savings.into_list(),
        files,
        symbols: symbols.into_list(),
    })
}

#[derive(Default)]
struct Rows(HashMap<String, Part>);

impl Rows {
    fn add(&mut self, name: &str, count: usize, bytes: Bytes) -> &mut Part {
        let part = self.0.entry(name.into()).or_default();
        part.count += count;
        part.stored += bytes.stored;
        part.device += bytes.stored;
        part.size += bytes.size;
        part
    }

    fn into_sorted(self) -> Vec<Part> {
        let parts = self.0.into_iter().map(|(name, part)| Part { name, ..part });
        let mut parts: Vec<Part> = parts.filter(|part| part.size > 0 || part.count > 0).collect();
        parts.sort_by(|one, other| (other.stored, &one.name).cmp(&(one.stored, &other.name)));
        parts
    }
}

impl Sizes {
    /// The rows of a breakdown, the largest first.
    pub fn parts(&self, by: Breakdown) -> Vec<Part> {
        self.parts_with(by, &|file| &file.shown)
    }

    fn parts_with<'a>(&'a self, by: Breakdown, name: &dyn Fn(&'a File) -> &'a str) -> Vec<Part> {
        let mut rows = Rows::default();
        for file in &self.files {
            if by == Breakdown::File {
                rows.add(name(file), file.images().count(), file.bytes).device -= file.host();
                continue;
            }
            for object in &file.objects {
                let images = object.images.iter();
                if by == Breakdown::Object {
                    let prefix = if self.files.len() > 1 {
                        format!("{}: ", name(file))
                    } else {
                        String::new()
                    };
                    let bytes = images.fold(object.framing, |sum, image| sum + image.bytes);
                    rows.add(&(prefix + &object.name), object.images.len(), bytes);
                    continue;
                }
                rows.add(FRAMING, 0, object.framing);
                for image in images {
                    if by == Breakdown::Arch {
                        rows.add(&image.label, 1, image.bytes);
                    } else {
                        for (name, bytes) in image.remainders() {
                            rows.add(name, 0, bytes);
                        }
                    }
                }
            }
        }
        if matches!(by, Breakdown::Template | Breakdown::Kernel) {
            self.add_kernels(by, &mut rows);
        }
        rows.into_sorted()
    }

    fn add_kernels(&self, by: Breakdown, rows: &mut Rows) {
        let mut kernels = vec![(0, Bytes::default()); self.symbols.len()];
        for kernel in self.files.iter().flat_map(File::images).flat_map(|image| &image.kernels) {
            let (copies, bytes) = &mut kernels[kernel.symbol as usize];
            (*copies, *bytes) = (*copies + 1, *bytes + kernel.bytes);
        }
        let name = |symbol: &str| match by {
            Breakdown::Template => names::template(symbol),
            _ => names::kernel(symbol),
        };
        // In batches, because the names of a large library take hundreds of megabytes.
        for (symbols, kernels) in self.symbols.chunks(1024).zip(kernels.chunks(1024)) {
            let names: Vec<String> = symbols.par_iter().map(|symbol| name(symbol)).collect();
            for (name, &(copies, bytes)) in names.iter().zip(kernels) {
                rows.add(name, if by == Breakdown::Template { 1 } else { copies }, bytes);
            }
        }
    }

    /// The rows whose stored size differs from that in `old`, the largest change first. Files are
    /// matched by their paths within their wheels or folders.
    pub fn growth(&self, old: &Sizes, by: Breakdown) -> Vec<Growth> {
        let mut rows: BTreeMap<String, Growth> = BTreeMap::new();
        // Two builds of one file need not have one name.
        let only = match (&old.files[..], &self.files[..]) {
            ([_], [new]) => Some(&*new.name),
            _ => None,
        };
        for part in old.parts_with(by, &|file| only.unwrap_or(&file.name)) {
            let row = rows.entry(part.name).or_default();
            (row.old, row.old_count) = (part.stored, part.count);
        }
        for part in self.parts_with(by, &|file| &file.name) {
            let row = rows.entry(part.name).or_default();
            (row.new, row.new_count) = (part.stored, part.count);
        }
        let rows = rows.into_iter().map(|(name, row)| Growth { name, ..row });
        let mut rows: Vec<Growth> = rows.filter(|row| row.old != row.new).collect();
        rows.sort_by_key(|row| Reverse(row.new.abs_diff(row.old)));
        rows
    }
}
