//! Stands in for MSVC's cl.exe and link.exe under wine. It hands its arguments to the test, which
//! runs clang or lld-link on the Linux side, and then answers as they did.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    let folder = PathBuf::from(env::var_os("RELAY").expect("the test sets RELAY"));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let call = folder.join(format!("{now}-{}", std::process::id()));
    let variables = ["INCLUDE", "LIB", "CL"].map(|name| env::var(name).unwrap_or_default());
    let own = env::current_exe()?.display().to_string();
    let words: Vec<String> =
        variables.into_iter().chain([own]).chain(env::args().skip(1)).collect();
    fs::write(&call, words.join("\0"))?;
    fs::rename(&call, call.with_extension("call"))?;
    for _ in 0..12_000 {
        if let Ok(verdict) = fs::read(call.with_extension("done")) {
            std::io::stdout().write_all(&fs::read(call.with_extension("out"))?)?;
            std::io::stdout().flush()?;
            std::io::stderr().write_all(&fs::read(call.with_extension("err"))?)?;
            std::process::exit(if verdict == b"ok" { 0 } else { 2 });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(std::io::ErrorKind::TimedOut.into())
}
