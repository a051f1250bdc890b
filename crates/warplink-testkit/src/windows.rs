//! Building for Windows on Linux, and running the result under wine.
//!
//! Rust's MSVC target is linked by lld-link against mingw-w64's C runtime, since Microsoft's cannot
//! be fetched.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Tool, clang, root};

pub const TARGET: &str = "x86_64-pc-windows-msvc";
/// Where Debian's packages put them.
pub const WINE: &str = "/usr/lib/wine/wine64";
pub const WINE_SERVER: &str = "/usr/lib/wine/wineserver64";
pub const MINGW: &str = "/usr/x86_64-w64-mingw32";

/// The make-believe Visual Studio, on drive C:. Its newest toolset is too new for CUDA 13.0.
pub const STUDIO: &str = "Program Files/Microsoft Visual Studio/2022/Community";
pub const TOOLSETS: [&str; 3] = ["14.29.30133", "14.44.35207", "14.50.35717"];
pub const SDK: &str = "Program Files (x86)/Windows Kits/10";
pub const SDK_VERSION: &str = "10.0.22621.0";

pub fn lld_link() -> PathBuf {
    clang().with_file_name("lld-link")
}

/// clang's flags for C.
pub fn c_flags() -> [String; 2] {
    ["--target=x86_64-w64-windows-gnu".into(), format!("-isystem{MINGW}/include")]
}

pub fn rustc_flags() -> Vec<String> {
    let home = Tool::Windows.home();
    let link = [
        "-lldmingw".into(),
        format!("/libpath:{}", home.join("imports").display()),
        home.join("shim.obj").display().to_string(),
        format!("{MINGW}/lib/crt2.o"),
        "/nodefaultlib".into(),
        "/alternatename:__image_base__=__ImageBase".into(),
    ];
    let runtime = ["mingw32", "mingwex", "msvcrt", "kernel32", "ucrtbase"];
    let runtime = runtime.map(|name| format!("{MINGW}/lib/lib{name}.a"));
    let own = [
        format!("--sysroot={}", home.join("rust").display()),
        format!("-Clinker={}", lld_link().display()),
        "-Cdebuginfo=0".into(),
    ];
    let link = link.into_iter().chain(runtime).map(|flag| format!("-Clink-arg={flag}"));
    own.into_iter().chain(link).collect()
}

/// A cargo command, such as `build`, for the `warplink` package on Windows.
pub fn cargo(verb: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .current_dir(root())
        .args([verb, "--quiet", "--locked", "--package", "warplink", "--target", TARGET])
        .env("CARGO_TARGET_DIR", root().join("target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", rustc_flags().join("\x1f"))
        .env("CC_x86_64_pc_windows_msvc", clang())
        .env("CFLAGS_x86_64_pc_windows_msvc", c_flags().join(" "))
        .env("AR_x86_64_pc_windows_msvc", Tool::Windows.home().join("llvm-lib"));
    cargo
}

/// What `cargo("build")` makes.
pub fn executable() -> PathBuf {
    root().join("target").join(TARGET).join("debug/warplink.exe")
}

/// A Windows program, which is ended after two minutes. Its output must go to a file: wine's
/// daemons would keep a pipe open.
pub fn wine(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    // Wine needs a page at a fixed address, which a randomized heap covers once in a thousand starts.
    command
        .args(["120", "setarch", "--addr-no-randomize", WINE])
        .arg(program.as_ref())
        .stdin(Stdio::null());
    command.env_clear().envs([
        ("PATH", "/usr/bin:/bin"),
        ("LC_ALL", "C.UTF-8"),
        ("WINEDEBUG", "-all"),
        ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe="),
        ("WINESERVER", WINE_SERVER),
    ]);
    command.env("WINEPREFIX", Tool::Windows.home().join("prefix"));
    command
}
