//! A wheel's `Requires-Dist` lines, and the libraries that the well-known ones bring.

use crate::loader::CudaLibrary;

/// The parts of CUDA that PyTorch's builds for CUDA depend on or carry.
const OF_TORCH: &[&str] = &[
    "cublas",
    "cudart",
    "cudnn",
    "cufft",
    "cufile",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "cusparselt",
    "nccl",
    "nvjitlink",
    "nvrtc",
    "nvshmem",
    "nvtx",
];
/// The parts whose major version is the toolkit's.
const NUMBERED_AS_CUDA: &[&str] =
    &["cublas", "cudart", "cupti", "npp", "nvfatbin", "nvjitlink", "nvjpeg", "nvrtc"];
/// These find or wrap CUDA's libraries, and bring none unless an extra asks for it.
const BRING_NOTHING: &[&str] = &["cuda-bindings", "cuda-core", "cuda-pathfinder", "cuda-python"];

#[derive(Clone, Debug)]
pub struct Requirement {
    pub name: String,
    /// As it is written, without its condition: what to give to pip.
    pub text: String,
    /// The extra of its own distribution that asks for it, if it is optional.
    pub extra: Option<String>,
    /// The extras that it asks for.
    extras: Vec<String>,
    /// The version after `==`.
    pub pinned: Option<String>,
}

pub fn normalized(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['_', '.'], "-")
}

pub fn is_torch_library(name: &str) -> bool {
    let stem = name.strip_prefix("lib").unwrap_or(name).split('.').next().unwrap_or_default();
    matches!(stem, "c10" | "c10_cuda" | "shm" | "torch")
        || matches!(stem.strip_prefix("torch_"), Some("cpu" | "cuda" | "python"))
}

/// Whether a symbol's name or namespace is one of PyTorch's.
pub fn is_torch_symbol(name: &[u8]) -> bool {
    let (rest, starts): (_, &[&str]) = match name.iter().position(u8::is_ascii_digit) {
        Some(at) if name.starts_with(b"_Z") => {
            (&name[at..], &["2at", "3c10", "4c10d", "6caffe2", "5torch"])
        }
        _ => (name, &["aoti_torch_", "torch_", "THP"]),
    };
    starts.iter().any(|start| rest.starts_with(start.as_bytes()))
}

/// Whether importing PyTorch loads this library, and makes its symbols global.
pub fn comes_with_torch(library: &CudaLibrary) -> bool {
    OF_TORCH.contains(&library.part())
}

impl Requirement {
    /// `None` for a line with no name, or one that is only for macOS.
    pub fn parse(line: &str) -> Option<Requirement> {
        let (text, condition) = line.split_once(';').unwrap_or((line, ""));
        let condition = condition.to_ascii_lowercase().replace(' ', "").replace('"', "'");
        let text = text.replace([' ', '(', ')'], "");
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = text.split_at(text.find(|c| !in_name(c)).unwrap_or(text.len()));
        if name.is_empty() || (condition.contains("=='darwin'") && !condition.contains("linux")) {
            return None;
        }
        let extras = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let after = |text: &str, start: &str, end: char| {
            Some(text.split_once(start)?.1.split(end).next()?.to_owned())
        };
        Some(Requirement {
            name: normalized(name),
            extra: after(&condition, "extra=='", '\'').map(|extra| normalized(&extra)),
            extras: extras.iter().flat_map(|(list, _)| list.split(',')).map(normalized).collect(),
            pinned: after(rest, "==", ','),
            text,
        })
    }

    /// Whether installing this also installs `other`, a requirement of the distribution it names.
    pub fn asks_for(&self, other: &Requirement) -> bool {
        other.extra.as_ref().is_none_or(|extra| self.extras.contains(extra))
    }

    /// The name without `-cu12` or the like, and the major version of CUDA that this gives.
    fn stem(&self) -> (&str, Option<u32>) {
        let split = self.name.rsplit_once("-cu");
        match split.and_then(|(stem, major)| Some((stem, major.parse().ok()?))) {
            Some((stem, major)) => (stem, Some(major)),
            None => (&self.name, None),
        }
    }

    /// The parts of CUDA that it installs, as [`CudaLibrary::part`] names them.
    fn parts(&self) -> Vec<&str> {
        let stem = self.stem().0;
        let mut parts = match stem.trim_start_matches("nvidia-").trim_start_matches("cuda-") {
            "torch" => OF_TORCH.to_vec(),
            "toolkit" => self.extras.iter().map(String::as_str).collect(),
            "runtime" => vec!["cudart"],
            "nvcc" => vec!["nvvm"],
            "tensorrt" | "tensorrt-libs" => vec!["nvinfer"],
            part => vec![part.trim_start_matches("lib")],
        };
        for part in parts.clone() {
            parts.extend_from_slice(CudaLibrary::dependencies(part));
        }
        parts
    }

    /// Whether some version of it has the library called `name`, or another version of that.
    pub fn is_about(&self, name: &str) -> bool {
        let Some(library) = CudaLibrary::named(name) else {
            return self.name == "torch" && is_torch_library(name);
        };
        let is_whole_toolkit = self.extras.iter().any(|extra| extra == "all")
            && (self.name == "cuda-toolkit" || BRING_NOTHING.contains(&&*self.name));
        self.parts().contains(&library.part()) || (is_whole_toolkit && library.is_in_toolkit())
    }

    /// Whether it has the library called `name`, as far as its name and version tell.
    pub fn brings(&self, name: &str) -> bool {
        let library = CudaLibrary::named(name);
        let numbered = library.filter(|library| NUMBERED_AS_CUDA.contains(&library.part()));
        let Some(wanted) = numbered.as_ref().and_then(|library| library.major) else {
            return self.is_about(name);
        };
        let pinned: Option<u32> =
            self.pinned.as_ref().and_then(|pin| pin.split('.').next()?.parse().ok());
        let is_numbered = self.name == "cuda-toolkit"
            || NUMBERED_AS_CUDA.iter().any(|p| self.parts()[..] == [*p]);
        let fits = match (self.stem().1, pinned) {
            (Some(major), _) => major == wanted,
            (None, Some(major)) if is_numbered => wanted == major,
            // NVIDIA's wheels dropped the suffix with CUDA 13.
            _ => !self.name.starts_with("nvidia-") || wanted >= 13,
        };
        fits && self.is_about(name)
    }

    /// Whether it is some other build for CUDA, whose own requirements cannot be seen from here.
    pub fn may_bring(&self, name: &str) -> bool {
        let is_known = self.name.starts_with("nvidia-")
            || self.name == "cuda-toolkit"
            || BRING_NOTHING.contains(&&*self.name);
        let is_for_cuda = self.stem().1.is_some() || self.name.contains("cuda");
        let is_namesake = name.split('.').next() == Some(&self.stem().0.replace('-', "_"));
        is_namesake || (!is_known && is_for_cuda && CudaLibrary::named(name).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::Requirement;

    #[test]
    fn a_requirement_brings_its_own_libraries_in_its_own_version() {
        for (line, brought, other) in [
            (" torch (==2.11.0)", "libc10_cuda.so", "libcutensor.so.2"),
            ("torch<3,>=2.6", "libcublasLt.so.12", "libtorchvision.so"),
            ("nvidia-cuda-runtime==13.*", "libcudart.so.13", "libcudart.so.12"),
            ("nvidia_cuda_runtime_cu12; os_name == 'posix'", "cudart64_12.dll", "libcudart.so.13"),
            ("nvidia-cusparse", "libnvJitLink.so.13", "libcusparseLt.so.0"),
            ("nvidia-cudnn-cu13==9.19", "libcublas.so.13", "libcublas.so.12"),
            (
                "cuda-toolkit[cufft,cudart]==12.*; extra == \"a\"",
                "libcufft.so.11",
                "libcudart.so.13",
            ),
            ("cuda-toolkit[all]", "libnppc.so.13", "libnccl.so.2"),
            ("cutensor-cu13", "libcutensorMg.so.2", "libcudart.so.13"),
        ] {
            let requirement = Requirement::parse(line).unwrap();
            assert!(requirement.brings(brought) && !requirement.brings(other), "{line}");
            assert_eq!(requirement.extra.is_some(), line.contains("extra"));
        }
    }
}
