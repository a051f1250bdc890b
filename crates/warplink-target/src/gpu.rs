//! GPUs, and the code that runs on each.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::{Arch, ArchSuffix, Driver, ParseError, Version};

/// Compute capabilities and their products, from NVIDIA's "CUDA GPU Compute Capability" list. The
/// first names of each row serve as its examples.
const PRODUCTS: &[(u32, &str)] = &[
    (35, "K40, K20"),
    (37, "K80"),
    (50, "M10, GTX 750, 940MX, MX110, MX130, K620, K1200, K2200, M1200"),
    (52, "M40, GTX 980, M60, GTX 970, GTX 960, GTX 950, M2000, M4000, M5000, M6000"),
    (53, "Jetson Nano, Jetson TX1"),
    (60, "P100, GP100"),
    (
        61,
        "P40, GTX 1080, P4, GTX 1070, GTX 1060, GTX 1050, TITAN Xp, GT 1030, MX150, MX230, MX250, \
         MX330, MX350, P400, P500, P520, P600, P620, P1000, P2000, P2200, P3000, P3200, P4000, \
         P4200, P5000, P5200, P6000",
    ),
    (62, "Jetson TX2"),
    (70, "V100, TITAN V, V100S, GV100"),
    (72, "Jetson Xavier, Xavier"),
    (
        75,
        "T4, RTX 2080, T4G, RTX 2070, RTX 2060, GTX 1660, GTX 1650, GTX 1630, TITAN RTX, \
         Quadro RTX, MX450, MX550, T400, T500, T550, T600, T1000, T1200, T2000",
    ),
    (80, "A100, A30, A800"),
    (
        86,
        "A10, RTX 3090, A10G, A40, A16, A2, RTX 3080, RTX 3070, RTX 3060, RTX 3050, A6000, A5500, \
         A5000, A4500, A4000, A3000, A2000, A1000, A500, A400, RTX 2050, MX570",
    ),
    (87, "Jetson Orin, Orin"),
    (89, "L4, RTX 4090, L40, L40S, L20, L2, RTX 4080, RTX 4070, RTX 4060, RTX 4050, Ada"),
    (90, "H100, H200, GH200, H800, H20"),
    (100, "B200, GB200, B100"),
    (103, "B300, GB300"),
    (107, "Rubin"),
    (110, "Jetson Thor, Thor"),
    (120, "RTX 5090, RTX PRO 6000, RTX 5080, RTX 5070, RTX 5060, RTX 5050, RTX PRO, 6000D"),
    (121, "DGX Spark, GB10"),
];

/// Tegra chips that share a major version with other GPUs.
const TEGRA: [u32; 6] = [32, 53, 62, 72, 87, 101];

/// A GPU, known by its compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "String")]
pub struct Gpu {
    number: u32,
}

impl Gpu {
    /// The capabilities that have products, oldest first.
    pub fn all() -> impl Iterator<Item = Gpu> {
        PRODUCTS.iter().map(|(number, _)| Gpu { number: *number })
    }

    /// Up to two products with this capability.
    pub fn examples(self) -> Vec<&'static str> {
        let row = PRODUCTS.iter().find(|(number, _)| *number == self.number);
        let mut names: Vec<_> =
            row.iter().flat_map(|(_, names)| names.split(", ")).take(2).collect();
        names.dedup_by(|short, long| long.ends_with(*short));
        names
    }

    pub fn arch(self) -> Arch {
        Arch::new(self.number, ArchSuffix::None)
    }

    /// The first driver for this GPU, which is the first whose PTX can name it; `None` when that is not known.
    pub fn first_driver(self) -> Option<Driver> {
        match self.number {
            // Their PTX version is CUDA 12.7's, which had a driver and no toolkit.
            100 | 101 => Some(Driver::for_cuda(Version::new(12, 8))),
            _ => self.arch().first_ptx().map(Driver::for_ptx),
        }
    }

    /// The last driver for a GPU whose support has ended ("CUDA Toolkit, Driver, and Architecture
    /// Matrix" in NVIDIA's data center driver guide).
    pub fn last_driver(self) -> Option<Driver> {
        match self.number {
            ..50 => Some(Driver::for_cuda(Version::new(11, 4))),
            50..75 => Some(Driver::for_cuda(Version::new(13, 0))),
            _ => None,
        }
    }

    /// The last major version of CUDA that compiles for a GPU whose support has ended (the same
    /// matrix).
    pub fn last_toolkit(self) -> Option<u32> {
        match self.number {
            ..30 => Some(8),
            30..35 => Some(10),
            35..50 => Some(11),
            50..75 => Some(12),
            _ => None,
        }
    }

    /// The advice for the owner of a GPU that current toolkits have dropped. Code for a newer
    /// architecture would not run on it, so the cure is an older toolkit.
    pub fn older_toolkit_advice(self) -> Option<String> {
        let major = self.last_toolkit()?;
        Some(format!(
            "use CUDA {major}, the last to compile for {self}: install it and set CUDA_HOME"
        ))
    }
}

impl Arch {
    /// Whether a cubin for this architecture runs on `gpu` ("Binary Compatibility" in the CUDA
    /// Programming Guide). `None` for another chip's cubin on a Tegra chip, where nothing is
    /// promised. A Tegra chip's own cubin runs on no other.
    pub fn runs_on(self, gpu: Gpu) -> Option<bool> {
        let (own, theirs) = (self.number(), gpu.number);
        if own == theirs {
            Some(true)
        } else if renamed(own, theirs) {
            None
        } else if self.suffix() == ArchSuffix::Specific
            || own / 10 != theirs / 10
            || own > theirs
            || TEGRA.contains(&own)
        {
            Some(false)
        } else if TEGRA.contains(&theirs) {
            None
        } else {
            Some(true)
        }
    }

    /// Whether the driver can compile PTX for this target for `gpu` (`.target` in the PTX manual).
    pub fn compiles_for(self, gpu: Gpu) -> Option<bool> {
        match self.suffix() {
            ArchSuffix::None => Some(self.number() <= gpu.number),
            ArchSuffix::Family | ArchSuffix::Specific => self.runs_on(gpu),
        }
    }
}

/// CUDA 13 calls sm_110 what CUDA 12 called sm_101.
fn renamed(one: u32, other: u32) -> bool {
    (one.min(other), one.max(other)) == (101, 110)
}

/// Upper-case runs of letters and of digits, so that `rtx4090` and `RTX 4090` agree.
fn words(name: &str) -> String {
    let mut words = String::from(" ");
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let word = word.to_ascii_uppercase();
        match ["RTX", "GTX"].into_iter().find(|brand| word.starts_with(brand) && word.len() > 3) {
            Some(brand) => words += &format!("{brand} {} ", word[3..].trim_end_matches("TI")),
            None => words += &format!("{word} "),
        }
    }
    words
}

/// Reads any spelling of an architecture, or a product as `nvidia-smi` names it.
impl FromStr for Gpu {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if let Ok(arch) = text.parse::<Arch>() {
            return Ok(arch.into());
        }
        let given = words(text);
        // From the newest, because an Orin Nano is not a Jetson Nano.
        let row = PRODUCTS
            .iter()
            .rfind(|(_, names)| names.split(", ").any(|name| given.contains(&words(name))));
        row.map(|(number, _)| Gpu { number: *number }).ok_or_else(|| {
            ParseError(format!(
                "`{text}` is not a known GPU; give its architecture, such as sm_90, which \
                 `nvidia-smi --query-gpu=compute_cap --format=csv` prints"
            ))
        })
    }
}

/// The GPU that code for this architecture was made for.
impl From<Arch> for Gpu {
    fn from(arch: Arch) -> Gpu {
        Gpu { number: arch.number() }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arch().fmt(f)
    }
}

impl From<Gpu> for String {
    fn from(gpu: Gpu) -> String {
        gpu.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_found_by_whole_words() {
        for (name, arch) in [
            ("h100", "sm_90"),
            ("NVIDIA H100 80GB HBM3", "sm_90"),
            ("A100-SXM4-40GB", "sm_80"),
            ("A10", "sm_86"),
            ("rtx4090", "sm_89"),
            ("rtx3080ti", "sm_86"),
            ("RTX A6000", "sm_86"),
            ("RTX 6000 Ada Generation", "sm_89"),
            ("Jetson Orin Nano", "sm_87"),
            ("9.0a", "sm_90"),
            ("NVIDIA RTX A1000 6GB Laptop GPU", "sm_86"),
            ("RTX A3000 Laptop GPU", "sm_86"),
            ("GeForce RTX 2050", "sm_86"),
            ("NVIDIA RTX 6000D", "sm_120"),
            ("T1000 8GB", "sm_75"),
            ("Quadro P4000", "sm_61"),
            ("GeForce MX450", "sm_75"),
            ("Quadro RTX 4000", "sm_75"),
            ("RTX 2000 Ada Generation Laptop GPU", "sm_89"),
        ] {
            assert_eq!(name.parse::<Gpu>().unwrap().to_string(), arch, "{name}");
        }
        for name in ["", "RTX", "A1000000", "MI300"] {
            assert!(name.parse::<Gpu>().is_err(), "{name}");
        }
    }

    #[test]
    fn suffixes_narrow_where_code_runs() {
        let (yes, no) = (Some(true), Some(false));
        for (arch, gpu, cubin, ptx) in [
            ("80", "86", yes, yes),
            ("86", "80", no, no),
            ("80", "90", no, yes),
            ("80", "87", None, yes),
            ("87", "89", no, yes),
            ("90a", "90", yes, yes),
            ("90a", "100", no, no),
            ("100a", "103", no, no),
            ("100f", "103", yes, yes),
            ("103f", "100", no, no),
            ("100f", "120", no, no),
        ] {
            let (arch, gpu) = (arch.parse::<Arch>().unwrap(), gpu.parse().unwrap());
            assert_eq!(
                (arch.runs_on(gpu), arch.compiles_for(gpu)),
                (cubin, ptx),
                "{arch} on {gpu}"
            );
        }
    }
}
