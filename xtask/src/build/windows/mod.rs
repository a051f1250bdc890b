//! Sets up the Windows cross-build, NVIDIA's toolkit for Windows, and wine.

mod studio;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use warplink_testkit::windows::{self, MINGW, TARGET, WINE, WINE_SERVER};
use warplink_testkit::{Tool, clang};

use crate::process::Run;
use crate::setup::{micromamba, provide};

const DEBIAN: [&str; 2] = ["wine64", "mingw-w64-x86-64-dev"];
const CUDA: [&str; 4] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
];
const SOURCES: [(&str, &str); 6] = [
    ("runtime.c", include_str!("runtime.c")),
    ("runtime.h", include_str!("runtime.h")),
    ("studio.rs", include_str!("studio.rs")),
    ("shim.c", include_str!("shim.c")),
    ("prng.c", include_str!("prng.c")),
    ("relay.rs", include_str!("relay.rs")),
];
/// Stands for the libraries of Microsoft's that rustc and NVIDIA's archives ask for by name.
const IMPORTS: &str = "advapi32 bcrypt dbghelp kernel32 msvcrt ntdll ole32 oleaut32 shell32 user32 \
    userenv uuid ws2_32";

pub fn set_up() -> Result<()> {
    if !clang().is_file() || !has_debian_packages() {
        eprintln!("not setting up Windows: it needs clang, and Debian's {}", DEBIAN.join(" and "));
        return Ok(());
    }
    let rustc = Command::new("rustc").arg("--version").read()?;
    let version = rustc.split(' ').nth(1).context("rustc printed no version")?;
    let pin = format!("{rustc} {CUDA:?} {IMPORTS} {SOURCES:?}");
    provide(Tool::Windows, &pin, |folder| {
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"])
            .args(["--platform=win_amd64", "--only-binary=:all:", "--target"])
            .arg(folder.join("Program Files"))
            .args(CUDA)
            .run()?;
        micromamba(&folder.join("rust"), &["--no-deps", &format!("rust-std-{TARGET}={version}")])?;
        build_helpers(folder)?;
        boot(folder)
    })
}

/// Installs them if this is root on Debian, as in CI.
fn has_debian_packages() -> bool {
    let are_there = || Path::new(WINE).is_file() && Path::new(MINGW).join("lib/crt2.o").is_file();
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.args(["-qq", "--yes", "--no-install-recommends"]).args(arguments);
        apt.env("DEBIAN_FRONTEND", "noninteractive").read().map_err(|error| eprintln!("{error}"))
    };
    let is_root = || Command::new("id").arg("-u").read().is_ok_and(|id| id == "0");
    if !are_there() && is_root() {
        eprintln!("installing {}", DEBIAN.join(" and "));
        let _ = apt(&["update"]);
        let _ = apt(&[&["install"], &DEBIAN[..]].concat());
    }
    are_there()
}

fn build_helpers(folder: &Path) -> Result<()> {
    SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    fs::create_dir(folder.join("imports"))?;
    for name in IMPORTS.split_whitespace() {
        symlink(format!("{MINGW}/lib/lib{name}.a"), folder.join(format!("imports/{name}.lib")))?;
    }
    // lld-link is the archiver too, but only with this first argument.
    let archiver = folder.join("llvm-lib");
    fs::write(&archiver, "#!/bin/sh\nexec \"${0%/*}/../clang/bin/lld-link\" /lib \"$@\"\n")?;
    fs::set_permissions(archiver, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    for name in ["shim", "prng", "runtime"] {
        let files = [format!("{name}.c"), format!("-o{name}.obj")];
        Command::new(clang())
            .current_dir(folder)
            .args(windows::c_flags())
            .arg("-c")
            .args(files)
            .run()?;
    }
    Command::new(windows::lld_link())
        .current_dir(folder)
        .args(["/dll", "/noentry", "/out:bcryptprimitives.dll", "prng.obj", "imports/advapi32.lib"])
        .run()?;
    Command::new("rustc")
        .current_dir(folder)
        .args(["--edition=2024", "--target", TARGET, "relay.rs"])
        .args(windows::rustc_flags())
        .run()
}

fn boot(folder: &Path) -> Result<()> {
    let prefix = folder.join("prefix");
    windows::wine("wineboot").arg("--init").stdout(Stdio::null()).stderr(Stdio::null()).run()?;
    let library = "bcryptprimitives.dll";
    fs::copy(folder.join(library), prefix.join("drive_c/windows/system32").join(library))?;
    studio::install(folder, &prefix.join("drive_c"))?;
    // The server saves the registry as it ends.
    Command::new(WINE_SERVER).arg("--wait").env("WINEPREFIX", prefix).run()
}
