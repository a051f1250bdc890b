//! Which architectures to build for when the request names none.

use std::sync::OnceLock;

use warplink_cache::Key;
use warplink_diagnostic::{Diagnostic, codes, error};
use warplink_target::{Arch, Target};
use warplink_toolchain::env::{self, Variable};
use warplink_toolchain::{gpu_fingerprint, installed_gpus};

/// Machine code for the oldest GPU that every current toolkit supports, and PTX for all later ones.
const PORTABLE: &str = "7.5+PTX";

/// The names in `TORCH_CUDA_ARCH_LIST`, as `torch.utils.cpp_extension` expands them.
const GENERATIONS: [(&str, &str); 9] = [
    ("Maxwell", "5.0 5.2+PTX"),
    ("Pascal", "6.0 6.1+PTX"),
    ("Volta", "7.0+PTX"),
    ("Turing", "7.5+PTX"),
    ("Ampere+Tegra", "8.7"),
    ("Ampere", "8.0 8.6+PTX"),
    ("Ada", "8.9+PTX"),
    ("Hopper", "9.0+PTX"),
    ("Blackwell", "10.0 10.3 12.0 12.1+PTX"),
];

pub const VARIABLES: [Variable; 3] =
    [env::TVM_FFI_CUDA_ARCH_LIST, env::TORCH_CUDA_ARCH_LIST, env::CUDAARCHS];

/// As `--arch` takes it.
pub fn name(target: &Target) -> String {
    match (target.cubin, target.ptx) {
        (true, true) => format!("{}+PTX", target.arch),
        (true, false) => target.arch.to_string(),
        _ => target.arch.compute_name(),
    }
}

/// The targets, and why they were chosen.
pub fn default() -> Result<(Vec<Target>, String), Diagnostic> {
    for variable in VARIABLES {
        let list = variable.get().unwrap_or_default();
        let list = list.to_string_lossy();
        if !["", "native"].contains(&list.trim()) {
            return Ok((from_variable(variable, &list)?, format!("{} names them", variable.0)));
        }
    }
    Ok(match native() {
        Ok(gpus) => (gpus, "they are this machine's GPUs".into()),
        Err(_) => (parse(PORTABLE)?, "there is no GPU, so this is the portable default".into()),
    })
}

pub fn native() -> Result<Vec<Target>, String> {
    static GPUS: OnceLock<Result<Vec<Arch>, String>> = OnceLock::new();
    let gpus = GPUS.get_or_init(remembered_gpus).clone()?;
    Ok(Target::merged(gpus.into_iter().map(Target::from)))
}

/// Starting the driver takes far longer than a build with nothing to do.
fn remembered_gpus() -> Result<Vec<Arch>, String> {
    let Some(gpus) = gpu_fingerprint() else { return installed_gpus() };
    let (cache, key) = (warplink_session::default_cache(), Key::builder("build-gpus").part(gpus));
    warplink_session::Memo::new(cache.as_ref()).get_or(&key.finish(), installed_gpus)
}

pub fn parse(list: &str) -> Result<Vec<Target>, Diagnostic> {
    Target::parse_list(list).map_err(|error| Diagnostic::error(codes::USAGE, error.to_string()))
}

fn from_variable(variable: Variable, list: &str) -> Result<Vec<Target>, Diagnostic> {
    let expand = |word: &str| match GENERATIONS.iter().find(|generation| generation.0 == word) {
        Some((_, list)) => (*list).to_owned(),
        // To CMake, a bare number means both kinds of image.
        None if variable.0 == env::CUDAARCHS.0 && word.parse::<Arch>().is_ok() => {
            format!("{word}+PTX")
        }
        None => word.to_owned(),
    };
    let words: Vec<String> = list.split([';', ',', ' ']).map(expand).collect();
    Target::parse_list(&words.join(" ")).map_err(|error| {
        error!(UNSUPPORTED_ARCH, "cannot use {}: {error}", variable.0)
            .help("list architectures there, as in `8.0;9.0+PTX`, or give `--arch`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variable_is_read_as_its_owner_reads_it() {
        let read = |variable, list| from_variable(variable, list).unwrap();
        assert_eq!(read(env::TORCH_CUDA_ARCH_LIST, "8.0;Hopper"), parse("80 90+PTX").unwrap());
        assert_eq!(read(env::CUDAARCHS, "80-real;90a"), parse("80 90a+PTX").unwrap());
        assert!(from_variable(env::CUDAARCHS, "all").is_err());
    }
}
