//! A make-believe Visual Studio and Windows SDK, in the places where the real ones are installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use warplink_testkit::windows::{self, MINGW, SDK, SDK_VERSION, STUDIO, TOOLSETS};

use crate::process::Run;

const HEADERS: &str = "assert.h cmath corecrt.h crtdefs.h cstdarg cstdlib cstring ctype.h limits.h \
    math.h new stddef.h stdio.h stdlib.h string.h time.h utility";
const LIBRARIES: &str = "OLDNAMES oldnames uuid kernel32 Advapi32 Shell32";

fn place(path: &Path) -> Result<&Path> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(path)
}

/// `parts` has the helpers, built.
pub fn install(parts: &Path, drive: &Path) -> Result<()> {
    let imports = ["ucrt", "mingwex", "kernel32"].map(|name| format!("{MINGW}/lib/lib{name}.a"));
    Command::new(windows::lld_link())
        .current_dir(parts)
        .args(["/lib", "/out:msvcrt.lib", "runtime.obj", "shim.obj"])
        .args(imports)
        .run()?;
    let studio = drive.join(STUDIO);
    // nvcc knows Visual Studio by these.
    for name in ["vcvarsall.bat", "vcvars64.bat"] {
        fs::write(place(&studio.join("VC/Auxiliary/Build").join(name))?, "")?;
    }
    for version in TOOLSETS {
        let toolset = studio.join("VC/Tools/MSVC").join(version);
        for name in ["cl.exe", "link.exe"] {
            fs::copy(parts.join("relay.exe"), place(&toolset.join("bin/Hostx64/x64").join(name))?)?;
        }
        fs::copy(parts.join("runtime.h"), place(&toolset.join("include/vcruntime.h"))?)?;
        fs::copy(parts.join("msvcrt.lib"), place(&toolset.join("lib/x64/msvcrt.lib"))?)?;
    }

    let sdk = drive.join(SDK);
    for name in HEADERS.split_whitespace() {
        let header = sdk.join("include").join(SDK_VERSION).join("ucrt").join(name);
        fs::write(place(&header)?, "#include <vcruntime.h>\n")?;
    }
    for name in LIBRARIES.split_whitespace() {
        let library = sdk.join("lib").join(SDK_VERSION).join(format!("ucrt/x64/{name}.lib"));
        let real = if name.eq_ignore_ascii_case("oldnames") {
            "moldname".into()
        } else {
            name.to_lowercase()
        };
        symlink(format!("{MINGW}/lib/lib{real}.a"), place(&library)?)?;
    }
    windows::wine("reg")
        .args(["add", r"HKLM\SOFTWARE\Microsoft\Windows Kits\Installed Roots", "/f", "/reg:32"])
        .args(["/v", "KitsRoot10", "/d", &format!(r"C:\{}", SDK.replace('/', r"\"))])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .run()
}
