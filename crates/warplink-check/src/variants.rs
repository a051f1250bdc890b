//! Files that are builds of one library for several CUDA versions or GPUs, of which a package loads
//! one: `libops_cuda124.so` and `libops_cuda130.so`, or `cu12/ops.so` and `cu13/ops.so`.

use std::collections::{BTreeMap, BTreeSet};

use warplink_target::Gpu;

use crate::input::Source;
use crate::vendor::is_nvidias;

/// The words that a CUDA version or an architecture follows in a name.
const MARKS: [&str; 6] = ["cuda", "cuda_v", "cu", "sm", "sm_", "cuda_"];

/// The sets of two or more alternatives, as indices into `files`. Each file comes with the major
/// version of CUDA that it was built with, if that is known.
pub fn sets(files: &[(&Source, Option<u32>)]) -> Vec<Vec<usize>> {
    let mut by_pattern: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, (source, _)) in files.iter().enumerate() {
        if source.container.is_some() && !is_nvidias(&source.name) {
            let words = source.name.split(|c: char| c.is_ascii_digit());
            let pattern: Vec<&str> =
                words.filter(|word| !matches!(*word, "" | "." | "_")).collect();
            by_pattern.entry((source.container, pattern)).or_default().push(index);
        }
    }
    let are_alternatives = |set: &Vec<usize>| {
        let majors: BTreeSet<u32> = set.iter().filter_map(|index| files[*index].1).collect();
        let marks: BTreeSet<_> =
            set.iter().map(|index| marked_numbers(&files[*index].0.name)).collect();
        majors.len() > 1 || (set.len() > 1 && marks.len() == set.len())
    };
    by_pattern.into_values().filter(are_alternatives).collect()
}

/// The numbers in a name that follow one of the marks.
fn marked_numbers(name: &str) -> Vec<String> {
    let name = name.to_ascii_lowercase();
    let after_marks = MARKS.iter().flat_map(|mark| name.split(mark).skip(1));
    let numbers = after_marks.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let in_number = |c: &char| c.is_ascii_digit() || matches!(c, '.' | '_');
    numbers.map(|rest| rest.chars().take_while(in_number).collect()).collect()
}

/// Whether a kernel's name says that it is written for other GPUs than this one, as `gemm_sm80` or
/// one with CUTLASS's `arch::Sm80` does for an H100. Thrust's `SM_800` only lists a build's targets.
pub fn is_named_for_other_gpus(kernel: &str, gpu: Gpu) -> bool {
    let after_marks = ["sm", "sm_", "Sm", "SM"].iter().flat_map(|mark| kernel.split(mark).skip(1));
    let number = |rest: &str| rest.get(..if rest.starts_with('1') { 3 } else { 2 })?.parse().ok();
    let is_known = |number: &u32| Gpu::all().any(|known| known.arch().number() == *number);
    let named: Vec<u32> = after_marks.filter_map(number).filter(is_known).collect();
    let own = gpu.arch().number();
    !named.is_empty() && !named.iter().any(|number| number / 10 == own / 10 && *number <= own)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernel_is_named_for_its_family_from_its_own_number_up() {
        for (kernel, gpu, is_for_others) in [
            ("fmha_v2_fp16_sm75_kernel", "90", true),
            ("gemm_sm80", "86", false),
            ("gemm_sm_89", "86", true),
            ("_Z1kIN7cutlass4arch5Sm100EEvv", "90", true),
            ("_Z1kIN4cute9SM90_GEMMEN7cutlass4arch4Sm80EEvv", "90", false),
            ("_Z1kN6thrust23THRUST_300001_SM_800_NS3tagE", "90", false),
            ("prism64", "90", false),
        ] {
            let found = super::is_named_for_other_gpus(kernel, gpu.parse().unwrap());
            assert_eq!(found, is_for_others, "{kernel} on {gpu}");
        }
    }
}
