//! Shares the bytes of one image out among its kernels.
//!
//! Debug info and variables get the share that they have of the decompressed image. The rest goes
//! to the functions in proportion to their code, since a function's names, attributes and headers
//! come and go with it.

use std::ops::Add;

use foldhash::HashMap;
use object::LittleEndian as Le;
use object::elf::SHT_STRTAB;
use warplink_formats::cubin::{self, Cubin};
use warplink_formats::fatbin::{Entry, Kind};
use warplink_formats::ptx;

use super::names::Symbols;
use crate::input::ptx_text;
use crate::inventory;

#[derive(Clone, Copy, Debug, Default)]
pub struct Bytes {
    pub stored: u64,
    /// Once decompressed.
    pub size: u64,
}

impl Add for Bytes {
    type Output = Bytes;

    fn add(self, other: Bytes) -> Bytes {
        Bytes { stored: self.stored + other.stored, size: self.size + other.size }
    }
}

#[derive(Debug)]
pub struct Kernel {
    pub symbol: u32,
    /// The size of its own machine code or PTX.
    pub code: u32,
    pub bytes: Bytes,
}

#[derive(Debug)]
pub struct Image {
    /// Such as `sm_90 cubin`.
    pub label: String,
    pub header: inventory::Image,
    /// The sum of the shares that follow.
    pub bytes: Bytes,
    pub kernels: Vec<Kernel>,
    pub debug: Bytes,
    /// Variables, and functions that are not kernels.
    rest: Bytes,
    unread: Bytes,
}

/// How many bytes of an image each of its parts has, before what they have in common is added.
#[derive(Default)]
struct Weights {
    kernels: Vec<(u32, u64)>,
    functions: u64,
    variables: u64,
    debug: u64,
    /// The tables of names, which repeat each name many times and compress to almost nothing.
    names: u64,
}

impl Image {
    pub fn unread(entry: &Entry<'_>, label: String, stored: u64) -> Image {
        let (bytes, none) = (Bytes { stored, size: entry.size }, Bytes::default());
        let header = inventory::Image::unread(entry);
        Image { label, header, bytes, kernels: Vec::new(), debug: none, rest: none, unread: bytes }
    }

    /// Shares the image's bytes out by its `contents`.
    pub fn read(&mut self, contents: &[u8], symbols: &Symbols) -> warplink_formats::Result<()> {
        let weights = if self.header.kind == Kind::Ptx {
            let text = ptx_text(contents);
            let module = ptx::Module::parse(&text)?;
            self.header.narrow_to(module.arch);
            weigh_ptx(&module, symbols)
        } else {
            let cubin = Cubin::parse(contents)?;
            self.header.narrow_to(cubin.arch);
            weigh_cubin(&cubin, symbols)?
        };
        let Bytes { stored, size } = self.bytes;
        let compressible = if stored < size { weights.names } else { 0 };
        let stored = weights.share(stored, size.saturating_sub(compressible));
        let shares = stored.into_iter().zip(weights.share(size, size));
        let mut shares = shares.map(|(stored, size)| Bytes { stored, size });
        let mut next = || shares.next().unwrap_or_default();
        (self.unread, self.debug, self.rest) = (Bytes::default(), next(), next() + next());
        let kernel = |&(symbol, code)| Kernel { symbol, code: code as u32, bytes: next() };
        self.kernels = weights.kernels.iter().map(kernel).collect();
        Ok(())
    }

    /// The shares that belong to no kernel, with their names.
    pub fn remainders(&self) -> [(&'static str, Bytes); 3] {
        [
            ("(debug and line info)", self.debug),
            ("(variables and other functions)", self.rest),
            ("(images that only NVIDIA's tools can read)", self.unread),
        ]
    }
}

impl Weights {
    /// Divides `total` among the debug info, the variables, the other functions and each kernel, in
    /// that order, for an image that weighs `whole`.
    fn share(&self, total: u64, whole: u64) -> Vec<u64> {
        let code = || [self.functions].into_iter().chain(self.kernels.iter().map(|one| one.1));
        let rest = whole.saturating_sub(self.debug + self.variables).max(1);
        let mut shares = apportion(total, &[self.debug, self.variables, rest]);
        if code().any(|weight| weight > 0) {
            let rest = shares.pop().unwrap_or_default();
            shares.extend(apportion(rest, &code().collect::<Vec<_>>()));
        }
        shares
    }
}

/// Whole numbers in proportion to `weights` that add up to `total`, unless all weights are zero.
pub fn apportion(total: u64, weights: &[u64]) -> Vec<u64> {
    let sum = weights.iter().map(|weight| u128::from(*weight)).sum::<u128>().max(1);
    let (mut reached, mut given) = (0, 0);
    let share = |weight: &u64| {
        reached += u128::from(*weight);
        let until = (u128::from(total) * reached / sum) as u64;
        until - std::mem::replace(&mut given, until)
    };
    weights.iter().map(share).collect()
}

fn weigh_cubin(cubin: &Cubin<'_>, symbols: &Symbols) -> warplink_formats::Result<Weights> {
    let (mut weights, mut code) = (Weights::default(), HashMap::default());
    for section in cubin::File::of(cubin)?.sections {
        let (size, kind) = (section.data.len() as u64, section.header.sh_type.get(Le));
        // From sm_100 on, much is there a second time, in a form that the driver can finish.
        let name = section.name.strip_prefix(b".nv.merc").unwrap_or(section.name);
        let subject = name.strip_prefix(b".rela").or(name.strip_prefix(b".rel")).unwrap_or(name);
        if let Some(function) = section.name.strip_prefix(b".text.") {
            *code.entry(function).or_default() += size;
        } else if is_debug(subject) {
            weights.debug += size;
        } else if kind == SHT_STRTAB {
            weights.names += size;
        } else if is_variables(name) {
            weights.variables += size;
        }
    }
    let names = cubin.kernel_names()?;
    let sizes = names.iter().map(|name| code.remove(name.as_bytes()).unwrap_or(0));
    weights.kernels = symbols.numbers(names.iter().copied()).into_iter().zip(sizes).collect();
    weights.functions = code.values().sum();
    Ok(weights)
}

/// Every cubin has `.debug_frame`, whatever its flags.
fn is_debug(section: &[u8]) -> bool {
    (section.starts_with(b".debug_") && section != b".debug_frame")
        || section.starts_with(b".nv_debug")
}

fn is_variables(section: &[u8]) -> bool {
    matches!(section, b".nv.global.init" | b".nv.constant3" | b".nv.constant.user")
}

fn weigh_ptx(module: &ptx::Module<'_>, symbols: &Symbols) -> Weights {
    let (mut weights, mut kernels) = (Weights::default(), Vec::new());
    let has_lines = module.items.iter().any(|item| item.kind == ptx::Kind::File);
    for item in &module.items {
        let is_line = |line: &&str| {
            line.trim_start().strip_prefix(".loc").is_some_and(|rest| rest.starts_with([' ', '\t']))
        };
        let lines = if has_lines {
            item.text.split_inclusive('\n').filter(is_line).map(str::len).sum()
        } else {
            0
        };
        let size = (item.text.len() - lines) as u64;
        weights.debug += lines as u64;
        match item.kind {
            ptx::Kind::Kernel if item.is_definition() => kernels.push((item.name, size)),
            ptx::Kind::Function if item.is_definition() => weights.functions += size,
            ptx::Kind::Variable => weights.variables += size,
            ptx::Kind::File | ptx::Kind::Section => weights.debug += size,
            _ => {}
        }
    }
    let numbers = symbols.numbers(kernels.iter().map(|(name, _)| *name));
    weights.kernels = numbers.into_iter().zip(kernels.iter().map(|(_, size)| *size)).collect();
    weights
}
