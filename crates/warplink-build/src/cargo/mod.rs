//! A Rust crate to a module: cargo compiles it, with Warplink as rustc's linker.

mod messages;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use warplink_cache::{Key, output};
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, error};
use warplink_formats::depfile::make_rule;
use warplink_session::{Group, Session};
use warplink_target::Target;
use warplink_toolchain::{env, fingerprint, on_path};

use crate::quoting::{absolute, unicode};
use crate::{Cancel, Command, Product, plan, targets, tools};
use messages::Messages;

const TARGET: &str = "nvptx64-nvidia-cuda";
const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain.toml", "rust-toolchain"];
/// What cargo sets for a build script about the host's build, and a second cargo would obey.
const OF_THE_HOST: [&str; 5] = [
    "CARGO_ENCODED_RUSTFLAGS",
    "RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_TARGET_DIR",
];

/// rustc does not know that threads meet at a barrier. Its own jump threading copies calls into the
/// arms of a branch, and the LLVM passes that it runs do so to `asm!`. The link optimizes in their place.
const KEEP_CALLS: &str = r#"["-Zmir-enable-passes=-JumpThreading", "-Cno-prepopulate-passes"]"#;

/// A crate whose library has kernels. It need not be a `cdylib`, or configure a linker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrateRequest {
    /// The folder of its `Cargo.toml`.
    pub folder: PathBuf,
    /// With `None`, the result stays in cargo's target folder.
    pub output: Option<PathBuf>,
    /// PTX, a cubin or a fatbin.
    pub product: Product,
    /// When empty: the crate's own `target-cpu`, else as for C++.
    pub targets: Vec<Target>,
    /// cargo's profile; `release` by default.
    pub profile: String,
    /// Such as `--features=wide`.
    pub cargo_flags: Vec<String>,
    /// Arguments of `warplink link`.
    pub link_flags: Vec<String>,
    pub cancel: Cancel,
}

impl CrateRequest {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        CrateRequest {
            folder: folder.into(),
            output: None,
            product: Product::Ptx,
            targets: Vec::new(),
            profile: "release".into(),
            cargo_flags: Vec::new(),
            link_flags: Vec::new(),
            cancel: Cancel::default(),
        }
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct BuiltCrate {
    pub path: PathBuf,
    /// The files that the result depends on, but for those of published crates.
    pub inputs: Vec<PathBuf>,
    pub warnings: Diagnostics,
    /// The crate's name, if it has typed launches because it uses `warplink-kernel`.
    launches_in: Option<String>,
}

/// The folder of the build script that this process is, if it is one.
fn script_output() -> Option<PathBuf> {
    env::CARGO_CFG_TARGET_ARCH.get().and(env::OUT_DIR.path())
}

fn nearest(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let mut paths =
        folder.ancestors().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    paths.find(|path| path.is_file())
}

/// The command that [`build_crate`] runs in the crate's folder.
pub fn plan_crate(session: &Session, request: &CrateRequest) -> Result<Command, Diagnostic> {
    command_for(session, request, true)
}

/// `keeps_calls` needs nightly Rust.
fn command_for(
    session: &Session,
    request: &CrateRequest,
    keeps_calls: bool,
) -> Result<Command, Diagnostic> {
    let folder = absolute(&request.folder)?;
    if !request.folder.join("Cargo.toml").is_file() {
        let name = request.folder.display();
        let problem = error!(UNSUPPORTED_INPUT, "`{name}` is not a crate: it has no Cargo.toml");
        return Err(problem.at(Place::file(&request.folder)));
    }
    if request.product.has_host_code() {
        return Err(error!(USAGE, "a kernel crate has no host code to make a library of")
            .help("end the output's name in .ptx, .cubin or .fatbin"));
    }
    // Only rustup's own cargo looks at a toolchain file.
    let inherited =
        if nearest(folder.as_ref(), &TOOLCHAIN_FILES).is_none() { env::CARGO.path() } else { None };
    let cargo = inherited.or_else(|| on_path("cargo")).ok_or_else(|| {
        error!(RUST_TOOLCHAIN, "cargo is not on PATH").help(format!(
            "install rustup, then run `rustup toolchain install nightly --target {TARGET}`"
        ))
    })?;
    let is_chosen = !request.targets.is_empty();
    let mut targets = if is_chosen { request.targets.clone() } else { targets::default()?.0 };
    targets.sort_by_key(|target| target.arch.number());
    if request.product != Product::Fatbin && targets.len() > 1 {
        if is_chosen || request.product == Product::Cubin {
            return Err(error!(USAGE, "only a fatbin can hold several architectures")
                .help("end the output's name in .fatbin, or give one `--arch`"));
        }
        targets.truncate(1);
    }

    let mut link =
        vec![format!("--emit={}", request.product.extension()), "--message-format=json".into()];
    if is_chosen || request.product == Product::Fatbin {
        link.extend(targets.iter().map(|target| format!("--arch={}", targets::name(target))));
    }
    link.extend(session.cache().is_none().then(|| "--no-cache".into()));
    link.extend(keeps_calls.then(|| "--calls-are-as-written".into()));
    // rustc runs its linker in another folder.
    for flag in &request.link_flags {
        link.push(if Path::new(flag).is_file() { absolute(flag.as_ref())? } else { flag.clone() });
    }
    let linker = absolute(&tools::worker(session)?)?;
    // cargo does not know that the link depends on these, but it does notice another flag.
    let cuda =
        session.cuda().found.iter().flat_map(|cuda| [&cuda.ptxas, &cuda.libdevice]).flatten();
    let files = plan::files_named(&link).into_iter().chain([linker.clone()]).map(PathBuf::from);
    let salt =
        Key::builder("link").part(env::WARPLINK_FLAGS.get().unwrap_or_default().as_encoded_bytes());
    let salt =
        files.chain(cuda.cloned()).fold(salt, |salt, file| salt.part(fingerprint(&file))).finish();

    let mut arguments =
        plan::strings(["rustc", "--lib", "--crate-type=cdylib", "--target", TARGET]);
    arguments.extend([format!("--profile={}", request.profile), "--message-format=json".into()]);
    if let Some(out) = script_output() {
        // The cargo that runs the script holds the lock on its own target folder.
        arguments.push(format!("--target-dir={}", unicode(&out.join("warplink"))?));
    }
    if keeps_calls {
        // A profile's flags reach every dependency, and add to all other sources of flags.
        let profile = serde_json::Value::from(&*request.profile);
        arguments.extend([
            "-Zprofile-rustflags".into(),
            format!("--config=profile.{profile}.rustflags={KEEP_CALLS}"),
        ]);
    }
    arguments.extend(request.cargo_flags.iter().cloned());
    let cpu = format!("-Ctarget-cpu={}", targets[0].arch);
    arguments.extend(plan::strings(["--", &cpu, "-Wlinker-messages"]));
    arguments.push(format!("--cfg=warplink_{salt:.16}"));
    arguments.extend(link.iter().map(|flag| format!("-Clink-arg={flag}")));
    let mut command = Command::new(unicode(&cargo)?, arguments);
    let variables = ["CARGO_TARGET_NVPTX64_NVIDIA_CUDA_LINKER", env::WARPLINK_LINKER.0];
    command.environment = variables.map(|name| (name.into(), linker.clone())).into();
    Ok(command)
}

pub fn build_crate(session: &Session, request: &CrateRequest) -> Result<BuiltCrate, Diagnostics> {
    let folder = PathBuf::from(absolute(&request.folder)?);
    let toolchain_file = nearest(&folder, &TOOLCHAIN_FILES);
    let prepared = |program: &Path| {
        let mut process = std::process::Command::new(program);
        if script_output().is_some() {
            for name in OF_THE_HOST {
                process.env_remove(name);
            }
            if toolchain_file.is_some() {
                process.env_remove("RUSTUP_TOOLCHAIN").env_remove("RUSTC");
            }
        }
        process.current_dir(&folder).stdin(Stdio::null());
        process
    };
    let attempt = |command: &Command| {
        let mut cargo = prepared(command.program.as_ref());
        cargo.args(&command.arguments).envs(command.environment.iter().cloned());
        warplink_session::jobs::share_jobserver(&mut cargo);
        let scratch = tempfile::tempdir()?;
        let group = Group::new(&scratch.path().to_string_lossy())?;
        let [records, log] = ["records", "log"].map(|name| scratch.path().join(name));
        cargo.stdout(File::create(&records)?).stderr(File::create(&log)?);
        let status = group.run(&mut cargo, &request.cancel)?;
        let read =
            |path| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok((status, read(&records)?, read(&log)?))
    };
    let run = |keeps_calls| {
        let command = command_for(session, request, keeps_calls)?;
        let outcome = attempt(&command);
        request.cancel.check()?;
        outcome.map_err(|error| Diagnostic::io("run", command.program.as_ref(), &error))
    };
    // Stable Rust can build what uses `warplink-kernel`. The link repairs any barrier that it copies.
    let (status, records, log) = match run(true)? {
        (_, _, log) if log.contains("is only accepted on the nightly channel") => run(false)?,
        outcome => outcome,
    };

    let messages = Messages::read(&records);
    let (Some(module), true) = (messages.module.clone(), status.success()) else {
        let toolchain = || {
            let output =
                prepared("rustup".as_ref()).args(["show", "active-toolchain"]).output().ok()?;
            Some(String::from_utf8(output.stdout).ok()?.split_whitespace().next()?.to_owned())
        };
        return Err(messages.failure(&request.folder, &log, toolchain));
    };
    let rule = std::fs::read_to_string(module.with_extension("d")).unwrap_or_default();
    let listed = make_rule(&rule).into_iter().chain(plan::files_named(&request.link_flags));
    let mut inputs: Vec<PathBuf> = listed.map(PathBuf::from).chain(messages.manifests).collect();
    let lock = nearest(&folder, &["Cargo.lock"]);
    inputs.extend(lock.iter().map(|lock| lock.with_file_name("Cargo.toml")));
    let configuration = nearest(&folder, &[".cargo/config.toml"]);
    inputs.extend([lock, toolchain_file, configuration].into_iter().flatten());
    inputs.sort();
    inputs.dedup();
    if let Some(path) = &request.output {
        let bytes =
            std::fs::read(&module).map_err(|error| Diagnostic::io("read", &module, &error))?;
        output::write(path, &bytes)?;
    }
    Ok(BuiltCrate {
        path: request.output.clone().unwrap_or(module),
        inputs,
        warnings: messages.diagnostics,
        launches_in: messages.uses_kernel_crate.then_some(messages.library),
    })
}

/// The source that gives a host the kernels of `library`, which are linked in the file `module`.
fn launches(library: &str, module: &str) -> String {
    format!(
        r##"#[allow(unused_imports)]
pub use ::r#{library}::*;

/// Loads the kernels, which are then launched on `stream`.
#[allow(dead_code, unsafe_code)]
pub fn load(
    stream: &::std::sync::Arc<::cudarc::driver::CudaStream>,
) -> ::std::result::Result<::warplink_kernel::host::Gpu, ::warplink_kernel::host::Error> {{
    // SAFETY: the build script linked this file from that crate's source.
    unsafe {{ ::warplink_kernel::host::Gpu::load(stream, ::std::include_bytes!({module:?})) }}
}}
"##
    )
}

/// Builds a kernel crate from a build script, and tells cargo when to do so again. Unless the
/// request has an output, it is `OUT_DIR/<the crate's folder>.ptx`, `.cubin` or `.fatbin`.
///
/// For a crate that uses `warplink-kernel` it also writes a `.rs` file of the same name. Included in
/// a module, that gives `load`, which loads the kernels on a GPU, and a typed function for each of
/// them. The host must depend on the kernel crate, on cudarc, and on `warplink-kernel` with its
/// feature `cudarc`.
///
/// On failure it prints the diagnostics and ends the process.
pub fn embed_crate(request: &CrateRequest) -> PathBuf {
    let attempt = || {
        let out = script_output().ok_or_else(|| {
            error!(USAGE, "`embed_crate` is for build scripts").help("use `build_crate`")
        })?;
        let folder = request
            .folder
            .canonicalize()
            .map_err(|error| Diagnostic::io("read", &request.folder, &error))?;
        let stem = folder.file_name().unwrap_or_default().display();
        let name = format!("{stem}.{}", request.product.extension());
        let output = Some(out.join(request.output.as_deref().unwrap_or(name.as_ref())));
        let built = build_crate(&Session::new(), &CrateRequest { output, ..request.clone() })?;
        if let Some(library) = &built.launches_in {
            let source = launches(library, &unicode(&built.path)?);
            output::write(&built.path.with_extension("rs"), source.as_bytes())?;
        }
        Ok(built)
    };
    let built = attempt().unwrap_or_else(|problems: Diagnostics| {
        eprintln!("{problems}");
        std::process::exit(1)
    });
    built.warnings.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
    for input in &built.inputs {
        // A line break would start another instruction. A path that is missing means "always".
        let path = input.display().to_string().replace(['\n', '\r'], "?");
        println!("cargo::rerun-if-changed={path}");
    }
    let variables = [env::WARPLINK_FLAGS, env::CUDA_HOME, env::CUDA_PATH, env::NVPTX_RUSTFLAGS];
    for variable in variables.iter().chain(&targets::VARIABLES) {
        println!("cargo::rerun-if-env-changed={}", variable.0);
    }
    built.path
}
