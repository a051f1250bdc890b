//! The kernels and variables in each image of a file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::cubin::{Cubin, Preview};
use warplink_formats::fatbin::{Compression, Entry, Kind};
use warplink_formats::host::{Host, Role};
use warplink_formats::{launch, ptx};
use warplink_target::{Arch, ArchSuffix, Driver, Gpu, Version};

use crate::input::{Group, Scratches, damaged, ptx_text};

/// Stands for the kernels of a fatbin in which no image can be read, such as one of LTO-IR.
const UNREADABLE: &str = "(code whose kernels cannot be listed)";

#[derive(Clone, Debug)]
pub struct Image {
    pub kind: Kind,
    pub arch: Arch,
    pub compression: Compression,
    pub concatenated: bool,
    /// The `.version` of PTX, which is what the driver goes by, not the fatbin's header.
    pub ptx: Version,
    /// The major version of the CUDA that made it.
    pub cuda: Option<u32>,
    /// Whether it is relocatable, or uses symbols that neither it nor the driver defines.
    pub unlinked: bool,
    source_arch: u32,
    signature: Option<[u8; 24]>,
    /// Sorted indices into [`Inventory::names`]; `None` when the image was not read.
    pub kernels: Option<Vec<u32>>,
    /// Those that can only trap. Of a large cubin this is known only if it was read in full.
    pub traps: Vec<u32>,
}

impl Image {
    /// What the fatbin's header says of an image.
    pub fn unread(entry: &Entry<'_>) -> Image {
        Image {
            kind: entry.kind,
            arch: entry.arch,
            compression: entry.compression,
            concatenated: entry.is_concatenated(),
            ptx: entry.version,
            cuda: None,
            unlinked: false,
            signature: None,
            source_arch: entry.arch.number(),
            kernels: None,
            traps: Vec::new(),
        }
    }

    /// A fatbin's header may lack the `a` or `f` that the image itself has.
    pub fn narrow_to(&mut self, own: Arch) {
        if own.number() == self.arch.number() && self.arch.suffix() == ArchSuffix::None {
            self.arch = own;
        }
    }
}

/// A fatbin, or an image alone.
#[derive(Clone, Debug)]
pub struct Unit {
    pub role: Role,
    pub is_fatbin: bool,
    /// Whether it is known to be a part of one of NVIDIA's libraries.
    pub is_nvidias: bool,
    pub images: Vec<Image>,
    /// The kernels of all its images, sorted.
    pub kernels: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub names: Vec<Box<str>>,
    pub units: Vec<Unit>,
    /// The kernels that host code registers and no image holds.
    pub absent: Vec<u32>,
    variables: HashSet<u64>,
}

/// What the loader's model needs to know of a file's device code. Names are kept as hashes, so
/// that those of a whole environment fit in little memory.
#[derive(Debug, Default)]
pub struct Registered {
    kernels: HashSet<u64>,
    variables: HashSet<u64>,
    /// Each architecture, with the virtual one that it was compiled from.
    pub archs: BTreeSet<(u32, u32)>,
    pub cuda: Option<u32>,
}

impl Registered {
    /// With nothing known of the images.
    pub fn named(kernels: &[&str], variables: &[&str]) -> Registered {
        let [kernels, variables] =
            [kernels, variables].map(|names| names.iter().map(|n| hash(n.as_bytes())).collect());
        Registered { kernels, variables, ..Registered::default() }
    }

    pub fn is_kernel(&self, name: &[u8]) -> bool {
        self.kernels.contains(&hash(name))
    }

    pub fn is_variable(&self, name: &[u8]) -> bool {
        self.variables.contains(&hash(name))
    }
}

fn hash(name: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name);
    hasher.finish()
}

#[derive(Default)]
struct Names {
    kernels: HashMap<Box<str>, u32>,
    variables: HashSet<u64>,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        let next = self.kernels.len() as u32;
        self.kernels.get(name).copied().unwrap_or_else(|| {
            self.kernels.insert(name.into(), next);
            next
        })
    }

    fn into_list(self) -> (Vec<Box<str>>, HashSet<u64>) {
        let mut list = vec![Box::default(); self.kernels.len()];
        self.kernels.into_iter().for_each(|(name, number)| list[number as usize] = name);
        (list, self.variables)
    }
}

impl Inventory {
    /// Reads every image. The input of a finished device link is read only if its fatbins differ
    /// in their architectures; otherwise the link's result tells as much. The cubins that
    /// `gpus` would run are read in full.
    pub fn read(
        groups: &[Group<'_>],
        gpus: &[Gpu],
        scratches: &Scratches,
    ) -> Result<Inventory, Diagnostic> {
        let targets = |group: &Group<'_>| -> HashSet<_> {
            group.entries.iter().map(|entry| (entry.kind, entry.arch)).collect()
        };
        let mut relocatable = groups.iter().filter(|g| g.role == Role::Relocatable).map(targets);
        let first = relocatable.next();
        let skip_relocatable =
            groups.iter().any(|g| g.role == Role::Linked && !g.entries.is_empty())
                && relocatable.all(|other| Some(other) == first);

        let names = Mutex::new(Names::default());
        let first_object = groups.iter().position(|group| group.role == Role::Relocatable);
        let unit = |(index, group): (usize, &Group<'_>)| {
            let blocks: Vec<_> = group.blocks().collect();
            let skips = |block: &[Entry<'_>]| {
                // One object's PTX is read all the same, for its version.
                let is_sample = Some(index) == first_object && block[0].kind == Kind::Ptx;
                skip_relocatable && group.role == Role::Relocatable && !is_sample
            };
            let read = |block| read_block(group, block, skips(block), scratches, &names);
            let cubins = || blocks.iter().copied().filter(|block| is_worth_previewing(block));
            let closest = |gpu: &Gpu| {
                let fitting = cubins().filter(|block| block[0].arch.runs_on(*gpu) == Some(true));
                fitting.map(|block| block[0].arch.number()).max()
            };
            let wanted: Vec<u32> = gpus.iter().filter_map(closest).collect();
            let is_wanted = |block: &[Entry<'_>]| wanted.contains(&block[0].arch.number());
            // One cubin is read in full, and the others are held against it.
            let model = cubins().min_by_key(|block| (!is_wanted(block), block[0].size));
            let model = model.map(|block| Ok((block, read(block)?)));
            let model: Option<(_, Vec<Image>)> = model.transpose()?;
            let images: Vec<_> = (blocks.par_iter())
                .map(|&block| match &model {
                    Some((own, images)) if std::ptr::eq(*own, block) => Ok(images.clone()),
                    Some((_, images)) if is_worth_previewing(block) && !is_wanted(block) => {
                        let like = like(&images[0], group, &block[0], scratches, &names);
                        like.map_or_else(|| read(block), |image| Ok(vec![image]))
                    }
                    _ => read(block),
                })
                .collect();
            let images = images.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
            Ok(Unit::new(group, images, &names))
        };
        let units: Vec<_> = groups.par_iter().enumerate().map(unit).collect();
        let mut units = units.into_iter().collect::<Result<Vec<Unit>, Diagnostic>>()?;
        // A device link with no image stands for the kernels of its objects, which the driver links.
        let objects = units.iter().filter(|unit| unit.role == Role::Relocatable);
        let linked: BTreeSet<u32> = objects.flat_map(|unit| &unit.kernels).copied().collect();
        for unit in units.iter_mut().filter(|u| u.role == Role::Linked && u.images.is_empty()) {
            unit.kernels = linked.iter().copied().collect();
        }
        let (names, variables) =
            names.into_inner().unwrap_or_else(PoisonError::into_inner).into_list();
        Ok(Inventory { names, units, absent: Vec::new(), variables })
    }

    /// Adds the kernels that `host` registers and that none of `groups`, its images, holds.
    pub fn add_absent(
        &mut self,
        host: &Host<'_>,
        groups: &[Group<'_>],
        scratches: &Scratches,
    ) -> Result<(), Diagnostic> {
        let entries = groups
            .iter()
            .filter(|group| group.role != Role::Embedded)
            .flat_map(|group| &group.entries);
        if !host.has_device_sections()
            || entries.clone().any(|entry| !is_readable(entry.kind, entry.compression))
        {
            return Ok(());
        }
        let held: HashSet<&str> = self.names.iter().map(|name| &**name).collect();
        let mut absent = host.registered_kernels(|name| held.contains(name));
        // A fatbin that `shrink` or nvprune has emptied no longer lists its kernels.
        let emptied = |role| self.units.iter().position(|u| u.role == role && u.images.is_empty());
        let (pruned, pruned_object) = (emptied(Role::Registered), emptied(Role::Relocatable));
        if pruned.is_none() && pruned_object.is_some() {
            return Ok(());
        }
        if let Some(pruned) = pruned {
            self.units[pruned].kernels = self.registered_too_often(&absent);
        }
        absent.retain(|name| !held.contains(name) && !is_device_runtime(name));
        // A device link drops the kernels that nothing launches, though their objects register them.
        for object in groups.iter().filter(|group| group.role == Role::Relocatable) {
            if !absent.is_empty() {
                let before = Inventory::read(std::slice::from_ref(object), &[], scratches)?;
                let before: HashSet<&str> = before.names.iter().map(|name| &**name).collect();
                absent.retain(|name| !before.contains(name));
            }
        }
        let list = pruned.map_or(&mut self.absent, |pruned| &mut self.units[pruned].kernels);
        for name in BTreeSet::from_iter(absent) {
            list.push(self.names.len() as u32);
            self.names.push(name.into());
        }
        Ok(())
    }

    /// The kernels that come more often among `registrations` than their fatbins can account for.
    fn registered_too_often(&self, registrations: &[&str]) -> Vec<u32> {
        let mut left: HashMap<&str, usize> = HashMap::new();
        registrations.iter().for_each(|name| *left.entry(name).or_default() += 1);
        let objects = self.units.iter().filter(|unit| unit.role == Role::Relocatable).count();
        for unit in &self.units {
            let copies = match unit.role {
                Role::Registered => 1,
                Role::Linked => objects,
                _ => 0,
            };
            for kernel in &unit.kernels {
                let count = left.entry(&self.names[*kernel as usize]).or_default();
                *count = count.saturating_sub(copies);
            }
        }
        let is_left = |name: &str| left.get(name).is_some_and(|count| *count > 0);
        (0..self.names.len() as u32)
            .filter(|kernel| is_left(&self.names[*kernel as usize]))
            .collect()
    }

    /// For each kernel, whether only NVIDIA's fatbins have it.
    pub fn nvidias_kernels(&self) -> Vec<bool> {
        let mut is_nvidias = vec![false; self.names.len()];
        for wanted in [true, false] {
            let units = self.units.iter().filter(|unit| unit.is_nvidias == wanted);
            units
                .flat_map(|unit| &unit.kernels)
                .for_each(|kernel| is_nvidias[*kernel as usize] = wanted);
        }
        is_nvidias
    }

    /// Joins files of which a program picks one, such as a cubin for each architecture.
    pub fn pool(parts: Vec<Inventory>) -> Inventory {
        let (mut names, mut units) = (Names::default(), Vec::new());
        for part in parts {
            let numbers: Vec<u32> = part.names.iter().map(|name| names.number(name)).collect();
            for mut unit in part.units {
                let lists = unit
                    .images
                    .iter_mut()
                    .flat_map(|image| image.kernels.iter_mut().chain([&mut image.traps]));
                for list in lists.chain([&mut unit.kernels]) {
                    list.iter_mut().for_each(|kernel| *kernel = numbers[*kernel as usize]);
                    list.sort_unstable();
                }
                // An object's code is meant to be linked, which is no doubt about it.
                if unit.role == Role::Relocatable {
                    unit.images.iter_mut().for_each(|image| image.unlinked = false);
                }
                units.push(Unit { role: Role::Embedded, ..unit });
            }
        }
        Inventory { names: names.into_list().0, units, ..Inventory::default() }
    }

    pub fn registered(&self) -> Registered {
        let units =
            || self.units.iter().filter(|u| u.role != Role::Embedded && !u.kernels.is_empty());
        let images =
            || units().filter(|unit| unit.role != Role::Relocatable).flat_map(|u| &u.images);
        let kernels = units().flat_map(|unit| &unit.kernels);
        Registered {
            kernels: kernels.map(|kernel| hash(self.names[*kernel as usize].as_bytes())).collect(),
            variables: self.variables.clone(),
            archs: images().map(|image| (image.arch.number(), image.source_arch)).collect(),
            cuda: images().filter_map(|image| image.cuda).max(),
        }
    }
}

impl Unit {
    /// Reads only the images that are `wanted`, and goes by the headers of the others. The numbers
    /// of its kernels mean nothing outside the unit.
    pub fn skim(
        group: &Group<'_>,
        wanted: impl Fn(&Entry<'_>) -> bool,
        scratches: &Scratches,
    ) -> Result<Unit, Diagnostic> {
        let (names, mut images) = (Mutex::default(), Vec::new());
        for block in group.blocks() {
            images.extend(read_block(group, block, !block.iter().any(&wanted), scratches, &names)?);
        }
        Ok(Unit::new(group, images, &names))
    }

    fn new(group: &Group<'_>, images: Vec<Image>, names: &Mutex<Names>) -> Unit {
        let mut kernels: Vec<u32> =
            images.iter().flat_map(|i| &i.kernels).flatten().copied().collect();
        kernels.sort_unstable();
        kernels.dedup();
        let opaque = |image: &Image| !is_readable(image.kind, image.compression);
        if group.role != Role::Embedded && !images.is_empty() && images.iter().all(opaque) {
            kernels.push(names.lock().unwrap_or_else(PoisonError::into_inner).number(UNREADABLE));
        }
        Unit { role: group.role, is_fatbin: group.is_fatbin, is_nvidias: false, images, kernels }
    }
}

pub fn is_readable(kind: Kind, compression: Compression) -> bool {
    matches!(kind, Kind::Cubin | Kind::Ptx) && compression != Compression::Opaque
}

/// A small image takes no time to read in full, which also shows any damage in it.
fn is_worth_previewing(block: &[Entry<'_>]) -> bool {
    matches!(block, [entry] if entry.kind == Kind::Cubin && entry.compression == Compression::Zstd && entry.size > 256 << 10)
}

/// The image of `entry`, if its start shows that it is `model` built for another architecture.
fn like(
    model: &Image,
    group: &Group<'_>,
    entry: &Entry<'_>,
    scratches: &Scratches,
    names: &Mutex<Names>,
) -> Option<Image> {
    if model.source_arch != model.arch.number() {
        return None;
    }
    let expected = model.kernels.as_ref()?;
    let matches = |block: &mut [u8]| {
        let mut preview = Preview::default();
        let start = entry.decompress_start(block, |start| preview.is_complete(start))?;
        if Preview::signature(start) != model.signature {
            return None;
        }
        let kernels = preview.kernel_names(start)?;
        let names = names.lock().unwrap_or_else(PoisonError::into_inner);
        let own = kernels.into_iter().filter(|name| !is_device_runtime(name));
        let mut numbers: Vec<u32> =
            own.map(|name| names.kernels.get(name).copied()).collect::<Option<_>>()?;
        numbers.sort_unstable();
        (numbers == *expected).then_some(())
    };
    scratches.with_room(entry, &group.place, |block| Ok(matches(block))).ok()??;
    Some(Image {
        arch: entry.arch,
        source_arch: entry.arch.number(),
        traps: Vec::new(),
        ..model.clone()
    })
}

fn read_block(
    group: &Group<'_>,
    entries: &[Entry<'_>],
    skip: bool,
    scratches: &Scratches,
    names: &Mutex<Names>,
) -> Result<Vec<Image>, Diagnostic> {
    let mut images: Vec<Image> = entries.iter().map(Image::unread).collect();
    if skip || !is_readable(entries[0].kind, entries[0].compression) {
        return Ok(images);
    }
    let read = scratches.with_block(&entries[0], &group.place, |block| {
        entries.iter().zip(&mut images).try_for_each(|(entry, image)| {
            read_image(entry.within(block), image, names).map_err(|error| {
                let cause = format!("in its {} {}, {error}", entry.arch, entry.kind);
                damaged(&group.place, &cause)
            })
        })
    });
    match read {
        // A program may keep fragments, or decode its own images, before the driver sees them.
        Err(error) if group.role == Role::Embedded && error.code == codes::DAMAGED_INPUT => {
            Ok(images)
        }
        other => other.map(|()| images),
    }
}

fn read_image(
    bytes: &[u8],
    image: &mut Image,
    names: &Mutex<Names>,
) -> warplink_formats::Result<()> {
    let text;
    let traps: Vec<&str>;
    let (kernels, variables) = if image.kind == Kind::Ptx {
        text = ptx_text(bytes);
        let module = ptx::Module::parse(&text)?;
        image.ptx = module.version;
        image.narrow_to(module.arch);
        image.unlinked = module.items.iter().any(is_import);
        image.cuda = Driver::for_ptx(module.version).cuda().map(|cuda| cuda.major);
        let variables =
            module.items.iter().filter(|i| i.kind == ptx::Kind::Variable && i.is_definition());
        traps = module
            .kernels()
            .filter(|one| launch::of_ptx(one).only_traps)
            .map(|one| one.name)
            .collect();
        (module.kernels().map(|kernel| kernel.name).collect(), variables.map(|v| v.name).collect())
    } else {
        let cubin = Cubin::parse(bytes)?;
        image.cuda = cubin.toolkit.map(|toolkit| toolkit.major);
        image.source_arch = cubin.source_arch();
        image.narrow_to(cubin.arch);
        image.unlinked = cubin.relocatable;
        image.signature = Preview::signature(bytes);
        let (kernels, launches) = (cubin.kernel_names()?, launch::of_cubin(bytes)?);
        let only_traps =
            |name: &&str| launches.get(name.as_bytes()).is_some_and(|one| one.only_traps);
        traps = kernels.iter().copied().filter(only_traps).collect();
        (kernels, cubin.variable_names()?)
    };
    let mut names = names.lock().unwrap_or_else(PoisonError::into_inner);
    names.variables.extend(variables.iter().map(|name| hash(name.as_bytes())));
    let own = kernels.into_iter().filter(|name| !is_device_runtime(name));
    let mut numbers: Vec<u32> = own.map(|name| names.number(name)).collect();
    numbers.sort_unstable();
    image.kernels = Some(numbers);
    image.traps = traps.iter().filter_map(|name| names.kernels.get(*name).copied()).collect();
    image.traps.sort_unstable();
    Ok(())
}

/// `.extern .shared` is how PTX spells dynamic shared memory.
fn is_import(item: &ptx::Item<'_>) -> bool {
    let from_driver = matches!(item.name, "vprintf" | "malloc" | "free" | "__assertfail")
        || item.name == "cudaGraphSetConditional"
        || item.name.starts_with("__cuda_syscall");
    item.linkage == ptx::Linkage::Extern && !item.text.starts_with(".shared") && !from_driver
}

/// libcudadevrt's helpers, which come for every architecture and would hide that a file's own
/// kernels have no image.
fn is_device_runtime(kernel: &str) -> bool {
    kernel.contains("16memcpy_3d_device") || kernel.contains("16memset_3d_device")
}
