//! Every option of nvcc and nvlink, with what it means for a device link.

use Meaning::*;

use super::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    OptionsFile,
    Output,
    Library,
    LibraryFolder,
    Registration,
    HostCompiler,
    Arch,
    Code,
    GenerateCode,
    Machine,
    CpuArch,
    Cubin,
    Fatbin,
    DeviceRuntime,
    LinkTimeOptimization,
    NvvmFolder,
    DeviceDebug,
    OptimizeDebugCode,
    UseHostInfo,
    IgnoreHostInfo,
    KernelsUsed,
    VariablesUsed,
    KeepSystemLibraries,
    ReportArch,
    HideWarnings,
    DenyWarnings,
    /// The value holds options of nvlink's.
    NvlinkOptions,
    /// nvcc is to give the options that it does not know to the host compiler.
    ForwardUnknown,
    /// nvlink is given it. Its effect is all in nvlink's output and log, so that can be cached.
    Passed,
    /// As [`Passed`], but nvcc gives it to nvlink only for link-time optimization.
    PassedForLto,
    /// As [`PassedForLto`], with all values joined into one.
    PtxasOptions,
    /// nvlink is given it, and reads or writes the file that it names.
    PassedWithFile,
    /// nvcc's device link ignores it, or uses it only to compile the registration code.
    NoEffect,
    /// Only NVIDIA's tool can carry it out.
    HandOver,
}

/// A meaning, nvcc's options that have it, and nvlink's. An option is written `long/short`, or as
/// one name for both, with `=` after it if it takes a value.
const TABLE: &[(Meaning, &str, &str)] = &[
    (OptionsFile, "options-file/optf=", "options-file/optf="),
    (Output, "output-file/o=", "output-file/o="),
    (Library, "library/l=", "library/l="),
    (LibraryFolder, "library-path/L=", "library-path/L="),
    (Registration, "", "register-link-binaries="),
    (HostCompiler, "compiler-bindir/ccbin=", "host-ccbin="),
    (Arch, "gpu-architecture/arch=", "arch="),
    (Code, "gpu-code/code=", ""),
    (GenerateCode, "generate-code/gencode=", ""),
    (Machine, "machine/m=", ""),
    (CpuArch, "", "cpu-arch="),
    (Cubin, "cubin", ""),
    (Fatbin, "fatbin", ""),
    (DeviceRuntime, "cudadevrt=", ""),
    (LinkTimeOptimization, "dlink-time-opt/dlto link-time-opt/lto", "link-time-opt/lto dlto"),
    (NvvmFolder, "", "nvvmpath="),
    (DeviceDebug, "device-debug/G", "debug/g"),
    (OptimizeDebugCode, "dopt=", ""),
    (UseHostInfo, "", "use-host-info"),
    (IgnoreHostInfo, "", "ignore-host-info"),
    (KernelsUsed, "", "kernels-used="),
    (VariablesUsed, "", "variables-used="),
    (KeepSystemLibraries, "", "keep-system-libraries"),
    (ReportArch, "", "report-arch"),
    (HideWarnings, "disable-warnings/w", "disable-warnings/w"),
    (DenyWarnings, "Werror=", "warning-as-error/Werror"),
    (NvlinkOptions, "nvlink-options/Xnvlink=", ""),
    (ForwardUnknown, "forward-unknown-to-host-compiler forward-unknown-opts", ""),
    (Passed, "shared", "shared"),
    (Passed, "resource-usage/res-usage", "verbose/v"),
    (
        Passed,
        "",
        "machine/m= disable-infos extra-warnings/extrawarn suppress-arch-warning suppress-debug-info \
         suppress-stack-size-warning preserve-relocs dump-callgraph \
         dump-callgraph-no-demangle device-stack-protector= Xnvvm= Ofast-compile/Ofc=",
    ),
    (PassedForLto, "maxrregcount=", "maxrregcount="),
    (PassedForLto, "split-compile=", "split-compile="),
    (PassedForLto, "split-compile-extended=", "split-compile-extended="),
    (PtxasOptions, "ptxas-options/Xptxas=", "Xptxas="),
    (PassedWithFile, "", "time= uidx-file/uidx="),
    (
        NoEffect,
        "device-link/dlink include-path/I= system-include/isystem= pre-include/include= define-macro/D= \
         undefine-macro/U= optimize/O= Ofast-compile/Ofc= debug/g profile/pg std= \
         compiler-options/Xcompiler= linker-options/Xlinker= archive-options/Xarchive= \
         archiver-binary/arbin= relocatable-device-code/rdc= cudart= libdevice-directory/ldir= threads/t= \
         jobserver generate-line-info/lineinfo optimization-info/opt-info= gen-opt-lto use_fast_math ftz= \
         prec-div= prec-sqrt= fmad= extra-device-vectorization jump-table-density/jtd= restrict \
         keep-device-functions source-in-ptx/src-in-ptx device-stack-protector= frandom-seed= \
         ftemplate-backtrace-limit= ftemplate-depth= no-exceptions/noeh expt-relaxed-constexpr \
         expt-extended-lambda extended-lambda no-host-device-initializer-list/nohdinitlist \
         no-host-device-move-forward/nohdmoveforward static-global-template-stub= \
         device-entity-has-hidden-visibility= default-stream= objdir-as-tempdir/objtemp m64 \
         Wno-deprecated-gpu-targets Wno-deprecated-declarations Wreorder Wdefault-stream-launch \
         Wmissing-launch-bounds Wext-lambda-captures-this allow-unsupported-compiler diag-suppress= \
         diag-warn= diag-error= Xcudafe= display-error-number/err-no no-display-error-number/no-err-no \
         brief-diagnostics/brief-diag= forward-unknown-to-host-linker",
        "",
    ),
    (
        HandOver,
        "help/h version/V list-gpu-arch/arch-ls list-gpu-code/code-ls lib link ptx ltoir x= dryrun \
         verbose/v time= keep keep-dir= output-directory/odir= target-directory/target-dir= \
         relocatable-link/r relocatable-ptx/reloc-ptx host-linker-script/hls= compress-mode= no-compress \
         Xfatbin= fdevice-syntax-only fdevice-time-trace=",
        "help/h version/V relocatable-link/r gen-host-linker-script/ghls= emit-ptx",
    ),
];

/// One option of one tool.
#[derive(Clone, Copy, Debug)]
pub struct Spelling {
    pub meaning: Meaning,
    pub long: &'static str,
    pub short: &'static str,
    pub takes_value: bool,
    /// The long name under which nvlink is given the option.
    pub for_nvlink: &'static str,
}

pub fn spellings(tool: Tool) -> impl Iterator<Item = Spelling> {
    TABLE.iter().flat_map(move |&(meaning, nvcc, nvlink)| {
        let entries = if tool == Tool::Nvcc { nvcc } else { nvlink };
        entries.split_whitespace().map(move |entry| {
            let names = entry.trim_end_matches('=');
            let (long, short) = names.split_once('/').unwrap_or((names, names));
            let for_nvlink = match tool {
                Tool::Nvcc => nvlink.split(['/', '=', ' ']).next().unwrap_or_default(),
                Tool::Nvlink => long,
            };
            Spelling { meaning, long, short, takes_value: names != entry, for_nvlink }
        })
    })
}
