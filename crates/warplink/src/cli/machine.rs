//! The values of `--gpu` and `--driver`, among which `native` stands for this machine's own.

use std::str::FromStr;

use warplink::Diagnostic;
use warplink::check::{Driver, Gpu};
use warplink_check::observed::driver_library;
use warplink_diagnostic::error;
use warplink_toolchain::{installed_driver, installed_gpus};

fn is_native(word: &str) -> bool {
    word.trim().eq_ignore_ascii_case("native")
}

/// Why this machine does not answer. A stub that hides the driver is the better explanation.
fn no_answer(option: &str, example: &str, why: &str) -> Diagnostic {
    let fault = driver_library().and_then(|(_, fault)| fault).filter(Diagnostic::is_error);
    fault.unwrap_or_else(|| {
        error!(NO_GPU, "cannot use `{option} native`: {why}")
            .help(format!("name the one to check for, as in `{option} {example}`"))
    })
}

#[derive(Clone, Default)]
pub struct GpuList {
    named: Vec<Gpu>,
    has_native: bool,
}

/// Takes a list of architectures in any spelling, such as `TORCH_CUDA_ARCH_LIST`, or of products.
impl FromStr for GpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<GpuList, String> {
        let mut list = GpuList::default();
        for part in text.split([',', ';']).filter(|part| !part.trim().is_empty()) {
            match warplink::Target::parse_list(part) {
                Ok(targets) => list.named.extend(targets.iter().map(|one| Gpu::from(one.arch))),
                Err(_) if is_native(part) => list.has_native = true,
                Err(_) => list.named.push(part.parse::<Gpu>().map_err(|error| error.to_string())?),
            }
        }
        if list.named.is_empty() && !list.has_native {
            return Err("the list of GPUs is empty".into());
        }
        Ok(list)
    }
}

impl GpuList {
    pub fn resolve(lists: &[GpuList]) -> Result<Vec<Gpu>, Diagnostic> {
        let mut gpus: Vec<Gpu> = lists.iter().flat_map(|list| list.named.clone()).collect();
        if lists.iter().any(|list| list.has_native) {
            let installed = installed_gpus().map_err(|why| no_answer("--gpu", "H100", &why))?;
            gpus.extend(installed.into_iter().map(Gpu::from));
        }
        Ok(gpus)
    }
}

#[derive(Clone, Copy)]
pub enum DriverChoice {
    Native,
    Named(Driver),
}

impl FromStr for DriverChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<DriverChoice, String> {
        if is_native(text) {
            return Ok(DriverChoice::Native);
        }
        text.parse::<Driver>().map(DriverChoice::Named).map_err(|error| error.to_string())
    }
}

impl DriverChoice {
    pub fn resolve(self) -> Result<Driver, Diagnostic> {
        match self {
            DriverChoice::Named(driver) => Ok(driver),
            DriverChoice::Native => installed_driver()
                .map(Driver::for_cuda)
                .map_err(|why| no_answer("--driver", "13.0", &why)),
        }
    }
}
