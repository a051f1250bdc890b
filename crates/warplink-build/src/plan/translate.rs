//! nvcc's common flags in the spelling of the other two compilers, so that one list serves all three.
//! Any other flag is passed on as it is.

use warplink_formats::words::split_list;

use crate::flags::Words;

/// Flags that ask nvcc for what clang and NVRTC do anyway, or that mean nothing to them.
const NEEDLESS: &[&str] = &[
    "expt-relaxed-constexpr",
    "expt-extended-lambda",
    "extended-lambda",
    "allow-unsupported-compiler",
    "forward-unknown-to-host-compiler",
    "Wno-deprecated-gpu-targets",
];

/// What `--use_fast_math` does. clang's headers call libdevice by these names, and choose the quick
/// form by themselves only for sines, cosines, `logf` and `log2f`.
const FAST_MATH: &[&str] = &[
    "-fgpu-flush-denormals-to-zero",
    "-fgpu-approx-transcendentals",
    "-Xarch_device",
    "-fapprox-func",
    "-D__nv_expf=__nv_fast_expf",
    "-D__nv_exp10f=__nv_fast_exp10f",
    "-D__nv_log10f=__nv_fast_log10f",
    "-D__nv_powf=__nv_fast_powf",
    "-D__nv_tanf=__nv_fast_tanf",
];

/// Calls `spell` with each flag as it stands, and as a name with no dashes and a value.
fn each(flags: &[String], spell: impl Fn(&str, &str, &str) -> Vec<String>) -> Vec<String> {
    let (mut words, mut spelled) = (Words(flags), Vec::new());
    while !words.0.is_empty() {
        let before = words.0;
        if words.value(&["-t", "--threads"]).is_some_and(|count| count.parse::<u32>().is_ok()) {
            continue;
        }
        words.0 = before;
        if let Some(pair) = words.forwarded() {
            spelled.extend_from_slice(pair);
        } else if let Some(count) = words.value(&["-maxrregcount", "--maxrregcount"]) {
            spelled.extend(spell(&format!("--maxrregcount={count}"), "maxrregcount", count));
        } else if let Some(flag) = words.any() {
            let bare = flag.trim_start_matches('-');
            let (name, value) = bare.split_once('=').unwrap_or((bare, ""));
            spelled.extend(if NEEDLESS.contains(&name) {
                Vec::new()
            } else {
                spell(flag, name, value)
            });
        }
    }
    spelled
}

pub fn without_needless(flags: &[String]) -> Vec<String> {
    each(flags, |flag, _, _| vec![flag.into()])
}

pub fn for_clang(flags: &[String]) -> Vec<String> {
    let for_ptxas = |word: String| ["-Xcuda-ptxas".to_owned(), word];
    let names = || flags.iter().map(|flag| flag.trim_start_matches('-'));
    let has = |wanted: &str| names().any(|name| name == wanted);
    let mut spelled = each(flags, |flag, name, value| {
        let words: &[&str] = match (name, value) {
            ("Xptxas", list) => return split_list(list).into_iter().flat_map(for_ptxas).collect(),
            ("maxrregcount", _) => return for_ptxas(flag.into()).into(),
            ("use_fast_math", _) => FAST_MATH,
            ("prec-sqrt", _) => &[],
            // These spell nvcc's defaults. Where they would undo another flag, clang refuses them.
            ("ftz", "false") if !has("use_fast_math") && !has("ftz=true") => &[],
            ("prec-div", "true") if !has("use_fast_math") => &[],
            ("fmad", "true") if !has("fmad=false") => &[],
            ("ftz", "true") => &["-fgpu-flush-denormals-to-zero"],
            ("fmad", "false") => &["-ffp-contract=off", "-Xcuda-ptxas", "--fmad=false"],
            ("lineinfo" | "generate-line-info", _) => &["-gline-tables-only"],
            ("G" | "device-debug", _) => {
                &["-g", "-Xarch_device", "-O0", "--cuda-noopt-device-debug"]
            }
            _ => &[flag],
        };
        words.iter().map(|word| (*word).to_owned()).collect()
    });
    // clang leaves libdevice's `sqrtf` approximate, where nvcc's is rounded as IEEE 754 says.
    let is_precise = match names().rev().find_map(|name| name.strip_prefix("prec-sqrt=")) {
        Some(value) => value != "false",
        None => !has("use_fast_math"),
    };
    if is_precise {
        spelled.push("-D__nv_sqrtf=__nv_fsqrt_rn".into());
    }
    spelled
}

pub fn for_nvrtc(flags: &[String]) -> Vec<String> {
    each(flags, |flag, name, value| match name {
        "Xptxas" => {
            split_list(value).iter().map(|word| format!("--ptxas-options={word}")).collect()
        }
        // These are about host code.
        "O0" | "O1" | "O2" | "O3" | "g" => Vec::new(),
        _ => vec![flag.into()],
    })
}

/// The flags that nvcc gives to nvlink when that generates the code, in nvlink's spelling.
pub fn for_link_time_optimization(flags: &[String]) -> Vec<String> {
    each(flags, |_, name, value| match name {
        "Xptxas" => vec![format!("--Xptxas={}", split_list(value).join(" "))],
        "maxrregcount" => vec![format!("--maxrregcount={value}")],
        _ => Vec::new(),
    })
    .into_iter()
    // A flag that is forwarded to another tool comes through as it stands.
    .filter(|flag| flag.starts_with("--Xptxas=") || flag.starts_with("--maxrregcount="))
    .collect()
}
