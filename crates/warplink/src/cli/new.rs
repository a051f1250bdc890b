//! `warplink new`

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use warplink::{Diagnostic, Diagnostics, Place};
use warplink_diagnostic::{codes, error, printable};

use super::Report;

const EXAMPLES: &str = "\
Examples:
  warplink new hello
  warplink new . --name hello --checkout ../warplink";

const MANIFEST: &str = include_str!("../../templates/Cargo.toml.in");
const OTHER_FILES: [(&str, &str); 6] = [
    (".gitignore", "/target/\n"),
    ("build.rs", include_str!("../../templates/build.rs")),
    ("rust-toolchain.toml", include_str!("../../templates/rust-toolchain.toml.in")),
    ("src/main.rs", include_str!("../../templates/main.rs")),
    ("kernels/Cargo.toml", include_str!("../../templates/kernels.toml.in")),
    ("kernels/src/lib.rs", include_str!("../../templates/kernels.rs")),
];
/// The project's own dependencies, and the folders that cargo puts beside a program.
const TAKEN_NAMES: &str = "kernels cudarc warplink warplink-kernel build deps examples incremental";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The folder for the project, which must be new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The program's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
    /// A checkout of Warplink to take the crates from [default: the one that this program was built
    /// from, while it exists; else the registry]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let folder = std::path::absolute(&args.folder)
        .map_err(|error| Diagnostic::io("find", &args.folder, &error))?;
    let (name, checkout) = (package_name(args, &folder)?, checkout(args)?);
    let source = |package: &str| match &checkout {
        // A JSON string is a TOML string too.
        Some(checkout) => format!("path = {}", json!(format!("{checkout}/crates/{package}"))),
        None => format!("version = \"={}\"", env!("CARGO_PKG_VERSION")),
    };
    // Splitting first keeps a path that has such a marker in it as it is.
    let manifest = MANIFEST.split('@').map(|part| match part {
        "NAME" => name.clone(),
        "WARPLINK" => source("warplink"),
        "WARPLINK_KERNEL" => source("warplink-kernel"),
        text => text.into(),
    });
    write(&args.folder, &manifest.collect::<String>())?;

    let folder = args.folder.to_string_lossy();
    report.result(
        "created",
        &json!({ "folder": folder, "name": name, "checkout": checkout }),
        || {
            let crates = checkout.as_deref().unwrap_or("the registry");
            format!(
                "created `{name}` in {}, with Warplink's crates from {}\n\
             there, `cargo test` runs the kernels on the CPU, and `cargo run` on a GPU",
                printable(&folder),
                printable(crates)
            )
        },
    );
    Ok(())
}

fn package_name(args: &Args, folder: &Path) -> Result<String, Diagnostic> {
    let own = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = args.name.as_deref().unwrap_or(&own);
    let why = if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        "a name starts with a letter, and has only letters, digits, `-` and `_`"
    } else if TAKEN_NAMES.split(' ').any(|taken| taken == name.replace('_', "-")) {
        "the project has another use for that name"
    } else {
        return Ok(name.into());
    };
    Err(error!(USAGE, "the program cannot be called `{name}`: {why}")
        .help("choose one with `--name`"))
}

fn checkout(args: &Args) -> Result<Option<String>, Diagnostic> {
    let is_checkout = |folder: &&Path| folder.join("crates/warplink-kernel/Cargo.toml").is_file();
    let Some(given) = &args.checkout else {
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).filter(is_checkout);
        return Ok(own.and_then(Path::to_str).map(String::from));
    };
    let folder = std::path::absolute(given).ok().filter(|folder| is_checkout(&folder.as_path()));
    match folder.as_deref().map(Path::to_str) {
        Some(Some(text)) => Ok(Some(text.into())),
        Some(None) => {
            Err(error!(USAGE, "cargo cannot name `{}`: it is not Unicode", given.display()))
        }
        None => Err(error!(USAGE, "`{}` is not a checkout of Warplink", given.display())
            .note("it has no crates/warplink-kernel/Cargo.toml")),
    }
}

/// Writes the whole project, or leaves nothing of it.
fn write(folder: &Path, manifest: &str) -> Result<(), Diagnostic> {
    let existed = folder.exists();
    let failed = |error| Diagnostic::io("write", folder, &error);
    fs::create_dir_all(folder).map_err(failed)?;
    let entries = folder.read_dir().map_err(failed)?.flatten();
    if let Some(entry) = entries.map(|entry| entry.file_name()).find(|name| name != ".git") {
        let headline = format!("`{}` is not empty: it has `{}`", folder.display(), entry.display());
        return Err(Diagnostic::error(codes::IO, headline).at(Place::file(folder)));
    }
    let files = || OTHER_FILES.into_iter().chain([("Cargo.toml", manifest)]);
    let written = files().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    });
    if written.is_err() {
        files().for_each(|(name, _)| drop(fs::remove_file(folder.join(name))));
        let made = ["kernels/src", "kernels", "src"].into_iter().chain((!existed).then_some(""));
        made.for_each(|name| drop(fs::remove_dir(folder.join(name))));
    }
    written.map_err(failed)
}
