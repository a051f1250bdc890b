//! clang's commands.
//!
//! clang parses a CUDA source once for the host and once for each GPU, and nearly all of that time
//! goes to headers. A precompiled header serves only one side, so each side is a step of its own,
//! and the host's is handed the fatbin that the others made.

use std::path::Path;

use itertools::Itertools;
use itertools::iproduct;
use warplink_cache::Digest;
use warplink_diagnostic::Diagnostic;
use warplink_target::{Arch, ArchSuffix};

use super::precompiled::Pass;
use super::{
    Action, Command, Content, GeneratedFile, Listing, Planner, Step, host, search_query, strings,
    translate,
};
use crate::extension::runtime_version;
use crate::flags::Words;
use crate::quoting::{self, unicode};
use crate::sources::Unit;
use crate::tools;

/// What the precompiled lines are called in clang's messages, until they are given their own name.
const PREAMBLE_NAME: &str = "<precompiled>";

/// The `#include <...>` lines that a source starts with. One in quotes ends them, since it is
/// looked for beside the source and is likelier to be edited.
#[derive(Debug, Default, PartialEq)]
struct Preamble {
    /// Each header, and the number of its line.
    headers: Vec<(String, usize)>,
    /// How many bytes they take.
    length: usize,
}

impl Preamble {
    fn of(source: &[u8]) -> Preamble {
        let (mut preamble, mut end, mut in_comment) = (Preamble::default(), 0, false);
        for (index, bytes) in source.split_inclusive(|byte| *byte == b'\n').enumerate() {
            end += bytes.len();
            let line = String::from_utf8_lossy(bytes);
            let mut rest = line.trim_start_matches('\u{feff}').trim();
            if rest.ends_with('\\') || rest.contains('\r') || !line.ends_with('\n') {
                break;
            }
            if let Some(comment) = if in_comment { Some(rest) } else { rest.strip_prefix("/*") } {
                let after = comment.split_once("*/").map(|split| split.1.trim());
                (in_comment, rest) = (after.is_none(), after.unwrap_or_default());
            }
            let is_blank = |text: &str| text.is_empty() || text.starts_with("//");
            let header = || {
                let operand = rest.strip_prefix('#')?.trim_start().strip_prefix("include")?;
                let (name, after) = operand.trim_start().strip_prefix('<')?.split_once('>')?;
                is_blank(after.trim()).then(|| name.to_owned())
            };
            match header() {
                Some(name) => {
                    preamble.headers.push((name, index + 1));
                    preamble.length = end;
                }
                None if is_blank(rest) => {}
                None => break,
            }
        }
        preamble
    }

    fn text(&self) -> String {
        let lines = self.headers.iter().map(|(name, _)| format!("#include <{name}>\n"));
        quoting::line_directive(PREAMBLE_NAME) + &lines.collect::<String>()
    }

    fn aliases(&self, source: &str) -> impl Iterator<Item = (String, String)> {
        let lines = self.headers.iter().enumerate();
        lines.map(move |(index, (_, line))| {
            (format!("{PREAMBLE_NAME}:{}:", index + 1), format!("{source}:{line}:"))
        })
    }
}

/// The flags that keep `atomicCAS` relaxed, where clang 21 and 22 put a fence for the whole system before it.
fn relaxed_compare_and_swap(clang: u32) -> Vec<String> {
    let define = |(suffix, ty)| {
        format!(
            "-D__nvvm_atom_cas_gen_{suffix}(p,a,b)=({{{ty} __seen=(a);\
             __atomic_compare_exchange_n(p,&__seen,b,false,__ATOMIC_RELAXED,__ATOMIC_RELAXED);__seen;}})"
        )
    };
    let types = [("us", "unsigned short"), ("i", "int"), ("ll", "long long")];
    if (21..=22).contains(&clang) { types.map(define).into() } else { Vec::new() }
}

/// The flags that keep `atomicMax_block` and its kin unsigned, where clang before 23 makes them signed.
fn unsigned_scoped_extrema(clang: u32) -> Vec<String> {
    let define = |(scope, name, (suffix, ty, bits, register))| {
        format!(
            "-D__nvvm_atom_{scope}_{name}_gen_{suffix}(p,v)=({{unsigned {ty} __old;\
             asm volatile(\"atom.{scope}.{name}.u{bits} %0,[%1],%2;\"\
             :\"={register}\"(__old):\"l\"(p),\"{register}\"(v):\"memory\");__old;}})"
        )
    };
    let types = [("ui", "int", 32, 'r'), ("ull", "long long", 64, 'l')];
    let all = iproduct!(["cta", "sys"], ["max", "min"], types);
    if clang < 23 { all.map(define).collect() } else { Vec::new() }
}

/// The flags that define what nvcc does from CUDA 12.9 for an architecture such as `sm_100a`. Without
/// these macros, CUDA's headers take their slow paths.
fn suffix_macros(arch: Arch) -> Vec<String> {
    let kinds: &[&str] = match arch.suffix() {
        ArchSuffix::None => &[],
        ArchSuffix::Family => &["FAMILY_SPECIFIC"],
        ArchSuffix::Specific => &["FAMILY_SPECIFIC", "SPECIFIC"],
    };
    let define =
        |kind| [format!("-Xarch_{arch}"), format!("-D__CUDA_ARCH_{kind}__={}", arch.number() * 10)];
    kinds.iter().flat_map(define).collect()
}

/// The arguments with which `step` precompiles `header`. The result must outlive this build's folder,
/// and not mind a header that was only touched.
pub fn precompiling(step: &Step, header: &str) -> Vec<String> {
    let own = ["-emit-pch", "-fmodules-embed-all-files", "-fno-pch-timestamp"];
    let own = own.map(|flag| strings(["-Xclang", flag])).concat();
    [strings(["-S", "-fpch-instantiate-templates"]), own, step.file_arguments(header)].concat()
}

impl Planner<'_> {
    /// The flags that a precompiled header and the sources that use it must share.
    pub(super) fn clang_flags(
        &self,
        step: &mut Step,
        archs: &[Arch],
    ) -> Result<(String, Vec<String>), Diagnostic> {
        let (settings, kit) = (self.settings, self.kit()?);
        let clang = unicode(&self.clang()?.program)?;
        let include = kit.include.as_ref().ok_or_else(|| tools::lacks(&kit, "cuda_runtime.h"))?;
        let cuda = self.session.cuda().found.as_ref();
        let ptxas =
            cuda.and_then(|cuda| cuda.ptxas.as_ref()).ok_or_else(|| tools::lacks(&kit, "ptxas"))?;
        let home = self.toolkit_for_clang(step, &kit, include)?;
        let mut flags = strings(["-x", "cuda", "-Wno-unknown-cuda-version", "-Qunused-arguments"]);
        flags.extend([format!("--cuda-path={home}"), format!("--ptxas-path={}", unicode(ptxas)?)]);
        flags.extend(archs.iter().map(|arch| format!("--offload-arch={arch}")));
        flags.push(format!("-std={}", settings.cuda_standard));
        if settings.rdc {
            // The old driver's objects register their code as nvcc's do.
            flags.extend(strings(["-fgpu-rdc", "--no-offload-new-driver"]));
        }
        // Thrust puts this list in its namespace's name, so every side must see all of it.
        let numbers = settings.targets.iter().map(|target| target.arch.number() * 10);
        let list = numbers.sorted().dedup().join(",");
        flags.extend(["-U__CUDA_ARCH_LIST__".into(), format!("-D__CUDA_ARCH_LIST__={list}")]);
        flags.extend(relaxed_compare_and_swap(self.clang()?.version));
        flags.extend(unsigned_scoped_extrema(self.clang()?.version));
        if runtime_version(self.session, &include.join("cuda_runtime_api.h")) >= Some((12, 9)) {
            flags.extend(settings.targets.iter().flat_map(|target| suffix_macros(target.arch)));
        }

        let mut preprocessor = settings.cuda_preprocessor.clone();
        let cccl = self.toolkit_headers()?.into_iter().filter(|folder| folder.ends_with("cccl"));
        preprocessor.system_folders.extend(cccl);
        flags.extend(self.extension_flags(true)?);
        flags.extend(preprocessor.flags());
        // clang includes this header of cuRAND's only to work round it, and pip's toolkit lacks it.
        let curand = "curand_mtgp32_kernel.h";
        if !include.join(curand).is_file() {
            let folder = self.in_work("fallback");
            let content = Content::Text(String::new());
            step.files.push(GeneratedFile { path: quoting::join(&folder, curand), content });
            flags.extend(["-idirafter".into(), folder]);
        }
        let own = [&settings.host_flags[..], &translate::for_clang(&settings.cuda_flags)].concat();
        // As with nvcc, `-O` is about host code alone.
        flags.extend(strings(["-Xarch_device", "-O3"]));
        let all = host::flags(&own, true);
        let mut words = Words(&all);
        while let Some(flag) = words.0.first() {
            if let Some(pair) = words.forwarded() {
                flags.extend_from_slice(pair);
            } else {
                flags.extend(flag.starts_with("-O").then(|| "-Xarch_host".into()));
                flags.extend(words.any().cloned());
            }
        }

        // Both sides search the same folders. This stops before CUDA's own headers are read.
        let query =
            ["--cuda-host-only", "-fsyntax-only", "-v", "-Xclang", "-init-only", "/dev/null"];
        step.search_query = search_query(&Command::new(clang.clone(), Vec::new()), &flags, &query);
        step.flags = Some(own);
        let libdevice = cuda.and_then(|cuda| cuda.libdevice.as_deref());
        let parts = [Path::new(&clang), ptxas].into_iter().chain(libdevice);
        step.tools = parts.map(unicode).collect::<Result<_, _>>()?;
        step.listing = Listing::Make;
        Ok((clang, flags))
    }

    /// The step that precompiles a source's first headers, and CUDA's own, for one side.
    fn precompile(
        &mut self,
        preamble: &Preamble,
        unit: &Unit,
        arch: Arch,
        side: &str,
    ) -> Result<usize, Diagnostic> {
        let text = preamble.text();
        let name = if side == "host" { "the host".into() } else { arch.to_string() };
        let output = self.in_work(&format!("{:.12}.{side}.{arch}.pch", Digest::of(&text)));
        let mut step = Step::new(format!("precompile headers for {name}"), output);
        step.search = self.settings.cuda_preprocessor.search_path();
        step.system_folders = self.system_folders();
        step.aliases.extend(preamble.aliases(unit.shown()));
        let (clang, mut arguments) = self.clang_flags(&mut step, &[arch])?;
        let header = self.generate(&mut step, "h", text);
        arguments.extend([format!("--cuda-{side}-only"), "-fuse-cuid=none".into()]);
        arguments.extend(precompiling(&step, &header));
        step.action = Action::Compile(self.launched(clang, arguments));
        Ok(self.add(step))
    }

    /// Compiles one side of `unit`, or with no `side` all of it.
    pub(super) fn clang_step(
        &mut self,
        unit: &Unit,
        suffix: &str,
        archs: &[Arch],
        side: Option<&str>,
        own: Vec<String>,
    ) -> Result<Step, Diagnostic> {
        let mut step = self.compile_step(unit, suffix, &self.settings.cuda_preprocessor);
        let (clang, flags) = self.clang_flags(&mut step, archs)?;
        step.for_editors = self.cuda_for_editors(unit, clang.as_ref())?;
        let (source, source_flags) = self.source_file(&mut step, unit);
        let mut arguments = [source_flags, flags, own].concat();
        arguments.extend(side.map(|side| format!("--cuda-{side}-only")));
        // It names the source's private variables and kernels, and both sides must agree on it.
        arguments.push(format!("-cuid={}", unit.identity()));

        // They pay only if they are kept, and a forced header would be read before them, twice.
        let precompiles = self.session.cache().is_some()
            && self.launcher.is_none()
            && self.settings.cuda_preprocessor.forced_headers.is_empty()
            && (unit.is_readable || unit.path.is_none());
        if let Some(side) = side
            && self.settings.extension.is_some()
        {
            let pass = Pass::Cuda { side, arch: archs[0] };
            arguments.extend(self.use_shared_headers(&mut step, unit, &source, pass)?);
        } else if let Some(side) = side
            && precompiles
        {
            let preamble = Preamble::of(&unit.bytes);
            let header = self.precompile(&preamble, unit, archs[0], side)?;
            step.needs.push(header);
            step.aliases.extend(preamble.aliases(unit.shown()));
            arguments.extend(strings(["-include-pch", &self.steps[header].output]));
            // Those lines must not be read again: a header need not have a guard.
            match step.files.iter_mut().find(|file| file.path == source) {
                Some(file) => {
                    let skipped =
                        unit.bytes[..preamble.length].iter().filter(|byte| **byte == b'\n');
                    let rest = String::from_utf8_lossy(&unit.bytes[preamble.length..]);
                    let start =
                        quoting::line_directive(unit.shown()) + &"\n".repeat(skipped.count());
                    // Other steps of this build write the same text there.
                    file.content = Content::Text(start + &rest);
                }
                None if preamble.length == 0 => {}
                None => {
                    let skip = format!("-preamble-bytes={},1", preamble.length);
                    arguments.extend(["-Xclang".into(), skip]);
                }
            }
        }
        arguments.extend(step.file_arguments(&source));
        step.action = Action::Compile(self.launched(clang, arguments));
        Ok(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_preamble_ends_where_order_or_place_could_matter() {
        let start =
            "\u{feff}/* a\n#include <no> */\r\n// b\n # include <one> // c\r\n\n#include<two>\n";
        for rest in [
            "#define X\n",
            "#include \"own.h\"\n",
            "// d \\\n",
            "#include <x> /*\n",
            "/**/ int a;\n",
        ] {
            let preamble = Preamble::of(format!("{start}{rest}#include <late>\n").as_bytes());
            assert_eq!(preamble.headers, [("one".into(), 4), ("two".into(), 6)], "{rest}");
            assert_eq!(preamble.length, start.len());
        }
    }
}
