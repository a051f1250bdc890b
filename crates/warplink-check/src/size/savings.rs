//! What could be left out of a file, and how.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;
use serde::Serialize;
use warplink_formats::fatbin::{self, Entry, Kind};
use warplink_formats::host::Role;
use warplink_target::{Arch, ArchSuffix, Driver, Gpu};

use super::image::Image;
use super::measure::{File, Object};
use crate::gpus::{FIRST_WITH_ZSTD, Jit, Machine};
use crate::input::{Contents, Group, Scratches};
use crate::inventory::Unit;

/// About how many bytes of a file's images are compressed, to estimate what all would come to.
const SAMPLE_SIZE: u64 = 32 << 20;
/// Stands for the GPUs that do not exist yet, which can use only PTX.
const FUTURE_GPU: Arch = Arch::new(990, ArchSuffix::None);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SavingKind {
    CoveredArch,
    UnusedPtx,
    Compression,
    DebugInfo,
    DuplicateKernels,
    RelocatableCode,
    HostSymbols,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Saving {
    pub kind: SavingKind,
    /// Stored bytes.
    pub bytes: u64,
    /// Whether `bytes` rests on a sample, or on shares of compressed images.
    pub is_estimate: bool,
    pub what: String,
    pub how: String,
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    count: usize,
    /// For each architecture, how many of its images are spare and how many there are.
    archs: BTreeMap<(u32, String), [usize; 2]>,
}

#[derive(Default)]
pub struct Savings(BTreeMap<SavingKind, Tally>);

impl Savings {
    fn add(&mut self, kind: SavingKind, bytes: u64) -> &mut Tally {
        let tally = self.0.entry(kind).or_default();
        tally.bytes += bytes;
        tally.count += 1;
        tally
    }

    pub fn merge(&mut self, other: Savings) {
        for (kind, more) in other.0 {
            let tally = self.0.entry(kind).or_default();
            tally.bytes += more.bytes;
            tally.count += more.count;
            for (arch, [spare, all]) in more.archs {
                let counts = tally.archs.entry(arch).or_default();
                *counts = [counts[0] + spare, counts[1] + all];
            }
        }
    }

    pub fn into_list(self) -> Vec<Saving> {
        let found = self.0.into_iter().filter(|(_, tally)| tally.bytes > 0);
        let mut list: Vec<Saving> = found.map(|(kind, tally)| describe(kind, tally)).collect();
        list.sort_by_key(|saving| Reverse(saving.bytes));
        list
    }
}

fn describe(kind: SavingKind, Tally { bytes, count, archs }: Tally) -> Saving {
    let arch = |((_, name), [spare, all]): ((u32, String), [usize; 2])| match spare {
        0 => None,
        _ if spare == all => Some(name),
        _ => Some(format!("{name} ({spare} of {all})")),
    };
    let archs = archs.into_iter().filter_map(arch).collect::<Vec<_>>().join(", ");
    let zstd = Driver::for_cuda(FIRST_WITH_ZSTD);
    let (what, how) = match kind {
        SavingKind::CoveredArch => (
            format!("cubins that another covers: {archs}"),
            "drop their `-gencode`, unless kernels need that GPU's features or tuning".into(),
        ),
        SavingKind::UnusedPtx => (
            format!("PTX that no GPU would use: {archs}"),
            "drop its `-gencode code=compute_XY`, or its `+PTX`".into(),
        ),
        SavingKind::Compression => (
            "images that zstd would make smaller".into(),
            format!("`--compress-mode=size` or `warplink shrink --compress`; needs driver {zstd}"),
        ),
        SavingKind::DebugInfo => (
            "debug and line info in device code".into(),
            "build without `-G` and `-lineinfo`".into(),
        ),
        SavingKind::DuplicateKernels => (
            format!(
                "{count} extra cop{} of kernels that several objects hold",
                if count == 1 { "y" } else { "ies" }
            ),
            "instantiate each template in one file, or link with `-rdc=true`".into(),
        ),
        SavingKind::RelocatableCode => (
            "relocatable code left over from a device link".into(),
            "`warplink shrink --gpu` with the GPUs that the link was for".into(),
        ),
        SavingKind::HostSymbols => (
            "symbol tables and debug info of host code".into(),
            "`strip`, or link with `-s`".into(),
        ),
    };
    let is_estimate = matches!(
        kind,
        SavingKind::Compression | SavingKind::DebugInfo | SavingKind::DuplicateKernels
    );
    Saving { kind, bytes, is_estimate, what, how }
}

/// `file` has an object for each group of `contents`.
pub fn find(
    contents: &Contents<'_>,
    file: &File,
    strippable: u64,
    is_aarch64: bool,
    scratches: &Scratches,
) -> Savings {
    let mut savings = Savings::default();
    savings.add(SavingKind::HostSymbols, strippable);
    let has_link = contents.groups.iter().any(|group| group.role == Role::Linked);
    let is_left_over = |group: &Group<'_>| {
        group.role == Role::Relocatable && has_link && contents.loadable.is_some()
    };
    // A Jetson's CPU is an AArch64, so it cannot load any other file.
    let is_jetson = |gpu: &Gpu| gpu.examples().iter().any(|name| name.starts_with("Jetson"));
    let gpus = Gpu::all().filter(|gpu| is_aarch64 || !is_jetson(gpu)).chain([FUTURE_GPU.into()]);
    let machines: Vec<Machine> =
        gpus.map(|gpu| Machine::new(gpu, Some(Driver::FUTURE), Jit::default())).collect();
    let (mut seen, mut compressible) = (HashSet::new(), Vec::new());
    for (group, object) in contents.groups.iter().zip(&file.objects) {
        if is_left_over(group) {
            savings.add(SavingKind::RelocatableCode, object.stored() - object.framing.stored);
            continue;
        }
        if group.is_fatbin {
            add_spare_images(group.role, object, &machines, &mut savings);
        }
        let mut own = Vec::new();
        for (entry, image) in group.entries.iter().zip(&object.images) {
            savings.add(SavingKind::DebugInfo, image.debug.stored);
            if group.is_fatbin && entry.can_take_zstd() {
                compressible.push((group, entry, image.bytes.stored));
            }
            // A device link merges copies, and a program that loads its own images may need them.
            if matches!(group.role, Role::Registered | Role::Linked) {
                for kernel in &image.kernels {
                    let key = (entry.kind, entry.arch, kernel.symbol, kernel.code);
                    if seen.contains(&key) {
                        savings.add(SavingKind::DuplicateKernels, kernel.bytes.stored);
                    }
                    own.push(key);
                }
            }
        }
        seen.extend(own);
    }
    savings.add(SavingKind::Compression, gain_of_zstd(&compressible, scratches));
    savings
}

/// Finds the images of one fatbin that no GPU would pick, or that every GPU could do without.
fn add_spare_images(role: Role, object: &Object, machines: &[Machine], savings: &mut Savings) {
    let images = object.images.iter().map(|image| image.header.clone()).collect();
    let unit = Unit { role, is_fatbin: true, is_nvidias: false, images, kernels: Vec::new() };
    let picked = machines.iter().filter_map(|machine| machine.pick(&unit));
    let picked: HashSet<_> = picked.map(|(image, _)| (image.kind, image.arch)).collect();
    for image in &object.images {
        let (kind, arch) = (image.header.kind, image.header.arch);
        let is_known = machines.iter().any(|machine| machine.gpu == arch.into());
        let is_unpicked = is_known && !picked.contains(&(kind, arch));
        let (saving, name) = match kind {
            Kind::Ptx => (SavingKind::UnusedPtx, arch.compute_name()),
            Kind::Cubin => (SavingKind::CoveredArch, arch.to_string()),
            _ => continue,
        };
        let is_spare = is_unpicked || object.images.iter().any(|older| covers(older, image));
        let tally = savings.add(saving, if is_spare { image.bytes.stored } else { 0 });
        let counts = tally.archs.entry((arch.number(), name)).or_default();
        *counts = [counts[0] + usize::from(is_spare), counts[1] + 1];
    }
}

/// Whether an older cubin runs on the GPU of a newer one, and has all its kernels.
fn covers(older: &Image, newer: &Image) -> bool {
    let (old, new) = (older.header.arch, newer.header.arch);
    let has_all_kernels = || {
        let held: HashSet<u32> = older.kernels.iter().map(|kernel| kernel.symbol).collect();
        newer.kernels.iter().all(|kernel| held.contains(&kernel.symbol))
    };
    (older.header.kind, newer.header.kind) == (Kind::Cubin, Kind::Cubin)
        && old.number() < new.number()
        && (new.suffix() == ArchSuffix::None || new.suffix() == old.suffix())
        && old.runs_on(new.into()) == Some(true)
        && has_all_kernels()
}

/// Takes images with their stored sizes. Evenly spaced ones of each kind stand for the others.
fn gain_of_zstd(images: &[(&Group<'_>, &Entry<'_>, u64)], scratches: &Scratches) -> u64 {
    let of_kind = |kind| {
        let mut images: Vec<_> = images.iter().filter(|(_, entry, _)| entry.kind == kind).collect();
        images.sort_by_key(|(_, entry, _)| entry.size);
        let size: u64 = images.iter().map(|(_, entry, _)| entry.size).sum();
        let step = (size.div_ceil(SAMPLE_SIZE / 2) as usize).max(1);
        let gain = |run: &[&(&Group<'_>, &Entry<'_>, u64)]| {
            let (group, entry, stored) = *run[run.len() / 2];
            let compress = |image: &[u8]| Ok(fatbin::compress(image).ok());
            let frame = scratches.with_block(entry, &group.place, compress).ok()??;
            let all: u64 = run.iter().map(|(.., stored)| stored).sum();
            let saved = stored.saturating_sub(frame.len() as u64);
            Some((u128::from(all) * u128::from(saved) / u128::from(stored.max(1))) as u64)
        };
        images.par_chunks(step).filter_map(gain).sum::<u64>()
    };
    of_kind(Kind::Cubin) + of_kind(Kind::Ptx)
}
