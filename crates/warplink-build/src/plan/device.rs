//! The steps from a `.cu` source to its device code, and to an object that holds it.
//!
//! Where that gives the same result, the compiler stops early and Warplink finishes the work kernel by
//! kernel, on all cores and past the cache: clang stops at bitcode, and nvcc and NVRTC stop at PTX.

use std::path::{Path, PathBuf};

use warplink_codegen::llvm::NEWEST_KNOWN;
use warplink_diagnostic::Diagnostic;
use warplink_link::Precision;
use warplink_target::{Arch, Target};
use warplink_toolchain::{HostCompiler, OLDEST_LLVM, env, find_nvrtc, ptxas_version};

use super::{Action, Image, Planner, Step, strings, translate};
use crate::quoting::unicode;
use crate::sources::Unit;
use crate::{Compiler, Product, tools};

/// How the flags start that leave ptxas and the packing of a fatbin as they are by default, without their
/// dashes. With any other flag the compiler does all the work, since only it knows what the flag means.
const LEAVE_PTXAS_ALONE: &str = "O g W f m64 march pthread use_fast_math prec- lineinfo generate-line-info \
    restrict default-device device-as-default diag- display-error-number extra-device-vectorization Xcudafe";
/// The exceptions among those, and the host's flags that change what its object is or how clang's back end runs.
const CHANGE_THE_BACK_END: &str = "@ Werror= Ofc Ofast-compile fmad fdevice fatbin flto fsanitize fprofile fcuda fgpu \
    ffp-contract fno-unroll foffload coverage mllvm Xclang Xarch Xcuda emit gencode generate-code gpu-";
/// Flags can also reach the compilers through these.
const FLAGS_FROM_OUTSIDE: [&str; 5] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "PTXAS_FLAGS", "OCG_FLAGS", "CCC_OVERRIDE_OPTIONS"];

fn is_among(list: &str, flag: &str) -> bool {
    list.split_whitespace().any(|start| flag.trim_start_matches('-').starts_with(start))
}

impl Planner<'_> {
    /// Whether the compiler's object is plain ELF with one fatbin, and its back end has its defaults.
    fn has_plain_objects(&self) -> bool {
        let settings = self.settings;
        cfg!(unix)
            && !(settings.rdc || settings.lto || self.launcher.is_some())
            && !settings
                .host_flags
                .iter()
                .chain(&settings.cuda_flags)
                .any(|flag| is_among(CHANGE_THE_BACK_END, flag))
            && FLAGS_FROM_OUTSIDE.iter().all(|name| env::Variable(name).get().is_none())
    }

    fn ptxas(&self) -> Option<&Path> {
        self.session.cuda().found.as_ref()?.ptxas.as_deref()
    }

    /// Whether Warplink can run ptxas in the compiler's place.
    fn assembles(&self) -> bool {
        let flags = translate::without_needless(&self.settings.cuda_flags);
        self.has_plain_objects()
            && self.ptxas().is_some()
            && flags.iter().all(|flag| is_among(LEAVE_PTXAS_ALONE, flag))
    }

    /// NVRTC has a ptxas inside it. The toolkit's may stand in for that only if it is of the same release,
    /// which the name of NVRTC's second library tells.
    fn has_ptxas_of_nvrtc(&self) -> Option<bool> {
        let (ptxas, nvrtc) = (self.ptxas()?, find_nvrtc(self.kit.as_ref()).found?);
        let release =
            tools::remembered(self.session, "release", ptxas, || ptxas_version(ptxas).ok_or(()))
                .ok()?;
        Some(nvrtc.with_file_name(format!("libnvrtc-builtins.so.{release}")).is_file())
    }

    /// clang's own LLVM as a shared library, which some builds of clang lack.
    fn llvm_of_clang(&self) -> Option<PathBuf> {
        let clang = self.clang().ok()?;
        let prefix = clang.program.canonicalize().ok()?.parent()?.parent()?.to_owned();
        let system = PathBuf::from(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let name = format!("libLLVM-{}.so", clang.version);
        let is_usable = (OLDEST_LLVM..=NEWEST_KNOWN).contains(&clang.version)
            && self.session.worker_program().is_some();
        let folders = [prefix.join("lib"), prefix.join("lib64"), system];
        folders
            .iter()
            .map(|folder| folder.join(&name))
            .find(|library| is_usable && library.is_file())
    }

    /// Adds a step of Warplink's own that carries on from the step `before`.
    fn carry_on(
        &mut self,
        name: String,
        unit: &Unit,
        before: usize,
        suffix: &str,
        action: Action,
    ) -> Result<usize, Diagnostic> {
        let mut step = Step::new(name, self.in_work(&format!("{}.{suffix}", unit.identity())));
        step.aliases.push((self.steps[before].output.clone(), unit.shown().into()));
        step.aliases.push(("0.ptx".into(), format!("the PTX of {}", unit.shown())));
        step.tools.extend(self.ptxas().map(unicode).transpose()?);
        if let Action::Generate { llvm, .. } = &action {
            step.tools.extend([llvm.clone(), unicode(&tools::worker(self.session)?)?]);
        }
        (step.needs, step.action) = (vec![before], action);
        Ok(self.add(step))
    }

    /// PTX, a cubin or a fatbin.
    pub(super) fn device_code(&mut self, units: &[Unit]) -> Result<(), Diagnostic> {
        let (product, targets) = (self.request.product, &self.settings.targets);
        let host = match self.request.compiler {
            Compiler::Nvcc => Some(self.host_compiler(units)?),
            _ => None,
        };
        let mut modules = Vec::new();
        for unit in units {
            modules.push(match (&host, product) {
                // Only a fatbin holds both LTO-IR and the PTX that tells its symbols.
                (Some(host), _) if self.settings.lto => {
                    self.nvcc(unit, host, Product::Fatbin, targets)?
                }
                (Some(host), _) => self.nvcc_product(unit, host, product)?,
                (None, Product::Fatbin) => self.fatbin(unit)?,
                (None, _) => self.image(unit, targets[0], product)?,
            });
        }
        if self.settings.rdc {
            self.device_link(modules, Vec::new(), product)?;
        }
        Ok(())
    }

    /// nvcc is asked for the PTX of every target, with the same `-gencode` options that a user would write.
    pub(super) fn nvcc_product(
        &mut self,
        unit: &Unit,
        host: &HostCompiler,
        product: Product,
    ) -> Result<usize, Diagnostic> {
        let targets = &self.settings.targets;
        let wants_cubin = product == Product::Cubin
            || (product != Product::Ptx && targets.iter().any(|target| target.cubin));
        if !wants_cubin || !self.assembles() {
            return self.nvcc(unit, host, product, targets);
        }
        let mut as_ptx = targets.clone();
        as_ptx.iter_mut().for_each(|target| (target.cubin, target.ptx) = (false, true));
        let early = if product == Product::Cubin { Product::Ptx } else { product };
        let compiled = self.nvcc(unit, host, early, &as_ptx)?;
        let input = self.steps[compiled].output.clone();
        let action = Action::Assemble { input, targets: targets.clone(), product };
        let suffix = format!("assembled.{}", product.extension());
        self.carry_on(format!("assemble {}", unit.name), unit, compiled, &suffix, action)
    }

    /// The device code for one target, from clang or NVRTC. Only a link of bitcode makes a fatbin here.
    fn image(&mut self, unit: &Unit, target: Target, kind: Product) -> Result<usize, Diagnostic> {
        let (arch, is_nvrtc) = (target.arch, self.request.compiler == Compiler::Nvrtc);
        let shown = if kind == Product::Ptx { arch.compute_name() } else { arch.to_string() };
        let suffix = format!("{arch}.{}", kind.extension());
        let name = |verb: &str| format!("{verb} {} for {shown}", unit.name);
        if let Some(llvm) = self.links_bitcode() {
            // The front end is told the level, for the attributes that it sets, but runs no pass.
            let own = strings(["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]);
            let mut step =
                self.clang_step(unit, &format!("{arch}.bc"), &[arch], Some("device"), own)?;
            step.name += &format!(" for {arch}");
            let (input, compiled) = (step.output.clone(), self.add(step));
            let precision = precision(&self.settings.cuda_flags, self.clang()?.version);
            let llvm = unicode(&llvm)?;
            let action = Action::Generate { input, target, product: kind, llvm, precision };
            return self.carry_on(name("generate"), unit, compiled, &suffix, action);
        }
        if kind == Product::Cubin
            && self.assembles()
            && (!is_nvrtc || self.has_ptxas_of_nvrtc() == Some(true))
        {
            let compiled = self.image(unit, target, Product::Ptx)?;
            let input = self.steps[compiled].output.clone();
            let action = Action::Assemble { input, targets: vec![target], product: kind };
            return self.carry_on(name("assemble"), unit, compiled, &suffix, action);
        }
        let mut step = if is_nvrtc {
            self.nvrtc_image(unit, arch, kind)?
        } else {
            let own = strings([if kind == Product::Ptx { "-S" } else { "-c" }]);
            self.clang_step(unit, &suffix, &[arch], Some("device"), own)?
        };
        step.name += &format!(" for {shown}");
        Ok(self.add(step))
    }

    /// The LLVM to link clang's bitcode with, if that is the way to take.
    fn links_bitcode(&self) -> Option<PathBuf> {
        if self.request.compiler == Compiler::Clang && self.assembles() {
            self.llvm_of_clang()
        } else {
            None
        }
    }

    fn fatbin(&mut self, unit: &Unit) -> Result<usize, Diagnostic> {
        let output = self.in_work(&format!("{}.fatbin", unit.identity()));
        let (mut step, mut images) = (Step::new(format!("pack {}", unit.name), output), Vec::new());
        for target in &self.settings.targets {
            let mut kinds: Vec<Product> =
                [(target.cubin, Product::Cubin), (target.ptx, Product::Ptx)]
                    .into_iter()
                    .filter_map(|(is_wanted, kind)| is_wanted.then_some(kind))
                    .collect();
            // One link gives both.
            if kinds.len() > 1 && self.links_bitcode().is_some() {
                kinds = vec![Product::Fatbin];
            }
            for kind in kinds {
                let index = self.image(unit, *target, kind)?;
                step.needs.push(index);
                let path = self.steps[index].output.clone();
                images.push(Image { path, arch: target.arch, kind });
            }
        }
        step.action = Action::Pack { images };
        Ok(self.add(step))
    }

    pub(super) fn clang_object(&mut self, unit: &Unit) -> Result<usize, Diagnostic> {
        let targets = &self.settings.targets;
        let archs: Vec<Arch> = targets.iter().map(|target| target.arch).collect();
        // A launcher would not know that the fatbin is an input of the host's side.
        if self.launcher.is_some() {
            let with_ptx = targets.iter().filter(|target| target.ptx);
            let mut own = strings(["-c", "--no-cuda-include-ptx=all"]);
            own.extend(with_ptx.map(|target| format!("--cuda-include-ptx={}", target.arch)));
            let step = self.clang_step(unit, "o", &archs, None, own)?;
            return Ok(self.add(step));
        }
        // The host's side runs beside the device's, with a stand-in for the fatbin, where that can be replaced.
        let (fatbin, is_beside) = (self.fatbin(unit)?, self.has_plain_objects());
        let mut stand_in = Step::new(String::new(), String::new());
        let binary = if is_beside {
            self.generate(&mut stand_in, "stand-in", "fatbin".into())
        } else {
            self.steps[fatbin].output.clone()
        };
        let own = strings(["-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", &binary]);
        let suffix = if is_beside { "host.o" } else { "o" };
        let mut step = self.clang_step(unit, suffix, &archs[..1], Some("host"), own)?;
        step.name += " for the host";
        step.files.extend(stand_in.files);
        if !is_beside {
            step.needs.push(fatbin);
            return Ok(self.add(step));
        }
        let (object, host) = (step.output.clone(), self.add(step));
        let action = Action::Embed { object, fatbin: self.steps[fatbin].output.clone() };
        let name = format!("embed the device code of {}", unit.name);
        let embedded = self.carry_on(name, unit, host, "o", action)?;
        self.steps[embedded].needs.push(fatbin);
        Ok(embedded)
    }
}

/// What nvcc's flags ask for. Like nvcc and clang, it fuses multiplications and additions.
fn precision(flags: &[String], clang: u32) -> Precision {
    let has = |wanted: &str| flags.iter().any(|flag| flag.trim_start_matches('-') == wanted);
    let (mut precision, is_fast) = (Precision::default(), has("use_fast_math"));
    precision.fma = true;
    precision.ftz = is_fast || has("ftz=true");
    // From LLVM 21, clang's flags choose nvcc's `div.approx`, and this setting would force the slower `div.full`.
    precision.approximate_division = is_fast && clang < 21;
    precision.approximate_sqrt = is_fast;
    precision
}
