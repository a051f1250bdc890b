//! Precompiled headers that all extensions with the same flags share.
//!
//! They come in layers, each built on those before it. The *base* ends with the framework's first
//! header, takes most of the time and is the same for most sources. The next layer adds the rest of one
//! source's installed headers, and the last instantiates templates that every source would.
//!
//! A precompiled header records the paths of its files and of the layers below. So clang is given portable
//! paths, and an *overlay*: a file that tells it where those lead in this build.

use std::path::Path;

use serde_json::json;
use warplink_cache::Digest;
use warplink_diagnostic::Diagnostic;
use warplink_target::Arch;
use warplink_toolchain::Kit;

use super::clang::precompiling;
use super::preamble::{Preamble, Scanner};
use super::{
    Action, Command, Content, GeneratedFile, Listing, Planner, Step, folder_of, host, search_query,
    strings,
};
use crate::Compiler;
use crate::extension::{Layout, Roots, runtime_version};
use crate::quoting::{self, unicode};
use crate::sources::Unit;

/// With more architectures than this, the device's headers would crowd all else out of the cache.
const MOST_TARGETS: usize = 3;
/// The last layer. clang leaves the virtual functions of class templates to each source that uses a
/// precompiled header, which takes a second for PyTorch's. It does instantiate those of lower layers,
/// but only if it meets them while it is instantiating a function, so `__first` must come first. `__bind`
/// brings in the templates that pybind11 needs for a function on tensors and numbers.
const WARM_UP: &str = r#"
namespace __warplink {
template <class> inline void __first() {}
inline void __instantiate() { __first<void>(); }
#if defined(PYBIND11_MODULE) && defined(END_HANDLE_TH_ERRORS_PYBIND)
template <class _Function> inline void __bind(::pybind11::module_& __module, _Function& __function) {
  __module.def("", ::torch::wrap_pybind_function(__function), "");
}
inline void __instantiate(::pybind11::module_& __module, ::at::Tensor (&__one)(::at::Tensor),
    ::at::Tensor (&__two)(::at::Tensor, ::at::Tensor),
    void (&__mixed)(const ::at::Tensor&, int, long, float, double, bool)) {
  __bind(__module, __one);
  __bind(__module, __two);
  __bind(__module, __mixed);
}
#endif
}
"#;

/// What the lines of a layer are called in clang's messages.
const LAYER_NAME: &str = "<precompiled>";
/// Comes before every CUDA source.
const NVCC_MATH: &str = include_str!("nvcc_math.h");

/// The part of a source that one run of clang compiles.
#[derive(Clone, Copy)]
pub enum Pass<'a> {
    Cxx,
    /// The side is `host` or `device`.
    Cuda {
        side: &'a str,
        arch: Arch,
    },
}

impl Planner<'_> {
    /// Flags that make clang take and produce what nvcc and gcc would.
    pub(super) fn extension_flags(&self, is_cuda: bool) -> Result<Vec<String>, Diagnostic> {
        let Some(layout) = &self.settings.extension else { return Ok(Vec::new()) };
        // From version 18, clang mangles some of PyTorch's templates in another way than gcc does.
        let mut flags = strings(["-fclang-abi-compat=17", "-Wno-unknown-warning-option"]);
        flags.extend(strings(["-Wno-error=c++11-narrowing", "-Qunused-arguments"]));
        // Libraries such as CUTLASS leave out their tensor-core code unless these are defined.
        if is_cuda
            && let Some(include) = self.kit()?.include
            && let Some((major, minor)) =
                runtime_version(self.session, &include.join("cuda_runtime_api.h"))
        {
            flags.push(format!("-D__CUDACC_VER_MAJOR__={major}"));
            flags.push(format!("-D__CUDACC_VER_MINOR__={minor}"));
            // From this release on, nvcc's fast math has a quick `tanhf` too.
            let is_fast =
                self.settings.cuda_flags.iter().any(|flag| flag.ends_with("-use_fast_math"));
            if is_fast && (major, minor) >= (12, 8) {
                flags.push("-D__nv_tanhf=__warplink_fast_tanhf".into());
            }
        }
        if layout.is_distributed {
            let clang = self.clang()?.program;
            let clang = clang.canonicalize().unwrap_or(clang);
            let libraries = clang.ancestors().nth(2).unwrap_or(&clang).join("lib/clang");
            flags.push(format!("-ffile-prefix-map={}=clang", unicode(&libraries)?));
        }
        Ok(flags)
    }

    /// The folder to give clang as the toolkit, which must hold `bin`, `include` and `nvvm`. NVIDIA's installer
    /// keeps the headers further down, and links to them. CUDA 12's wheels have each part in another
    /// folder, so the step then makes one of links.
    pub(super) fn toolkit_for_clang(
        &self,
        step: &mut Step,
        kit: &Kit,
        include: &Path,
    ) -> Result<String, Diagnostic> {
        let is_whole = |home: &&Path| {
            home.join("bin").is_dir() && home.join("include/cuda_runtime.h").is_file()
        };
        if let Some(home) = include.parent().into_iter().chain([&*kit.root]).find(is_whole) {
            return unicode(home);
        }
        let folder = self.in_work("cuda");
        for part in [include.to_owned(), kit.root.join("bin"), kit.root.join("nvvm")] {
            let path =
                quoting::join(&folder, &part.file_name().unwrap_or_default().to_string_lossy());
            step.files.push(GeneratedFile { path, content: Content::Link(unicode(&part)?) });
        }
        Ok(folder)
    }

    /// The flags that choose the lld beside clang. GNU ld takes half a second to read PyTorch's symbols.
    /// A flag of the user's might mean something else to lld, and a wheel is in no such hurry.
    pub(super) fn quick_linker(&self) -> Result<Vec<String>, Diagnostic> {
        let is_plain = |flag: &String| flag.starts_with("-l") || flag.starts_with("-L");
        let Some(layout) = &self.settings.extension else { return Ok(Vec::new()) };
        if layout.is_distributed
            || !layout.fallen.is_empty()
            || self.request.compiler != Compiler::Clang
            || !self.request.link_flags.iter().all(is_plain)
        {
            return Ok(Vec::new());
        }
        let clang = self.clang()?.program;
        let folder = clang.canonicalize().unwrap_or(clang).with_file_name("");
        if folder.join("ld.lld").is_file() {
            Ok(vec![format!("-B{}", unicode(&folder)?), "-fuse-ld=lld".into()])
        } else {
            Ok(Vec::new())
        }
    }

    fn clang_cxx_flags(&self, step: &mut Step) -> Result<(String, Vec<String>), Diagnostic> {
        let settings = self.settings;
        let clang = unicode(&self.clang()?.program)?;
        let flags = [
            strings(["-x", "c++", &format!("-std={}", settings.cxx_standard)]),
            self.extension_flags(false)?,
            settings.cxx_preprocessor.flags(),
            host::flags(&settings.cxx_flags, true),
        ]
        .concat();
        let query = ["-fsyntax-only", "-v", "/dev/null"];
        step.search_query = search_query(&Command::new(clang.clone(), Vec::new()), &flags, &query);
        step.flags = Some(settings.cxx_flags.clone());
        step.tools = vec![clang.clone()];
        step.listing = Listing::Make;
        Ok((clang, flags))
    }

    /// Compiles a C++ source with clang, which unlike the host compiler can share its headers.
    pub(super) fn clang_cxx_object(&mut self, unit: &Unit) -> Result<usize, Diagnostic> {
        let mut step = self.compile_step(unit, "o", &self.settings.cxx_preprocessor);
        let (clang, flags) = self.clang_cxx_flags(&mut step)?;
        let (source, source_flags) = self.source_file(&mut step, unit);
        let headers = self.use_shared_headers(&mut step, unit, &source, Pass::Cxx)?;
        let files = step.file_arguments(&source);
        let arguments = [source_flags, flags, headers, strings(["-c"]), files].concat();
        step.action = Action::Compile(self.launched(clang, arguments));
        Ok(self.add(step))
    }

    /// Adds the steps that precompile the first headers of an extension's source, and gives the flags
    /// with which `step` uses them. `source` is the file that `step` compiles.
    pub(super) fn use_shared_headers(
        &mut self,
        step: &mut Step,
        unit: &Unit,
        source: &str,
        pass: Pass<'_>,
    ) -> Result<Vec<String>, Diagnostic> {
        let settings = self.settings;
        let Some(layout) = &settings.extension else { return Ok(Vec::new()) };
        let (preprocessor, flags) = match pass {
            Pass::Cxx => (&settings.cxx_preprocessor, settings.cxx_flags.clone()),
            Pass::Cuda { .. } => (
                &settings.cuda_preprocessor,
                [&settings.host_flags[..], &settings.cuda_flags].concat(),
            ),
        };
        let folder = folder_of(unit);
        let Preamble { mut base, rest, mut assumptions } =
            Scanner::new(layout, preprocessor, &flags)
                .scan(&unit.bytes, folder.as_deref().map(Path::new));
        let pays = match pass {
            Pass::Cxx => !base.is_empty(),
            Pass::Cuda { side, .. } => side == "host" || settings.targets.len() <= MOST_TARGETS,
        };
        // A forced header would be read after the precompiled ones, and not before them.
        let is_forced =
            |flag: &String| flag.starts_with("-include") || flag.starts_with("-imacros");
        if !pays
            || self.session.cache().is_none()
            || !preprocessor.forced_headers.is_empty()
            || flags.iter().any(is_forced)
        {
            return Ok(match pass {
                Pass::Cxx => Vec::new(),
                Pass::Cuda { .. } => {
                    vec!["-include".into(), self.generate(step, "h", NVCC_MATH.into())]
                }
            });
        }
        if let Pass::Cuda { .. } = pass {
            base = format!("{NVCC_MATH}{}{base}", quoting::line_directive(LAYER_NAME));
        }
        let mut layers = vec![self.layer(layout, pass, "headers", &base, &[])?];
        if !rest.is_empty() {
            layers.push(self.layer(layout, pass, "further headers", &rest, &layers)?);
        }
        let top = self.layer(layout, pass, "templates", WARM_UP, &layers)?;
        if !layout.is_cautious {
            assumptions.unseen.push(layout.name_macro.clone());
        }
        step.assumptions = assumptions;
        step.needs.extend(layers.iter().chain([&top]));
        step.listed_from = Some(source.into());
        let roots = self.steps[top].roots.clone();
        let mut arguments = self.overlay(step, &roots, &layers);
        arguments.extend(strings(["-include-pch", &self.steps[top].output]));
        if layout.is_distributed {
            arguments.push(Roots::portable_prefix_map("file"));
        } else {
            arguments.push(Roots::portable_prefix_map("macro"));
            if flags
                .iter()
                .any(|flag| flag.starts_with("-g") || flag.contains("line") || flag == "-G")
            {
                let map = |(portable, real)| format!("-fdebug-prefix-map={portable}={real}");
                arguments.extend(roots.pairs().map(map));
            }
        }
        Ok(arguments)
    }

    /// Adds the step that precompiles `text` on top of the layers `below`.
    fn layer(
        &mut self,
        layout: &Layout,
        pass: Pass<'_>,
        what: &str,
        text: &str,
        below: &[usize],
    ) -> Result<usize, Diagnostic> {
        let (user, preprocessor) = match pass {
            Pass::Cxx => ("C++".into(), &self.settings.cxx_preprocessor),
            Pass::Cuda { side: "host", .. } => {
                ("the host".into(), &self.settings.cuda_preprocessor)
            }
            Pass::Cuda { arch, .. } => (arch.to_string(), &self.settings.cuda_preprocessor),
        };
        let previous = below.last().map(|layer| Path::new(&self.steps[*layer].output).file_name());
        let output =
            self.in_work(&format!("{:.12}.pch", Digest::of(format!("{user} {previous:?} {text}"))));
        let mut step = Step::new(format!("precompile {what} for {user}"), output);
        step.search = preprocessor.search_path();
        step.system_folders = self.system_folders();
        let (clang, mut flags) = match pass {
            Pass::Cxx => self.clang_cxx_flags(&mut step)?,
            Pass::Cuda { side, arch } => {
                let (clang, mut flags) = self.clang_flags(&mut step, &[arch])?;
                flags.extend([format!("--cuda-{side}-only"), "-fuse-cuid=none".into()]);
                (clang, flags)
            }
        };
        let name_flag = format!("-D{}=", layout.name_macro);
        let is_shared = |flag: &String| {
            !concerns_only_code(flag) && (layout.is_cautious || !flag.starts_with(&name_flag))
        };
        flags = without(flags, is_shared);
        step.flags = step.flags.take().map(|flags| without(flags, is_shared));
        // clang's driver looks at the toolkit itself, and knows nothing of the overlay.
        let portable: Vec<String> =
            flags.iter().map(|flag| layout.roots.portable_word(flag)).collect();
        step.roots = layout.roots.used_by(&portable);
        let for_clang = |(real, portable): (String, String)| {
            if real.starts_with("--") { real } else { portable }
        };
        let mut arguments: Vec<String> = flags.into_iter().zip(portable).map(for_clang).collect();
        let roots = step.roots.clone();
        arguments.extend(self.overlay(&mut step, &roots, below));
        step.needs = below.to_vec();
        if let Some(depth) = below.len().checked_sub(1) {
            arguments.extend(["-include-pch".into(), layer_path(depth)]);
        }
        let header = self.generate(&mut step, "h", quoting::line_directive(LAYER_NAME) + text);
        step.listed_from = below.last().map(|_| header.clone());
        arguments.extend(precompiling(&step, &header));
        step.action = Action::Compile(Command::new(clang, arguments));
        Ok(self.add(step))
    }

    /// Has the step write an overlay, and gives the flags that name it.
    fn overlay(&self, step: &mut Step, roots: &Roots, layers: &[usize]) -> Vec<String> {
        let entry = |kind, name: &str, real: &str| json!({ "type": kind, "name": name, "external-contents": real });
        let mut entries: Vec<_> =
            roots.pairs().map(|(name, real)| entry("directory-remap", &name, &real)).collect();
        for (depth, layer) in layers.iter().enumerate() {
            entries.push(entry("file", &layer_path(depth), &self.steps[*layer].output));
        }
        let text = json!({ "version": 0, "use-external-names": false, "roots": entries });
        let path = format!("{}.overlay", step.output);
        let content = Content::Text(text.to_string());
        step.files.push(GeneratedFile { path: path.clone(), content });
        step.aliases.extend(roots.pairs());
        vec!["-ivfsoverlay".into(), path]
    }
}

/// The portable path of a layer.
fn layer_path(depth: usize) -> String {
    format!("/.warplink-layer-{depth}.pch")
}

/// Whether a flag matters only when code is generated, and so would keep headers from being shared.
fn concerns_only_code(flag: &str) -> bool {
    ["-g", "-g1", "-g2", "-g3", "-gline-tables-only"].contains(&flag)
        || flag.starts_with("-ffile-prefix-map=")
        || flag.starts_with("-fmacro-prefix-map=")
}

/// Keeps the flags that pass the test, and every flag that is forwarded to another tool.
fn without(flags: Vec<String>, is_kept: impl Fn(&String) -> bool) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    let mut is_forwarded = false;
    for flag in flags {
        let forwards = flag.starts_with("-X") && !flag.contains('=');
        if is_forwarded || is_kept(&flag) {
            kept.push(flag);
        }
        is_forwarded = forwards && !is_forwarded;
    }
    kept
}
